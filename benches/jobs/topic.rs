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
    let publishers = || {
        [module([(&ours, done)]), floor("XADD MAXLEN", [(&native, done)]).at_most(1.3), rival("Lua", [(&lua, done)])]
    };
    // The first message of a millisecond has to find the one before it, and on a quiet topic each is the first.
    let (publish, quiet) = (job("publish", 10, publishers()), job("publish to 10,000 topics", 10_000, publishers()));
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
    let read = "XREADGROUP GROUP g c COUNT 1 STREAMS $k >";
    let contenders = || {
        [
            module([(&ours, done), ("PATTERN.CONSUME $k g c", delivered), ack]),
            floor("XADD, XREADGROUP, XACK", [(&native, done), (read, done), ack]),
            rival("Lua", [(&native, done), ("@consume 1 $k", delivered), ack]),
        ]
    };
    let consume = job("publish, consume and ack", 10, contenders());
    // A worker's loop: each read carries the last one's acknowledgement, where the contender can do that.
    let five = |contender: Contender, with_ack: &[(&str, Check)]| {
        let [publish, read, ack] = &contender.steps[..] else { unreachable!() };
        let again = with_ack.iter().cycle().take(4 * with_ack.len()).map(|&(text, check)| (text.into(), check));
        let steps =
            vec![publish.clone(); 5].into_iter().chain([read.clone()]).chain(again).chain([ack.clone()]).collect();
        Contender { steps, ..contender }
    };
    let [module, native, lua] = contenders();
    let looped = job(
        "five messages, consumed with ACK",
        10,
        [
            five(module, &[("PATTERN.CONSUME $k g c ACK 1 $t", delivered)]),
            five(native, &[ack, (read, done)]).at_most(1.2),
            five(lua, &[("@consume 1 $k $t", delivered)]),
        ],
    );
    let grouped = format!("{fill} if m == {} then redis.call('XGROUP', 'CREATE', k, 'g', '$') end", cap - 1);
    let jobs = [(publish, &fill, 1), (replay, &fill, 2 * scale), (consume, &grouped, 2), (looped, &grouped, 10)];
    let jobs = jobs.map(|(job, fill, weight)| Job { value_bytes: 64 * scale, weight, ..all_after(job, cap, fill) });
    jobs.into_iter().chain([Job { value_bytes: 64 * scale, ..all_after(quiet, 20, &fill) }]).collect()
}
