//! The jobs of topics.

use super::*;

pub fn jobs(scale: usize) -> Vec<Job> {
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
