//! Bytes per stored item, and how well the cache does when it has to give way.

use kit::{Client, Reply, now_ms, until_past};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::table::Table;
use crate::{Options, rig};

const MILLION: usize = 1_000_000;

/// Growth of `used_memory`, on a new server, per item.
fn bytes_each(items: usize, fill: impl FnOnce(&mut Client)) -> f64 {
    let server = rig::server(&["latency-tracking no"]);
    let before = server.client().used_memory();
    fill(&mut server.client());
    // Lets the server finish rehashing and drop the loading client.
    until_past(now_ms() + 1500);
    (server.client().used_memory() - before) as f64 / items as f64
}

fn sizes() -> Table {
    let mut table = Table::new("memory", "Item | Bytes each | Beside | Bytes each | Difference");
    let mut row = |item: &str, ours: f64, other: &str, theirs: f64| {
        table.row(format!("{item} | {ours:.1} | {other} | {theirs:.1} | {:+.1}", ours - theirs))
    };
    let window = |call: &str| {
        bytes_each(200 * 1000, |client| {
            for request in 0..1000 {
                let now = now_ms().to_string();
                client.all((0..200).map(|key| {
                    call.replace("$k", &format!("user:{key}"))
                        .replace("$u", &now)
                        .replace("$n", &format!("{now}-{request}"))
                }));
                until_past(now_ms());
            }
        })
    };
    row("request in a window of 1,000", window("PATTERN.RATELIMIT $k 1000 1h"), "sorted set", window("ZADD $k $u $n"));
    let million = |statement: &str| {
        bytes_each(MILLION, |client| rig::repeat(client, MILLION, &format!("local k = 'key:' .. n {statement}")))
    };
    let counter = million("redis.call('SET', k, 1, 'EX', 3600)");
    for algo in ["SLIDING", "GCRA"] {
        row(
            &format!("`{algo}` key with one request"),
            million(&format!("redis.call('PATTERN.RATELIMIT', k, 1, '1h', 'ALGO', '{algo}')")),
            "counter with a TTL",
            counter,
        );
    }
    for bytes in [10, 200] {
        let value = format!("string.rep('v', {bytes})");
        let string = million(&format!("redis.call('SET', k, {value}, 'EX', 3600)"));
        row(
            &format!("cache entry of {bytes} bytes"),
            million(&format!("redis.call('PATTERN.CACHESET', k, {value}, '1h')")),
            "string with a TTL",
            string,
        );
        let record =
            million(&format!("redis.call('PATTERN.IDEMCOMMIT', k, redis.call('PATTERN.IDEMBEGIN', k)[3], {value})"));
        row(&format!("finished record of {bytes} bytes"), record, "string with a TTL", string);
    }
    for (item, option) in [("job", ""), ("job with an id of about 10 bytes", ", 'ID', k")] {
        row(
            item,
            million(&format!("redis.call('PATTERN.QUEUEPUSH', 'q', string.rep('v', 64), 'PRIORITY', n % 5{option})")),
            "its payload",
            64.0,
        );
    }
    table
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
    let percent = |part: usize, whole: usize| 100.0 * part as f64 / whole as f64;
    format!("{:.1}% | {:.1}% | {}", percent(hits, hits + fills), percent(dropped, fills), client.run("DBSIZE"))
}

pub fn run(_: &Options) -> Vec<Table> {
    let mut ratios = Table::new("hit ratio", "Cache | Hit ratio | Fills not stored | Entries held");
    let (get, set) = ("PATTERN.CACHEGET", "PATTERN.CACHESET $k $v 1h");
    ratios.row(format!("module, `noeviction` | {}", hit_ratio("noeviction", get, set)));
    ratios.row(format!("module, `allkeys-lfu` | {}", hit_ratio("allkeys-lfu", get, set)));
    ratios.row(format!("strings, `allkeys-lfu` | {}", hit_ratio("allkeys-lfu", "GET", "SET $k $v EX 3600")));
    vec![sizes(), ratios]
}
