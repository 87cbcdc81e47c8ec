//! The jobs of queues.

use super::*;

/// Leaves room below the default MAXLEN for the jobs in flight.
const MILLION_DEEP: usize = 999_000;

pub fn jobs(scale: usize) -> Vec<Job> {
    let payload = format!("string.rep('v', {})", 64 * scale);
    let cycle = |(label, depth)| {
        let keys = "3 {$k}jobs {$k}ready {$k}leased";
        let lua_jobs = format!(
            "local id = string.format('%d:%012d', m % 5, m) k = '{{' .. k .. '}}'
             redis.call('HSET', k .. 'jobs', id, {payload}, 'next', m) redis.call('ZADD', k .. 'ready', -(m % 5), id)"
        );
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
    let deep = cycle((", a million deep", MILLION_DEEP));
    let ties = [("groups", "GROUP"), ("sequences", "SEQUENCE")].map(|(label, option)| tied(label, option, &payload));
    let sized = ties.into_iter().chain([batched()]).map(|job| Job { value_bytes: 64 * scale, ..job });
    [cycle(("", 100 * scale)), deep, Job { weight: 2 * scale, ..dead }].into_iter().chain(sized).collect()
}

fn popped(reply: &Reply) -> bool {
    reply.items().len() == 1
}

/// A million jobs in 100,000 groups or sequences, beside a million plain ones.
fn tied(label: &str, option: &str, payload: &str) -> Job {
    let cycle =
        |name, role, push_option: &str, fill_option: &str| {
            let push = format!("PATTERN.QUEUEPUSH $k $v {push_option}");
            let fill = format!("redis.call('PATTERN.QUEUEPUSH', k, {payload}{fill_option})");
            contender(name, role, [(&push, done), ("PATTERN.QUEUEPOP $k", popped), ("PATTERN.QUEUEACK $k $t", one)])
                .after(1, MILLION_DEEP, &fill)
        };
    let tied = cycle("module", Role::Module, &format!("{option} $r"), &format!(", '{option}', math.random(0, 99999)"));
    let contenders = [tied, cycle("plain jobs", Role::Floor, "", "").at_most(2.0)];
    Job { members: 100_000, weight: 2, ..job(&format!("job cycle in 100,000 {label}"), 1, contenders) }
}

/// The last pop only acknowledges, where a worker's would also take the next batch.
fn batched() -> Job {
    let fifty: Check = |reply| reply.items().len() == 50;
    let ours = module([
        (&format!("PATTERN.QUEUEPUSHMANY $k 50{}", " $v".repeat(50)), fifty),
        ("PATTERN.QUEUEPOP $k COUNT 50", fifty),
        ("PATTERN.QUEUEPOP $k COUNT 50 ACK 50 $T", |reply| reply.items().is_empty()),
    ]);
    let steps = ["LPUSH $k $v", "RPOP $k"].into_iter().flat_map(|step| vec![(step.into(), done as Check); 50]);
    let native = Contender { steps: steps.collect(), ..floor("LPUSH, RPOP", []).at_most(1.0) };
    // A greater weight would shorten the pipeline, at the cost of the native commands.
    Job { weight: 10, ..job("50 jobs in one batch", 1, [ours, native]) }
}
