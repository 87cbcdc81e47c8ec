//! Under `noeviction`, the cache makes room for everything else.

use kit::{Client, Server, now_ms, run, until, until_past};

use super::fill_cache;

#[test]
fn the_evictor_waits_out_a_pause_and_spares_a_load_in_progress() {
    let server = Server::with(&["appendonly yes", "maxmemory 100mb"]);
    let mut c = server.client();
    c.all(["SETRANGE ballast 2000000 v", "SELECT 5"]);
    fill_cache(&mut c, 0..500, 2000);
    c.run("PATTERN.CACHEGET loading LEASE 1h");
    c.all(["CLIENT PAUSE 600000 WRITE", "CONFIG SET maxmemory 1mb"]);
    until_past(now_ms() + 300);
    assert_eq!(c.run("DBSIZE"), "501");
    c.run("CLIENT UNPAUSE");
    c.until_reply("KEYS *", "[loading]");
    let log = std::fs::read(server.dir().join("appendonlydir/appendonly.aof.1.incr.aof")).unwrap();
    assert!(!String::from_utf8_lossy(&log).contains("MULTI"));
}

#[test]
fn no_write_is_refused_while_the_cache_can_make_room() {
    let value = "v".repeat(300);
    for (cluster, write) in
        ["no", "yes"].into_iter().flat_map(|cluster| [(cluster, "PATTERN.QUEUEPUSH"), (cluster, "RPUSH")])
    {
        let server = Server::with(&["maxmemory 30mb", &format!("cluster-enabled {cluster}")]);
        let mut c = server.client();
        c.run("CLUSTER ADDSLOTSRANGE 0 16383");
        c.until_reply("SET ready 1", "OK");
        assert_eq!(fill_cache(&mut c, 0..20_000, 1000), 20_000);
        c.all(vec![format!("{write} jobs {value}"); 55_000]);
        assert!(c.counter("cache_keys") < 10_000, "{write}");
    }
}

#[test]
fn fills_are_kept_however_few_of_the_keys_are_cache_entries() {
    let server = Server::with(&["maxmemory 64mb"]);
    let mut c = server.client();
    c.run("DEBUG POPULATE 400000").ok();
    assert_eq!(fill_cache(&mut c, 0..5000, 20_000), 5000);
    let large = "v".repeat(1 << 20);
    (0..100).for_each(|n| assert_eq!(run!(c, "PATTERN.CACHESET large:{n} {large} 1h"), "1"));
    assert!(c.counter("sweep_slices") < 2 * c.counter("cache_swept"));
}

#[test]
fn a_herd_of_connections_takes_its_buffers_from_the_cache() {
    let server = Server::with(&["maxmemory 30mb"]);
    let mut c = server.client();
    fill_cache(&mut c, 0..40_000, 1000);
    let mut herd: Vec<Client> = (0..300).map(|_| server.client()).collect();
    herd.iter_mut().enumerate().for_each(|(n, client)| client.send(format!("PATTERN.CACHESET new:{n} v 1h")));
    herd.iter_mut().for_each(|client| assert_eq!(client.receive(), "1"));
}

#[test]
fn entries_that_are_read_outlast_a_scan_of_others() {
    let server = Server::with(&["maxmemory 12mb"]);
    let mut c = server.client();
    let hot: Vec<_> = (0..200).map(|n| format!("PATTERN.CACHEGET cache:{n}")).collect();
    fill_cache(&mut c, 0..200, 2000);
    c.all(&hot);
    assert_eq!(c.counter("sweep_slices"), 0, "memory is ample");
    fill_cache(&mut c, 200..20_000, 2000);
    assert!(c.all(&hot).iter().all(|reply| reply[0] == "hit"));
}

#[test]
fn a_flood_of_misses_leaves_room_for_locks() {
    let server = Server::with(&["maxmemory 8mb"]);
    let mut c = server.client();
    c.all((0..60_000).map(|n| format!("PATTERN.CACHEGET miss:{n} LEASE 1h")));
    c.all((0..200).map(|n| format!("PATTERN.LOCK lock:{n} 1h")));
    assert!(c.used_memory() < 8 << 20);
}

#[test]
fn entries_give_way_however_they_came_to_their_keys() {
    let server = Server::start();
    let mut c = server.client();
    fill_cache(&mut c, 0..100, 10);
    c.all(["SETRANGE ballast 5000000 v", "CONFIG SET maxmemory 100mb", "DEBUG RELOAD"]);
    let dump = c.run("DUMP cache:0");
    c.call(&[b"RESTORE", b"restored", b"0", dump.bytes()]).ok();
    c.all(["RENAME cache:1 renamed", "COPY cache:2 copy", "MOVE cache:3 1", "SWAPDB 0 2", "CONFIG SET maxmemory 4mb"]);
    until("the cache is gone", || c.counter("cache_keys") == 0);
}

#[test]
fn the_evictors_index_does_not_grow_with_entries_that_have_gone() {
    let server = Server::with(&["maxmemory 100mb", "latency-tracking no"]);
    let mut c = server.client();
    let churn = |c: &mut Client| {
        c.all((0..50_000).flat_map(|_| {
            [
                "PATTERN.CACHESET a-key-that-is-stored-and-invalidated v 1h",
                "PATTERN.CACHEDEL a-key-that-is-stored-and-invalidated",
            ]
        }))
    };
    churn(&mut c);
    let before = c.used_memory();
    churn(&mut c);
    until("the listings are weeded out", || c.used_memory() < before + 300_000);
}
