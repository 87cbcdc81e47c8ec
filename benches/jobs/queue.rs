//! The jobs of queues.

use super::*;

pub fn jobs(scale: usize) -> Vec<Job> {
    let payload = format!("string.rep('v', {})", 64 * scale);
    let cycle = |(label, depth)| {
        let keys = "3 {$k}jobs {$k}ready {$k}leased";
        let lua_jobs = format!(
            "local id = string.format('%d:%012d', m % 5, m) k = '{{' .. k .. '}}'
             redis.call('HSET', k .. 'jobs', id, {payload}, 'next', m) redis.call('ZADD', k .. 'ready', -(m % 5), id)"
        );
        let popped = |reply: &Reply| reply.items().len() == 1;
        let job = job(
            &format!("push, pop and ack{label}"),
            1,
            [
                module([
                    ("PATTERN.QUEUEPUSH $k $v PRIORITY $p", done),
                    ("PATTERN.QUEUEPOP $k", popped),
                    ("PATTERN.QUEUEACK $k $t", one),
                ])
                .after(
                    1,
                    depth,
                    &format!("redis.call('PATTERN.QUEUEPUSH', k, {payload}, 'PRIORITY', m % 5)"),
                ),
                bare("$k", 3),
                floor("ZADD, ZPOPMAX", [("ZADD $k $p $n$v", one), ("ZPOPMAX $k", done)]).after(
                    1,
                    depth,
                    &format!("redis.call('ZADD', k, m % 5, m .. 'x' .. {payload})"),
                ),
                rival(
                    "Lua",
                    [
                        (&format!("@push {keys} $v $p"), done),
                        (&format!("@pop {keys} $c"), popped),
                        (&format!("@ack {keys} $t"), one),
                    ],
                )
                .after(1, depth, &lua_jobs)
                .times_less(3.0),
            ],
        );
        Job { value_bytes: 64 * scale, weight: 2, ..job }
    };
    let kill = format!(
        "redis.call('PATTERN.QUEUEPUSH', k, {payload}, 'TRIES', 1) redis.call('PATTERN.RELEASE', k, redis.call('PATTERN.QUEUEPOP', k)[1][3])"
    );
    let dead = job(
        "list dead letters",
        1,
        [module([(&format!("PATTERN.QUEUEDEAD $k LIST COUNT {}", 10 * scale), rows)]).after(1, 1000, &kill)],
    );
    // The deep queue leaves room below the default MAXLEN for the jobs in flight.
    vec![cycle(("", 100 * scale)), cycle((", a million deep", 999_000)), Job { weight: 2 * scale, ..dead }]
}
