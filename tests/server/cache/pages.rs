//! Many keys in one call: `CACHEMGET` and `CACHEPEEK`.

use std::sync::Barrier;
use std::thread;

use kit::{Server, run};

use super::{load, store_and_age};

#[test]
fn each_key_gets_its_own_status_and_a_call_with_a_token_does_not_wait() {
    let server = Server::start();
    let mut c = server.client();
    c.run("PATTERN.CACHESET fresh a 1h").ok();
    store_and_age(&mut c, "old b 1ms STALE 1h");
    load(&mut c, "loading");
    let page = c.run("PATTERN.CACHEMGET 7 fresh old loading cold cold old fresh LEASE 1h WAIT 1h");
    assert_eq!(page.column(0), "[hit, refresh, busy, miss, busy, stale, hit]");
    assert_eq!(page.column(1), "[a, b, nil, nil, nil, b, a]");
    assert_eq!(page.items().iter().filter_map(|row| row.token()).count(), 2);
    assert_eq!(run!(c, "PATTERN.CACHESET old c 1h TOKEN {}", page[1][2]), "1");
    assert_eq!(run!(c, "PATTERN.CACHESET cold d 1h TOKEN {}", page[1][2]), "0");
    assert_eq!(run!(c, "PATTERN.CACHESET cold d 1h TOKEN {}", page[3][2]), "1");
    c.assert_no_write("cold", |c| assert_eq!(c.run("PATTERN.CACHEMGET 2 old cold").column(1), "[c, d]"));
}

#[test]
fn a_page_waits_for_all_its_keys_or_until_it_has_one_to_load() {
    let server = Server::start();
    let mut c = server.client();
    let [a, b, x, y] = ["a", "b", "x", "y"].map(|key| load(&mut c, key));
    let mut page = server.waiter("PATTERN.CACHEMGET 3 a b a WAIT 1h");
    run!(c, "PATTERN.CACHESET b 2 1h TOKEN {b}");
    run!(c, "PATTERN.CACHESET a 1 1h TOKEN {a}");
    assert_eq!(page.receive(), "[[hit, 1, nil], [hit, 2, nil], [hit, 1, nil]]");

    let mut page = server.waiter("PATTERN.CACHEMGET 3 a x y WAIT 1h");
    run!(c, "PATTERN.RELEASE y {y}");
    assert_eq!(page.receive().column(0), "[hit, busy, miss]");
    assert_eq!(c.run("PATTERN.CACHEMGET 3 a x y WAIT 5ms").column(0), "[hit, busy, busy]");

    let mut page = server.waiter("PATTERN.CACHEMGET 2 y x WAIT 1h");
    run!(c, "PATTERN.EXTEND x {x} 5ms");
    assert_eq!(page.receive().column(0), "[busy, miss]");
}

#[test]
fn a_page_that_waits_for_one_key_holds_nobody_back_on_another() {
    let server = Server::start();
    let mut c = server.client();
    let [_, quick] = ["slow", "quick"].map(|key| load(&mut c, key));
    let _page = server.waiter("PATTERN.CACHEMGET 2 slow quick WAIT 1h");
    let mut behind = server.waiter("PATTERN.CACHEGET quick WAIT 1h");
    run!(c, "PATTERN.CACHESET quick v 1h TOKEN {quick}");
    assert_eq!(behind.receive(), "[hit, v, nil]");
}

#[test]
fn pages_with_overlapping_cold_keys_load_each_key_once() {
    let (server, start) = (&Server::start(), &Barrier::new(8));
    let render = |page: usize| {
        let mut c = server.client();
        let mut keys: Vec<_> = (page * 5..page * 5 + 30).map(|n| format!("k{n}")).collect();
        if page % 2 == 1 {
            keys.reverse();
        }
        start.wait();
        let mut loads = Vec::new();
        while !keys.is_empty() {
            let rows = run!(c, "PATTERN.CACHEMGET {} {} LEASE 1h WAIT 1h", keys.len(), keys.join(" "));
            for (key, row) in std::mem::take(&mut keys).into_iter().zip(rows.items()) {
                match &row[0].text()[..] {
                    "busy" => keys.push(key),
                    "miss" => {
                        assert_eq!(run!(c, "PATTERN.CACHESET {key} {key} 1d TOKEN {}", row[2]), "1");
                        loads.push(key);
                    }
                    _ => assert_eq!(row[1].text(), key),
                }
            }
        }
        loads.len()
    };
    let loads: usize = thread::scope(|scope| {
        let pages: Vec<_> = (0..8).map(|page| scope.spawn(move || render(page))).collect();
        pages.into_iter().map(|page| page.join().unwrap()).sum()
    });
    assert_eq!(loads, 7 * 5 + 30);
}

#[test]
fn a_bad_page_is_refused_and_takes_no_lease() {
    let server = Server::start();
    let mut c = server.client();
    c.run("SET string v");
    let keys = |count| (0..count).map(|n| format!("k{n} ")).collect::<String>();
    for command in ["CACHEMGET", "CACHEPEEK"] {
        c.assert_no_write("k0", |c| {
            assert_eq!(run!(c, "PATTERN.{command} 2 k0 string").code(), "WRONGTYPE");
            for keys in ["0 k0".into(), "3 k0 k1".into(), "1 k0 k1".into(), format!("1001 {}", keys(1001))] {
                assert_eq!(run!(c, "PATTERN.{command} {keys}").code(), "ERR");
            }
        });
    }
    assert_eq!(run!(c, "PATTERN.CACHEMGET 1000 {}", keys(1000)).items().len(), 1000);
    assert_eq!(c.run("DBSIZE"), "1001");
}

#[test]
fn a_replica_serves_a_peek() {
    let server = Server::start();
    let (mut c, replica) = (server.client(), server.replica(&[]));
    c.all(["PATTERN.CACHESET plain a 1h", "PATTERN.CACHESET tagged b 1h TAGS 1 t"]);
    store_and_age(&mut c, "old c 1ms STALE 1h");
    load(&mut c, "loading");
    server.sync(&replica);
    for mut reader in [server.client(), replica.client()] {
        reader.assert_no_write("old", |reader| {
            assert_eq!(reader.run("PATTERN.CACHEPEEK 4 tagged old loading cold"), "[[b, 1000], [c, 0], nil, nil]");
            assert!((1_800_000..=3_600_000).contains(&reader.run("PATTERN.CACHEPEEK 1 plain")[0][1].int()));
        });
    }
    c.run("PATTERN.CACHEDELTAG t");
    server.sync(&replica);
    assert_eq!(replica.client().run("PATTERN.CACHEPEEK 1 tagged"), "[nil]");
}

#[test]
fn tracking_reports_a_change_to_a_key_that_was_peeked_at() {
    let server = Server::start();
    let (mut c, replica) = (server.client(), server.replica(&[]));
    for node in [&server, &replica] {
        let (mut reader, mut listener) = (node.client(), node.client());
        run!(reader, "CLIENT TRACKING ON REDIRECT {}", listener.run("CLIENT ID")).ok();
        listener.run("SUBSCRIBE __redis__:invalidate").ok();
        for change in ["CACHESET k v 1h", "CACHESET k w 1h", "CACHEDEL k STALE 1h", "CACHEDEL k"] {
            reader.run("PATTERN.CACHEPEEK 2 other k").ok();
            run!(c, "PATTERN.{change}").ok();
            assert_eq!(listener.receive()[2], "[k]", "{change}");
        }
    }
}

#[test]
fn reads_count_in_the_servers_own_statistics() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["PATTERN.CACHESET k v 1h", "CONFIG RESETSTAT"]);
    c.all(["PATTERN.CACHEGET k", "PATTERN.CACHEGET a", "PATTERN.CACHEMGET 2 k b", "PATTERN.CACHEPEEK 3 k c d"]);
    assert_eq!((c.info("stats", "keyspace_hits"), c.info("stats", "keyspace_misses")), (3, 4));
}
