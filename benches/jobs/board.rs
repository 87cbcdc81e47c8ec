//! The jobs of boards.

use super::*;

pub fn jobs(scale: usize) -> Vec<Job> {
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
