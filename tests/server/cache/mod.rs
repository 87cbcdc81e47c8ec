//! The cache, one key at a time.

mod failures;
mod pages;
mod tags;

use kit::{Client, Server, run, until};

/// Takes the lease on a key, for longer than any test runs.
#[track_caller]
fn load(c: &mut Client, key: &str) -> String {
    run!(c, "PATTERN.CACHEGET {key} LEASE 1h")[2].text()
}

/// Runs `CACHESET` with these arguments, whose `ttl` is short, and waits until the value is no longer fresh.
#[track_caller]
fn store_and_age(c: &mut Client, arguments: &str) {
    assert_eq!(run!(c, "PATTERN.CACHESET {arguments}"), "1");
    let key = arguments.split(' ').next().unwrap();
    until("the value is past its ttl", || run!(c, "PATTERN.INSPECT {key}")["state"] != "fresh");
}

#[test]
fn one_caller_loads_and_the_rest_hit() {
    let server = Server::start();
    let mut c = server.client();
    let miss = c.run("PATTERN.CACHEGET k");
    assert!(miss[0] == "miss" && miss[1].is_nil());
    c.assert_no_write("k", |c| {
        assert_eq!(
            c.pipeline(["PATTERN.CACHEGET k", "PATTERN.CACHESET k v 60 TOKEN wrong"]),
            ["[busy, nil, nil]", "0"]
        );
    });
    assert_eq!(run!(c, "PATTERN.EXTEND k {} 30", miss[2]), "1");
    assert_eq!(run!(c, "PATTERN.CACHESET k v 1h TOKEN {}", miss[2]), "1");
    c.assert_no_write("k", |c| assert_eq!(c.run("PATTERN.CACHEGET k"), "[hit, v, nil]"));
    assert_eq!(run!(c, "PATTERN.CACHESET k again 1h TOKEN {}", miss[2]), "0");
    let state = c.run("PATTERN.INSPECT k");
    assert!(state["type"] == "cache" && state["state"] == "fresh" && state["load_ms"].int() > 0);
}

#[test]
fn a_fill_that_began_before_an_invalidation_is_not_stored() {
    let server = Server::start();
    let mut c = server.client();
    for invalidation in ["PATTERN.CACHEDEL k", "PATTERN.CACHEDEL k STALE 30", "DEL k"] {
        let token = c.all(["DEL k", "PATTERN.CACHEGET k"])[1][2].text();
        assert_eq!(c.run(invalidation), "1");
        assert_eq!(run!(c, "PATTERN.CACHESET k old 60 TOKEN {token}"), "0");
        assert_eq!(c.run("PATTERN.CACHEGET k")[0], "miss");
        assert_eq!(run!(c, "PATTERN.CACHESET k old 60 TOKEN {token}"), "0");
    }
    c.assert_no_write("missing", |c| assert_eq!(c.run("PATTERN.CACHEDEL missing"), "0"));
}

#[test]
fn any_bytes_are_a_value() {
    let server = Server::start();
    let mut c = server.client();
    for value in [&b""[..], b"0", b"\0\r\n\xff", &[7; 1 << 20]] {
        assert_eq!(c.call(&[b"PATTERN.CACHESET", b"k", value, b"60"]), "1");
        let hit = c.run("PATTERN.CACHEGET k");
        assert!(hit[0] == "hit" && hit[1].bytes() == value);
    }
}

#[test]
fn a_stale_value_is_served_while_one_caller_reloads() {
    let server = Server::start();
    let mut c = server.client();
    for go_stale in
        [&["PATTERN.CACHESET k old 1ms STALE 1h"][..], &["PATTERN.CACHESET k old 1h", "PATTERN.CACHEDEL k STALE 5m"]]
    {
        c.all(go_stale);
        let refresh =
            kit::poll("the value is stale", || Some(c.run("PATTERN.CACHEGET k")).filter(|reply| reply[0] != "hit"));
        assert!(refresh[0] == "refresh" && refresh[1] == "old");
        assert_eq!(c.run("PATTERN.CACHEGET k WAIT 1h"), "[stale, old, nil]");
        assert_eq!(run!(c, "PATTERN.CACHESET k new 1h TOKEN {}", refresh[2]), "1");
        assert_eq!(c.run("PATTERN.CACHEGET k"), "[hit, new, nil]");
    }
    c.all(["PATTERN.CACHESET k v 60", "PATTERN.CACHEDEL k STALE 1h"]);
    assert!(c.run("PTTL k").int() <= 60_000);
}

#[test]
fn jitter_spreads_expiries_below_the_ttl() {
    let server = Server::start();
    let mut c = server.client();
    let mut spread = |options: &str| {
        let replies =
            c.all((0..200).flat_map(|n| [format!("PATTERN.CACHESET {n} v 10h {options}"), format!("TTL {n}")]));
        let minutes = replies.iter().skip(1).step_by(2).map(|ttl| (ttl.int() + 59) / 60);
        (minutes.clone().min().unwrap(), minutes.max().unwrap())
    };
    assert!(matches!(spread(""), (540..=550, 590..=600)));
    assert!(matches!(spread("JITTER 50"), (300..=350, 550..=600)));
    assert_eq!(spread("JITTER 0"), (600, 600));
}

#[test]
fn when_the_loader_dies_exactly_one_of_fifty_takes_over() {
    let server = Server::start();
    let mut c = server.client();
    let dying = load(&mut c, "k");
    let mut waiters: Vec<Client> = (0..50).map(|_| server.waiter("PATTERN.CACHEGET k LEASE 1h WAIT 1h")).collect();
    run!(c, "PATTERN.EXTEND k {dying} 10ms");
    let takeover = waiters[0].receive();
    assert_eq!(takeover[0], "miss");
    assert_eq!(c.run("PATTERN.INSPECT k")["waiters"], "49");
    assert!(c.run("PTTL k").int() > 0);
    assert_eq!(run!(c, "PATTERN.CACHESET k v 60 TOKEN {}", takeover[2]), "1");
    waiters[1..].iter_mut().for_each(|waiter| assert_eq!(waiter.receive(), "[hit, v, nil]"));
    until("the entry has its own expiry", || (1..=60_000).contains(&c.run("PTTL k").int()));
}

#[test]
fn a_release_or_an_invalidation_makes_the_next_waiter_the_loader() {
    let server = Server::start();
    let mut c = server.client();
    let token = load(&mut c, "k");
    let [mut first, mut second] = [(); 2].map(|()| server.waiter("PATTERN.CACHEGET k LEASE 1h WAIT 1h"));
    assert_eq!(run!(c, "PATTERN.RELEASE k {token}"), "1");
    assert_eq!(first.receive()[0], "miss");
    assert_eq!(c.run("PATTERN.CACHEDEL k"), "1");
    assert_eq!(run!(c, "PATTERN.RELEASE k {}", second.receive()[2]), "1");
    assert_eq!(c.run("DBSIZE"), "0");
}

#[test]
fn five_hundred_readers_of_a_cold_key_make_one_load() {
    let server = Server::start();
    let mut c = server.client();
    let token = load(&mut c, "k");
    let mut readers: Vec<Client> = (0..500).map(|_| server.client()).collect();
    readers.iter_mut().for_each(|reader| reader.send("PATTERN.CACHEGET k WAIT 1h"));
    c.until_waiters(500);
    run!(c, "PATTERN.CACHESET k v 1h TOKEN {token}");
    readers.iter_mut().for_each(|reader| assert_eq!(reader.receive(), "[hit, v, nil]"));
    assert_eq!(c.counter("cache_misses"), 1);
}

#[test]
fn a_value_that_lapses_at_once_still_reaches_all_who_wait_for_it() {
    let server = Server::start();
    let mut c = server.client();
    let token = load(&mut c, "k");
    let waiters: Vec<Client> = (0..5).map(|_| server.waiter("PATTERN.CACHEGET k WAIT 1h")).collect();
    c.transaction([&format!("PATTERN.CACHESET k v 1ms TOKEN {token}"), "DEBUG SLEEP 0.005"]).ok();
    waiters.into_iter().for_each(|mut waiter| assert_eq!(waiter.receive(), "[hit, v, nil]"));
}

#[test]
fn values_pauses_and_tags_end_on_time_though_their_keys_have_lost_their_ttl() {
    let server = Server::with_clock(&[]);
    let mut c = server.client();
    c.run("PATTERN.CACHESET k v 1h STALE 1h FALLBACK 1h TAGS 1 t").ok();
    let token = load(&mut c, "paused");
    run!(c, "PATTERN.RELEASE paused {token} RETRYAFTER 3h").ok();
    assert_eq!(c.all(["PERSIST k", "PERSIST paused", "PERSIST t"]), ["1"; 3]);
    server.step_clock(4 * 3_600_000);
    assert_eq!(c.all(["PATTERN.CACHEPEEK 1 k", "PATTERN.CACHEDEL k", "PATTERN.INSPECT t"]), ["[nil]", "0", "nil"]);
    assert_eq!(c.run("PATTERN.CACHEMGET 2 k paused").column(0), "[miss, miss]");
    assert!(c.run("PTTL k").int() > 0);
}
