//! Every pattern and plain strings at once, through three times the memory's worth of cache traffic.

use kit::{Server, run};

use super::fill_cache;

const LIMIT: usize = 24 << 20;

fn soak(policy: &str) {
    let settings = [&format!("maxmemory {LIMIT}")[..], &format!("maxmemory-policy {policy}")];
    let server = Server::with(&settings);
    let (replica, mut c) = (server.replica(&settings), server.client());
    let (rounds, mut stored, string) = (3 * LIMIT / (50 * 2000), 0, "s".repeat(500));
    let keeps_promises = !policy.starts_with("allkeys");
    for round in 0..rounds {
        stored += fill_cache(&mut c, round * 50..round * 50 + 50, 2000);
        let precious =
            [format!("LOCK lock:{round} 1h"), format!("IDEMBEGIN idem:{round}"), "QUEUEPUSH jobs job".into()];
        for reply in c.pipeline(precious.map(|call| format!("PATTERN.{call}"))) {
            assert_eq!(reply.is_error(), !keeps_promises, "{reply}");
        }
        let others = [
            format!("RATELIMIT limit:{round} 5 1h"),
            format!("FEEDPUSH feed 50 {round}"),
            format!("BOARDADD board 1 {round}"),
            "PUBLISH topic 50 m".into(),
        ];
        c.all(others.map(|call| format!("PATTERN.{call}")));
        run!(c, "SET string:{round} {string} EX 3600").ok();
    }
    assert!(stored * 100 > rounds * 50 * 99, "only {stored} fills were kept");
    if keeps_promises {
        let kept =
            [c.counter("lock_keys"), c.counter("idempotency_keys"), c.run("PATTERN.INSPECT jobs")["ready"].int()];
        assert_eq!(kept, [rounds as i64; 3]);
    }
    c.run(format!("CONFIG SET maxmemory {}", 2 * LIMIT)).ok();
    server.sync(&replica);
    assert_eq!((replica.digest(), replica.client().counter("cache_swept")), (server.digest(), 0));
}

#[test]
fn nothing_is_lost_under_noeviction() {
    soak("noeviction");
}

#[test]
fn nothing_is_lost_under_the_volatile_policies() {
    ["volatile-lfu", "volatile-lru", "volatile-ttl", "volatile-random"].into_iter().for_each(soak);
}

#[test]
fn what_could_be_lost_is_refused_under_allkeys() {
    soak("allkeys-lfu");
}
