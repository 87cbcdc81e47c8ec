//! Groups, sequences and settings.

use super::*;

#[test]
fn a_small_group_is_not_kept_behind_a_large_one() {
    let server = Server::start();
    let mut c = server.client();
    run!(c, "PATTERN.QUEUEPUSHMANY q 1000 {} GROUP large", "l ".repeat(1000));
    push_all(&mut c, &["s GROUP small", "none", "urgent GROUP large PRIORITY 1"]);
    assert_eq!(c.run("PATTERN.QUEUEPOP q COUNT 6").column(1), "[urgent, l, s, none, l, l]");
    assert_eq!(c.run("PATTERN.INSPECT q")["groups"], "2");
}

#[test]
fn a_sequence_goes_on_when_its_job_dies_and_takes_it_back_at_the_end() {
    let server = Server::with_clock(&[]);
    let mut c = server.client();
    push_all(&mut c, &["a SEQUENCE s TRIES 1", "b SEQUENCE s PRIORITY 9", "c SEQUENCE s", "other SEQUENCE t TRIES 1"]);
    assert_eq!((take_all(&mut c).to_string(), census(&mut c)), ("[a, other]".into(), [0, 2, 2, 0]));
    server.step_clock(HOUR);
    let mut token = take(&mut c, "b");
    c.all(["PATTERN.QUEUEDEAD q RETRY COUNT 1", "DEBUG RELOAD"]);
    for next in ["[c]", "[a]"] {
        let jobs = run!(c, "PATTERN.QUEUEPOP q COUNT 9 ACK 1 {token}");
        assert_eq!(jobs.column(1), next);
        token = jobs[0][2].text();
    }
}

#[test]
fn settings_change_only_what_is_named_and_keep_the_key() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["PATTERN.QUEUECONFIG q PAUSED YES RATE 5 1m", "PATTERN.QUEUECONFIG q CONCURRENCY 3 GROUPCONCURRENCY 2"]);
    let names = "paused concurrency group_concurrency rate_limit rate_window_ms";
    assert_eq!(fields(&c.run("PATTERN.INSPECT q"), names), "[1, 3, 2, 5, 60000]");
    c.assert_no_write("q", |c| expect(c, &[("QUEUECONFIG q CONCURRENCY 3", "OK"), ("QUEUECONFIG q", "OK")]));
    c.run("PATTERN.QUEUECONFIG q PAUSED NO CONCURRENCY 0 GROUPCONCURRENCY 0 RATE 0 0").ok();
    assert_eq!(c.run("DBSIZE"), "0");
}

#[test]
fn a_waiter_wakes_when_a_bound_is_lifted() {
    let server = Server::start();
    let mut c = server.client();
    for (bound, lift) in [
        ("PAUSED YES", "QUEUECONFIG q PAUSED NO"),
        ("CONCURRENCY 1", "QUEUEACK q $"),
        ("CONCURRENCY 1", "EXTEND q $ 5ms"),
        ("GROUPCONCURRENCY 1", "RELEASE q $ FINAL"),
        ("GROUPCONCURRENCY 1", "EXTEND q $ 5ms"),
        ("GROUPCONCURRENCY 1", "QUEUECONFIG q GROUPCONCURRENCY 2"),
    ] {
        c.all(["DEL q", "PATTERN.QUEUEPUSHMANY q 2 a b GROUP g BACKOFF 1h"]);
        let token = take(&mut c, "a");
        run!(c, "PATTERN.QUEUECONFIG q {bound}").ok();
        let mut worker = server.waiter("PATTERN.QUEUEPOP q WAIT 1h");
        run!(c, "PATTERN.{}", lift.replace('$', &token)).ok();
        assert_eq!(worker.receive().column(1), "[b]", "{lift}");
    }
}

#[test]
fn a_rate_bounds_the_deliveries_in_any_window() {
    let server = Server::with_clock(&[]);
    let mut c = server.client();
    c.all(["PATTERN.QUEUECONFIG q RATE 3 2h", "PATTERN.QUEUEPUSHMANY q 6 a b c d e f TRIES 1"]);
    take(&mut c, "a");
    for expected in ["[b, c]", "[d]", "[e, f]"] {
        c.run("DEBUG RELOAD").ok();
        server.step_clock(HOUR);
        assert!(take_all(&mut c) == expected && take_all(&mut c) == "[]");
    }
    c.all(["PATTERN.QUEUECONFIG fast RATE 1 20ms", "PATTERN.QUEUEPUSHMANY fast 2 a b"]);
    let start = server.now_ms();
    let jobs = c.all(["PATTERN.QUEUEPOP fast COUNT 2 WAIT 1h"; 2]);
    assert!(jobs[1].column(1) == "[b]" && server.now_ms() >= start + 20);
}
