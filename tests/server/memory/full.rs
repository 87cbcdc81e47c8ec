//! A server that is full of what can't be dropped.

use kit::{Client, Server, run};

use super::CREATE;
use crate::persistence::SAMPLES;

#[test]
fn out_of_memory_only_what_would_add_is_refused() {
    let server = Server::start();
    let mut c = server.client();
    c.all(SAMPLES);
    c.all([
        "PATTERN.CACHESET hot v 1h",
        "PATTERN.IDEMBEGIN work TOKEN w",
        "PATTERN.QUEUEPUSH jobs a TRIES 1",
        "PATTERN.QUEUEPUSH jobs b",
    ]);
    c.all([
        "PATTERN.LOCK mutex 1h TOKEN m",
        "PATTERN.LOCK readers 1h SHARED",
        "PATTERN.RATELIMIT open 5 1h",
        "PATTERN.CACHESET old v 1h",
        "PATTERN.CACHESET gone v 1h",
    ]);
    let jobs = c.run("PATTERN.QUEUEPOP jobs");
    let mut waiter = server.waiter("PATTERN.LOCK mutex 1h WAIT 1h TOKEN next");

    // These come before the end of the server's turn, when the entries give way.
    let cache = [
        "CONFIG SET maxmemory 1",
        "PATTERN.CACHEGET hot",
        "PATTERN.CACHESET old new 1h",
        "EXISTS old",
        "PATTERN.CACHEDEL gone",
    ];
    assert_eq!(c.pipeline(cache), ["OK", "[hit, v, nil]", "0", "0", "1"]);
    let adds = [
        "PATTERN.RATELIMITALL 2 open new 5 1h 5 1h",
        "PATTERN.FEEDPUSH feed 5 other",
        "PATTERN.FEEDFANOUT 2 feed new 5 m",
        "PATTERN.BOARDADD feed 1 other",
        "PATTERN.QUEUEPUSH queue job",
        "PATTERN.PUBLISH topic 5 m",
        "PATTERN.CONSUME new g c",
        "PATTERN.LOCK readers 1h SHARED",
        "PATTERN.LOCKALL 2 mutex new 1h TOKEN m",
    ];
    for call in CREATE.iter().chain(&adds) {
        assert_eq!(c.run(call).code(), "OOM", "{call}");
    }
    for (call, start) in [
        ("RATELIMIT open 5 1h", "[1, 3,"),
        ("RATELIMITALL 1 open 5 1h", "[1, 2,"),
        ("RATELIMIT new 5 1h PEEK", "[1, 5,"),
        ("REFUND open 1", "1"),
        ("LOCK lock 2h SHARED TOKEN a", "[a,"),
        ("LOCK lock 1h", "nil"),
        ("EXTEND mutex m 1h", "1"),
        ("RELEASE mutex m", "1"),
        ("CACHESET new v 60", "0"),
        ("IDEMBEGIN idem KEEP 30d", "[done, result"),
        ("IDEMCOMMIT work w r", "1"),
        ("FEEDPUSH feed 5 m", "1"),
        ("FEEDFANOUT 2 feed new 5 m XX", "1"),
        ("FEEDREAD feed 5", "[nil, [[m,"),
        ("BOARDADD feed 1 m SET", "[1, 1, 1]"),
        ("BOARDREAD feed 5 AROUND m", "[[1, m, 1]]"),
        ("QUEUEPUSH queue again ID j", "nil"),
        (&format!("RELEASE jobs {}", jobs[0][2]), "1"),
        ("QUEUEDEAD jobs RETRY", "[["),
        (&format!("QUEUEACK jobs {}", jobs[0][2]), "1"),
        ("QUEUEPOP jobs", "[["),
        ("REPLAY topic 0", "[0, [["),
        ("CONSUME topic g c", "[0, [["),
        ("INSPECT lock", "[type, lock"),
        ("AUDIT", "[Keys"),
    ] {
        let reply = run!(c, "PATTERN.{call}");
        assert!(reply.to_string().starts_with(start), "{call}: {reply}");
    }
    assert_eq!(waiter.receive()[0], "next");
    assert_eq!(c.run("KEYS new*"), "[]");
}

/// Repeats a call, with a new number for each `#`, until it is refused. Returns the error.
fn flood(c: &mut Client, call: &str) -> String {
    let call = call.replace('$', &"v".repeat(1000));
    let batch = |batch| c.pipeline((0..100).map(|n| format!("PATTERN.{}", call.replace('#', &format!("{batch}:{n}")))));
    (0..5000).flat_map(batch).find(kit::Reply::is_error).expect("the server has filled up").to_string()
}

#[test]
fn a_flood_of_one_pattern_stops_only_that_pattern() {
    for (name, call, own) in [
        ("ratelimit", "RATELIMIT address:# 5 1h", "RATELIMIT"),
        ("lock", "LOCK readers 1h SHARED OWNER $", "LOCK"),
        ("idempotency", "IDEMBEGIN request:# FINGERPRINT $", "IDEMBEGIN"),
        ("queue", "QUEUEPUSH jobs $", "QUEUEPUSH"),
        ("topic", "PUBLISH events 9999999 $", "PUBLISH"),
        ("feed", "FEEDPUSH feed 9999999 #$", "FEEDPUSH"),
    ] {
        let server = Server::with(&["maxmemory 16mb", "latency-tracking no"]);
        let mut c = server.client();
        let error = flood(&mut c, call);
        assert!(error.starts_with(&format!("OOM no more {name} data")), "{error}");
        assert!((13 << 20..16 << 20).contains(&c.used_memory()), "{name}: {}", c.used_memory());
        c.all(
            CREATE.iter().filter(|other| !other.contains(own)).chain(&["SET plain v", "PATTERN.CACHESET entry v 1h"]),
        );
        assert_eq!(c.run("PATTERN.CACHEGET entry"), "[hit, v, nil]", "{name}");
    }
}

#[test]
fn a_second_flood_leaves_room_too() {
    let server = Server::with(&["maxmemory 32mb", "latency-tracking no"]);
    let mut c = server.client();
    flood(&mut c, "QUEUEPUSH jobs $");
    assert!(flood(&mut c, "RATELIMIT address:# 5 1h").starts_with("OOM no more ratelimit data"));
    assert_eq!(c.run("PATTERN.LOCK k 30 TOKEN t")[0], "t");
}

#[test]
fn a_flood_of_records_leaves_room_for_locks_on_an_evicting_server() {
    let server = Server::with(&["maxmemory 32mb", "maxmemory-policy volatile-lfu", "latency-tracking no"]);
    let mut c = server.client();
    assert!(flood(&mut c, "IDEMBEGIN request:# FINGERPRINT $").starts_with("OOM no more idempotency data"));
    assert_eq!(c.run("PATTERN.LOCK k 30 TOKEN t")[0], "t");
}

#[test]
fn callers_of_a_cold_key_share_one_load_on_a_server_full_of_jobs() {
    let server = Server::with(&["maxmemory 16mb", "latency-tracking no"]);
    let mut c = server.client();
    flood(&mut c, "QUEUEPUSH jobs $");
    // The second value can't be kept.
    for (key, size, is_kept) in [("small", 100, "1"), ("large", 2 << 20, "0")] {
        let token = run!(c, "PATTERN.CACHEGET {key} LEASE 1h")[2].text();
        let waiters = [(); 5].map(|()| server.waiter(format!("PATTERN.CACHEGET {key} WAIT 1h")));
        assert_eq!(run!(c, "PATTERN.CACHESET {key} {} 1h TOKEN {token}", "v".repeat(size)), is_kept);
        waiters.into_iter().for_each(|mut waiter| assert_eq!(waiter.receive()[1].bytes().len(), size));
    }
    assert_eq!(c.counter("cache_misses"), 2);
}
