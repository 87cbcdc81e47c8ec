//! Loads that fail, and servers that refuse writes.

use std::fs;
use std::time::Instant;

use kit::{Client, Server, run, until};

use super::{load, store_and_age};

#[test]
fn a_source_that_fails_at_once_is_tried_about_once_a_second() {
    let server = Server::start();
    let mut c = server.client();
    store_and_age(&mut c, "k old 1ms STALE 1h");
    let (start, mut loads) = (Instant::now(), 0);
    for _ in 0..500 {
        let reply = c.run("PATTERN.CACHEGET k WAIT 5");
        assert_eq!(reply[1], "old");
        if let Some(token) = reply.token() {
            assert_eq!(run!(c, "PATTERN.RELEASE k {token}"), "1");
            loads += 1;
        }
    }
    assert!((1..=start.elapsed().as_secs() + 2).contains(&loads), "{loads} loads");
    until("the pause is over", || c.run("PATTERN.CACHEGET k")[0] == "refresh");
}

#[test]
fn an_untried_load_starts_no_pause_and_opens_no_fallback() {
    let server = Server::start();
    let mut c = server.client();
    for (options, status) in [("STALE 1h", "refresh"), ("FALLBACK 1h", "miss")] {
        store_and_age(&mut c, &format!("k old 1ms {options}"));
        let token = load(&mut c, "k");
        assert_eq!(run!(c, "PATTERN.RELEASE k {token} UNTRIED"), "1");
        assert_eq!(c.run("PATTERN.CACHEGET k")[0], status);
    }
}

#[test]
fn a_pause_with_no_value_fails_all_waiters_at_once() {
    let server = Server::start();
    let mut c = server.client();
    let token = load(&mut c, "k");
    let waiters: Vec<Client> = (0..20).map(|_| server.waiter("PATTERN.CACHEGET k WAIT 1h")).collect();
    let release = format!("PATTERN.RELEASE k {token} FINAL RETRYAFTER 1h REASON down");
    assert_eq!(c.all([&release, &release]), ["1", "0"]);
    waiters.into_iter().for_each(|mut waiter| assert_eq!(waiter.receive(), "[failed, nil, nil]"));
    c.assert_no_write("k", |c| {
        assert_eq!(c.run("PATTERN.CACHEMGET 1 k WAIT 1h"), "[[failed, nil, nil]]");
        assert_eq!(run!(c, "PATTERN.CACHESET k late 1h TOKEN {token}"), "0");
    });
    assert_eq!(c.counter("cache_failed"), 21);
    assert!(c.run("PATTERN.INSPECT k")["pause_ms"].int() > 1_800_000);
}

#[test]
fn a_store_or_an_invalidation_ends_a_pause() {
    let server = Server::start();
    let mut c = server.client();
    for ending in ["CACHESET k new 1ms STALE 1h", "CACHEDEL k", "CACHEDEL k STALE 1h", "CACHEDELTAG t"] {
        store_and_age(&mut c, "k old 1ms STALE 1h TAGS 1 t");
        let token = load(&mut c, "k");
        run!(c, "PATTERN.RELEASE k {token} RETRYAFTER 1h").ok();
        assert_eq!(c.run("PATTERN.CACHEGET k"), "[stale, old, nil]");
        run!(c, "PATTERN.{ending}").ok();
        until("a caller may load", || c.run("PATTERN.CACHEGET k").token().is_some());
    }
}

#[test]
fn a_fallback_is_served_from_a_failed_load_until_the_next_store() {
    let server = Server::start();
    let mut c = server.client();
    for failure in ["RELEASE k $", "RELEASE k $ RETRYAFTER 0", "EXTEND k $ 1ms"] {
        store_and_age(&mut c, "k old 1ms FALLBACK 1h");
        assert_eq!(c.run("PATTERN.CACHEPEEK 1 k"), "[nil]");
        let miss = c.run("PATTERN.CACHEGET k LEASE 1h");
        assert!(miss[0] == "miss" && miss[1].is_nil());
        assert_eq!(c.run("PATTERN.CACHEGET k"), "[busy, nil, nil]");
        let mut waiter = server.waiter("PATTERN.CACHEGET k WAIT 1h");
        assert_eq!(run!(c, "PATTERN.{}", failure.replace('$', &miss[2].text())), "1");
        assert_eq!(waiter.receive()[1], "old");
        assert_eq!(c.run("PATTERN.CACHEGET k")[1], "old");
        assert_eq!(c.run("PATTERN.CACHEPEEK 1 k"), "[[old, 0]]");
    }
}

#[test]
fn a_caller_whose_wait_runs_out_gets_the_fallback() {
    let server = Server::start();
    let mut c = server.client();
    store_and_age(&mut c, "k old 1ms FALLBACK 1h TAGS 1 t");
    _ = (load(&mut c, "k"), load(&mut c, "bare"));
    assert_eq!(c.run("PATTERN.CACHEGET k WAIT 5ms"), "[stale, old, nil]");
    assert_eq!(c.run("PATTERN.CACHEMGET 2 k bare WAIT 5ms"), "[[stale, old, nil], [busy, nil, nil]]");
    assert_eq!(c.run("PATTERN.CACHEGET k"), "[busy, nil, nil]");
    c.run("PATTERN.CACHEDELTAG t");
    assert_eq!(c.run("PATTERN.CACHEGET k WAIT 5ms"), "[busy, nil, nil]");
}

#[test]
fn an_invalidation_drops_the_fallback() {
    let server = Server::start();
    let mut c = server.client();
    for invalidation in ["CACHEDEL k", "CACHEDEL k STALE 1h", "CACHEDELTAG t"] {
        store_and_age(&mut c, "k old 1ms FALLBACK 1h TAGS 1 t");
        run!(c, "PATTERN.{invalidation}").ok();
        let token = load(&mut c, "k");
        run!(c, "PATTERN.RELEASE k {token} RETRYAFTER 1h").ok();
        assert_eq!(c.run("PATTERN.CACHEGET k"), "[failed, nil, nil]", "{invalidation}");
    }
}

#[test]
fn values_are_served_while_the_server_refuses_writes() {
    for (code, settings) in [
        ("NOREPLICAS", "min-replicas-to-write 1"),
        ("OOM", "maxmemory 1 maxmemory-policy noeviction"),
        ("MISCONF", "stop-writes-on-bgsave-error yes"),
    ] {
        let server = Server::with(&["save 3600 1000000", "stop-writes-on-bgsave-error no"]);
        let mut c = server.client();
        c.run("PATTERN.CACHESET fresh v 1h TAGS 1 t").ok();
        store_and_age(&mut c, "old v 1ms STALE 1h");
        // A snapshot can't be renamed onto a folder.
        let obstacle = server.dir().join("dump.rdb");
        fs::create_dir(&obstacle).unwrap();
        c.run("BGSAVE").ok();
        until("the save has failed", || c.try_info("persistence", "rdb_last_bgsave_status").unwrap() == "err");
        fs::remove_dir(obstacle).unwrap();

        // In one transaction, so that the cache has no time to give way on the full server.
        let reads = ["CACHEGET fresh", "CACHEGET old", "CACHEGET cold", "CACHEMGET 3 fresh old cold"];
        let reads = reads.map(|read| format!("PATTERN.{read}"));
        let refuse = format!("CONFIG SET {settings}");
        let replies = if code == "OOM" {
            c.transaction([&refuse].into_iter().chain(&reads)).items().to_vec()
        } else {
            c.pipeline([&refuse].into_iter().chain(&reads))
        };
        assert_eq!(replies[..3], ["OK", "[hit, v, nil]", "[stale, v, nil]"], "{code}");
        assert_eq!(replies[3].code(), code);
        assert_eq!(replies[4], "[[hit, v, nil], [stale, v, nil], [miss, nil, nil]]");
        assert_eq!(c.run("EXISTS cold"), "0");
    }
}

#[test]
fn reads_that_may_take_a_lease_still_count_as_writes() {
    let server = Server::start();
    let (mut c, replica) = (server.client(), server.replica(&[]));
    c.run("PATTERN.CACHESET k v 1h").ok();
    server.sync(&replica);
    for read in ["PATTERN.CACHEGET k", "PATTERN.CACHEMGET 1 k"] {
        assert_eq!(replica.client().run(read).code(), "READONLY");
        let mut reader = server.client();
        c.run("CLIENT PAUSE 3600000 WRITE").ok();
        reader.send(read);
        until("the read waits", || c.info("clients", "blocked_clients") == 1);
        c.run("CLIENT UNPAUSE").ok();
        assert!(reader.receive().to_string().contains("[hit, v, nil]"));
    }
    if !c.run("ACL CAT pattern").is_error() {
        c.all(["ACL SETUSER reader on nopass ~* +@all -@write", "AUTH reader any"]);
        assert_eq!(c.run("PATTERN.CACHEGET k").code(), "NOPERM");
        assert_eq!(c.run("PATTERN.CACHEMGET 1 k").code(), "NOPERM");
        assert_eq!(c.run("PATTERN.CACHEPEEK 1 k")[0][0], "v");
    }
}

#[test]
fn a_fill_that_cannot_be_kept_reaches_all_who_wait_for_it() {
    let server = Server::start();
    let mut c = server.client();
    let (token, other) = (load(&mut c, "k"), load(&mut c, "other"));
    let waiters: Vec<Client> = (0..50).map(|_| server.waiter("PATTERN.CACHEGET k WAIT 1h")).collect();
    let mut page = server.waiter("PATTERN.CACHEMGET 2 k other WAIT 1h");
    c.run("CONFIG SET maxmemory 1").ok();
    assert_eq!(run!(c, "PATTERN.CACHESET k v 1h TOKEN {token}"), "0");
    waiters.into_iter().for_each(|mut waiter| assert_eq!(waiter.receive(), "[hit, v, nil]"));
    assert_eq!(run!(c, "PATTERN.CACHESET other w 1h TOKEN {other} TAGS 1 t"), "0");
    assert_eq!(page.receive(), "[[hit, v, nil], [hit, w, nil]]");
    assert_eq!((c.counter("cache_misses"), c.counter("cache_fills_dropped")), (2, 2));
    c.until_reply("DBSIZE", "0");
}
