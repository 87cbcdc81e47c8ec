//! The line of waiters, which every command with `WAIT` shares.

use std::collections::HashMap;
use std::thread;

use kit::{Client, Server, now_ms, run, until, until_past};
use rand::{RngExt, SeedableRng, rngs::StdRng};

/// For each kind of lease: a command that takes it on `k`, and what a waiter who gets nothing hears.
const LEASES: [(&str, &str); 3] = [
    ("PATTERN.LOCK k 1h", "nil"),
    ("PATTERN.CACHEGET k LEASE 1h", "[busy, nil, nil]"),
    ("PATTERN.IDEMBEGIN k LEASE 1h", "[busy, nil, nil]"),
];

fn holders(c: &mut Client) -> String {
    let state = c.run("PATTERN.INSPECT k");
    let mut owners: Vec<_> = state["holders"].items().iter().map(|holder| holder["owner"].text()).collect();
    owners.sort();
    owners.concat()
}

fn join(server: &Server, name: &str, options: &str) -> Client {
    server.waiter(format!("PATTERN.LOCK k 1h TOKEN {name} OWNER {name} {options}"))
}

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
    // Most servers skip a logged transaction that the default user may not run.
    let mut server = Server::with(&["appendonly yes", "user default on nopass ~* &* +@all -pattern.apply"]);
    let mut c = server.client();
    c.run("PATTERN.LOCK k 1h TOKEN a OWNER a");
    let waiters = ["b", "c", "b", "d"].map(|name| join(&server, name, "WAIT 1h SHARED"));
    c.run("PATTERN.RELEASE k a");
    waiters.into_iter().for_each(|mut waiter| _ = waiter.receive());
    assert!(c.run("PATTERN.AUDIT").to_string().contains("default-user-denied"));
    server.restart();
    assert_eq!(holders(&mut server.client()), "bcd");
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
fn a_key_that_moves_takes_little_of_its_waiters_time_with_it() {
    let server = Server::start();
    let mut c = server.client();
    c.run("PATTERN.LOCK k 30");
    let _waiter = join(&server, "b", "WAIT 30d");
    assert!(c.all(["RENAME k moved", "PTTL moved"])[1].int() <= 60_000);
}

struct Hold {
    key: u32,
    tolerates: usize,
    fence: i64,
    /// The lock was certainly held from the fence until this microsecond.
    until: i64,
}

fn contend(server: &Server, seed: u64) -> Vec<Hold> {
    let (mut rng, mut c, mut holds) = (StdRng::seed_from_u64(seed), server.client(), Vec::new());
    for _ in 0..40 {
        let (key, ttl) = (rng.random_range(0..3), rng.random_range(5..25));
        let (mode, tolerates) = [("", 1), ("PERMITS 3", 3), ("SHARED", usize::MAX)][rng.random_range(0..3)];
        c.send(format!(
            "PATTERN.LOCK lock:{key} {ttl}ms WAIT {}ms {mode}",
            [5, 60_000, 60_000][rng.random_range(0..3)]
        ));
        if rng.random_bool(0.1) {
            c = server.client();
            continue;
        }
        let grant = c.receive().ok();
        if grant.is_nil() {
            continue;
        }
        let fence = grant[1].int();
        let mut until = (fence / 1000 + ttl - 1) * 1000;
        if rng.random_bool(0.9) {
            until_past(now_ms() + rng.random_range(-1..1));
            until = until.min(now_ms() * 1000);
            run!(c, "PATTERN.RELEASE lock:{key} {}", grant[0]).ok();
        }
        holds.push(Hold { key, tolerates, fence, until });
    }
    assert!(holds.is_sorted_by(|a, b| a.fence < b.fence));
    holds
}

#[test]
fn fifty_unreliable_clients_never_hold_more_than_is_allowed() {
    let server = Server::start();
    let replica = server.replica(&[]);
    let mut holds: Vec<Hold> = thread::scope(|scope| {
        let server = &server;
        let clients: Vec<_> = (0..50).map(|seed| scope.spawn(move || contend(server, seed))).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    holds.sort_by_key(|hold| hold.fence);
    assert!(holds.len() > 800 && holds.is_sorted_by(|a, b| a.fence < b.fence));
    let (mut present, mut most) = (HashMap::<u32, Vec<&Hold>>::new(), 0);
    for hold in &holds {
        let present = present.entry(hold.key).or_default();
        present.retain(|other| other.until > hold.fence);
        present.push(hold);
        assert!(
            present.iter().all(|holder| present.len() <= holder.tolerates),
            "too many holders at fence {}",
            hold.fence
        );
        most = most.max(present.len());
    }
    assert!(most > 1, "the lock was never shared");
    server.client().until_waiters(0);
    [server, replica].iter().for_each(|server| server.client().until_reply("DBSIZE", "0"));
}
