//! Memory budgets, the figures in `INFO`, defragmentation and leaks.

use kit::{Server, Traffic, now_ms, run, until, until_past};

/// Bytes per key after running the Lua in `body` for `n` from 1 to `keys`.
fn bytes_per_key(body: &str, keys: i64) -> i64 {
    let server = Server::with(&["latency-tracking no"]);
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
    // 64, and one for rounding.
    assert!(entry.max(record) <= string + 65, "string {string}, entry {entry}, record {record}");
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
        // Debian's build can't, so `make test-matrix` requires that its servers can.
        let program = server.config.command.last().unwrap();
        return assert!(!program.contains("conda"), "{program} can't defragment, so nothing was tested");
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
        // Most of the others have no TTL, or one that is longer than a test.
        let keys = c.run("KEYS *");
        for key in keys.items().iter().map(kit::Reply::bytes) {
            if !key.starts_with(b"lock:") && !key.starts_with(b"waited:") {
                c.call(&[b"DEL", key]);
            }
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

#[test]
fn info_gives_the_bytes_of_each_type() {
    let server = Server::start();
    let mut c = server.client();
    let value = "v".repeat(300);
    for (kind, call) in [
        ("ratelimit", "RATELIMIT key:# 5 1h"),
        ("lock", "LOCK key:# 1h OWNER $"),
        ("cache", "CACHESET key:# $ 1h"),
        ("idempotency", "IDEMBEGIN key:# FINGERPRINT $"),
        ("queue", "QUEUEPUSH queue $ ID #"),
    ] {
        let (field, before) = (format!("{kind}_bytes"), c.used_memory());
        c.all((0..30_000).map(|n| format!("PATTERN.{}", call.replace('#', &n.to_string()).replace('$', &value))));
        let (used, shown) = (c.used_memory() - before, c.counter(&field));
        assert!((0.7..1.3).contains(&(shown as f64 / used as f64)), "{kind}: {shown} of {used}");
        c.run("DEBUG RELOAD").ok();
        assert!((0.9..1.1).contains(&(c.counter(&field) as f64 / shown as f64)), "{kind} after a reload");
        c.run("FLUSHALL ASYNC");
        until("all of it is given back", || c.counter(&field) == 0);
    }
}
