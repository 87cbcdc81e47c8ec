//! Servers that evict, and keys that must end on time whatever their TTL.

use kit::{Client, Cluster, Config, Server, run, slot_of, until};

use super::CREATE;
use crate::persistence::SAMPLES;

const VOLATILE: [&str; 2] = ["maxmemory 12mb", "maxmemory-policy volatile-lfu"];
const HOUR: i64 = 3_600_000;

fn refused(c: &mut Client) -> usize {
    c.run("FLUSHALL");
    let replies = c.pipeline(CREATE);
    let count = replies.iter().take_while(|reply| reply.to_string().contains("pattern.allow-eviction yes")).count();
    assert!(replies[count..].iter().all(|reply| !reply.is_error()), "{replies:?}");
    count
}

#[test]
fn what_eviction_would_break_is_refused() {
    let server = Server::with(&["maxmemory-policy allkeys-lfu"]);
    let mut c = server.client();
    assert_eq!(refused(&mut c), 0, "with no maxmemory, nothing is evicted");
    assert!(!server.log().contains("eviction is on"));
    c.run("CONFIG SET maxmemory 100mb");
    assert!(server.log().contains("eviction is on"));
    assert_eq!(refused(&mut c), 3);
    assert!(c.run("PATTERN.LOCK k 30").to_string().contains("set it to volatile-lfu"));
    c.run("CONFIG SET pattern.allow-eviction yes").ok();
    assert_eq!(refused(&mut c), 0);
    c.all(["CONFIG SET pattern.allow-eviction no", "CONFIG SET maxmemory-policy volatile-lfu"]);
    assert_eq!(refused(&mut c), 0);
    let allowed = Server::with(&["maxmemory 100mb", "maxmemory-policy allkeys-lru", "pattern.allow-eviction yes"]);
    assert_eq!(refused(&mut allowed.client()), 0);
}

#[test]
fn no_setting_refuses_what_is_replicated_or_replayed() {
    let mut server = Server::with(&["appendonly yes"]);
    let replica = server.replica(&["maxmemory 1", "maxmemory-policy allkeys-lru"]);
    let full_replica = server.replica(&[]);
    full_replica.client().run("CONFIG SET maxmemory 1 replica-ignore-maxmemory no").ok();
    // The sorted set and the stream come as native commands, which such a replica refuses like any others.
    server.client().all([
        "PATTERN.LOCK k 1h TOKEN t",
        "PATTERN.RELEASE k t",
        "PATTERN.CACHESET k v 1h",
        "PATTERN.CACHEDEL k",
    ]);
    server.client().all(SAMPLES.iter().filter(|call| !call.contains("FEED") && !call.contains("PUBLISH")));
    server.sync(&full_replica);
    assert_eq!(full_replica.digest(), server.digest());
    drop(full_replica);
    server.client().all(SAMPLES);
    server.sync(&replica);
    let digest = server.digest();
    assert_eq!(replica.digest(), digest);
    server.stop();
    let log = |name: &str| format!("appendonlydir/appendonly.aof.{name}");
    let files = ["manifest", "1.base.rdb", "1.incr.aof"]
        .map(|name| (log(name).into(), std::fs::read(server.dir().join(log(name))).unwrap()));
    let strict = Config {
        files: files.into(),
        ..Config::new(&["appendonly yes", "maxmemory 100mb", "maxmemory-policy allkeys-lru"])
    };
    assert_eq!(strict.start().digest(), digest);
}

#[test]
fn the_other_patterns_keep_working_on_a_full_evicting_server() {
    let server = Server::with(&["maxmemory 8mb", "maxmemory-policy allkeys-lfu"]);
    let mut c = server.client();
    let value = "v".repeat(500);
    for n in 0..15_000 {
        let calls = [
            format!("CACHESET c{n} {value} 1h"),
            format!("RATELIMIT r{n} 5 1h"),
            format!("FEEDPUSH f{n} 5 m"),
            format!("BOARDADD b{n} 1 m"),
        ];
        assert_eq!(c.all(calls.map(|call| format!("PATTERN.{call}")))[0], "1");
    }
    assert!(c.info("stats", "evicted_keys") > 0 && c.counter("sweep_slices") == 0);
}

/// A hundred locks and a hundred records, all of which end within three hours.
fn take_leases(c: &mut Client, tag: &str) {
    c.all(
        (0..100).flat_map(|n| {
            [format!("PATTERN.LOCK {tag}lock:{n} 1h"), format!("PATTERN.IDEMBEGIN {tag}idem:{n} KEEP 1h")]
        }),
    );
}

fn leases(c: &mut Client) -> i64 {
    c.counter("lock_keys") + c.counter("idempotency_keys")
}

/// Writes three times the memory's worth of strings that may be evicted.
fn flood(c: &mut Client, tag: &str) {
    let (value, evicted) = ("v".repeat(10_000), c.info("stats", "evicted_keys"));
    (0..3600).for_each(|n| _ = run!(c, "SET {tag}string:{n} {value} EX 999999").ok());
    assert!(c.info("stats", "evicted_keys") > evicted);
}

/// The leases outlast a flood. Once they have lapsed, their keys go with no command.
fn assert_safe_and_then_ended(server: &Server, tag: &str) {
    let mut c = server.client();
    flood(&mut c, tag);
    assert_eq!(leases(&mut c), 200);
    server.step_clock(3 * HOUR);
    until("the keys have ended", || leases(&mut c) == 0);
}

#[test]
fn leases_are_never_evicted_and_still_end_on_a_primary_and_after_a_failover() {
    let server = Server::with_clock(&VOLATILE);
    let follow = format!("replicaof 127.0.0.1 {}", server.port);
    let replica = Server::with_clock(&[VOLATILE[0], VOLATILE[1], &follow]);
    server.sync(&replica);
    take_leases(&mut server.client(), "");
    server.sync(&replica);
    assert_eq!(server.digest(), replica.digest());
    replica.client().run("REPLICAOF NO ONE");
    assert_safe_and_then_ended(&server, "");
    assert_safe_and_then_ended(&replica, "");
}

#[test]
fn leases_are_safe_and_end_after_a_restart() {
    for persistence in ["appendonly yes", "save 3600 1"] {
        let mut server = Server::with_clock(&[VOLATILE[0], VOLATILE[1], persistence]);
        // They are saved with TTLs.
        server.client().run("CONFIG SET maxmemory-policy noeviction");
        take_leases(&mut server.client(), "");
        server.restart();
        assert_safe_and_then_ended(&server, "");
    }
}

#[test]
fn leases_are_safe_and_end_after_a_change_of_policy_either_way() {
    let server = Server::with_clock(&[]);
    let mut c = server.client();
    take_leases(&mut c, "");
    // The server is over its new limit at once, and only the leases have TTLs.
    c.all(["CONFIG SET maxmemory 1 maxmemory-policy volatile-ttl", "PING", "CONFIG SET maxmemory 12mb"]);
    assert_safe_and_then_ended(&server, "");

    take_leases(&mut c, "");
    c.run("CONFIG SET maxmemory-policy noeviction");
    until("they have their TTLs back", || (0..100).all(|n| run!(c, "PTTL lock:{n}").int() > 0));
}

#[test]
fn leases_are_safe_and_end_after_their_slot_has_moved() {
    for is_atomic in [false, true] {
        let cluster = Cluster::start(2, false, &VOLATILE);
        let [mut source, mut target] = [0, 1].map(|node| cluster.nodes[node].client());
        let slot = slot_of(&mut source, "b");
        take_leases(&mut source, "{b}");
        source.all((0..100).map(|n| format!("PATTERN.LOCK {{b}}brief:{n} 2s")));
        if !(is_atomic && cluster.migrate_atomically(slot, 0, 1)) {
            cluster.migrate_keys(slot, 0, 1);
            cluster.assign_slot(slot, 0, 1);
        }
        flood(&mut target, "{b}");
        until("only the brief locks have ended", || leases(&mut target) == 200);
    }
}

#[test]
fn a_lease_that_is_renamed_copied_or_swapped_still_ends() {
    let server = Server::with_clock(&VOLATILE);
    let mut c = server.client();
    c.all(["PATTERN.LOCK a 1h", "PATTERN.LOCK b 1h", "RENAME a renamed", "COPY b copy", "MOVE b 1", "SWAPDB 0 2"]);
    server.step_clock(HOUR);
    until("the keys have ended", || leases(&mut c) == 0);
}

#[test]
fn a_value_ends_at_its_deadline_whatever_became_of_its_keys_ttl() {
    let server = Server::with_clock(&["appendonly yes"]);
    let (replica, mut c) = (server.replica(&[]), server.client());
    let make = [
        "IDEMBEGIN idem TOKEN t KEEP 1h FINGERPRINT f",
        "IDEMCOMMIT idem t result",
        "CACHESET cache v 1h",
        "LOCK lock 1h",
        "RATELIMIT limit 1 1h",
    ];
    c.all(make.map(|call| format!("PATTERN.{call}")));
    for key in ["idem", "cache", "lock", "limit"] {
        let (expiry, dump) = (run!(c, "PEXPIRETIME {key}").to_string(), run!(c, "DUMP {key}"));
        c.call(&[b"RESTORE", format!("restored:{key}").as_bytes(), b"0", dump.bytes()]).ok();
        c.until_reply(&format!("PEXPIRETIME restored:{key}"), &expiry);
        run!(c, "PERSIST {key}");
    }
    server.step_clock(3 * HOUR);
    c.until_reply("DBSIZE", "4");
    for (key, call, start) in [
        ("idem", "IDEMBEGIN idem FINGERPRINT g TOKEN u", "[new"),
        ("cache", "CACHEGET cache", "[miss"),
        ("lock", "LOCK lock 1h TOKEN u", "[u"),
        ("limit", "RATELIMIT limit 1 1h", "[1"),
    ] {
        assert_eq!(run!(c, "PATTERN.INSPECT {key}"), "nil");
        assert!(run!(c, "PATTERN.{call}").to_string().starts_with(start), "{call}");
        assert!(run!(c, "PTTL {key}").int() > 0);
    }
    server.sync(&replica);
    let digest = server.digest();
    c.run("DEBUG LOADAOF").ok();
    until("all have the same", || [replica.digest(), server.digest()] == [&digest[..]; 2]);
}
