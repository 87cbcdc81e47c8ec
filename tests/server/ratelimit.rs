use kit::{Server, now_ms, run, until_past};

const ALGOS: [&str; 4] = ["SLIDING", "FIXED", "APPROX", "GCRA"];

#[test]
fn a_hundred_calls_at_one_instant_admit_exactly_the_limit() {
    let server = Server::start();
    for algo in ALGOS {
        let replies = server.client().transaction(vec![format!("PATTERN.RATELIMIT {algo} 10 3650d ALGO {algo}"); 100]);
        assert_eq!(replies.column(0).items().iter().map(kit::Reply::int).sum::<i64>(), 10, "{algo}");
    }
}

#[test]
fn the_reply_describes_the_limit() {
    let server = Server::start();
    let mut c = server.client();
    assert_eq!(c.run("PATTERN.RATELIMIT k 10 60 PEEK"), "[1, 10, 0, 0, 0]");
    assert_eq!(c.run("EXISTS k"), "0");
    assert_eq!(c.run("pattern.ratelimit k 10 60 cost 8"), "[1, 2, 0, 60000, 0]");
    let refused = c.run("PATTERN.RATELIMIT k 10 1m COST 5");
    assert_eq!((refused[0].int(), refused[1].int()), (0, 2));
    assert!((1..=60_000).contains(&refused[2].int()) && refused[2] == refused[3]);
    assert_eq!(c.run("PATTERN.RATELIMIT k 10 60 COST 2"), "[1, 0, 0, 60000, 0]");
    assert_eq!(c.run("PATTERN.RATELIMIT k 10 60 COST 11")[2], "-1");
    assert_eq!(c.run("PATTERN.RATELIMIT other 0 60"), "[0, 0, -1, 0, 0]");
    let state = c.run("PATTERN.INSPECT k");
    assert_eq!((state["type"].text(), state["counts"][0]["used"].int()), ("ratelimit".into(), 10));
}

#[test]
fn refusals_and_peeks_write_nothing() {
    let server = Server::start();
    let mut c = server.client();
    c.run("PATTERN.RATELIMIT k 1 1h");
    c.assert_no_write("k", |c| {
        assert_eq!(c.run("PATTERN.RATELIMIT k 1 1h")[0], "0");
        assert_eq!(c.run("PATTERN.RATELIMIT k 2 1h PEEK")[0], "1");
        assert_eq!(c.run("PATTERN.RATELIMITALL 2 new k 5 1h 1 1h")[0], "0");
        assert_eq!(c.run("PATTERN.REFUND missing 1"), "0");
    });
    assert_eq!(c.run("DBSIZE"), "1");
}

#[test]
fn several_limits_are_all_or_nothing() {
    let server = Server::start();
    let mut c = server.client();
    for (command, index, long_key) in [
        ("RATELIMIT a 10 1m 30 30m", 0, "a"),
        ("RATELIMIT b 30 30m 10 1m", 1, "b"),
        ("RATELIMITALL 2 c d 10 1m 30 30m", 0, "d"),
        ("RATELIMITALL 3 e f e 30 30m 99 1m 10 1m", 2, "e"),
    ] {
        let replies = c.all(vec![format!("PATTERN.{command}"); 31]);
        assert_eq!(replies.iter().filter(|reply| reply[0] == "1").count(), 10);
        assert!(replies.iter().all(|reply| reply[4].int() == index));
        assert_eq!(run!(c, "PATTERN.RATELIMIT {long_key} 30 30m PEEK")[1], "20");
    }
}

#[test]
fn a_call_that_fails_on_one_key_charges_no_other() {
    let server = Server::start();
    let mut c = server.client();
    c.run("SET text v");
    c.all((1..=8).map(|hours| format!("PATTERN.RATELIMIT full 5 {hours}h")));
    c.assert_no_write("a", |c| {
        assert_eq!(c.run("PATTERN.RATELIMITALL 2 a text 5 60 5 60").code(), "WRONGTYPE");
        assert!(c.run("PATTERN.RATELIMITALL 2 a full 5 60 5 60").to_string().contains("at most 8 live counts"));
    });
}

#[test]
fn a_penalty_shuts_only_the_key_that_refused() {
    let server = Server::start();
    let mut c = server.client();
    let attempt = "PATTERN.RATELIMITALL 2 ip user 100 1m 1 1m PENALTY 1h";
    assert_eq!(c.run(attempt)[0], "1");
    assert_eq!(c.run(attempt), "[0, 0, 3600000, 3600000, 1]");
    c.assert_no_write("user", |c| assert_eq!(c.run(attempt)[0], "0"));
    assert_eq!(c.run("PATTERN.RATELIMIT user 50 5m ALGO GCRA")[0], "0");
    assert_eq!(c.run("PATTERN.RATELIMIT ip 100 1m")[1], "98");
    assert!(c.run("PTTL user").int() > 3_000_000);
}

#[test]
fn a_refund_frees_room_and_an_emptied_key() {
    let server = Server::start();
    let mut c = server.client();
    c.run("PATTERN.RATELIMIT k 5 1h 9 1d COST 5");
    assert_eq!(c.run("PATTERN.REFUND k 2"), "2");
    assert_eq!(c.run("PATTERN.RATELIMIT k 9 1d PEEK")[1], "6");
    assert_eq!(c.run("PATTERN.REFUND k 100"), "3");
    assert_eq!(c.run("EXISTS k"), "0");
}

#[test]
fn a_call_passes_at_its_retry_time_and_an_idle_key_goes() {
    let server = Server::start();
    let mut c = server.client();
    for algo in ALGOS {
        let call = format!("PATTERN.RATELIMIT k 2 80ms ALGO {algo}");
        let refusal = std::iter::repeat_with(|| c.run(&call)).find(|reply| reply[0] == "0").unwrap();
        until_past(now_ms() + refusal[2].int());
        assert_eq!(c.run(&call)[0], "1", "{algo}");
        c.until_reply("DBSIZE", "0");
    }
}
