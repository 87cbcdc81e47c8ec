//! Repeating jobs.

use kit::Config;

use super::*;

/// Monday 6 January 2200, at noon UTC.
const NOON: i64 = 7_258_593_600_000;

#[test]
fn runs_never_overlap_and_missed_ticks_become_one() {
    let server = Config::new(&[]).clock_at(NOON).start();
    let mut c = server.client();
    let declare = |c: &mut Client| {
        c.run(vec!["PATTERN.QUEUEREPEAT", "q", "report", "p", "CRON", "30 * * * *", "ZONE", "asia/tokyo"])
    };
    assert!((HOUR / 4..=HOUR / 2).contains(&declare(&mut c).int()));
    c.assert_no_write("q", |c| assert!(declare(c).int() > 0 && take_all(c) == "[]"));
    let listed = &c.run("PATTERN.QUEUELIST q REPEATS")[1][0];
    assert_eq!(fields(listed, "id payload every_ms cron zone"), "[report, p, nil, 30 * * * *, Asia/Tokyo]");

    server.step_clock(3 * HOUR);
    assert!(census(&mut c) == [1, 0, 0, 0] && c.run("PATTERN.INSPECT q")["oldest_ready_ms"].int() > 2 * HOUR);
    let mut jobs = c.run("PATTERN.QUEUEPOP q COUNT 9 LEASE 1d");
    assert_eq!(jobs.column(0), &*format!("[report:{}]", NOON + HOUR / 2));
    server.step_clock(3 * HOUR);
    assert_eq!(take_all(&mut c), "[]");
    jobs = run!(c, "PATTERN.QUEUEPOP q COUNT 9 ACK 1 {}", jobs[0][2]);
    assert_eq!(jobs.column(0), &*format!("[report:{}]", NOON + 7 * HOUR / 2));
    expect(&mut c, &[(&format!("QUEUEPOP q ACK 1 {}", jobs[0][2]), "[]"), ("QUEUECANCEL q report", "1")]);
    assert_eq!(c.run("DBSIZE"), "0");
}

#[test]
fn a_failing_schedule_goes_on_and_keeps_one_dead_run() {
    let server = Server::with_clock(&[]);
    let (replica, mut c) = (server.replica(&[]), server.client());
    c.run("PATTERN.QUEUEREPEAT q sync p EVERY 1h TRIES 2 BACKOFF 1d GROUP g PRIORITY 4").ok();
    for (run, attempt) in [(1, 1), (1, 2), (2, 1), (2, 2)] {
        server.step_clock(HOUR);
        let job = &c.run("PATTERN.QUEUEPOP q")[0];
        assert_eq!(job[3].int(), attempt);
        run!(c, "PATTERN.RELEASE q {} REASON run-{run}", job[2]).ok();
    }
    let dead = c.run("PATTERN.QUEUELIST q DEAD")[1].clone();
    assert!(dead.items().len() == 1 && fields(&dead[0], "reason group priority") == "[run-2, g, 4]");
    server.sync(&replica);
    assert_eq!(server.digest(), replica.digest());
}

#[test]
fn a_tick_wakes_a_waiter() {
    let server = Server::start();
    let mut worker = server.waiter("PATTERN.QUEUEPOP q WAIT 1h");
    assert_eq!(server.client().run("PATTERN.QUEUEREPEAT q beat p EVERY 20ms"), "20");
    assert!(worker.receive()[0][0].text().starts_with("beat:"));
}
