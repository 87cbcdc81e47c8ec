//! The jobs of the cache.

use super::*;

pub fn jobs(scale: usize) -> Vec<Job> {
    let keys = 10_000 * scale;
    let mut jobs = Vec::new();
    for (size, bytes, keys, weight) in
        [("", 200 * scale, keys, 1), (", 100 KB", 100_000, 100, 20), (", 1 MB", 1_000_000, 20, 200)]
    {
        let value = format!("string.rep('v', {bytes})");
        let token = "'TOKEN', redis.call('PATTERN.CACHEGET', k)[3]";
        let hash = format!("redis.call('HSET', k, 'v', {value}, 'd', 1) redis.call('EXPIRE', k, 3600)");
        let hit = job(
            &format!("cache hit{size}"),
            keys,
            [
                module([("PATTERN.CACHEGET $k", status!(b"hit"))]).after(
                    keys,
                    1,
                    &format!("redis.call('PATTERN.CACHESET', k, {value}, '1h', {token})"),
                ),
                floor("GET", [("GET $k", done)])
                    .after(keys, 1, &format!("redis.call('SET', k, {value}, 'EX', 3600)"))
                    .at_most(if weight == 1 { 1.2 } else { 2.5 }),
                rival("Lua", [("@cacheget 1 $k $c", status!(b"hit"))])
                    .after(keys, 1, &hash)
                    .times_less(if weight == 1 { 4.0 } else { 2.0 }),
            ],
        );
        let store = job(
            &format!("cache store{size}"),
            keys,
            [
                module([("PATTERN.CACHESET $k $v 1h", one)]),
                bare("$k", 1),
                floor("SET PX", [("SET $k $v PX 3600000", done)]),
                rival("Lua", [("@cacheset 1 $k $v 3600000", one)]),
            ],
        );
        jobs.extend([hit, Job { creates: weight == 1, ..store }].map(|job| Job { value_bytes: bytes, weight, ..job }));
    }
    let cycle = job(
        "cache miss, fill and invalidate",
        keys,
        [
            module([
                ("PATTERN.CACHEGET $k", status!(b"miss")),
                ("PATTERN.CACHESET $k $v 1h TOKEN $t", one),
                ("PATTERN.CACHEDEL $k", one),
            ]),
            floor("GET, SET PX, DEL", [("GET $k", absent), ("SET $k $v PX 3600000", done), ("DEL $k", one)]),
            rival(
                "Lua",
                [("@cacheget 1 $k $c", status!(b"miss")), ("@cacheset 1 $k $v 3600000 $c", one), ("DEL $k", one)],
            ),
        ],
    );
    jobs.push(Job { value_bytes: 200 * scale, ..cycle });
    jobs
}
