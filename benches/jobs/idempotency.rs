//! The jobs of idempotency keys.

use super::*;

pub fn jobs(scale: usize) -> Vec<Job> {
    let keys = 10_000 * scale;
    let sized = |job| Job { value_bytes: 200 * scale, ..job };
    let result = format!("string.rep('v', {})", 200 * scale);
    vec![
        sized(job(
            "begin and commit",
            keys,
            [
                module([("PATTERN.IDEMBEGIN $k:$n", status!(b"new")), ("PATTERN.IDEMCOMMIT $k:$n $t $v", one)]),
                bare("$k:$n", 2),
                floor("SET NX, SET", [("SET $k:$n $c NX PX 60000", done), ("SET $k:$n $v PX 86400000", done)]),
                rival("Lua", [("@begin 1 $k:$n $c", status!(b"new")), ("@commit 1 $k:$n $c $v", one)]).times_less(3.0),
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
