//! Tags: what an invalidation reaches, and that nothing brings an entry back.

use kit::{Client, Cluster, Server, run, slot_of, until};

use super::load;

fn values(c: &mut Client, keys: &[&str]) -> String {
    let rows = run!(c, "PATTERN.CACHEPEEK {} {}", keys.len(), keys.join(" "));
    rows.items().iter().map(|row| if row.is_nil() { "-".into() } else { row[0].text() }).collect()
}

#[test]
fn an_invalidation_ends_every_entry_with_the_tag_for_every_read() {
    let server = Server::start();
    let mut c = server.client();
    let entries = ["a a 1h STALE 1h TAGS 1 x", "b b 1h TAGS 3 y x y JITTER 0", "c c 1h TAGS 1 y", "d d 1h TAGS 1 x"];
    c.all(entries.map(|entry| format!("PATTERN.CACHESET {entry}")));
    c.all(["PATTERN.CACHESET d d 1h", "PATTERN.CACHEDEL a STALE 1h"]);
    assert_eq!(values(&mut c, &["a", "b", "c", "d"]), "abcd");
    assert_eq!(c.run("PATTERN.CACHEDELTAG x"), "OK");
    assert_eq!(values(&mut c, &["a", "b", "c", "d"]), "--cd");
    assert_eq!(c.run("PATTERN.INSPECT b")["state"], "empty");
    assert_eq!(c.run("PATTERN.CACHEDEL b STALE 1h"), "0");
    assert_eq!(c.run("PATTERN.CACHEMGET 3 a b c").column(0), "[miss, miss, hit]");
    assert_eq!(c.run("PATTERN.CACHEGET a"), "[busy, nil, nil]");
}

#[test]
fn a_fill_is_refused_only_if_its_token_is_older_than_the_invalidation() {
    let server = Server::start();
    let mut c = server.client();
    for round in 0..50 {
        // One transaction puts all three in one millisecond.
        let [before, after, tag] = ["before", "after", "tag"].map(|name| format!("{name}:{round}"));
        let calls = [format!("CACHEGET {before}"), format!("CACHEDELTAG {tag}"), format!("CACHEGET {after}")];
        let replies = c.transaction(calls.map(|call| format!("PATTERN.{call}")));
        assert_eq!(run!(c, "PATTERN.CACHESET {before} v 1h TOKEN {} TAGS 2 other {tag}", replies[0][2]), "0");
        assert_eq!(run!(c, "PATTERN.CACHESET {after} v 1h TOKEN {} TAGS 2 other {tag}", replies[2][2]), "1");
        assert_eq!(run!(c, "PATTERN.CACHEMGET 2 {before} {after}").column(0), "[miss, hit]");
    }
}

#[test]
fn a_refused_fill_goes_only_to_those_who_waited_before_the_first_invalidation() {
    let server = Server::start();
    let mut c = server.client();
    let token = load(&mut c, "k");
    let [mut early, mut between] = [(); 2].map(|()| {
        let waiter = server.waiter("PATTERN.CACHEGET k LEASE 1h WAIT 1h");
        c.run("PATTERN.CACHEDELTAG t").ok();
        waiter
    });
    let mut late = server.waiter("PATTERN.CACHEGET k WAIT 1h");
    assert_eq!(run!(c, "PATTERN.CACHESET k old 1h TOKEN {token} TAGS 1 t"), "0");
    assert_eq!(early.receive(), "[hit, old, nil]");
    let miss = between.receive();
    assert_eq!(miss[0], "miss");
    assert_eq!(run!(c, "PATTERN.CACHESET k new 1h TOKEN {} TAGS 1 t", miss[2]), "1");
    assert_eq!(late.receive(), "[hit, new, nil]");
}

#[test]
fn a_tag_lasts_as_long_as_it_is_needed() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["PATTERN.CACHESET a v 1h STALE 1h FALLBACK 1h TAGS 1 t", "PATTERN.CACHESET b v 1m TAGS 1 t"]);
    assert!(c.run("PEXPIRETIME t").int() >= c.run("PEXPIRETIME a").int());
    let before = kit::now_ms();
    c.all(["PATTERN.CACHEDELTAG t", "PATTERN.CACHESET c v 1ms TAGS 2 t brief"]);
    assert!((before..=kit::now_ms() + 1).contains(&(c.run("PEXPIRETIME t").int() - 600_000)));
    c.until_reply("EXISTS brief", "0");
    assert_eq!(c.run("PATTERN.INSPECT t")["type"], "tag");
}

#[test]
fn bad_tags_are_refused_and_change_nothing() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["SET string v", "PATTERN.CACHESET k old 1h TAGS 1 t", "PATTERN.CACHESET entry v 1h"]);
    let tags = |count| (0..count).map(|n| format!("t{n} ")).collect::<String>();
    c.assert_no_write("k", |c| {
        for (call, code) in [
            ("CACHESET k new 1h TAGS 2 t0 string", "WRONGTYPE"),
            ("CACHESET k new 1h TAGS 2 t0 entry", "WRONGTYPE"),
            ("CACHESET t new 1h", "WRONGTYPE"),
            ("CACHEDELTAG k", "WRONGTYPE"),
            ("CACHEDEL t", "WRONGTYPE"),
            ("CACHESET new v 1h TAGS 1 new", "ERR"),
            ("CACHESET k new 1h TAGS 0", "ERR"),
            ("CACHESET k new 1h TAGS 2 t0", "ERR"),
            (&format!("CACHESET k new 1h TAGS 33 {}", tags(33)), "ERR"),
        ] {
            assert_eq!(run!(c, "PATTERN.{call}").code(), code, "{call}");
        }
    });
    assert_eq!(run!(c, "PATTERN.CACHESET k new 1h TAGS 32 {}", tags(32)), "1");
    c.run("PATTERN.CACHEDELTAG t31");
    assert_eq!(values(&mut c, &["k"]), "-");
}

#[test]
fn key_patterns_cover_tags() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["ACL SETUSER app on nopass ~app:* +@all", "AUTH app any"]);
    assert_eq!(c.run("PATTERN.CACHESET app:k TAGS 1h TAGS 2 app:a app:b STALE 5"), "1");
    for call in [
        "CACHESET app:k v 1h TAGS 2 app:a other",
        "CACHESET app:k TAGS 1h STALE 5 tags 1 other",
        "CACHEDELTAG other",
        "CACHEMGET 2 app:k other",
        "CACHEPEEK 2 app:k other",
    ] {
        assert_eq!(run!(c, "PATTERN.{call}").code(), "NOPERM", "{call}");
    }
}

#[test]
fn a_lost_tag_ends_its_entries_for_good() {
    let server = Server::start();
    let mut c = server.client();
    for loss in [&["DEL t"][..], &["RENAME t elsewhere"], &["PEXPIREAT t 1"], &["SET t string", "DEL t"]] {
        c.run("PATTERN.CACHESET old o 1h TAGS 1 t").ok();
        for step in loss {
            c.run(step).ok();
            assert_eq!(values(&mut c, &["old"]), "-", "{step}");
        }
        c.run("PATTERN.CACHESET new n 1h TAGS 1 t").ok();
        assert_eq!(values(&mut c, &["old", "new"]), "-n", "{loss:?}");
    }
}

#[test]
fn a_full_server_revives_no_entry() {
    for policy in ["noeviction", "allkeys-random", "volatile-random"] {
        let server = Server::with(&[&format!("maxmemory-policy {policy}")]);
        let mut c = server.client();
        let limit = c.used_memory() + (2 << 20);
        run!(c, "CONFIG SET maxmemory {limit}").ok();
        let (padding, mut served) = ("v".repeat(4000), 0);
        for round in 0..30 {
            let store = |n| format!("PATTERN.CACHESET k{round}:{n} {padding} 1h TAGS 2 t{n} own{round}:{n}");
            for n in 0..50 {
                c.all([format!("PATTERN.CACHEDELTAG t{n}"), store(n)]);
            }
            for old in round.max(3) - 3..=round {
                let keys: String = (0..50).map(|n| format!("k{old}:{n} ")).collect();
                let found = run!(c, "PATTERN.CACHEPEEK 50 {keys}").items().iter().filter(|row| !row.is_nil()).count();
                assert!(old == round || found == 0, "{policy}: {found} entries of round {old} came back");
                served += found;
            }
        }
        assert!(served > 500 && c.counter("cache_keys") < 1000, "{policy}: {served} served");
    }
}

#[test]
fn an_invalidation_is_never_refused_for_memory_and_does_not_give_way() {
    let server = Server::start();
    let mut c = server.client();
    let token = load(&mut c, "k");
    c.all(["PATTERN.CACHESET idle v 1h", "CONFIG SET maxmemory 1", "PATTERN.CACHEDELTAG t"]);
    until("the cache has given way", || c.run("EXISTS idle") == "0");
    c.run("CONFIG SET maxmemory 0").ok();
    assert_eq!(run!(c, "PATTERN.CACHESET k old 1h TOKEN {token} TAGS 1 t"), "0");
}

/// Leaves a live entry, an invalidated one, and a load that an invalidation has overtaken.
fn prepare(c: &mut Client) -> String {
    c.all(["PATTERN.CACHESET {s}live l 1h TAGS 1 {s}kept", "PATTERN.CACHESET {s}dead d 1h TAGS 2 {s}kept {s}t"]);
    let token = load(c, "{s}loading");
    c.run("PATTERN.CACHEDELTAG {s}t").ok();
    token
}

fn assert_nothing_revived(c: &mut Client, token: &str) {
    assert_eq!(c.run(format!("PATTERN.CACHESET {{s}}loading x 1h TOKEN {token} TAGS 1 {{s}}t")), "0");
    let token = load(c, "{s}loading");
    assert_eq!(c.run(format!("PATTERN.CACHESET {{s}}loading n 1h TOKEN {token} TAGS 1 {{s}}t")), "1");
    assert_eq!(values(c, &["{s}live", "{s}dead", "{s}loading"]), "l-n");
    c.run("PATTERN.CACHEDELTAG {s}kept").ok();
    assert_eq!(values(c, &["{s}live"]), "-");
}

#[test]
fn a_restart_revives_no_entry() {
    for (preamble, rewrites) in [("yes", false), ("yes", true), ("no", true)] {
        let mut server = Server::with(&["appendonly yes", &format!("aof-use-rdb-preamble {preamble}")]);
        let token = prepare(&mut server.client());
        if rewrites {
            server.rewrite_aof();
        }
        server.restart();
        assert_nothing_revived(&mut server.client(), &token);
    }
}

#[test]
fn a_failover_revives_no_entry() {
    let mut server = Server::start();
    let replica = server.replica(&[]);
    let token = prepare(&mut server.client());
    server.sync(&replica);
    assert_eq!(server.digest(), replica.digest());
    server.kill();
    replica.client().run("REPLICAOF NO ONE").ok();
    assert_nothing_revived(&mut replica.client(), &token);
}

#[test]
fn an_invalidation_overtakes_a_load_whatever_the_clocks_say() {
    let (server, replica) = (Server::with_clock(&[]), Server::with_clock(&[]));
    let (mut c, mut successor) = (server.client(), replica.client());
    run!(successor, "REPLICAOF 127.0.0.1 {}", server.port).ok();
    server.sync(&replica);
    let token = load(&mut c, "k");
    server.sync(&replica);
    successor.run("REPLICAOF NO ONE").ok();
    for (node, c) in [(&server, &mut c), (&replica, &mut successor)] {
        node.step_clock(-120_000);
        c.run("PATTERN.CACHEDELTAG t").ok();
        node.step_clock(120_000);
        assert_eq!(run!(c, "PATTERN.CACHESET k old 1h TOKEN {token} TAGS 1 t"), "0");
    }
}

#[test]
fn a_slot_move_revives_no_entry() {
    let cluster = Cluster::start(2, false, &[]);
    let slot = slot_of(&mut cluster.nodes[0].client(), "{s}");
    let from = cluster.owner(slot);
    let (mut source, target) = (cluster.nodes[from].client(), &cluster.nodes[1 - from]);
    assert_eq!(source.run("PATTERN.CACHESET {s}k v 1h TAGS 1 {other}t").code(), "CROSSSLOT");
    let token = prepare(&mut source);

    // The tags go first. A second key of the same name here would miss their invalidations.
    run!(target.client(), "CLUSTER SETSLOT {slot} IMPORTING {}", cluster.id(from)).ok();
    run!(source, "CLUSTER SETSLOT {slot} MIGRATING {}", cluster.id(1 - from)).ok();
    run!(source, "MIGRATE 127.0.0.1 {} \"\" 0 60000 KEYS {{s}}t {{s}}kept", target.port).ok();
    assert_eq!(values(&mut source, &["{s}live", "{s}dead"]), "--");
    let fill = run!(source, "PATTERN.CACHESET {{s}}loading x 1h TOKEN {token} TAGS 1 {{s}}t");
    assert!(["TRYAGAIN", "ASK"].contains(&fill.code()), "{fill}");
    assert_eq!(source.run("PATTERN.CACHEDELTAG {s}t").code(), "ASK");

    cluster.migrate_keys(slot, from, 1 - from);
    cluster.assign_slot(slot, from, 1 - from);
    assert_nothing_revived(&mut target.client(), &token);
}
