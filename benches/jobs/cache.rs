//! The jobs of the cache.

use super::*;

const PAGE: usize = 30;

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
    jobs.extend([page_of_hits(scale), tagged_hit(scale), tag_invalidation(scale)]);
    jobs
}

fn all_hit(reply: &Reply) -> bool {
    reply.items().len() == PAGE && reply.items().iter().all(|row| row[0].bytes() == b"hit")
}

fn page_of_hits(scale: usize) -> Job {
    let (pages, keys) = (300 * scale, (0..PAGE).map(|n| format!("{{$k}}{n} ")).collect::<String>());
    let stored = |contender: Contender, store: &str| {
        contender.after(pages, PAGE, &format!("local k, v = '{{' .. k .. '}}' .. m, string.rep('v', 200) {store}"))
    };
    let gets = Contender {
        steps: (0..PAGE).map(|n| (format!("GET {{$k}}{n}"), done as Check)).collect(),
        ..floor("30 GET", []).at_most(1.0)
    };
    let contenders = [
        stored(
            module([(&format!("PATTERN.CACHEMGET {PAGE} {keys} WAIT 5"), all_hit)]),
            "redis.call('PATTERN.CACHESET', k, v, '1h', 'TOKEN', redis.call('PATTERN.CACHEGET', k)[3])",
        ),
        stored(gets, "redis.call('SET', k, v, 'EX', 3600)"),
        stored(floor("MGET", [(&format!("MGET {keys}"), rows)]), "redis.call('SET', k, v, 'EX', 3600)"),
        stored(
            rival("Lua", [(&format!("@cachemget {PAGE} {keys} $c"), all_hit)]).times_less(5.0),
            "redis.call('HSET', k, 'v', v, 'd', 1) redis.call('EXPIRE', k, 3600)",
        ),
    ];
    Job { weight: 20, ..job("cache page of 30 hits", pages, contenders) }
}

/// An entry has a tag of its own, one that it shares with a hundredth of the others, and one that all share.
fn tagged_hit(scale: usize) -> Job {
    let keys = 10_000 * scale;
    let stored = |contender: Contender, tags: &str| {
        let token = "'TOKEN', redis.call('PATTERN.CACHEGET', k)[3]";
        let store = format!("redis.call('PATTERN.CACHESET', k, string.rep('v', 200), '1h', {token}{tags})");
        contender.after(keys, 1, &format!("local k = '{{s}}' .. k {store}"))
    };
    let hit = || [("PATTERN.CACHEGET {s}$k", status!(b"hit") as Check)];
    let tags = ", 'TAGS', 3, k .. ':tag', '{s}group:' .. n % 100, '{s}all'";
    job(
        "cache hit with three tags",
        keys,
        [stored(module(hit()), tags), stored(floor("no tags", hit()).at_most(2.0), "")],
    )
}

fn tag_invalidation(scale: usize) -> Job {
    let set = floor("SET PX", [("SET $k 1 PX 600000", done)]);
    job("cache tag invalidation", 10_000 * scale, [module([("PATTERN.CACHEDELTAG $k", done)]), set])
}
