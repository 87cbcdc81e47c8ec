//! Counters and notifications.

use kit::Server;

use crate::persistence::SAMPLES;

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
