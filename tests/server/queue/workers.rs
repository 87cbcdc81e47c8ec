//! Outcomes, batches, and workers on several queues.

use super::*;

#[test]
fn a_release_says_how_the_run_ended() {
    let server = Server::start();
    let mut c = server.client();
    push_all(&mut c, &["a ID a TRIES 1", "b ID b BACKOFF 0", "c ID c"]);
    let token = take(&mut c, "a");
    expect(&mut c, &[(&format!("RELEASE q {token} UNTRIED"), "1"), (&format!("RELEASE q {token} UNTRIED"), "0")]);
    let reason = "x".repeat(2000);
    for (id, how, expected) in [
        ("a", "UNTRIED RETRYAFTER 1h".into(), "[delayed, 0]"),
        ("b", "RETRYAFTER 1h".into(), "[delayed, 1]"),
        ("c", format!("FINAL REASON {reason}"), "[dead, 1]"),
    ] {
        let token = take(&mut c, id);
        assert!(run!(c, "PATTERN.LEASETTL q {token}").int() > HOUR / 2);
        expect(&mut c, &[(&format!("RELEASE q {token} {how}"), "1"), (&format!("LEASETTL q {token}"), "0")]);
        assert_eq!(fields(&run!(c, "PATTERN.QUEUEJOB q {id}"), "state attempts"), expected);
    }
    assert_eq!(c.run("PATTERN.QUEUEJOB q c")["reason"], &reason[..1024]);
    assert_eq!(["jobs_failed", "jobs_dead"].map(|name| c.counter(name)), [2, 1]);
}

#[test]
fn jobs_whose_last_lease_runs_out_are_counted_once() {
    let server = Server::with_clock(&[]);
    let mut c = server.client();
    c.all(["PATTERN.QUEUEPUSHMANY q 3 a b c TRIES 1", "PATTERN.QUEUEPOP q COUNT 3 LEASE 1h"]);
    server.step_clock(HOUR);
    let _worker = server.waiter("PATTERN.QUEUEPOP q WAIT 1d");
    until("the deaths are counted", || c.counter("jobs_dead") == 3);
    c.run("PATTERN.QUEUEDEAD q PURGE");
    assert_eq!(["jobs_failed", "jobs_dead"].map(|name| c.counter(name)), [3, 3]);
}

#[test]
fn a_batch_is_pushed_whole_or_not_at_all() {
    let server = Server::start();
    let mut c = server.client();
    let ids = c.run("PATTERN.QUEUEPUSHMANY q 3 a DELAY \"\" PRIORITY 2");
    c.assert_no_write("q", |c| assert_eq!(c.run("PATTERN.QUEUEPUSHMANY q 2 d e MAXLEN 4").code(), "FULL"));
    let jobs = c.run("PATTERN.QUEUEPOP q COUNT 9");
    assert!(jobs.column(0) == ids && jobs.column(1) == "[a, DELAY, \"\"]" && c.counter("jobs_pushed") == 3);
}

#[test]
fn a_pops_acknowledgement_is_applied_once_on_arrival() {
    let server = Server::start();
    let (replica, mut c) = (server.replica(&[]), server.client());
    push_all(&mut c, &["a SEQUENCE s", "b SEQUENCE s"]);
    let first = take(&mut c, "a");
    let second = run!(c, "PATTERN.QUEUEPOP q ACK 2 {first} unknown")[0][2].text();
    let mut worker = server.waiter(format!("PATTERN.QUEUEPOP q WAIT 1h ACK 1 {second}"));
    assert_eq!(c.counter("jobs_acknowledged"), 2);
    push_all(&mut c, &["c"]);
    let third = worker.receive()[0][2].text();
    expect(&mut c, &[("QUEUEPOP q ACK 0", "[]"), (&format!("QUEUEPOP q ACK 1 {third}"), "[]")]);
    assert!(c.counter("jobs_acknowledged") == 3 && c.run("DBSIZE") == "0");
    server.sync(&replica);
    assert_eq!(server.digest(), replica.digest());
}

#[test]
fn a_worker_takes_from_the_first_of_its_queues_that_has_a_job() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["PATTERN.QUEUEPUSHMANY low 2 a b", "PATTERN.QUEUEPUSH high c", "PATTERN.QUEUEPUSH later d DELAY 1h"]);
    for (key, payloads) in [("high", "[c]"), ("low", "[a, b]")] {
        let reply = c.run("PATTERN.QUEUEPOPANY 5 none later high high low COUNT 5 LEASE 1h");
        assert!(reply[0] == key && reply[1].column(1) == payloads, "{reply}");
    }
    expect(&mut c, &[("QUEUEPOPANY 2 high low", "nil"), ("QUEUEPOPANY 2 high low WAIT 1ms", "nil")]);

    let [mut first, mut second] = [(); 2].map(|()| server.waiter("PATTERN.QUEUEPOPANY 3 none later low WAIT 1h"));
    c.run("PATTERN.QUEUEPUSH low e DELAY 5ms");
    assert_eq!(first.receive()[1].column(1), "[e]");
    c.run("PATTERN.QUEUEPUSH none f");
    assert_eq!(second.receive()[0], "none");
}
