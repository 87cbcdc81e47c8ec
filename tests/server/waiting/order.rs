//! Who is served, and when.

use kit::{Server, now_ms, run, until, until_past};

use super::{LEASES, holders, join};

#[test]
fn a_waiter_that_disconnects_is_passed_over() {
    let server = Server::start();
    let mut a = server.client();
    // No pause between the disconnect and the release, so the server often sees both at once.
    for _ in 0..100 {
        a.run("PATTERN.LOCK k 1h TOKEN a");
        let (b, mut c) = (join(&server, "b", "WAIT 1h"), join(&server, "c", "WAIT 1h"));
        assert_eq!(a.run("PATTERN.INSPECT k")["waiters"], "2");
        drop(b);
        assert_eq!(a.run("PATTERN.RELEASE k a"), "1");
        assert_eq!(c.receive()[0], "c");
        assert_eq!(c.run("PATTERN.RELEASE k c"), "1");
    }
    assert_eq!(a.run("DBSIZE"), "0");
}

#[test]
fn a_waiter_that_left_during_a_stall_is_passed_over() {
    let server = Server::start();
    let mut c = server.client();
    c.run("PATTERN.LOCK k 1h TOKEN a");
    let (gone, mut next) = (join(&server, "b", "WAIT 1h"), join(&server, "c", "WAIT 1h"));
    let end = now_ms() + 400;
    c.run("PATTERN.EXTEND k a 400ms");
    until_past(end - 300);
    c.send("DEBUG SLEEP 0.6");
    until_past(end - 200);
    drop(gone);
    assert_eq!(next.receive()[0], "c");
}

#[test]
fn a_lease_that_runs_out_wakes_the_next_with_no_traffic() {
    let server = Server::start();
    let (mut a, mut b) = (server.client(), server.client());
    a.run("PATTERN.LOCK k 1h TOKEN a");
    let mut waiter = server.waiter("PATTERN.LOCK k 1h WAIT 1h");
    let earliest = now_ms() + 200;
    assert_eq!(a.run("PATTERN.EXTEND k a 200ms"), "1");
    assert!(waiter.receive()[1].int() / 1000 >= earliest);
    assert_eq!(b.run("PATTERN.LOCK k 30"), "nil");
}

#[test]
fn readers_writers_and_permits_go_in_order_of_arrival() {
    let server = Server::start();
    let mut c = server.client();
    c.run("PATTERN.LOCK k 1h SHARED TOKEN a OWNER a");
    let line = [
        ("b", ""),
        ("c", "SHARED"),
        ("d", "SHARED"),
        ("e", "PERMITS 2"),
        ("f", "PERMITS 2"),
        ("g", ""),
        ("h", "SHARED"),
    ];
    let _waiters = line.map(|(name, mode)| join(&server, name, &format!("WAIT 1h {mode}")));
    assert_eq!(c.run("PATTERN.LOCK k 30 SHARED"), "nil", "a reader must not overtake the writer");
    for (release, then) in [("a", "b"), ("b", "cd"), ("c", "de"), ("d", "ef"), ("e", "f"), ("f", "g"), ("g", "h")] {
        assert_eq!(run!(c, "PATTERN.RELEASE k {release}"), "1");
        until(&format!("{then} hold the lock"), || holders(&mut c) == then);
    }
}

#[test]
fn those_behind_a_head_that_leaves_are_served_at_once() {
    let server = Server::start();
    let mut c = server.client();
    c.run("PATTERN.LOCK k 1h SHARED");
    let (writer, mut reader) = (join(&server, "w", "WAIT 1h"), join(&server, "r", "WAIT 1h SHARED"));
    drop(writer);
    assert_eq!(reader.receive()[0], "r");

    let (mut writer, mut reader) = (join(&server, "w", "WAIT 2"), join(&server, "s", "WAIT 1h SHARED"));
    assert_eq!((writer.receive().to_string(), reader.receive()[0].text()), ("nil".into(), "s".into()));
}

#[test]
fn a_release_and_an_acquire_in_one_transaction_overtake_nobody() {
    let server = Server::start();
    let mut c = server.client();
    c.run("PATTERN.LOCK k 1h TOKEN a");
    let mut waiter = join(&server, "b", "WAIT 1h");
    assert_eq!(c.transaction(["PATTERN.RELEASE k a", "PATTERN.LOCK k 30 WAIT 1h", "SET k v NX"]), "[1, nil, nil]");
    assert_eq!(waiter.receive()[0], "b");
}

#[test]
fn a_resend_that_is_also_waiting_gets_the_same_grant() {
    let server = Server::start();
    let mut c = server.client();
    c.run("PATTERN.LOCK k 1h TOKEN a");
    let [mut first, _other, mut resend] = ["b", "c", "b"].map(|name| join(&server, name, "WAIT 1h"));
    c.run("PATTERN.RELEASE k a");
    assert_eq!(first.receive(), resend.receive());
}

#[test]
fn a_wait_that_times_out_writes_nothing() {
    let server = Server::start();
    let mut c = server.client();
    for (take, nothing) in LEASES.into_iter().chain([("PATTERN.QUEUEPOP k", "[]")]) {
        c.all(["FLUSHALL", take]);
        let start = now_ms();
        c.assert_no_write("k", |_| assert_eq!(run!(server.client(), "{take} WAIT 50ms"), nothing));
        assert!(now_ms() >= start + 50);
    }
}

#[test]
fn inside_a_transaction_or_a_script_wait_tries_once() {
    let server = Server::start();
    let mut c = server.client();
    for (take, nothing) in
        LEASES.into_iter().chain([("PATTERN.QUEUEPOP k", "[]"), ("PATTERN.CONSUME k g c", "[0, []]")])
    {
        c.all(["FLUSHALL", take]);
        assert_eq!(c.transaction([format!("{take} WAIT 1h")])[0], nothing);
        assert_eq!(run!(c, "EVAL return(redis.call(unpack(ARGV))) 0 {take} WAIT 1h"), nothing);
    }
}

#[test]
fn client_unblock_takes_a_waiter_out_of_line() {
    let server = Server::start();
    let (mut c, mut waiter) = (server.client(), server.client());
    let id = waiter.run("CLIENT ID");
    for (take, nothing) in LEASES {
        c.all(["FLUSHALL", take]);
        for how in ["TIMEOUT", "ERROR"] {
            waiter.send(format!("{take} WAIT 1h"));
            c.until_waiters(1);
            assert_eq!(run!(c, "CLIENT UNBLOCK {id} {how}"), "1");
            let reply = waiter.receive();
            assert!(if how == "ERROR" { reply.code() == "UNBLOCKED" } else { reply == nothing }, "{reply}");
            assert_eq!((waiter.run("PING").text(), c.counter("waiters")), ("PONG".into(), 0));
        }
    }
}

#[test]
fn what_is_left_of_a_deadline_is_a_short_wait() {
    let server = Server::start();
    let mut c = server.client();
    c.run("PATTERN.LOCK k 1h");
    assert_eq!(c.pipeline(["PATTERN.LOCK k 10 WAIT 0.0004", "PATTERN.LOCK k 10 WAIT 4e-06"]), ["nil", "nil"]);
}
