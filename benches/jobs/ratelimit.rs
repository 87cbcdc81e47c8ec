//! The jobs of rate limits.

use kit::now_ms;

use super::*;
use crate::rig::load_window;

pub fn jobs(scale: usize) -> Vec<Job> {
    let keys = 10_000 * scale;
    let set = || floor("SET PX", [("SET $k 1 PX 60000", done)]);
    let cell = || rival("redis-cell", [("CL.THROTTLE $k 99 100 60", zero_first)]).no_goal();
    let least = || bare("$k", 1).at_most(1.12);
    let window = ("@windows 1 $k 100 60000", allowed as _);
    let three = |name, call| {
        let sets = floor(
            "3 SET PX",
            [("SET {$k}a 1 PX 10000", done), ("SET {$k}b 1 PX 60000", done), ("SET {$k}c 1 PX 3600000", done)],
        );
        let lua = rival("Lua", [("@windows 3 {$k}a {$k}b {$k}c 100 10000 1000 60000 10000 3600000", allowed)]);
        job(name, keys, [module([(call, allowed)]), sets, lua.times_less(4.0)])
    };
    let plain = || floor("plain RATELIMIT", [("PATTERN.RATELIMIT $k 100 60", allowed)]).at_most(1.15);
    let spends = [
        job(
            "sliding window",
            keys,
            [
                module([("PATTERN.RATELIMIT $k 100 60", allowed)]),
                least(),
                set(),
                rival("Lua", [window]),
                rival("limits", [("@acquire_moving_window 1 $k $s 100 60 1", one)]),
                cell(),
            ],
        ),
        job(
            "GCRA",
            keys,
            [
                module([("PATTERN.RATELIMIT $k 100 60 ALGO GCRA", allowed)]),
                least(),
                set(),
                rival("Lua", [("@gcra 1 $k 100 60000", allowed)]),
                cell(),
            ],
        ),
        job(
            "fixed window",
            keys,
            [
                module([("PATTERN.RATELIMIT $k 100 60 ALGO FIXED", allowed)]),
                least(),
                floor("INCREX", [("INCREX $k BYINT 1 UBOUND 100 EX 60 ENX", |reply| one(&reply[1]))]),
                set(),
                rival("Lua", [("@fixed 1 $k 100 60000", allowed)]),
            ],
        ),
        job(
            "approximate window",
            keys,
            [
                module([("PATTERN.RATELIMIT $k 100 60 ALGO APPROX", allowed)]),
                least(),
                set(),
                rival("limits", [("@acquire_sliding_window 2 {$k}a {$k}b 100 60 1", one)]),
            ],
        ),
        three("three limits, one key", "PATTERN.RATELIMIT $k 100 10 1000 60 10000 1h"),
        three("three limits, three keys", "PATTERN.RATELIMITALL 3 {$k}a {$k}b {$k}c 100 10 1000 60 10000 1h"),
        job(
            "spend and refund",
            keys,
            [
                module([("PATTERN.RATELIMIT $k 100 60", allowed), ("PATTERN.REFUND $k 1", one)]),
                floor("SET PX, DECR", [("SET $k 1 PX 60000", done), ("DECR $k", done)]),
                rival("Lua", [window, ("@refund 1 $k", one)]),
            ],
        ),
    ];
    let mut jobs = Vec::from(spends.map(Job::creating));
    jobs.extend([
        job("limit with RECEIPT", keys, [module([("PATTERN.RATELIMIT $k 100 60 RECEIPT", allowed)]), plain()]),
        // With so few keys, nearly every call is a booking.
        job(
            "limit with RESERVE",
            keys / 100,
            [
                module([("PATTERN.RATELIMIT $k 100 60 RESERVE 3650d", allowed)]),
                floor("plain RATELIMIT", [("PATTERN.RATELIMIT $k 100000 60", allowed)]).at_most(1.15),
                rival("Lua", [("@reserve 1 $k 100 60000 315360000000", allowed)]),
            ],
        ),
        job(
            "spend and settle by receipt",
            keys,
            [
                module([
                    ("PATTERN.RATELIMIT $k 900000 60 COST 1500 RECEIPT", allowed),
                    ("PATTERN.REFUND $k 1 RECEIPT $e", one),
                ]),
                floor("SET PX, DECR", [("SET $k 1 PX 60000", done), ("DECR $k", done)]),
            ],
        ),
        job(
            "monthly quota in a zone",
            keys,
            [module([("PATTERN.RATELIMIT $k 5000 1mo ALGO FIXED ZONE America/New_York", allowed)]), set()],
        ),
    ]);
    for limit in [100, 10_000, 1_000_000] {
        let setup = move |client: &mut Client, prefix: &str| {
            let oldest = now_ms().cast_unsigned() - limit;
            (0..10).for_each(|key| load_window(client, &format!("{prefix}{key}"), 3_600_000, oldest, limit));
        };
        let ours = Contender {
            setup: Some(Box::new(setup)),
            ..module([(&format!("PATTERN.RATELIMIT $k {limit} 1h"), zero_first)])
        };
        let get = floor("GET", [("GET $k", done)]).after(10, 1, "redis.call('SET', k, 100, 'EX', 3600)");
        jobs.push(job(&format!("refusal by a full window of {limit}"), 10, [ours, get]));
    }
    jobs
}
