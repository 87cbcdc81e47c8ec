//! The jobs of feeds.

use super::*;

const STAMPED: &str = "redis.call('ZADD', k, string.format('%d', 1700000000000000 + m), 'item:' .. m)";

pub fn jobs(scale: usize) -> Vec<Job> {
    let (cap, count) = (50 * scale, 10 * scale);
    let push = job(
        "push to a full feed",
        10_000 / scale,
        [
            module([(&format!("PATTERN.FEEDPUSH $k {cap} car:$n"), done)]),
            floor(
                "ZADD, ZREMRANGEBYRANK",
                [("ZADD $k $u car:$n", one), (&format!("ZREMRANGEBYRANK $k 0 -{}", cap + 1), one)],
            ),
            rival("Lua", [(&format!("@feedpush 1 $k {cap} car:$n"), done)]).times_less(1.6),
        ],
    );
    let thousand = |reply: &Reply| reply.int() == 1000;
    let fan_out = job(
        "fan-out to 1,000 feeds",
        1,
        [
            module([(&format!("PATTERN.FEEDFANOUT 1000 $* {cap} car:$n"), thousand)]),
            rival("Lua", [(&format!("@feedpush 1000 $* {cap} car:$n"), thousand)]).times_less(1.6),
        ],
    );
    let thousand_feeds = format!("k, m = '{{' .. k .. '}}' .. m % 1000, math.floor(m / 1000) {STAMPED}");
    let mut jobs =
        vec![all_after(push, cap, STAMPED), Job { weight: 1000, ..all_after(fan_out, 1000 * cap, &thousand_feeds) }];
    for (label, members, keys) in set_sizes(scale) {
        let read = job(
            &format!("read a feed{label}"),
            keys,
            [
                module([(&format!("PATTERN.FEEDREAD $k {count}"), page)]),
                floor("ZREVRANGE", [(&format!("ZREVRANGE $k 0 {} WITHSCORES", count - 1), rows)]).at_most(1.5),
                rival("Lua", [(&format!("@feedread 1 $k {count} +inf"), page)]),
            ],
        );
        let middle = 1_700_000_000_000_000 + members as u64 / 2;
        let cursor = hex::encode((middle as f64).to_be_bytes());
        let next = job(
            &format!("read a feed{label} from a cursor"),
            keys,
            [
                module([(&format!("PATTERN.FEEDREAD $k {count} CURSOR {cursor}"), page)]),
                floor(
                    "ZREVRANGEBYSCORE",
                    [(&format!("ZREVRANGEBYSCORE $k ({middle} -inf WITHSCORES LIMIT 0 {count}"), rows)],
                )
                .at_most(1.5),
                rival("Lua", [(&format!("@feedread 1 $k {count} ({middle}"), page)]),
            ],
        );
        jobs.extend([read, next].map(|job| Job { weight: 2 * scale, ..all_after(job, members, STAMPED) }));
    }
    jobs.extend(merges(scale));
    jobs
}

/// A page of 20 from 50 feeds of 500, whose members are spread among each other.
fn merges(scale: usize) -> [Job; 3] {
    let (count, members) = (20 * scale, 50 * 500);
    let feeds: String = (0..50).map(|feed| format!("{{$k}}{feed} ")).collect();
    let fill = format!("k, m = '{{' .. k .. '}}' .. math.floor(m / 500), m * 7919 % {members} {STAMPED}");
    let middle = 1_700_000_000_000_000 + members as u64 / 2;
    let first = format!("PATTERN.FEEDMERGE 50 {feeds} {count}");
    let later = format!("{first} CURSOR {}", hex::encode((middle as f64).to_be_bytes()));
    let lua = |from: &str| rival("Lua", [(&format!("@feedmerge 50 {feeds} {count} {from}"), page)]).times_less(3.0);
    let union = contender("ZUNION", Role::Floor, [(&format!("ZUNION 50 {feeds} AGGREGATE MAX"), rows)]);
    [
        ("merge 50 feeds", 30 * scale, &first, lua("+inf")),
        ("merge 50 feeds from a cursor", 60 * scale, &later, lua(&format!("({middle}"))),
        ("merge 50 feeds, beside ZUNION", 1000, &first, union.times_less(10.0)),
    ]
    .map(|(name, weight, ours, other)| Job {
        weight,
        ..all_after(job(name, 1, [module([(ours, page)]), other]), members, &fill)
    })
}
