//! A full server: how well the cache gives way, and how much of each pattern fits.

use std::thread;

use kit::Reply;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::table::{Table, percentile};
use crate::{Options, rig};

fn percent(part: usize, whole: usize) -> f64 {
    100.0 * part as f64 / whole as f64
}

/// Cache-aside over 200,000 keys of 1 KB, with Zipf's law for their popularity, in 64 MB.
fn hit_ratio(policy: &str, get: &str, set: &str) -> String {
    const READS: usize = 1_500_000;
    let server = rig::server(&["maxmemory 64mb", &format!("maxmemory-policy {policy}")]);
    let (mut client, mut rng, value) = (server.client(), StdRng::seed_from_u64(1), "v".repeat(1000));
    let (mut hits, mut fills, mut dropped) = (0, 0, 0);
    for batch in 0..READS / 100 {
        let keys: Vec<_> = (0..100).map(|_| 200_000_f64.powf(rng.random()) as u32).collect();
        let replies = client.all(keys.iter().map(|key| format!("{get} key:{key}")));
        let is_miss = |reply: &Reply| reply.is_nil() || matches!(reply, Reply::Array(parts) if parts[1].is_nil());
        let missed = keys.iter().zip(&replies).filter(|(_, reply)| is_miss(reply));
        let stored = client.all(missed.map(|(key, _)| set.replace("$k", &format!("key:{key}")).replace("$v", &value)));
        // The first third warms the cache.
        if batch >= READS / 300 {
            (hits, fills) = (hits + 100 - stored.len(), fills + stored.len());
            dropped += stored.iter().filter(|&reply| *reply == Reply::Int(0)).count();
        }
    }
    format!("{:.1}% | {:.1}% | {}", percent(hits, hits + fills), percent(dropped, fills), client.run("DBSIZE"))
}

/// Fills three times the server's 64 MB with new cache entries, beside every other pattern and plain strings.
fn soak(policy: &str) -> String {
    const FILLS: usize = 200_000;
    const BATCH: usize = 50;
    const EVICTABLE: [&str; 5] = [
        "SET string:$n $v EX 3600",
        "PATTERN.RATELIMIT limit:$n 100 1h",
        "PATTERN.FEEDPUSH feed:$n 50 post",
        "PATTERN.BOARDADD board 1 $n",
        "PATTERN.PUBLISH topic 1000 $v",
    ];
    const KEPT: [&str; 3] =
        ["PATTERN.LOCK lock:$n 1h", "PATTERN.IDEMBEGIN idem:$n LEASE 1h", "PATTERN.QUEUEPUSH queue $v"];
    let server = rig::server(&["maxmemory 64mb", &format!("maxmemory-policy {policy}")]);
    let (mut client, value) = (server.client(), "v".repeat(1000));
    // A server that may evict any key refuses the patterns that must be kept.
    let kept = if policy.starts_with("allkeys") { &[][..] } else { &KEPT };
    let load = || {
        let (mut dropped, mut refused) = (0, 0);
        for round in 0..FILLS / BATCH {
            let keys = round * BATCH..(round + 1) * BATCH;
            let misses = client.pipeline(keys.clone().map(|key| format!("PATTERN.CACHEGET page:{key}")));
            let tokens = keys.zip(&misses).filter_map(|(key, miss)| Some((key, miss.token()?)));
            let fills = client
                .pipeline(tokens.map(|(key, token)| format!("PATTERN.CACHESET page:{key} {value} 1h TOKEN {token}")));
            dropped += BATCH - fills.iter().filter(|&reply| *reply == Reply::Int(1)).count();
            let others =
                EVICTABLE.iter().chain(kept).map(|call| call.replace("$n", &round.to_string()).replace("$v", &value));
            refused += client.pipeline(others).iter().filter(|reply| reply.is_error()).count();
        }
        (dropped, refused)
    };
    let ((dropped, refused), delays) = thread::scope(|scope| {
        let load = scope.spawn(load);
        let delays = rig::ping_until(&server, || load.is_finished());
        (load.join().unwrap(), delays)
    });
    format!("{:.2}% | {refused} | {:.2}", percent(dropped, FILLS), percentile(&delays, 0.99))
}

/// Sends the calls for one item after another to a server of 256 MB, until it is full. Gives the number of items.
fn capacity(calls: &[&str]) -> usize {
    const BATCH: usize = 200;
    let server = rig::server(&["maxmemory 256mb"]);
    let (mut client, value) = (server.client(), "v".repeat(200));
    let calls: Vec<_> = calls.iter().map(|call| format!("PATTERN.{call}").replace("$v", &value)).collect();
    for first in (0..).step_by(BATCH) {
        let items = (first..first + BATCH).map(|item| item.to_string());
        let replies = client.pipeline(items.flat_map(|item| calls.iter().map(move |call| call.replace("$n", &item))));
        if let Some(error) = replies.iter().find(|reply| reply.is_error()) {
            assert_eq!(error.code(), "OOM", "{error}");
            return first;
        }
        // The cache refuses nothing: it is full once it starts to lose keys.
        if calls[0].contains("CACHESET") && client.run("DBSIZE").int() < (first + BATCH) as i64 {
            return first;
        }
    }
    unreachable!()
}

/// As `capacity`, for feeds of 50 members. A fan-out fills them a thousand at a time.
fn feed_capacity() -> usize {
    let server = rig::server(&["maxmemory 256mb"]);
    let mut client = server.client();
    let is_refused = |first: &usize| {
        let feeds: String = (*first..first + 1000).map(|feed| format!("feed:{feed} ")).collect();
        let pushes = (0..50).map(|post| format!("PATTERN.FEEDFANOUT 1000 {feeds} 50 {post:a>36}"));
        client.pipeline(pushes).iter().any(|reply| reply.is_error() && reply.code() == "OOM")
    };
    (0..).step_by(1000).find(is_refused).unwrap()
}

pub fn fits(_: &Options) -> Vec<Table> {
    let mut table = Table::new("fits", "Alone in 256 MB | Thousands");
    for (item, calls) in [
        ("rate-limit keys with one request", &["RATELIMIT key:$n 100 1h"][..]),
        ("held locks", &["LOCK key:$n 1h"]),
        ("finished idempotency records", &["IDEMBEGIN key:$n TOKEN t", "IDEMCOMMIT key:$n t $v"]),
        ("cache entries", &["CACHESET key:$n $v 1h"]),
        ("jobs", &["QUEUEPUSH queue $v MAXLEN 9999999"]),
        ("messages", &["PUBLISH topic 9999999 $v"]),
        ("members of a board", &["BOARDADD board $n player:$n"]),
    ] {
        table.row(format!("{item} | {}", capacity(calls) / 1000));
    }
    table.row(format!("feeds of 50 UUIDs | {}", feed_capacity() / 1000));
    vec![table]
}

pub fn soaks(_: &Options) -> Vec<Table> {
    let mut soaks = Table::new("soak", "Policy | Fills dropped | Other writes refused | Another client's p99, ms");
    for policy in ["noeviction", "volatile-lfu", "allkeys-lfu"] {
        soaks.row(format!("`{policy}` | {}", soak(policy)));
    }
    vec![soaks]
}

pub fn hits(_: &Options) -> Vec<Table> {
    let mut ratios = Table::new("hit ratio", "Cache | Hit ratio | Fills dropped | Entries held");
    let (get, set) = ("PATTERN.CACHEGET", "PATTERN.CACHESET $k $v 1h");
    ratios.row(format!("module, `noeviction` | {}", hit_ratio("noeviction", get, set)));
    ratios.row(format!("module, `allkeys-lfu` | {}", hit_ratio("allkeys-lfu", get, set)));
    ratios.row(format!("strings, `allkeys-lfu` | {}", hit_ratio("allkeys-lfu", "GET", "SET $k $v EX 3600")));
    vec![ratios]
}
