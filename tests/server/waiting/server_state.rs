//! Waiters while the server pauses, changes its role, its ACL or its clock.

use kit::{Server, run, until};

use super::{holders, join};

#[test]
fn a_pause_holds_back_grants_but_not_timeouts() {
    let server = Server::with(&["appendonly yes"]);
    let (replica, mut c) = (server.replica(&[]), server.client());
    c.run("PATTERN.LOCK k 1h TOKEN a");
    let (mut patient, mut impatient) = (join(&server, "b", "WAIT 1h"), join(&server, "c", "WAIT 2"));
    c.transaction(["PATTERN.EXTEND k a 20ms", "CLIENT PAUSE 600000 WRITE"]).ok();
    assert_eq!(impatient.receive(), "nil");
    assert_eq!((holders(&mut c), c.counter("waiters")), (String::new(), 1));
    c.run("CLIENT UNPAUSE");
    assert_eq!(patient.receive()[0], "b");
    server.sync(&replica);
    assert_eq!(server.digest(), replica.digest());
}

#[test]
fn a_failover_grants_nothing_on_the_old_primary() {
    let server = Server::start();
    let replica = server.replica(&[]);
    let (mut c, mut stalled) = (server.client(), replica.client());
    c.run("PATTERN.LOCK k 1h TOKEN a");
    let (mut patient, mut impatient) = (join(&server, "b", "WAIT 1h"), join(&server, "c", "WAIT 2"));
    // The failover waits, with writes paused, until the replica has caught up.
    stalled.run("CLIENT PAUSE 600000 WRITE");
    c.all(["PATTERN.EXTEND k a 500ms", "FAILOVER"]);
    assert_eq!(impatient.receive(), "nil");
    until("the lease is over", || holders(&mut c).is_empty());
    stalled.run("CLIENT UNPAUSE");
    assert_eq!(patient.receive().code(), "UNBLOCKED");
    replica.sync(&server);
    assert_eq!(stalled.run("PATTERN.LOCK k 30 TOKEN new")[0], "new");
    replica.sync(&server);
    assert_eq!((server.digest(), c.counter("waiters")), (replica.digest(), 0));
}

#[test]
fn demotion_ends_every_wait() {
    let (server, primary) = (Server::start(), Server::start());
    let mut c = server.client();
    c.run("PATTERN.LOCK k 1h");
    let waits = ["PATTERN.LOCK k 30 WAIT 1h", "PATTERN.QUEUEPOP q WAIT 1h", "PATTERN.CONSUME t g c WAIT 1h"];
    let waiters = waits.map(|wait| server.waiter(wait));
    run!(c, "REPLICAOF 127.0.0.1 {}", primary.port).ok();
    waiters.into_iter().for_each(|mut waiter| assert_eq!(waiter.receive().code(), "UNBLOCKED"));
    primary.sync(&server);
    assert_eq!((c.run("DBSIZE").int(), c.counter("waiters")), (0, 0));
}

#[test]
fn an_isolated_primary_grants_nothing() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["PATTERN.LOCK k 1h TOKEN a", "PATTERN.QUEUEPUSH q job"]);
    let job = c.run("PATTERN.QUEUEPOP q")[0][2].text();
    let waiters = [join(&server, "b", "WAIT 1h"), server.waiter("PATTERN.QUEUEPOP q WAIT 1h")];
    c.transaction([
        "PATTERN.EXTEND k a 20ms",
        &format!("PATTERN.RELEASE q {job}"),
        "CONFIG SET min-replicas-to-write 1",
    ])
    .ok();
    waiters.into_iter().for_each(|mut waiter| assert_eq!(waiter.receive().code(), "NOREPLICAS"));
    assert_eq!((c.counter("locks_granted"), c.counter("jobs_delivered")), (1, 1));
}

#[test]
fn the_servers_wait_covers_a_waited_grant() {
    let server = Server::start();
    let (replica, mut c) = (server.replica(&[]), server.client());
    c.run("PATTERN.LOCK k 1h TOKEN a");
    let mut waiter = join(&server, "b", "WAIT 1h");
    assert_eq!(c.run("WAIT 1 0"), "1");
    replica.client().run("CLIENT PAUSE 600000 WRITE");
    c.run("PATTERN.RELEASE k a");
    assert_eq!(waiter.receive()[0], "b");
    assert_eq!(waiter.run("WAIT 1 100"), "0", "the replica can't have the grant yet");
    replica.client().run("CLIENT UNPAUSE");
    assert_eq!(waiter.run("WAIT 1 0"), "1");
    assert_eq!(holders(&mut replica.client()), "b");
}

#[test]
fn waited_grants_are_logged_one_by_one() {
    let mut server = Server::with(&["appendonly yes", "appendfsync always"]);
    let mut c = server.client();
    c.run("PATTERN.LOCK k 1h TOKEN a OWNER a");
    let waiters = ["b", "c", "b", "d"].map(|name| join(&server, name, "WAIT 1h SHARED"));
    c.run("PATTERN.RELEASE k a");
    waiters.into_iter().for_each(|mut waiter| _ = waiter.receive());
    // In a cluster, a transaction could span slots.
    let log = std::fs::read(server.dir().join("appendonlydir/appendonly.aof.1.incr.aof")).unwrap();
    assert!(!String::from_utf8_lossy(&log).contains("MULTI"));
    server.restart();
    assert_eq!(holders(&mut server.client()), "bcd");
}

#[test]
fn a_waiter_that_lost_its_permissions_gets_nothing() {
    let server = Server::start();
    let (mut c, mut waiter) = (server.client(), server.client());
    waiter.all(["ACL SETUSER app on nopass ~* +@all", "AUTH app x"]);
    waiter.send("PATTERN.QUEUEPOP q WAIT 1h");
    c.until_waiters(1);
    c.all(["ACL SETUSER app resetkeys", "PATTERN.QUEUEPUSH q secret"]);
    assert_eq!(waiter.receive().code(), "NOPERM");
    assert_eq!(c.run("PATTERN.INSPECT q")["ready"], "1");
}

#[test]
fn a_user_who_is_confined_to_one_database_is_served() {
    let server = Server::start();
    let (mut c, mut waiter) = (server.client(), server.client());
    c.all(["ACL SETUSER app on nopass ~* +@all", "PATTERN.LOCK k 1h TOKEN a"]);
    // Only Valkey has this rule.
    let is_confined = !c.run("ACL SETUSER app db=0").is_error();
    assert_eq!(is_confined, c.try_info("server", "valkey_version").is_some());
    waiter.run("AUTH app x").ok();
    waiter.send("PATTERN.LOCK k 1h WAIT 1h TOKEN b");
    c.until_waiters(1);
    c.run("PATTERN.RELEASE k a");
    assert_eq!(waiter.receive()[0], "b");
}

#[test]
fn a_writable_replica_grants_nothing() {
    let server = Server::start();
    server.client().run("PATTERN.QUEUEPUSH q job").ok();
    let replica = server.replica(&["replica-read-only no"]);
    let mut c = replica.client();
    for call in ["LOCK k 30", "QUEUEPOP q", "IDEMBEGIN i", "CACHEGET c", "RATELIMIT r 5 60", "CONSUME t g c"] {
        assert_eq!(run!(c, "PATTERN.{call}").code(), "READONLY", "{call}");
    }
    assert_eq!(replica.digest(), server.digest());
    assert_eq!(c.all(["REPLICAOF NO ONE", "PATTERN.LOCK k 30 TOKEN t"])[1][0], "t");
}

#[test]
fn a_step_of_the_clock_ends_leases_but_not_waits() {
    const HOUR: i64 = 3_600_000;
    let server = Server::with_clock(&[]);
    let mut c = server.client();
    c.all(["PATTERN.LOCK k 1h", "PATTERN.QUEUEPUSH q job DELAY 1h", "PATTERN.LOCK long 9h TOKEN a"]);
    let [mut locker, mut worker, mut patient] = ["LOCK k 1h TOKEN b", "QUEUEPOP q", "LOCK long 1h TOKEN b"]
        .map(|call| server.waiter(format!("PATTERN.{call} WAIT 2h")));
    server.step_clock(3 * HOUR);
    assert!(locker.receive()[0] == "b" && worker.receive()[0][1] == "job");

    let mut brief = server.client();
    brief.send("PATTERN.LOCK long 1h WAIT 300ms");
    server.step_clock(-6 * HOUR);
    assert_eq!(brief.receive(), "nil");
    assert_eq!(c.run("PATTERN.RELEASE long a"), "1");
    assert_eq!(patient.receive()[0], "b");
}
