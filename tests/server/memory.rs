//! Memory budgets, the cache sweep, defragmentation and leaks.

use kit::{Client, Server, Traffic, now_ms, run, until, until_past};

/// Bytes per key after running the Lua in `body` for `n` from 1 to `keys`.
fn bytes_per_key(body: &str, keys: i64) -> i64 {
    let server = Server::start();
    let mut c = server.client();
    let before = c.used_memory();
    let script = format!("local v = string.rep('v', 200) for n = 1, {keys} do {body} end");
    c.call(&[b"EVAL", script.as_bytes(), b"0"]).ok();
    (c.used_memory() - before) / keys
}

#[test]
fn an_entry_or_a_record_costs_little_more_than_a_string() {
    let string = bytes_per_key("redis.call('SET', 'key:' .. n, v, 'EX', 3600)", 100_000);
    let entry = bytes_per_key("redis.call('PATTERN.CACHESET', 'key:' .. n, v, 3600)", 100_000);
    let begin = "redis.call('PATTERN.IDEMBEGIN', 'key:' .. n)[3]";
    let record = bytes_per_key(&format!("redis.call('PATTERN.IDEMCOMMIT', 'key:' .. n, {begin}, v)"), 100_000);
    assert!(entry.max(record) <= string + 64, "string {string}, entry {entry}, record {record}");
}

#[test]
fn a_window_costs_at_most_four_bytes_a_request() {
    let server = Server::start();
    let mut c = server.client();
    let round: Vec<_> = (0..50).map(|key| format!("PATTERN.RATELIMIT user:{key} 1000 1h")).collect();
    for _ in 0..1000 {
        c.all(&round);
        until_past(now_ms());
    }
    let full = c.used_memory();
    assert!((1000..=4000).contains(&c.run("MEMORY USAGE user:0").int()));
    c.run("FLUSHALL SYNC");
    assert!(full - c.used_memory() <= 4 * 50 * 1000);
}

fn fill_cache(c: &mut Client, keys: std::ops::Range<usize>) -> usize {
    let value = "v".repeat(2000);
    c.all(keys.map(|n| format!("PATTERN.CACHESET cache:{n} {value} 1h")))
        .iter()
        .filter(|stored| **stored == "1")
        .count()
}

#[test]
fn the_cache_gives_way_to_locks_records_and_jobs() {
    let server = Server::with(&["maxmemory 24mb"]);
    let (replica, mut c) = (server.replica(&[]), server.client());
    let hot: Vec<_> = (0..20).map(|n| format!("PATTERN.CACHEGET hot:{n}")).collect();
    c.all((0..20).map(|n| format!("PATTERN.CACHESET hot:{n} v 1h")));
    fill_cache(&mut c, 0..1000);
    assert_eq!(c.counter("sweep_slices"), 0, "memory is ample");

    let (mut stored, mut rounds) = (0, 0);
    while stored * 2000 < 3 * 24 * 1024 * 1024 {
        stored += fill_cache(&mut c, 1000 + rounds * 50..1050 + rounds * 50);
        c.all([
            format!("PATTERN.LOCK lock:{rounds} 1h"),
            format!("PATTERN.IDEMBEGIN idem:{rounds}"),
            "PATTERN.QUEUEPUSH jobs job".into(),
        ]);
        assert!(c.all(&hot).iter().all(|reply| reply[0] == "hit"));
        rounds += 1;
        assert!(rounds < 5000, "new entries are not being stored");
    }
    let kept = [c.counter("lock_keys"), c.counter("idempotency_keys"), c.run("PATTERN.INSPECT jobs")["ready"].int()];
    assert_eq!(kept, [rounds as i64; 3]);
    c.run("CONFIG SET maxmemory 0");
    server.sync(&replica);
    assert_eq!((replica.digest(), replica.client().counter("cache_swept")), (server.digest(), 0));
}

#[test]
fn the_sweep_waits_out_a_pause_and_spares_a_load_in_progress() {
    let server = Server::with(&["appendonly yes"]);
    let mut c = server.client();
    c.run("SELECT 5");
    fill_cache(&mut c, 0..500);
    c.run("PATTERN.CACHEGET loading LEASE 1h");
    c.all(["CLIENT PAUSE 600000 WRITE", "CONFIG SET maxmemory 1"]);
    until_past(now_ms() + 300);
    assert_eq!(c.run("DBSIZE"), "501");
    c.run("CLIENT UNPAUSE");
    c.until_reply("KEYS *", "[loading]");
    let log = std::fs::read(server.dir().join("appendonlydir/appendonly.aof.1.incr.aof")).unwrap();
    assert!(!String::from_utf8_lossy(&log).contains("MULTI"));
}

#[test]
fn a_flood_of_misses_leaves_room_for_locks() {
    let server = Server::with(&["maxmemory 8mb"]);
    let mut c = server.client();
    let misses = c.pipeline((0..60_000).map(|n| format!("PATTERN.CACHEGET miss:{n} LEASE 1h")));
    assert_eq!(misses[59_999].code(), "OOM");
    c.all((0..200).map(|n| format!("PATTERN.LOCK lock:{n} 1h")));
}

#[test]
fn a_sweep_that_can_win_nothing_rests_and_spares_what_is_read() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["SETRANGE ballast 30000000 v", "PATTERN.CACHESET hot v 1h"]);
    c.all(["PATTERN.CACHEGET hot"; 9]);
    let limit = c.used_memory() * 100 / 88;
    run!(c, "CONFIG SET maxmemory {limit}");
    let end = now_ms() + 1500;
    until("the sweep has had its time", || {
        assert_eq!(c.all(["PATTERN.CACHEGET hot"; 3])[0], "[hit, v, nil]");
        now_ms() > end
    });
    assert!((1..25).contains(&c.counter("sweep_slices")));
}

#[test]
fn active_defrag_moves_values_and_changes_none() {
    let server = Server::with(&[
        "hz 100",
        "active-defrag-ignore-bytes 1",
        "active-defrag-threshold-lower 0",
        "active-defrag-cycle-min 60",
        "active-defrag-cycle-max 75",
    ]);
    let mut c = server.client();
    let payload = "p".repeat(300);
    c.all((0..40_000).map(|n| format!("PATTERN.QUEUEPUSH {} {payload} ID {n}", ["queue", "filler", "filler"][n % 3])));
    let small = |n| {
        [
            format!("CACHESET c{n} {payload} 1h"),
            format!("LOCK l{} 1h SHARED OWNER me", n / 4),
            format!("IDEMBEGIN i{n} FINGERPRINT f"),
            format!("RATELIMIT r{} 99 1h 99 2h", n % 999),
        ]
    };
    c.all((0..6000).flat_map(small).map(|call| format!("PATTERN.{call}")));
    c.all((0..6000).step_by(2).map(|n| format!("DEL filler c{n} l{n} i{n} r{n}")));
    let digest = server.digest();
    if c.run("CONFIG SET activedefrag yes").is_error() {
        return eprintln!("skipped: this server was built without active defragmentation");
    }
    until("the queue's payloads have moved", || c.info("stats", "active_defrag_hits") > 12_000);
    assert_eq!(server.digest(), digest);
}

#[test]
fn after_a_soak_keys_and_memory_are_back_at_their_baseline() {
    let server = Server::with(&["latency-tracking no", "slowlog-max-len 0"]);
    let soak = |seed| {
        let mut traffic = Traffic::new(seed, &["5ms", "50ms", "300ms"]);
        traffic.keys = 300;
        let mut c = server.client();
        traffic.run(&mut c, 60_000);
        for round in 0..200 {
            run!(c, "PATTERN.LOCK waited:{round} 10ms");
            server.client().send(format!("PATTERN.LOCK waited:{round} 10ms WAIT 1h"));
            run!(c, "PATTERN.QUEUEPOP idle:{round} WAIT 1ms");
        }
        // These have no TTL unless asked, or one that is longer than a test.
        for prefix in ["queue", "topic", "feed", "board", "idem", "cache"] {
            c.all((0..300).map(|n| format!("DEL {prefix}:{n}")));
        }
        c.until_reply("DBSIZE", "0");
        c.until_waiters(0);
        let kinds = ["ratelimit", "lock", "cache", "idempotency", "queue"];
        until("every value is freed", || kinds.iter().all(|kind| c.counter(&format!("{kind}_keys")) == 0));
    };
    // The server pools the 17 KB clients that it lends to modules, and keeps up to eight. Filling
    // the pool first keeps its growth, which depends on timing, from passing for a leak.
    drop([(); 8].map(|()| server.waiter("PATTERN.QUEUEPOP pool WAIT 1h")));
    soak(1);
    let baseline = server.client().used_memory();
    (2..5).for_each(soak);
    until("memory is back", || server.client().used_memory() < baseline + 50_000);
}
