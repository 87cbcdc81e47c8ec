use std::collections::HashSet;

use kit::{Client, Server, now_ms, run};
use rand::{RngExt, SeedableRng, rngs::StdRng};

fn members(c: &mut Client, read: &str) -> String {
    run!(c, "PATTERN.FEEDREAD {read}")[1].column(0).to_string()
}

#[test]
fn pushes_at_one_instant_keep_their_order_and_the_cap() {
    let server = Server::start();
    let mut c = server.client();
    let lengths = c.transaction((1..=12).map(|n| format!("PATTERN.FEEDPUSH k 10 {n}")));
    assert_eq!(lengths, "[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10]");
    assert_eq!(c.run("ZREVRANGE k 0 -1"), "[12, 11, 10, 9, 8, 7, 6, 5, 4, 3]");
    c.all(["PATTERN.FEEDPUSH k 10 5", "PATTERN.FEEDPUSH k 10 4 NX"]);
    assert_eq!(members(&mut c, "k 3"), "[5, 12, 11]");
    assert_eq!(c.run("PATTERN.FEEDREAD missing 3"), "[nil, []]");
}

#[test]
fn a_push_lands_on_top_after_the_clock_stepped_back() {
    let server = Server::start();
    let mut c = server.client();
    let ahead = (now_ms() + 3_600_000) * 1000;
    run!(c, "ZADD k {ahead} z");
    c.run("PATTERN.FEEDPUSH k 10 a");
    assert_eq!(c.run("PATTERN.FEEDREAD k 1")[1][0][1].int(), ahead + 1);
    c.run("ZADD k inf top");
    c.assert_no_write("k", |c| assert_eq!(c.run("PATTERN.FEEDPUSH k 1 b").code(), "ERR"));
}

#[test]
fn the_expiry_changes_only_with_ttl() {
    let server = Server::start();
    let mut c = server.client();
    assert_eq!(c.all(["PATTERN.FEEDPUSH k 1 a", "PTTL k"])[1], "-1");
    let expiry = c.all(["PATTERN.FEEDPUSH k 1 b TTL 1h", "PEXPIRETIME k"]).remove(1);
    assert!(expiry.int() > now_ms());
    assert_eq!(c.all(["PATTERN.FEEDPUSH k 1 c MAXAGE 1ms", "PEXPIRETIME k"])[1], expiry);
}

#[test]
fn stamps_back_date_hide_and_drop() {
    let server = Server::start();
    let mut c = server.client();
    let now = now_ms();
    let hours_ago = |hours: i64| (now - hours * 3_600_000) * 1000;
    c.all(
        [("a", 3), ("c", 1), ("b", 2)]
            .map(|(member, hours)| format!("PATTERN.FEEDPUSH k 3 {member} AT {}", hours_ago(hours))),
    );
    assert_eq!(members(&mut c, "k 9"), "[c, b, a]");
    assert_eq!(members(&mut c, &format!("k 9 SINCE {}", hours_ago(2))), "[c]");
    assert_eq!(c.run("PATTERN.FEEDREAD k 2 MAXAGE 2.5h")[0], "nil");
    c.assert_no_write("k", |c| {
        for push in [format!("too-old AT {}", hours_ago(4)), format!("c AT {}", hours_ago(2)), "a NX".into()] {
            assert_eq!(run!(c, "PATTERN.FEEDPUSH k 3 {push}"), "3");
        }
        assert_eq!(c.run("PATTERN.FEEDPUSH missing 3 a XX TTL 60"), "0");
    });
    assert_eq!(c.run("PATTERN.FEEDPUSH k 9 d MAXAGE 1.5h"), "2");
}

#[test]
fn a_set_scored_in_seconds_is_never_silently_emptied() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["ZADD k 1700000000 old 1700000000.5 older-style", "PATTERN.FEEDPUSH k 9 new"]);
    assert_eq!(members(&mut c, "k 9"), "[new, older-style, old]");
    let (now, soon) = (now_ms() * 1000, (now_ms() + 3_600_000) * 1000);
    c.assert_no_write("k", |c| {
        for call in [
            "PUSH k 9 m MAXAGE 1h".into(),
            format!("PUSH k 9 m AT {now}"),
            "FANOUT 2 fresh k 9 m MAXAGE 1h".into(),
            "READ k 9 MAXAGE 1h".into(),
            format!("READ k 9 SINCE {now}"),
            format!("PUSH fresh 9 m AT {}", now / 1000),
            format!("PUSH fresh 9 m AT {soon}"),
        ] {
            assert!(run!(c, "PATTERN.FEED{call}").to_string().contains("multiply seconds by 1000000"), "{call}");
        }
    });
}

#[test]
fn a_fan_out_writes_every_feed_or_none() {
    let server = Server::start();
    let mut c = server.client();
    assert_eq!(c.run("PATTERN.FEEDFANOUT 3 a b a 5 post:1"), "2");
    assert_eq!(c.run("PATTERN.FEEDFANOUT 3 a b inactive 5 post:2 XX"), "2");
    c.run("SET text v");
    c.assert_no_write("a", |c| assert_eq!(c.run("PATTERN.FEEDFANOUT 2 a text 5 post:3").code(), "WRONGTYPE"));
    assert_eq!(members(&mut c, "b 9"), "[post:2, post:1]");
    let keys: Vec<_> = (0..10_000).map(|n| format!("feed:{n}")).collect();
    assert_eq!(run!(c, "PATTERN.FEEDFANOUT 10000 {} 5 m", keys.join(" ")), "10000");
}

#[test]
fn lowering_the_cap_is_one_range_removal() {
    let server = Server::start();
    let mut c = server.client();
    c.all((0..20_000).map(|n| format!("PATTERN.FEEDPUSH k 20000 {n}")));
    assert_eq!(c.run("PATTERN.FEEDPUSH k 2 last"), "2");
    assert_eq!(c.calls("zremrangebyrank"), 1);
    assert_eq!(members(&mut c, "k 9"), "[last, 19999]");
}

#[test]
fn paging_neither_repeats_nor_skips_while_the_feed_changes() {
    let server = Server::start();
    let mut c = server.client();
    for seed in 0..24 {
        let mut rng = StdRng::seed_from_u64(seed);
        let (size, stamps) = ([40, 700][seed as usize % 2], [1, 4, 1000][seed as usize % 3]);
        c.run("DEL k");
        c.all((0..size).map(|n| format!("ZADD k {} m{n}", 1_700_000_000_000_000_u64 + rng.random_range(0..stamps))));
        let before = c.run("ZREVRANGE k 0 -1");
        let (mut moved, mut read, mut cursor) = (HashSet::new(), Vec::new(), String::new());
        loop {
            let page = run!(c, "PATTERN.FEEDREAD k {} {cursor}", rng.random_range(1..12));
            read.extend(page[1].column(0).items().iter().map(kit::Reply::text));
            if page[0].is_nil() {
                break;
            }
            cursor = format!("CURSOR {}", page[0]);
            let member =
                if rng.random() { read[read.len() - 1].clone() } else { format!("m{}", rng.random_range(0..2 * size)) };
            run!(c, "{} {member}", if rng.random() { "ZREM k" } else { "PATTERN.FEEDPUSH k 9999" }).ok();
            moved.insert(member);
        }
        assert_eq!(read.iter().collect::<HashSet<_>>().len(), read.len(), "seed {seed}");
        read.retain(|member| !moved.contains(member));
        let stayed: Vec<_> =
            before.items().iter().map(kit::Reply::text).filter(|member| !moved.contains(member)).collect();
        assert_eq!(read, stayed, "seed {seed}");
    }
}

#[test]
fn a_feed_written_while_the_clock_was_ahead_takes_its_own_stamps() {
    let server = Server::with_clock(&[]);
    let mut c = server.client();
    for (step, member) in [(86_400_000, "a"), (-86_400_000, "b")] {
        server.step_clock(step);
        run!(c, "PATTERN.FEEDPUSH k 9 {member}").ok();
    }
    let own = c.run("PATTERN.FEEDREAD k 9")[1][1][1].int();
    assert_eq!(members(&mut c, &format!("k 9 SINCE {own}")), "[b]");
    assert_eq!(run!(c, "PATTERN.FEEDMERGE 2 other k 9 SINCE {own}")[1].column(0), "[b]");
    assert_eq!(run!(c, "PATTERN.FEEDPUSH k 9 c AT {own}"), "3");
    assert_eq!(run!(c, "PATTERN.FEEDREAD k 9 SINCE {own}000").code(), "ERR");
}

#[test]
fn merged_pages_on_a_replica_are_the_native_union() {
    let server = Server::start();
    let (replica, mut c) = (server.replica(&[]), server.client());
    let mut rng = StdRng::seed_from_u64(1);
    for (feed, size, stamps) in [("a", 20, 1000), ("b", 300, 1000), ("c", 300, 2)] {
        let mut row =
            || format!("{} m{}", 1_700_000_000_000_000_u64 + rng.random_range(0..stamps), rng.random_range(0..400));
        c.all((0..size).map(|_| format!("ZADD {feed} {}", row())));
    }
    server.sync(&replica);
    let mut union = c.run("ZUNION 3 a b c AGGREGATE MAX").items().to_vec();
    let mut reader = replica.client();
    for order in ["OLDEST", ""] {
        let (mut read, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(option) = cursor {
            let page = run!(reader, "PATTERN.FEEDMERGE 5 a b missing c a {} {order} {option}", rng.random_range(1..40));
            read.extend_from_slice(page[1].column(0).items());
            cursor = (!page[0].is_nil()).then(|| format!("CURSOR {}", page[0]));
        }
        assert_eq!(read, union, "{order}");
        union.reverse();
    }
    c.run("SET text v");
    assert_eq!(c.run("PATTERN.FEEDMERGE 2 a text 1").code(), "WRONGTYPE");
    assert!(run!(c, "PATTERN.FEEDMERGE 101 {} 1", ["a"; 101].join(" ")).to_string().contains("100"));
}

#[test]
fn oldest_pages_forward_from_a_stamp() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["a", "b", "c", "d"].map(|member| format!("PATTERN.FEEDPUSH k 9 {member}")));
    let first = c.run("PATTERN.FEEDREAD k 1 OLDEST")[1][0].clone();
    let page = run!(c, "PATTERN.FEEDREAD k 2 OLDEST SINCE {}", first[1]);
    assert_eq!(format!("{} {}", first[0], page[1].column(0)), "a [b, c]");
    assert_eq!(members(&mut c, &format!("k 2 OLDEST CURSOR {}", page[0])), "[d]");
}

#[test]
fn cutting_a_tenth_of_a_million_down_to_a_few_keeps_the_expiry_and_the_replica() {
    let server = Server::start();
    let (replica, mut c) = (server.replica(&[]), server.client());
    for (call, kept) in
        [("FEEDPUSH k 3 new", "[99998, 99999, new]"), ("BOARDADD k 0.5 new LOWWINS CAP 3", "[0, new, 1]")]
    {
        let rows = |batch: usize| (batch * 1000..(batch + 1) * 1000).map(|n| format!(" {n} {n}")).collect::<String>();
        c.all((0..100).map(|batch| format!("ZADD k{}", rows(batch))));
        let expiry = c.all(["EXPIRE k 3600", "PEXPIRETIME k"]).remove(1);
        run!(c, "PATTERN.{call}").ok();
        assert_eq!(c.run("ZRANGE k 0 -1"), kept);
        assert_eq!(c.run("PEXPIRETIME k"), expiry);
        server.sync(&replica);
        assert_eq!(server.digest(), replica.digest());
        c.run("DEL k");
    }
}
