use kit::{Server, now_ms, run};

#[test]
fn only_the_holder_extends_or_releases() {
    let server = Server::start();
    let mut c = server.client();
    let token = c.run("PATTERN.LOCK k 30")[0].text();
    c.assert_no_write("k", |c| {
        assert_eq!(
            c.pipeline(["PATTERN.LOCK k 30", "PATTERN.EXTEND k other 30", "PATTERN.RELEASE k other"]),
            ["nil", "0", "0"]
        );
    });
    assert_eq!(run!(c, "PATTERN.EXTEND k {token} 5m"), "1");
    assert!((200_000..=300_000).contains(&c.run("PTTL k").int()));
    assert_eq!(run!(c, "PATTERN.RELEASE k {token}"), "1");
    assert_eq!(c.run("EXISTS k"), "0");
}

#[test]
fn a_resend_gets_the_same_fence_and_a_late_release_harms_nobody() {
    let server = Server::start();
    let mut c = server.client();
    let first = c.run("PATTERN.LOCK k 30 TOKEN t");
    assert_eq!(c.run("PATTERN.LOCK k 5m TOKEN t"), first);
    assert!(c.run("PTTL k").int() > 30_000);
    assert_eq!(c.run("PATTERN.RELEASE k t"), "1");
    let second = c.run("PATTERN.LOCK k 30");
    assert!(second[1].int() > first[1].int());
    assert_eq!(c.run("PATTERN.RELEASE k t"), "0");
    assert_eq!(c.run("PATTERN.INSPECT k")["holders"][0]["fence"], second[1]);
}

#[test]
fn a_lapsed_lease_is_gone_even_while_its_key_lives() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["PATTERN.LOCK k 1h PERMITS 2 TOKEN long", "PATTERN.LOCK k 20ms PERMITS 2 TOKEN short"]);
    kit::until_past(now_ms() + 20);
    assert_eq!(c.pipeline(["PATTERN.EXTEND k short 30", "PATTERN.RELEASE k short"]), ["0", "0"]);
    assert_eq!(c.run("PATTERN.LOCK k 30 PERMITS 2 TOKEN next")[0], "next");
    assert_eq!(c.run("PATTERN.LOCK k 30 PERMITS 2"), "nil");
}

#[test]
fn many_names_leave_no_key_and_fences_rise_across_a_restart() {
    let mut server = Server::start();
    let mut c = server.client();
    let replies = c.all(
        (0..100_000).flat_map(|n| [format!("PATTERN.LOCK job:{n} 5m TOKEN t"), format!("PATTERN.RELEASE job:{n} t")]),
    );
    let fences: Vec<_> = replies.iter().step_by(2).map(|grant| grant[1].int()).collect();
    assert!(fences.is_sorted_by(|a, b| a < b));
    assert_eq!(c.run("DBSIZE"), "0");
    server.restart();
    assert!(server.client().run("PATTERN.LOCK job:0 30")[1].int() > fences[99_999]);
}

#[test]
fn inspect_shows_holders_and_no_token() {
    let server = Server::start();
    let mut c = server.client().resp3();
    let grant = c.run("PATTERN.LOCK k 30 SHARED OWNER web-1");
    let state = c.run("PATTERN.INSPECT k");
    assert!(matches!(state, kit::Reply::Map(_)) && !state.to_string().contains(&grant[0].text()));
    let holder = &state["holders"][0];
    assert_eq!(
        [&state["type"], &state["held"], &holder["owner"], &holder["permits"]].map(ToString::to_string),
        ["lock", "1", "web-1", "shared"]
    );
    assert!(holder["fence"] == grant[1] && (1..=30_000).contains(&holder["ttl_ms"].int()));
    assert_eq!(c.run("PATTERN.INSPECT missing"), "nil");
}

#[test]
fn a_string_is_somebody_elses_lock() {
    let server = Server::start();
    let mut c = server.client();
    c.run("SET k theirs NX PX 300000");
    assert_eq!(c.pipeline(["PATTERN.LOCK k 30 WAIT 1h", "PATTERN.RELEASE k theirs", "GET k"]), ["nil", "0", "theirs"]);
    c.run("PATTERN.LOCK ours 30");
    assert_eq!(c.run("SET ours theirs NX"), "nil");
}

#[test]
fn a_reader_becomes_the_writer_only_when_it_is_alone() {
    let server = Server::start();
    let mut c = server.client();
    let read = c.all(["PATTERN.LOCK d 1h SHARED TOKEN a", "PATTERN.LOCK d 1h SHARED TOKEN b"]).remove(0);
    c.assert_no_write("d", |c| assert_eq!(c.run("PATTERN.LOCK d 1h TOKEN a WAIT 1h"), "nil"));
    assert_eq!(c.pipeline(["PATTERN.RELEASE d b", "PATTERN.EXTEND d a 1h"]), ["1", "1"]);
    let write = c.run("PATTERN.LOCK d 1h TOKEN a");
    assert!(write[1].int() > read[1].int());
    let mut reader = server.waiter("PATTERN.LOCK d 1h SHARED TOKEN c WAIT 1h");
    assert_eq!(c.run("PATTERN.LOCK d 1h SHARED TOKEN a"), write);
    assert_eq!(reader.receive()[0], "c");
}

#[test]
fn a_resend_never_shortens_a_lease_and_takes_a_new_label() {
    let server = Server::start();
    let mut c = server.client();
    let grant = c.run("PATTERN.LOCK k 1h TOKEN a OWNER one");
    c.assert_no_write("k", |c| assert_eq!(c.run("PATTERN.LOCK k 1 TOKEN a"), grant));
    assert_eq!(c.run("PATTERN.LOCK k 1 TOKEN a OWNER two"), grant);
    let holder = &c.run("PATTERN.INSPECT k")["holders"][0];
    assert!(holder["owner"] == "two" && holder["ttl_ms"].int() > 3_000_000);
}

#[test]
fn a_holder_can_ask_what_is_left_of_any_lease_without_writing() {
    let server = Server::with_clock(&[]);
    let mut c = server.client();
    c.all(["PATTERN.QUEUEPUSH queue job", "SET text v"]);
    let takes = ["LOCK lock 1h", "CACHEGET cache LEASE 1h", "IDEMBEGIN idem LEASE 1h", "QUEUEPOP queue LEASE 1h"];
    let asks = takes.map(|take| {
        format!("PATTERN.LEASETTL {} {}", take.split(' ').nth(1).unwrap(), run!(c, "PATTERN.{take}").token().unwrap())
    });
    server.step_clock(1_800_000);
    c.assert_no_write("lock", |c| {
        assert!(c.all(&asks).iter().all(|left| (1_500_000..=1_800_000).contains(&left.int())));
        assert_eq!(c.all(["lock", "text", "missing"].map(|key| format!("PATTERN.LEASETTL {key} other"))), ["0"; 3]);
    });
    assert!((1_800_000..2_100_000).contains(&c.run("PATTERN.INSPECT lock")["holders"][0]["held_ms"].int()));
    assert!(server.replica(&[]).client().run(&asks[0]).int() > 0);
    server.step_clock(1_800_000);
    assert_eq!(c.all(&asks), ["0"; 4]);
}

#[test]
fn several_locks_are_taken_extended_and_released_as_one() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["PATTERN.LOCK taken 1h TOKEN other", "SET text theirs", "LPUSH list x"]);
    c.assert_no_write("a", |c| {
        assert_eq!(c.pipeline(["PATTERN.LOCKALL 2 a taken 1h", "PATTERN.LOCKALL 2 a text 1h WAIT 1h"]), ["nil"; 2]);
        assert_eq!(c.run("PATTERN.LOCKALL 2 a list 1h").code(), "WRONGTYPE");
    });
    let grant = c.run("PATTERN.LOCKALL 3 b a b 1h TOKEN t");
    assert!(["a", "b"].iter().all(|key| run!(c, "PATTERN.INSPECT {key}")["holders"][0]["fence"] == grant[1]));
    c.assert_no_write("a", |c| {
        assert_eq!(c.run("PATTERN.LOCKALL 2 a b 1 TOKEN t"), grant);
        // It holds one of them, so it never waits.
        assert_eq!(c.run("PATTERN.LOCKALL 2 a taken 1h TOKEN t WAIT 1h"), "nil");
        assert_eq!(c.run("PATTERN.EXTENDALL 2 a taken t 9h"), "0");
    });
    assert!(c.run("PATTERN.LOCKALL 3 a b c 1h TOKEN t")[1].int() > grant[1].int());
    assert_eq!(c.run("PATTERN.EXTENDALL 3 a b c t 9h"), "1");
    assert!(c.run("PATTERN.LEASETTL c t").int() > 8 * 3_600_000);
    assert_eq!(c.pipeline(["PATTERN.RELEASEALL 6 a b b c taken text t", "EXISTS a b c taken text"]), ["3", "2"]);
}

#[test]
fn a_waiter_for_several_locks_holds_back_others_up_to_the_first_that_it_lacks() {
    let server = Server::start();
    let mut c = server.client();
    c.run("PATTERN.LOCK b 1h TOKEN holder");
    let mut all = server.waiter("PATTERN.LOCKALL 3 c b a 1h WAIT 1h TOKEN all");
    assert_eq!(c.run("PATTERN.LOCK a 1h"), "nil");
    // So the holder of `b` can go on to `c`.
    assert_eq!(c.run("PATTERN.LOCK c 1h TOKEN holder")[0], "holder");
    let mut later = server.waiter("PATTERN.LOCK c 1h WAIT 1h TOKEN later");
    c.run("PATTERN.RELEASE b holder");
    kit::until("it stands in line for c", || c.run("PATTERN.INSPECT c")["waiters"] == "2");
    c.run("PATTERN.RELEASE c holder");
    assert_eq!(all.receive()[0], "all");
    assert_eq!(c.run("PATTERN.RELEASEALL 3 a b c all"), "3");
    assert_eq!(later.receive()[0], "later");
}
