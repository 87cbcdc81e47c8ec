//! Bytes per stored item.

use kit::{Client, now_ms, until_past};

use crate::table::Table;
use crate::{Options, rig};

/// Just under a power of two, so that the server's hash tables are as full as at a million.
const ITEMS: usize = 250_000;

/// Growth of `used_memory`, on a new server, per item.
fn bytes_each(items: usize, fill: impl FnOnce(&mut Client)) -> f64 {
    let server = rig::server(&["latency-tracking no"]);
    let before = server.client().used_memory();
    fill(&mut server.client());
    // Lets the server finish rehashing and drop the loading client.
    until_past(now_ms() + 200);
    (server.client().used_memory() - before) as f64 / items as f64
}

pub fn run(_: &Options) -> Vec<Table> {
    let mut table = Table::new("memory", "Item | Bytes each | Beside | Bytes each");
    let mut row = |item: &str, ours: f64, other: &str, theirs: f64| {
        table.row(format!("{item} | {ours:.1} | {other} | {theirs:.1}"))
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
    let many = |statement: &str| {
        bytes_each(ITEMS, |client| rig::repeat(client, ITEMS, &format!("local k = 'key:' .. n {statement}")))
    };
    let counter = many("redis.call('SET', k, 1, 'EX', 3600)");
    for algo in ["SLIDING", "GCRA"] {
        row(
            &format!("`{algo}` key with one request"),
            many(&format!("redis.call('PATTERN.RATELIMIT', k, 1, '1h', 'ALGO', '{algo}')")),
            "counter with a TTL",
            counter,
        );
    }
    for bytes in [10, 200] {
        let value = format!("string.rep('v', {bytes})");
        let string = many(&format!("redis.call('SET', k, {value}, 'EX', 3600)"));
        row(
            &format!("cache entry of {bytes} bytes"),
            many(&format!("redis.call('PATTERN.CACHESET', k, {value}, '1h')")),
            "string with a TTL",
            string,
        );
        let record =
            many(&format!("redis.call('PATTERN.IDEMCOMMIT', k, redis.call('PATTERN.IDEMBEGIN', k)[3], {value})"));
        row(&format!("finished record of {bytes} bytes"), record, "string with a TTL", string);
    }
    for (item, option) in [("job", ""), ("job with an id of about 10 bytes", ", 'ID', k")] {
        row(
            item,
            many(&format!("redis.call('PATTERN.QUEUEPUSH', 'q', string.rep('v', 64), 'PRIORITY', n % 5{option})")),
            "its payload",
            64.0,
        );
    }
    vec![table]
}
