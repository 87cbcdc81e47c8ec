use kit::{Server, now_ms, run, until_past};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{consume, pending, publish, summary};

#[test]
fn deleting_finished_messages_is_no_gap() {
    let server = Server::start();
    let mut c = server.client();
    let mut ids = publish(&mut c, 9, "m m m m m");
    for n in 0..8 {
        if n == ids.len() {
            assert_eq!(consume(&mut c, "one"), "0");
            until_past(now_ms());
            ids.extend(publish(&mut c, 9, "m"));
        }
        if n > 0 {
            assert!(summary(&run!(c, "PATTERN.REPLAY t {}", ids[n - 1])).starts_with("0 m"));
        }
        assert_eq!(consume(&mut c, "one"), "0 m1");
        c.all([format!("XACK t g {}", ids[n]), format!("XDEL t {}", ids[n])]);
    }
    assert_eq!(run!(c, "PATTERN.REPLAY t {}", ids[6]), "[1, []]");
}

#[test]
fn a_trim_is_noticed_after_the_top_message_was_deleted() {
    let server = Server::start();
    let mut c = server.client();
    let ids = publish(&mut c, 9, "a b");
    assert_eq!(consume(&mut c, "one COUNT 2"), "0 a1 b1");
    c.all([format!("XACK t g {} {}", ids[0], ids[1]), format!("XDEL t {}", ids[1])]);
    until_past(now_ms());
    publish(&mut c, 1, "c d");
    assert_eq!(consume(&mut c, "one"), "1 d1");
}

#[test]
fn one_trim_under_thousands_of_pending_messages_is_reported_once() {
    let server = Server::start();
    let mut c = server.client();
    c.all(vec!["PATTERN.PUBLISH t 9999 m"; 5000]);
    c.run("PATTERN.CONSUME t g one COUNT 5000").ok();
    publish(&mut c, 1, "last");
    assert_eq!([(); 3].map(|()| consume(&mut c, "two RETRYAFTER 1h")), ["1 last1", "0", "0"]);
    assert_eq!(pending(&mut c, "t", "g").len(), 1);
}

#[test]
fn a_topic_that_was_emptied_is_reported_at_once_and_once() {
    let server = Server::start();
    let mut c = server.client();
    consume(&mut c, "one");
    c.all(["XADD t * message a", "XTRIM t MAXLEN 0"]);
    assert_eq!([(); 2].map(|()| consume(&mut c, "one")), ["1", "0"]);
}

#[test]
fn gaps_are_exact_at_the_edge_of_the_cap_across_restarts() {
    let mut server = Server::with(&["appendonly yes", "aof-use-rdb-preamble no"]);
    let mut rng = StdRng::seed_from_u64(1);
    let mut last = publish(&mut server.client(), 2, "m").remove(0);
    server.client().all(["PATTERN.CONSUME t g one".into(), format!("XACK t g {last}")]);
    for _ in 0..3 {
        let mut c = server.client();
        for _ in 0..30 {
            let (sent, cap) = (rng.random_range(1..5), rng.random_range(1..5));
            let ids = publish(&mut c, cap, &vec!["m"; sent].join(" "));
            let expected = (i64::from(sent > cap), sent.min(cap));
            for call in [format!("REPLAY t {last}"), format!("CONSUME t g one COUNT 9 SEEN {last}")] {
                let batch = run!(c, "PATTERN.{call}");
                assert_eq!((batch[0].int(), batch[1].items().len()), expected, "{call}");
            }
            run!(c, "XACK t g {}", ids.join(" "));
            last = ids[sent - 1].clone();
        }
        server.rewrite_aof();
        server.restart();
    }
}

#[test]
fn seen_tells_a_consumer_that_its_topic_was_lost_and_then_lets_it_wait() {
    let server = Server::start();
    let mut c = server.client();
    let first = publish(&mut c, 9, "a").remove(0);
    assert_eq!(consume(&mut c, "one"), "0 a1");
    let snapshot = c.run("DUMP t");
    let second = publish(&mut c, 9, "b").remove(0);
    assert_eq!(consume(&mut c, &format!("one SEEN {first}")), "0 b1");
    c.call(&[b"RESTORE", b"t", b"0", snapshot.bytes(), b"REPLACE"]).ok();
    let call = format!("PATTERN.CONSUME t g one SEEN {second} WAIT 1h RETRYAFTER 1h");
    assert_eq!(c.run(&call), "[1, []]");
    let mut waiter = server.waiter(&call);
    // Within one millisecond, a new stream can repeat the old one's ids.
    until_past(now_ms());
    c.run("DEL t");
    publish(&mut c, 9, "c");
    assert_eq!(summary(&waiter.receive()), "1 c1");
}

#[test]
fn a_reader_hears_of_a_native_message_that_a_group_finished_and_deleted() {
    let server = Server::start();
    let mut c = server.client();
    let first = publish(&mut c, 9, "a").remove(0);
    let native = c.run("XADD t * message b");
    assert_eq!(consume(&mut c, "one COUNT 2"), "0 a1 b1");
    c.all([format!("XACK t g {native}"), format!("XDEL t {native}")]);
    until_past(now_ms());
    publish(&mut c, 9, "c");
    assert_eq!([summary(&run!(c, "PATTERN.REPLAY t {first}")), consume(&mut c, "one")], ["1 c", "0 c1"]);
}
