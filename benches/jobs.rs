//! The jobs to time, each done by the module, by native commands and by its rivals.
//!
//! An operation is one or more steps. In a step, `$k` is a key, `$n` a number never used before,
//! `$r` a random number below `members`, `$p` a priority, `$c` a client's token, `$v` the value,
//! `$s` the clock in seconds, `$u` the clock in microseconds, `$*` a thousand keys, and `$t` the
//! token in the previous reply. `@name` calls a script.

use kit::{Client, Reply, now_ms};

use crate::rig::{load_window, repeat};

pub type Check = fn(&Reply) -> bool;
/// A command, and the check on its reply.
pub type Step = (String, Check);
/// Fills the key or keys that a contender uses, given their common prefix.
pub type Setup = Box<dyn Fn(&mut Client, &str)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Module,
    /// The native commands that do least for the job, without its guarantees.
    Floor,
    Rival,
}

/// A goal for the module's cost against one contender's.
#[derive(Clone, Copy)]
pub enum Goal {
    TimesLess(f64),
    AtMost(f64),
}

pub struct Contender {
    pub name: &'static str,
    pub role: Role,
    pub goal: Option<Goal>,
    pub setup: Option<Setup>,
    pub steps: Vec<Step>,
}

pub struct Job {
    pub name: String,
    pub keys: usize,
    pub members: usize,
    pub value_bytes: usize,
    /// Roughly how many ordinary operations one of these costs, so that a round runs fewer.
    pub weight: usize,
    pub contenders: Vec<Contender>,
}

fn contender<const N: usize>(name: &'static str, role: Role, steps: [(&str, Check); N]) -> Contender {
    Contender { name, role, goal: None, setup: None, steps: steps.map(|(text, check)| (text.into(), check)).into() }
}

fn module<const N: usize>(steps: [(&str, Check); N]) -> Contender {
    contender("module", Role::Module, steps)
}

/// No hot command should cost more than this many times its floor.
fn floor<const N: usize>(name: &'static str, steps: [(&str, Check); N]) -> Contender {
    contender(name, Role::Floor, steps).at_most(2.5)
}

fn rival<const N: usize>(name: &'static str, steps: [(&str, Check); N]) -> Contender {
    contender(name, Role::Rival, steps).times_less(2.0)
}

impl Contender {
    fn times_less(self, ratio: f64) -> Self {
        Self { goal: Some(Goal::TimesLess(ratio)), ..self }
    }

    fn at_most(self, ratio: f64) -> Self {
        Self { goal: Some(Goal::AtMost(ratio)), ..self }
    }

    /// Runs a Lua statement `times` for each of `keys` keys, with `k` the key and `m` counting from 0.
    fn after(self, keys: usize, times: usize, statement: &str) -> Self {
        let statement = statement.to_owned();
        let setup = move |client: &mut Client, prefix: &str| {
            let each = format!("local k, m = '{prefix}' .. n % {keys}, math.floor((n - 1) / {keys}) {statement}");
            repeat(client, keys * times, &each);
        };
        Self { setup: Some(Box::new(setup)), ..self }
    }
}

fn job<const N: usize>(name: &str, keys: usize, contenders: [Contender; N]) -> Job {
    Job { name: name.into(), keys, members: 1, value_bytes: 200, weight: 1, contenders: contenders.into() }
}

fn done(reply: &Reply) -> bool {
    !reply.is_nil()
}

fn absent(reply: &Reply) -> bool {
    reply.is_nil()
}

fn one(reply: &Reply) -> bool {
    *reply == Reply::Int(1)
}

fn allowed(reply: &Reply) -> bool {
    one(&reply[0])
}

/// Also what redis-cell answers when it allows, and a topic with no gap.
fn zero_first(reply: &Reply) -> bool {
    reply[0] == Reply::Int(0)
}

fn rows(reply: &Reply) -> bool {
    reply.items().len() >= 10
}

fn page(reply: &Reply) -> bool {
    rows(&reply[1])
}

macro_rules! status {
    ($word:literal) => {
        |reply| reply[0].bytes() == $word
    };
}

/// `scale` is 1 for usual sizes, and multiplies keys, caps, pages and values.
pub fn all(scale: usize) -> Vec<Job> {
    [rate_limits(scale), leases(scale), caches(scale), feeds(scale), boards(scale), queues(scale), topics(scale)]
        .into_iter()
        .flatten()
        .collect()
}

fn rate_limits(scale: usize) -> Vec<Job> {
    let keys = 10_000 * scale;
    let set = || floor("SET PX", [("SET $k 1 PX 60000", done)]);
    let cell = || rival("redis-cell", [("CL.THROTTLE $k 99 100 60", zero_first)]);
    let window = ("@windows 1 $k 100 60000", allowed as _);
    let three = |name, call| {
        let sets = floor(
            "3 SET PX",
            [("SET {$k}a 1 PX 10000", done), ("SET {$k}b 1 PX 60000", done), ("SET {$k}c 1 PX 3600000", done)],
        );
        let lua = rival("Lua", [("@windows 3 {$k}a {$k}b {$k}c 100 10000 1000 60000 10000 3600000", allowed)]);
        job(name, keys, [module([(call, allowed)]), sets, lua.times_less(4.0)])
    };
    let mut jobs = vec![
        job(
            "sliding window",
            keys,
            [
                module([("PATTERN.RATELIMIT $k 100 60", allowed)]),
                set().at_most(1.2),
                rival("Lua", [window]),
                rival("limits", [("@acquire_moving_window 1 $k $s 100 60 1", one)]).times_less(4.0),
                cell(),
            ],
        ),
        job(
            "GCRA",
            keys,
            [
                module([("PATTERN.RATELIMIT $k 100 60 ALGO GCRA", allowed)]),
                set(),
                rival("Lua", [("@gcra 1 $k 100 60000", allowed)]).times_less(4.0),
                cell(),
            ],
        ),
        job(
            "fixed window",
            keys,
            [
                module([("PATTERN.RATELIMIT $k 100 60 ALGO FIXED", allowed)]),
                floor("INCREX", [("INCREX $k BYINT 1 UBOUND 100 EX 60 ENX", |reply| one(&reply[1]))]).at_most(1.1),
                set(),
                rival("Lua", [("@fixed 1 $k 100 60000", allowed)]),
            ],
        ),
        job(
            "approximate window",
            keys,
            [
                module([("PATTERN.RATELIMIT $k 100 60 ALGO APPROX", allowed)]),
                set(),
                rival("limits", [("@acquire_sliding_window 2 {$k}a {$k}b 100 60 1", one)]).times_less(4.0),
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

fn leases(scale: usize) -> Vec<Job> {
    let keys = 10_000 * scale;
    let (take, release) = (("SET $k $c NX PX 30000", done as _), ("@release 1 $k $c", one as _));
    let held = "redis.call('SET', k, 'token', 'EX', 3600)";
    let ours_held = "redis.call('PATTERN.LOCK', k, '1h', 'TOKEN', 'token')";
    let sized = |job| Job { value_bytes: 200 * scale, ..job };
    let result = format!("string.rep('v', {})", 200 * scale);
    vec![
        job(
            "lock and release",
            keys,
            [
                module([("PATTERN.LOCK $k 30", done), ("PATTERN.RELEASE $k $t", one)]),
                floor("SET NX, DELEX", [take, ("DELEX $k IFEQ $c", one)]).at_most(1.0),
                floor("SET NX, DEL", [take, ("DEL $k", one)]),
                rival("fenced Lua", [("@lock 2 $k {$k}fence $c 30000", done), release]).times_less(3.0),
            ],
        ),
        job(
            "extend",
            keys,
            [
                module([("PATTERN.EXTEND $k token 1h", one)]).after(keys, 1, ours_held),
                floor("PEXPIRE", [("PEXPIRE $k 3600000", one)]).after(keys, 1, held),
                rival("Lua", [("@extend 1 $k token 3600000", one)]).after(keys, 1, held),
            ],
        ),
        job("inspect a lock", keys, [module([("PATTERN.INSPECT $k", done)]).after(keys, 1, ours_held)]),
        sized(job(
            "begin and commit",
            keys,
            [
                module([("PATTERN.IDEMBEGIN $k:$n", status!(b"new")), ("PATTERN.IDEMCOMMIT $k:$n $t $v", one)]),
                floor("SET NX, SET", [("SET $k:$n $c NX PX 60000", done), ("SET $k:$n $v PX 86400000", done)]),
                rival("Lua", [("@begin 1 $k:$n $c", status!(b"new")), ("@commit 1 $k:$n $c $v", one)]).times_less(2.5),
            ],
        )),
        job(
            "duplicate request",
            keys,
            [
                module([("PATTERN.IDEMBEGIN $k", status!(b"done"))]).after(
                    keys,
                    1,
                    &format!("redis.call('PATTERN.IDEMCOMMIT', k, redis.call('PATTERN.IDEMBEGIN', k)[3], {result})"),
                ),
                floor("GET", [("GET $k", done)]).after(
                    keys,
                    1,
                    &format!("redis.call('SET', k, {result}, 'EX', 86400)"),
                ),
                rival("Lua", [("@begin 1 $k $c", status!(b"done"))]).after(
                    keys,
                    1,
                    &format!("redis.call('SET', k, 'D' .. {result}, 'EX', 86400)"),
                ),
            ],
        ),
    ]
}

fn caches(scale: usize) -> Vec<Job> {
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
                    .at_most(if weight == 1 { 1.25 } else { 2.5 }),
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
                floor("SET PX", [("SET $k $v PX 3600000", done)]),
                rival("Lua", [("@cacheset 1 $k $v 3600000", one)]),
            ],
        );
        jobs.extend([hit, store].map(|job| Job { value_bytes: bytes, weight, ..job }));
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

const STAMPED: &str = "redis.call('ZADD', k, string.format('%d', 1700000000000000 + m), 'item:' .. m)";

/// Gives every contender the same data.
fn all_after(mut job: Job, times: usize, statement: &str) -> Job {
    job.contenders = job.contenders.into_iter().map(|contender| contender.after(job.keys, times, statement)).collect();
    Job { members: times, ..job }
}

/// The usual size and a million members: a label, members and keys.
fn set_sizes(scale: usize) -> [(&'static str, usize, usize); 2] {
    [("", 50 * scale, 10_000 / scale), (" of a million", 1_000_000, 1)]
}

fn feeds(scale: usize) -> Vec<Job> {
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
    jobs
}

fn boards(scale: usize) -> Vec<Job> {
    let count = 10 * scale;
    let mut jobs = Vec::new();
    let [usual, million] = set_sizes(scale);
    for (label, members, keys) in [usual, million, (" of a million ties", 1_000_000, 1)] {
        let score = if label.ends_with("ties") { "7" } else { "m * 7919 % 100003" };
        let fill = format!("redis.call('ZADD', k, {score}, 'player:' .. m)");
        let read = |what: &str, ours: &str, native: Contender, lua: &str| {
            let (ours, lua) =
                (format!("PATTERN.BOARDREAD $k {count} {ours}"), format!("@boardread 1 $k {count} {lua}"));
            let job = job(
                &format!("{what} of a board{label}"),
                keys,
                [module([(&ours, rows)]), native, rival("Lua", [(&lua, rows)])],
            );
            Job { weight: 2 * scale, ..all_after(job, members, &fill) }
        };
        let range = |from: usize| format!("ZREVRANGE $k {from} {} WITHSCORES", from + count - 1);
        let middle = members / 2;
        jobs.push(read(
            "middle",
            &format!("OFFSET {middle}"),
            floor("ZREVRANGE", [(&range(middle), rows)]).at_most(1.5),
            &middle.to_string(),
        ));
        if label.ends_with("ties") {
            continue;
        }
        jobs.push(read("top", "", floor("ZREVRANGE", [(&range(0), rows)]).at_most(1.5), "0"));
        let rank_and_range = floor("ZREVRANK, ZREVRANGE", [("ZREVRANK $k player:$r", done), (&range(middle), rows)]);
        jobs.push(read("a member's page", "AROUND player:$r", rank_and_range, "0 player:$r"));
        let add = job(
            &format!("score on a board{label}"),
            keys,
            [
                module([("PATTERN.BOARDADD $k $n player:$r", done)]),
                floor("ZADD GT, ZREVRANK", [("ZADD $k GT $n player:$r", done), ("ZREVRANK $k player:$r", done)]),
                rival("Lua", [("@boardadd 1 $k $n player:$r", done)]),
            ],
        );
        jobs.push(all_after(add, members, &fill));
    }
    jobs
}

fn queues(scale: usize) -> Vec<Job> {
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

fn topics(scale: usize) -> Vec<Job> {
    let (cap, count) = (1000 * scale, 10 * scale);
    let fill = format!("redis.call('XADD', k, (m + 1) .. '-0', 'message', string.rep('v', {}))", 64 * scale);
    let (ours, native, lua) = (
        format!("PATTERN.PUBLISH $k {cap} $v"),
        format!("XADD $k MAXLEN {cap} * message $v"),
        format!("@publish 1 $k {cap} $v"),
    );
    let publish = job(
        "publish",
        10,
        [module([(&ours, done)]), floor("XADD MAXLEN", [(&native, done)]).at_most(1.3), rival("Lua", [(&lua, done)])],
    );
    let from = format!("{}-0", cap / 2);
    let replay = job(
        "replay",
        10,
        [
            module([(&format!("PATTERN.REPLAY $k {from} COUNT {count}"), page)]),
            floor("XRANGE", [(&format!("XRANGE $k ({from} + COUNT {count}"), rows)]),
            rival("Lua", [(&format!("@replay 1 $k {from} {count}"), page)]),
        ],
    );
    let (ack, delivered) =
        (("XACK $k g $t", one as _), |reply: &Reply| zero_first(reply) && reply[1].items().len() == 1);
    let consume = job(
        "publish, consume and ack",
        10,
        [
            module([(&ours, done), ("PATTERN.CONSUME $k g c", delivered), ack]),
            floor(
                "XADD, XREADGROUP, XACK",
                [(&native, done), ("XREADGROUP GROUP g c COUNT 1 STREAMS $k >", done), ack],
            ),
            rival("Lua", [(&native, done), ("@consume 1 $k", delivered), ack]),
        ],
    );
    let grouped = format!("{fill} if m == {} then redis.call('XGROUP', 'CREATE', k, 'g', '$') end", cap - 1);
    let jobs = [(publish, &fill, 1), (replay, &fill, 2 * scale), (consume, &grouped, 2)];
    jobs.map(|(job, fill, weight)| Job { value_bytes: 64 * scale, weight, ..all_after(job, cap, fill) }).into()
}
