//! Routing, and slots that move. `tests/chaos` does this under load.

use std::thread;

use kit::{Client, Cluster, Server, Traffic, run, slot_of, until};

use crate::persistence::SAMPLES;

#[test]
fn every_command_is_routed_by_its_keys() {
    let cluster = Cluster::start(2, false, &[]);
    let mut c = cluster.nodes[0].client();
    assert_eq!((cluster.owner(slot_of(&mut c, "b")), cluster.owner(slot_of(&mut c, "a"))), (0, 1));
    for call in [
        "LOCK {a} 30",
        "RATELIMITALL 2 {a}1 {a}2 5 60 5 60",
        "FEEDFANOUT 1 {a}3 5 m",
        "CONSUME {a}4 g c TRIES 1 DEAD {a}5",
    ] {
        assert_eq!(run!(c, "PATTERN.{call}").code(), "MOVED");
        run!(c, "PATTERN.{}", call.replace("{a}", "{b}")).ok();
    }
    let mut traffic = Traffic::new(0, &["1h"]);
    traffic.tag = "{a}";
    let moved = format!("MOVED {} 127.0.0.1:{}", slot_of(&mut c, "a"), cluster.nodes[1].port);
    for command in std::iter::repeat_with(|| traffic.command()).take(2000) {
        assert_eq!(c.run(&command), &moved[..], "{}", command.join(&b' ').escape_ascii());
    }
    for call in ["RATELIMITALL 2 b c 5 60 5 60", "FEEDFANOUT 2 b c 5 m", "CONSUME b g c TRIES 1 DEAD c"] {
        assert_eq!(run!(c, "PATTERN.{call}").code(), "CROSSSLOT");
    }
    for name in ["b", "{b}x", "x{b}{c}", "{}b", "{}{b}", "{{b}}", "{b", "}b{", "}{b}", "{c}{b}", "\"\""] {
        let reply = run!(c, "PATTERN.FEEDFANOUT 2 b {name} 5 m XX");
        assert_eq!(!reply.is_error(), slot_of(&mut c, name) == slot_of(&mut c, "b"), "{name}: {reply}");
    }
    assert_eq!(c.run("PATTERN.AUDIT")[0].text().split(',').next(), Some("Keys: 5"));
}

/// Random calls that succeed and have several keys, each as copies with one of its keys in another slot.
fn calls_with_a_stray_key(c: &mut Client) -> Vec<Vec<Vec<u8>>> {
    let mut traffic = Traffic::new(0, &["1h"]);
    (traffic.tag, traffic.keys) = ("{b}", 100);
    let mut calls = Vec::new();
    for _ in 0..3000 {
        let command = traffic.command();
        let copies = traffic.with_each_key_under("{c}", &command);
        if !c.run(&command).is_error() && copies.len() > 1 {
            calls.extend(copies);
        }
    }
    assert!(calls.len() > 100);
    calls
}

#[test]
fn a_call_whose_keys_are_in_two_slots_is_refused() {
    let cluster = Cluster::start(1, false, &[]);
    let mut c = cluster.nodes[0].client();
    for call in calls_with_a_stray_key(&mut c) {
        let reply = c.run(&call).to_string();
        assert!(reply.starts_with("CROSSSLOT"), "{}: {reply}", call.join(&b' ').escape_ascii());
    }
    assert_eq!(c.run("KEYS {c}*"), "[]");
}

#[test]
fn a_slot_moves_whole_and_its_waiters_get_nothing() {
    let cluster = Cluster::start(2, false, &[]);
    let [mut source, mut target] = [0, 1].map(|node| cluster.nodes[node].client());
    for (tag, is_atomic) in [("{b}", false), ("{c}", true)] {
        let slot = slot_of(&mut source, tag);
        source.all(SAMPLES.map(|sample| sample.replacen(' ', &format!(" {tag}"), 1)));
        let digests = ["limit", "lock", "cache", "idem", "queue"].map(|key| format!("DEBUG DIGEST-VALUE {tag}{key}"));
        let before = source.all(&digests);
        let waits =
            [format!("LOCK {tag}lock 30"), format!("QUEUEPOP {tag}none"), format!("CONSUME {tag}topic g c FROM NOW")];
        let waiters = waits.map(|wait| cluster.nodes[0].waiter(format!("PATTERN.{wait} WAIT 1h")));
        if !(is_atomic && cluster.migrate_atomically(slot, 0, 1)) {
            cluster.migrate_keys(slot, 0, 1);
            cluster.assign_slot(slot, 0, 1);
        }
        for mut waiter in waiters {
            let reply = waiter.receive();
            assert!(matches!(reply.code(), "TRYAGAIN" | "MOVED"), "{reply}");
        }
        assert_eq!(target.all(&digests), before);
        assert_eq!(run!(target, "PATTERN.LOCK {tag}lock 30"), "nil");
        source.until_reply("DBSIZE", "0");
    }
}

#[test]
fn the_sweep_replicates_across_slots() {
    let cluster = Cluster::start(1, true, &[]);
    let [primary, replica] = &cluster.nodes[..] else { unreachable!() };
    let mut c = primary.client();
    c.all((0..2000).map(|n| format!("PATTERN.CACHESET k{n} v 1h")));
    c.all(["PATTERN.LOCK lock 1h", "CONFIG SET maxmemory 1"]);
    until("the cache is gone", || c.run("DBSIZE") == "1");
    primary.sync(replica);
    assert_eq!(primary.digest(), replica.digest());
    assert!(replica.client().run("PATTERN.AUDIT").to_string().contains("on its primary"));
}

#[test]
fn random_traffic_on_io_threads_leaves_a_replica_with_its_primarys_data() {
    let cluster = Cluster::start(1, true, &["appendonly yes", "io-threads 2", "io-threads-do-reads yes"]);
    let [primary, replica] = &cluster.nodes[..] else { unreachable!() };
    // Valkey otherwise starts its threads only under more load than a test can be sure to make.
    for setting in ["io-threads-always-active yes", "events-per-io-thread 0"] {
        run!(primary.client(), "CONFIG SET {setting}");
    }
    thread::scope(|scope| {
        for (seed, tag) in (0..8).zip(["{a}", "{b}"].into_iter().cycle()) {
            let (mut traffic, mut client) = (Traffic::new(seed, &["1h"]), primary.client());
            traffic.tag = tag;
            scope.spawn(move || traffic.run(&mut client, 5000));
        }
    });
    primary.sync(replica);
    assert_eq!(primary.digest(), replica.digest());
}

#[test]
fn a_call_whose_keys_are_split_by_a_slot_move_changes_nothing() {
    let cluster = Cluster::start(2, false, &[]);
    let [mut source, mut target] = [0, 1].map(|node| cluster.nodes[node].client());
    let slot = slot_of(&mut source, "b");
    source.all(["PATTERN.RATELIMIT {b}1 5 1h", "PATTERN.FEEDPUSH {b}2 5 m", "PATTERN.PUBLISH {b}3 5 m"]);
    source.run("PATTERN.CONSUME {b}3 g c").ok();
    let mut waiter = cluster.nodes[0].waiter("PATTERN.CONSUME {b}3 g c RETRYAFTER 1h TRIES 1 DEAD {b}gone WAIT 1h");
    run!(target, "CLUSTER SETSLOT {slot} IMPORTING {}", cluster.id(0)).ok();
    run!(source, "CLUSTER SETSLOT {slot} MIGRATING {}", cluster.id(1)).ok();
    source.run("PATTERN.PUBLISH {b}3 5 m CHANNEL c").ok();
    assert_eq!(waiter.receive().code(), "TRYAGAIN");
    let digests = cluster.nodes.iter().map(Server::digest).collect::<Vec<_>>();
    for call in [
        "RATELIMITALL 2 {b}1 {b}gone 5 1h 5 1h",
        "FEEDFANOUT 2 {b}2 {b}gone 5 n",
        "CONSUME {b}3 g c TRIES 1 DEAD {b}gone",
    ] {
        // Redis 7.0 redirects where later servers say to try again.
        assert!(matches!(run!(source, "PATTERN.{call}").code(), "TRYAGAIN" | "ASK"), "{call}");
        target.run("ASKING");
        assert_eq!(run!(target, "PATTERN.{call}").code(), "TRYAGAIN", "{call}");
    }
    assert_eq!(cluster.nodes.iter().map(Server::digest).collect::<Vec<_>>(), digests);
}
