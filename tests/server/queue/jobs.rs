//! Jobs by id.

use super::*;

#[test]
fn a_push_with_a_dead_letters_id_replaces_it_even_in_a_full_queue() {
    let server = Server::start();
    let mut c = server.client();
    push_all(&mut c, &["old ID hourly TRIES 1"]);
    let token = take(&mut c, "old");
    expect(&mut c, &[("QUEUEPUSH q new ID hourly", "nil"), (&format!("RELEASE q {token}"), "1")]);
    expect(&mut c, &[("QUEUEPUSH q new ID hourly MAXLEN 1", "hourly"), (&format!("QUEUEACK q {token}"), "0")]);
    assert_eq!(census(&mut c), [1, 0, 0, 0]);
    take(&mut c, "new");
}

#[test]
fn a_job_shows_its_state_on_a_replica_too() {
    let server = Server::start();
    let (replica, mut c) = (server.replica(&[]), server.client());
    push_all(&mut c, &["one ID a PRIORITY -3 TRIES 5 GROUP g SEQUENCE s", "two ID b SEQUENCE s"]);
    let token = take(&mut c, "one");
    expect(&mut c, &[(&format!("RELEASE q {token} RETRYAFTER 1h REASON timeout"), "1"), ("QUEUEJOB q c", "nil")]);
    server.sync(&replica);
    for mut c in [c, replica.client().resp3()] {
        let [a, b] = ["a", "b"].map(|id| run!(c, "PATTERN.QUEUEJOB q {id}"));
        let names = "id state payload priority attempts tries group sequence reason";
        assert_eq!(fields(&a, names), "[a, delayed, one, -3, 1, 5, g, s, timeout]");
        assert_eq!(fields(&b, names), "[b, delayed, two, 0, 0, 20, nil, s, nil]");
        assert!((HOUR / 2..=HOUR).contains(&a["due_ms"].int()) && a["age_ms"].int() < HOUR && b["due_ms"] == "0");
        assert_eq!(c.run("PATTERN.QUEUELIST q DELAYED")[1].items().len(), 2);
    }
}

#[test]
fn a_list_pages_through_one_state_in_order_of_push() {
    let server = Server::start();
    let mut c = server.client();
    push_all(&mut c, &["a", "b DELAY 1h", "c PRIORITY 1", "d PRIORITY 9", "e PRIORITY 8", "f"]);
    let token = take(&mut c, "d");
    run!(c, "PATTERN.RELEASE q {token} FINAL");
    take(&mut c, "e");
    for (state, expected) in [("READY", "acf"), ("delayed", "b"), ("LEASED", "e"), ("DEAD", "d"), ("REPEATS", "")] {
        let (mut seen, mut page) = (String::new(), run!(c, "PATTERN.QUEUELIST q {state} COUNT 2"));
        loop {
            seen.extend(page[1].items().iter().map(|job| job["payload"].text()));
            if page[0].is_nil() {
                break;
            }
            page = run!(c, "PATTERN.QUEUELIST q {state} COUNT 2 CURSOR {}", page[0]);
        }
        assert_eq!(seen, expected);
    }
    expect(&mut c, &[("QUEUELIST none READY", "[nil, []]")]);
}

#[test]
fn edits_and_cancellations_leave_a_leased_job_alone() {
    let server = Server::start();
    let mut c = server.client();
    push_all(&mut c, &["busy ID busy", "dead ID dead TRIES 1", "a ID a", "b ID b DELAY 1h", "c ID c"]);
    let made = c.run("PATTERN.QUEUEPUSH q unnamed").text();
    let [_, token] = ["busy", "dead"].map(|payload| take(&mut c, payload));
    run!(c, "PATTERN.RELEASE q {token}");
    c.assert_no_write("q", |c| {
        expect(c, &[("QUEUEEDIT q busy DELAY 1h", "0"), ("QUEUEEDIT q none PRIORITY 1", "0")]);
        expect(c, &[("QUEUEEDIT q a PRIORITY 0 DELAY 0", "1"), ("QUEUECANCEL q busy none", "0")]);
    });
    expect(&mut c, &[("QUEUEEDIT q b DELAY 0 PRIORITY 1", "1"), ("QUEUEEDIT q a DELAY 1h", "1")]);
    expect(&mut c, &[("QUEUEEDIT q dead DELAY 0", "1"), (&format!("QUEUECANCEL q c {made} c busy"), "2")]);
    let jobs = c.run("PATTERN.QUEUEPOP q COUNT 9");
    assert!(jobs.column(1) == "[b, dead]" && jobs.column(3) == "[1, 1]");
}

#[test]
fn a_replaced_job_keeps_its_place_or_starts_its_delay_again() {
    let server = Server::start();
    let mut c = server.client();
    push_all(&mut c, &["a1 ID a", "b1 ID b DELAY 1h", "c1 ID c DELAY 1h", "d GROUP g ID d"]);
    push_all(&mut c, &["a2 ID a REPLACE DELAY 1h", "b2 ID b REPLACE", "c2 ID c REPLACE DELAY 0"]);
    c.assert_no_write("q", |c| {
        expect(c, &[("QUEUEPUSH q a2 ID a REPLACE", "a")]);
        for call in ["x ID d REPLACE", "x ID a REPLACE SEQUENCE s", "x REPLACE"] {
            assert_eq!(run!(c, "PATTERN.QUEUEPUSH q {call}").code(), "ERR");
        }
    });
    assert_eq!(take_all(&mut c), "[a2, d, c2]");
    assert_eq!(fields(&c.run("PATTERN.QUEUEJOB q b"), "state payload"), "[delayed, b2]");
}

#[test]
fn one_more_run_follows_however_the_run_of_a_replaced_job_ends() {
    let server = Server::with_clock(&[]);
    let mut c = server.client();
    for ending in [Some("QUEUEACK q $"), Some("RELEASE q $"), Some("RELEASE q $ FINAL"), None] {
        push_all(&mut c, &["v1 ID j TRIES 1 BACKOFF 1d"]);
        let token = take(&mut c, "v1");
        push_all(&mut c, &["v2 ID j REPLACE", "v3 ID j REPLACE BACKOFF 1d"]);
        assert_eq!(take_all(&mut c), "[]");
        match ending {
            Some(call) => expect(&mut c, &[(&call.replace('$', &token), "1")]),
            None => server.step_clock(HOUR),
        }
        let jobs = c.run("PATTERN.QUEUEPOP q COUNT 9");
        assert!(jobs.column(1) == "[v3]" && jobs[0][3] == "1", "{ending:?}");
        expect(&mut c, &[(&format!("QUEUEACK q {token}"), "0"), (&format!("QUEUEACK q {}", jobs[0][2]), "1")]);
        assert_eq!(c.run("DBSIZE"), "0");
    }
}
