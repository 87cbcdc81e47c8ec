//! What waiters do to their key, and what its removal does to them.

use kit::{Server, until};

use super::{LEASES, join};

#[test]
fn waiters_keep_a_key_alive_only_while_they_wait() {
    let server = Server::start();
    let mut c = server.client();
    c.run("PATTERN.LOCK k 25");
    let own_expiry = c.run("PEXPIRETIME k");
    let waiter = join(&server, "b", "WAIT 1h");
    assert!(c.run("PTTL k").int() > 30_000);
    drop(waiter);
    until("the key has its own expiry again", || c.run("PEXPIRETIME k") == own_expiry);
}

#[test]
fn a_key_that_is_taken_away_grants_nothing() {
    let (server, elsewhere) = (Server::start(), Server::start());
    let mut c = server.client();
    let migrate = format!("MIGRATE 127.0.0.1 {} k 0 60000 REPLACE", elsewhere.port);
    let removals = [
        "DEL k",
        "UNLINK k",
        "RENAME k moved",
        "RENAME other k",
        "MOVE k 2",
        "SET k v",
        "PEXPIRE k 1",
        "FLUSHALL",
        "FLUSHDB ASYNC",
    ];
    for (take, _) in LEASES {
        for removal in removals.into_iter().chain(["SWAPDB 0 1", "SWAPDB 0 3", "DEBUG RELOAD", &migrate]) {
            c.all(["FLUSHALL", take, "COPY k other", "COPY k k DB 3"]);
            let waiters = [(); 2].map(|()| server.waiter(format!("{take} WAIT 1h")));
            c.run(removal).ok();
            for mut waiter in waiters {
                assert_eq!(waiter.receive().code(), "TRYAGAIN", "{take}, then {removal}");
            }
            assert_eq!(c.counter("waiters"), 0);
        }
    }
}

#[test]
fn a_newcomer_after_a_delete_does_not_inherit_the_line() {
    let server = Server::start();
    let mut c = server.client();
    c.run("PATTERN.LOCK k 1h");
    let mut waiter = join(&server, "b", "WAIT 1h");
    assert_eq!(c.transaction(["DEL k", "PATTERN.LOCK k 1h TOKEN n", "PATTERN.RELEASE k n"])[2], "1");
    assert_eq!(waiter.receive().code(), "TRYAGAIN");
    assert_eq!(c.run("DBSIZE"), "0");
}

#[test]
fn lines_in_different_databases_are_apart() {
    let server = Server::start();
    let (mut c, mut other) = (server.client(), server.client());
    c.all(["SELECT 1", "PATTERN.LOCK k 1h TOKEN a"]);
    other.run("SELECT 1");
    other.send("PATTERN.LOCK k 1h WAIT 1h TOKEN b");
    c.until_waiters(1);
    assert_eq!(server.client().all(["PATTERN.LOCK k 30 TOKEN x", "FLUSHDB"])[0][0], "x");
    c.run("PATTERN.RELEASE k a");
    assert_eq!(other.receive()[0], "b");
    assert_eq!(c.run("PATTERN.RELEASE k b"), "1");
}

#[test]
fn a_lock_emptied_for_a_waiter_who_leaves_goes_from_the_replica_too() {
    let server = Server::with(&["appendonly yes", "aof-use-rdb-preamble no"]);
    let (replica, mut c) = (server.replica(&[]), server.client());
    c.run("PATTERN.LOCK k 1h TOKEN a");
    let waiter = join(&server, "b", "WAIT 1h");
    c.transaction(["PATTERN.RELEASE k a", "CLIENT PAUSE 600000 WRITE"]).ok();
    let late_replica = server.replica(&[]);
    server.sync(&replica);
    assert_eq!([replica.digest(), late_replica.digest()], [server.digest(), server.digest()]);
    drop(waiter);
    c.until_waiters(0);
    c.run("CLIENT UNPAUSE");
    [server, replica, late_replica].iter().for_each(|server| server.client().until_reply("DBSIZE", "0"));
}

#[test]
fn a_worker_wakes_for_a_queue_that_a_native_command_puts_in_place() {
    let server = Server::start();
    let mut c = server.client();
    for arrival in ["RENAME other q", "COPY other q"] {
        c.all(["FLUSHALL", "PATTERN.QUEUEPUSH other job"]);
        let mut worker = server.waiter("PATTERN.QUEUEPOP q WAIT 1h");
        c.run(arrival).ok();
        assert_eq!(worker.receive()[0][1], "job", "{arrival}");
    }
}

/// Redis 7.0 would keep a pointer to the second waiter, and use it in a timer after it has been freed.
#[test]
fn a_waiter_can_be_killed_after_another_waiter_has_created_its_key() {
    let server = Server::with(&["appendonly yes"]);
    let mut c = server.client();
    for _ in 0..20 {
        c.all(["FLUSHALL", "PATTERN.LOCK b 1h TOKEN t"]);
        let mut first = server.waiter("PATTERN.LOCKALL 2 a b 1h WAIT 1h TOKEN u");
        let _second = server.waiter("PATTERN.LOCK a 1h WAIT 1h");
        c.run("PATTERN.RELEASE b t");
        assert_eq!(first.receive()[0], "u");
        c.run("CLIENT KILL TYPE normal").ok();
        let mut next = server.waiter("PATTERN.LOCKALL 2 a b 1h WAIT 1h TOKEN v");
        c.run("PATTERN.RELEASEALL 2 a b u");
        assert_eq!(next.receive()[0], "v");
    }
}

#[test]
fn a_key_that_moves_or_is_saved_leaves_its_waiters_time_behind() {
    let server = Server::start();
    let mut c = server.client();
    for (removal, name) in [("RENAME k moved", "moved"), ("COPY k copy", "copy"), ("DEBUG RELOAD", "k")] {
        c.all(["FLUSHALL", "PATTERN.LOCK k 1h"]);
        let own_expiry = c.run("PEXPIRETIME k").to_string();
        let _waiter = join(&server, "b", "WAIT 30d");
        c.run(removal).ok();
        c.until_reply(&format!("PEXPIRETIME {name}"), &own_expiry);
    }
}
