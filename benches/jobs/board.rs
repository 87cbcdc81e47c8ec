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
        let first = job(
            &format!("first to a score{label}"),
            keys,
            [
                module([("PATTERN.BOARDADD $k 1 player:$r INCR FIRSTWINS", done)]),
                floor("ZINCRBY, ZREVRANK", [("ZINCRBY $k 1 player:$r", done), ("ZREVRANK $k player:$r", done)]),
                rival("Lua", [("@firstwins 1 $k 1 player:$r", done)]),
            ],
        );
        jobs.push(all_after(first, members, &fill));
    }
    jobs.push(friends());
    jobs
}

/// Each of 10,000 players has 100 friends, from all over the board.
fn friends() -> Job {
    let friends: String = (0..100).map(|friend| format!(" friend:$r:{friend}")).collect();
    let job = job(
        "100 friends among a million",
        1,
        [
            module([(&format!("PATTERN.BOARDREAD $k 100 MEMBERS 100{friends}"), rows)]),
            rival("Lua", [(&format!("@friends 1 $k{friends}"), rows)]),
        ],
    );
    let fill = "redis.call('ZADD', k, m * 7919 % 100003, 'friend:' .. m % 10000 .. ':' .. math.floor(m / 10000))";
    Job { members: 10_000, weight: 200, ..all_after(job, 1_000_000, fill) }
}
