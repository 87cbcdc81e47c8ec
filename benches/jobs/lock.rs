//! The jobs of locks.

use super::*;

pub fn jobs(scale: usize) -> Vec<Job> {
    let keys = 10_000 * scale;
    let (take, release) = (("SET $k $c NX PX 30000", done as _), ("@release 1 $k $c", one as _));
    let held = "redis.call('SET', k, 'token', 'EX', 3600)";
    let ours_held = "redis.call('PATTERN.LOCK', k, '1h', 'TOKEN', 'token')";
    let (four, all_four) = ("4 {$k}a {$k}b {$k}c {$k}d", |reply: &Reply| reply.int() == 4);
    vec![
        job(
            "lock and release",
            keys,
            [
                module([("PATTERN.LOCK $k 30", done), ("PATTERN.RELEASE $k $t", one)]),
                bare("$k", 2),
                floor("SET NX, DELEX", [take, ("DELEX $k IFEQ $c", one)]),
                floor("SET NX, DEL", [take, ("DEL $k", one)]),
                rival("fenced Lua", [("@lock 2 $k {$k}fence $c 30000", done), release]).times_less(3.0),
            ],
        ),
        job(
            "lock and release four keys",
            keys,
            [
                module([
                    (&format!("PATTERN.LOCKALL {four} 30"), done),
                    (&format!("PATTERN.RELEASEALL {four} $t"), all_four),
                ]),
                rival(
                    "fenced Lua",
                    [
                        ("@lockall 5 {$k}a {$k}b {$k}c {$k}d {$k}fence $c 30000", done),
                        (&format!("@releaseall {four} $c"), all_four),
                    ],
                )
                .times_less(3.0),
            ],
        ),
        job(
            "extend",
            keys,
            [
                module([("PATTERN.EXTEND $k token 1h", one)]).after(keys, 1, ours_held),
                bare("$k", 1),
                floor("PEXPIRE", [("PEXPIRE $k 3600000", one)]).after(keys, 1, held),
                rival("Lua", [("@extend 1 $k token 3600000", one)]).after(keys, 1, held),
            ],
        ),
        job("inspect a lock", keys, [module([("PATTERN.INSPECT $k", done)]).after(keys, 1, ours_held)]),
    ]
}
