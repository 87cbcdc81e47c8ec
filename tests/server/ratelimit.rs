use kit::{Config, Server, now_ms, run, until_past};

const ALGOS: [&str; 4] = ["SLIDING", "FIXED", "APPROX", "GCRA"];
const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;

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

#[test]
fn each_limit_has_its_own_algorithm_cost_and_penalty() {
    let server = Server::start();
    let mut c = server.client();
    let call = "PATTERN.RATELIMITALL 2 user tenant 2 1h 1 1d ALGO sliding gcra BURST 0 4000 COST 1 1500 PENALTY 2d 0";
    assert_eq!([c.run(call), c.run(call)].map(|reply| reply[1].int()), [1, 0]);
    assert_eq!(c.run(call)[0], "0");
    let [user, tenant] = ["user", "tenant"].map(|key| run!(c, "PATTERN.INSPECT {key}"));
    assert_eq!([&user, &tenant].map(|key| key["counts"][0]["used"].int()), [2, 3000]);
    assert_eq!([&user, &tenant].map(|key| key["counts"][0]["algo"].text()), ["sliding", "gcra"]);
    assert_eq!([&user, &tenant].map(|key| key["penalty_ms"].int() > 0), [true, false]);
}

#[test]
fn good_logins_do_not_keep_old_failures_alive() {
    let server = Server::with_clock(&[]);
    let mut c = server.client();
    let login = "PATTERN.RATELIMIT login 5 1h PENALTY 1d";
    c.all([login; 4]);
    for _ in 0..15 {
        server.step_clock(12 * MINUTE);
        assert_eq!(c.run(login)[0], "1");
        assert_eq!(c.run("PATTERN.REFUND login 1"), "1");
    }
    assert_eq!([c.run(login), c.run(login)].map(|reply| reply[1].int()), [4, 3]);
}

#[test]
fn an_estimate_is_settled_on_the_primary_and_its_replica() {
    let server = Server::with_clock(&[]);
    let replica = server.replica(&[]);
    let mut c = server.client();
    let estimate = "PATTERN.RATELIMITALL 2 requests tokens 60 1h 9000 1h COST 1 1500 RECEIPT";
    let receipts = [0; 3].map(|_| {
        server.step_clock(25 * MINUTE);
        c.run(estimate)[5].text()
    });
    assert_eq!(run!(c, "PATTERN.REFUND tokens 600 RECEIPT {}", receipts[1]), "600");
    assert_eq!(run!(c, "PATTERN.REFUND requests 600 RECEIPT {}", receipts[1]), "1");
    server.step_clock(25 * MINUTE);
    c.assert_no_write("tokens", |c| {
        assert_eq!(run!(c, "PATTERN.REFUND tokens 600 RECEIPT {}", receipts[0]), "0");
        assert_eq!(run!(c, "PATTERN.REFUND tokens 0 RECEIPT {}", receipts[2]), "0");
        for free in ["COST 0", "COST 0 FORCE", "PEEK", "COST 9000"] {
            let reply = run!(c, "PATTERN.RATELIMIT tokens 9000 1h {free} RECEIPT");
            assert!(reply[1] == "6600" && reply[5].is_nil(), "{free}: {reply}");
        }
    });
    assert_eq!(c.run("PATTERN.RATELIMIT tokens 9000 1h COST 7000 FORCE"), "[1, 0, 0, 3600000, 0]");
    assert_eq!(c.run("PATTERN.RATELIMIT tokens 9000 1h COST 0")[0], "0");
    server.sync(&replica);
    assert_eq!(server.digest(), replica.digest());
}

#[test]
fn forty_workers_are_booked_in_order_and_the_bookings_outlast_a_restart() {
    let mut server = Server::with(&["appendonly yes", "appendfsync always"]);
    let replies = server.client().all(["PATTERN.RATELIMIT partner 5 1h RESERVE 1d"; 40]);
    for (worker, reply) in replies.iter().enumerate() {
        assert_eq!((reply[0].int(), (reply[2].int() + HOUR / 2) / HOUR), (1, worker as i64 / 5));
    }
    server.restart();
    server.client().assert_no_write("partner", |c| {
        assert_eq!(c.run("PATTERN.REFUND partner 5"), "0");
        let refusal = c.run("PATTERN.RATELIMIT partner 5 1h RESERVE 7h");
        assert_eq!((refusal[0].int(), (refusal[2].int() + HOUR / 2) / HOUR), (0, 8));
    });
}

#[test]
fn a_quota_starts_again_at_local_midnight() {
    // Half past midnight on Sunday 31 October 2027 in Berlin, a day of 25 hours that ends a week and a month.
    let server = Config::new(&[]).clock_at(1_824_935_400_000).start();
    let mut c = server.client();
    let calls = ["1d", "86400", "1w", "1MO"]
        .map(|window| format!("PATTERN.RATELIMIT {window} 1 {window} ALGO FIXED ZONE europe/berlin"));
    let mut allowed = || c.all(&calls).iter().map(|reply| reply[0].int()).collect::<Vec<_>>();
    assert_eq!(allowed(), [1; 4]);
    server.step_clock(24 * HOUR);
    assert_eq!(allowed(), [0; 4]);
    server.step_clock(30 * MINUTE);
    assert_eq!(allowed(), [1; 4]);
}

#[test]
fn a_limit_works_again_once_a_clock_that_was_a_day_ahead_is_corrected() {
    let server = Server::with_clock(&[]);
    let replica = server.replica(&[]);
    let mut c = server.client();
    for step in [24 * HOUR, -24 * HOUR] {
        server.step_clock(step);
        for algo in ALGOS {
            let replies = c.transaction(vec![format!("PATTERN.RATELIMIT {algo} 3 1h ALGO {algo}"); 5]);
            assert_eq!(replies.column(0), "[1, 1, 1, 0, 0]", "{algo}");
            assert!(run!(c, "PTTL {algo}").int() < 3 * HOUR);
        }
        let refusal = &c.all(["PATTERN.RATELIMIT shut 1 1h PENALTY 2h"; 2])[1];
        assert!(refusal[0] == "0" && refusal[2].int() < 3 * HOUR, "{refusal}");
    }
    server.step_clock(3 * HOUR);
    assert_eq!(c.run("PATTERN.RATELIMIT shut 1 1h")[0], "1");
    server.sync(&replica);
    assert_eq!(server.digest(), replica.digest());
}

#[test]
fn a_count_ends_on_time_although_its_key_lost_its_ttl() {
    let server = Server::with_clock(&[]);
    let mut c = server.client();
    c.all(["PATTERN.RATELIMIT k 1 1h", "PATTERN.RATELIMIT k 1 1h PENALTY 2h", "PERSIST k"]);
    server.step_clock(3 * HOUR);
    assert_eq!(c.run("PATTERN.RATELIMIT k 1 1h")[0], "1");
    assert!(c.run("PTTL k").int() > 0);
}

#[test]
fn a_key_counts_its_refusals_on_this_server_alone() {
    let server = Server::start();
    let replica = server.replica(&[]);
    let mut c = server.client();
    c.all(["PATTERN.RATELIMITALL 2 tight wide 1 1h 9 1h"; 4]);
    c.run("PATTERN.RATELIMIT tight 1 1h PEEK");
    assert_eq!(["tight", "wide"].map(|key| run!(c, "PATTERN.INSPECT {key}")["refused"].int()), [3, 0]);
    server.sync(&replica);
    assert_eq!(replica.client().run("PATTERN.INSPECT tight")["refused"], "0");
    assert_eq!(server.digest(), replica.digest());
}
