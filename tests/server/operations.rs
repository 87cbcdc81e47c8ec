//! Eviction, running out of memory, counters and notifications.

use kit::{Client, Config, Server, run};

use crate::persistence::SAMPLES;

const CREATE: [&str; 8] = [
    "PATTERN.LOCK new:1 30",
    "PATTERN.IDEMBEGIN new:2",
    "PATTERN.QUEUEPUSH new:3 job",
    "PATTERN.RATELIMIT new:4 5 60",
    "PATTERN.CACHEGET new:5",
    "PATTERN.FEEDPUSH new:6 5 m",
    "PATTERN.BOARDADD new:7 1 m",
    "PATTERN.PUBLISH new:8 5 m",
];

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
    c.run("CONFIG SET maxmemory-policy volatile-lru");
    assert_eq!(refused(&mut c), 2, "a queue has no TTL");
    c.run("CONFIG SET pattern.allow-eviction yes").ok();
    assert_eq!(refused(&mut c), 0);
    c.all(["CONFIG SET pattern.allow-eviction no", "CONFIG SET maxmemory-policy noeviction"]);
    assert_eq!(refused(&mut c), 0);
    let allowed = Server::with(&["maxmemory 100mb", "maxmemory-policy allkeys-lru", "pattern.allow-eviction yes"]);
    assert_eq!(refused(&mut allowed.client()), 0);
}

#[test]
fn no_setting_refuses_what_is_replicated_or_replayed() {
    let mut server = Server::with(&["appendonly yes"]);
    let replica = server.replica(&["maxmemory 1", "maxmemory-policy allkeys-lru"]);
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
        "PATTERN.RATELIMIT open 5 1h",
        "PATTERN.CACHESET old v 1h",
        "PATTERN.CACHESET gone v 1h",
    ]);
    let jobs = c.run("PATTERN.QUEUEPOP jobs");
    let mut waiter = server.waiter("PATTERN.LOCK mutex 1h WAIT 1h TOKEN next");
    let dump = c.run("DUMP lock");

    // These come before the sweep's next tick, which would take the entries.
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
    ];
    for call in CREATE.iter().chain(&adds) {
        assert_eq!(c.run(call).code(), "OOM", "{call}");
    }
    assert_eq!(c.call(&[b"PATTERN.APPLY", b"new", dump.bytes()]).code(), "OOM");
    for (call, start) in [
        ("RATELIMIT open 5 1h", "[1, 3,"),
        ("RATELIMITALL 1 open 5 1h", "[1, 2,"),
        ("RATELIMIT new 5 1h PEEK", "[1, 5,"),
        ("REFUND open 1", "1"),
        ("LOCK lock 1h TOKEN a", "[a,"),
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

#[test]
fn info_counts_each_pattern() {
    let server = Server::start();
    let mut c = server.client();
    c.all(SAMPLES);
    for (counter, count) in [
        ("ratelimit_allowed", 4),
        ("ratelimit_refused", 1),
        ("locks_granted", 2),
        ("cache_fills", 1),
        ("cache_refreshes", 1),
        ("idempotency_commits", 1),
        ("feed_pushes", 1),
        ("jobs_pushed", 2),
        ("messages_published", 1),
        ("queue_keys", 1),
        ("panics", 0),
    ] {
        assert_eq!(c.counter(counter), count, "{counter}");
    }
}

#[test]
fn each_write_fires_a_notification_and_trips_watch() {
    let server = Server::with(&["notify-keyspace-events KA"]);
    let (mut c, mut listener, mut watcher) = (server.client(), server.client(), server.client());
    listener.run("SUBSCRIBE __keyspace@0__:k");
    for (call, events) in [
        ("RATELIMIT k 5 60", "pattern.ratelimit"),
        ("REFUND k 1", "pattern.refund"),
        ("LOCK k 30 TOKEN t", "pattern.lock"),
        ("EXTEND k t 30", "pattern.extend"),
        ("RELEASE k t", "pattern.release"),
        ("CACHEGET k", "pattern.cacheget"),
        ("CACHESET k v 60", "pattern.cacheset"),
        ("CACHEDEL k", "pattern.cachedel"),
        ("IDEMBEGIN k TOKEN t", "pattern.idembegin"),
        ("IDEMCOMMIT k t r", "pattern.idemcommit"),
        ("", "del"),
        ("QUEUEPUSH k job TRIES 1", "pattern.queuepush"),
        ("QUEUEPOP k", "pattern.queuepop"),
        ("", "del"),
        ("FEEDPUSH k 1 a", "zadd"),
        ("FEEDPUSH k 1 b TTL 60", "zadd zrem expire"),
        ("BOARDADD k 1 c", "zadd"),
        ("", "del"),
        ("PUBLISH k 1 a", "xadd"),
        ("PUBLISH k 1 b", "xadd xtrim"),
    ] {
        watcher.run("WATCH k");
        c.run(if call.is_empty() { "DEL k".into() } else { format!("PATTERN.{call}") }).ok();
        events.split(' ').for_each(|event| assert_eq!(listener.receive()[2], event));
        assert_eq!(watcher.transaction(["PING"]), "nil", "{call}");
    }
}
