//! Bad input gets a clear error and changes nothing.

use kit::{Server, run};

use crate::persistence::SAMPLES;

/// `#` is a number that must be positive, `~` one that may be 0, and `±` one that may be negative too.
const NUMERIC: [&str; 21] = [
    "RATELIMIT limit ~ # ALGO GCRA BURST # COST # PENALTY #",
    "RATELIMIT limit 5 1h ~ #",
    "RATELIMITALL # limit ~ #",
    "REFUND limit #",
    "LOCK lock # WAIT ~ PERMITS #",
    "EXTEND lock a #",
    "CACHEGET cache LEASE # WAIT ~",
    "CACHESET cache v # STALE ~ JITTER ~",
    "CACHEDEL cache STALE ~",
    "IDEMBEGIN idem LEASE # KEEP # WAIT ~",
    "FEEDPUSH feed # m TTL # MAXAGE #",
    "FEEDFANOUT # feed # m",
    "FEEDREAD feed # MAXAGE #",
    "BOARDADD feed 1 m CAP # TTL #",
    "BOARDREAD feed # OFFSET ~",
    "QUEUEPUSH queue p PRIORITY ± DELAY ~ TRIES # BACKOFF ~ MAXLEN #",
    "QUEUEPOP queue LEASE # COUNT # WAIT ~",
    "QUEUEDEAD queue LIST COUNT #",
    "PUBLISH topic # m",
    "CONSUME topic g c COUNT # WAIT ~ RETRYAFTER # TRIES # DEAD dead",
    "AUDIT DEPTH # TOP #",
];

#[test]
fn odd_numbers_are_refused_in_every_position() {
    let server = Server::start();
    let mut c = server.client();
    c.all(SAMPLES);
    c.assert_no_write("limit", |c| {
        for template in NUMERIC {
            let words: Vec<_> = template.split(' ').collect();
            for (position, &word) in words.iter().enumerate() {
                let Some(allowed) = ["#", "~", "±"].iter().position(|&mark| mark == word) else { continue };
                for odd in &["0", "-1", "9223372036854775807", "nan", "inf", "\"\"", "1x"][allowed..] {
                    let mut call = words.clone();
                    call[position] = odd;
                    let call = call.join(" ").replace(['#', '~', '±'], "1");
                    let error = run!(c, "PATTERN.{call}").to_string();
                    let given = format!("'{}': expected", odd.trim_matches('"'));
                    assert!(error.starts_with("ERR invalid") && error.contains(&given), "{call}: {error}");
                }
            }
        }
    });
}

#[test]
fn errors_say_what_is_wrong() {
    let server = Server::start();
    let mut c = server.client();
    let (long, nine) = ("x".repeat(1025), (1..=9).map(|n| format!(" 5 {n}")).collect::<String>());
    for (call, error) in [
        ("RATELIMIT k 5 1x", "ERR invalid window '1x': expected seconds, or a number with ms, s, m, h or d"),
        ("RATELIMIT k 5 60 9", "ERR missing value for window"),
        ("RATELIMIT k 5 60 9 1m", "given twice"),
        (&format!("RATELIMIT k{nine}"), "at most 8 live counts"),
        ("RATELIMIT k 5 60 ALGO LEAKY", "ERR invalid ALGO 'LEAKY': expected SLIDING, FIXED, APPROX or GCRA"),
        ("RATELIMIT k 5 60 BURST 2", "BURST needs ALGO GCRA"),
        ("RATELIMIT k 5 60 9 1h ALGO GCRA BURST 2", "exactly one"),
        ("RATELIMIT k 1000001 1000001ms", "use ALGO APPROX or ALGO GCRA"),
        ("RATELIMIT k 5 60 COST 1 cost 1", "ERR the option 'cost' is given twice"),
        ("RATELIMITALL 2 k k 5 60 9 1m", "given twice"),
        ("RATELIMITALL 65 k 5 60", "an integer from 1 to 64"),
        ("RATELIMITALL 9 k 5 60", "numkeys '9'"),
        ("LOCK k 30000", "ambiguous"),
        ("LOCK k 30 WAIT 5000", "ambiguous"),
        ("LOCK k 30 TOKEN \"\"", "ERR invalid TOKEN '': expected 1 to 1024 bytes"),
        (&format!("LOCK k 30 OWNER {long}"), "xxx...': expected at most 1024 bytes"),
        ("LOCK k 30 PERMITS 2 SHARED", "together"),
        ("LOCK k 30 NX", "ERR invalid option 'NX': expected WAIT, TOKEN, OWNER, SHARED or PERMITS"),
        ("RELEASE k \"\"", "invalid token"),
        ("RELEASE k a b", "wrong number of arguments"),
        ("CACHESET k v 60 JITTER 101", "from 0 to 100"),
        ("IDEMBEGIN k FINGERPRINT \"\"", "invalid FINGERPRINT"),
        ("FEEDREAD k 10001", "from 1 to 10000"),
        ("FEEDREAD k 10 CURSOR 0", "invalid CURSOR"),
        ("FEEDFANOUT 10001 k 5 m", "from 1 to 10000"),
        ("BOARDADD k nan m", "invalid score 'nan'"),
        ("BOARDADD k 1 m INCR CAP 5", "lose its total"),
        ("BOARDADD k 1 m INCR SET", "only one"),
        ("BOARDREAD k 5 OFFSET 1 AROUND m", "together"),
        ("QUEUEPUSH k p ID \"\"", "invalid ID"),
        ("QUEUEACK k a \"\"", "invalid token"),
        ("REPLAY k $", "invalid lastid"),
        ("CONSUME k g c TRIES 3", "together"),
        ("CONSUME k g c TRIES 3 DEAD k", "other than the topic"),
    ] {
        let reply = run!(c, "PATTERN.{call}");
        assert!(reply.code() == "ERR" && reply.to_string().contains(error), "{call}: {reply}");
    }
    assert_eq!(c.run("DBSIZE"), "0");
}

#[test]
fn users_bytes_stay_data_in_errors() {
    let server = Server::start();
    let mut c = server.client();
    let error = c.call(&[b"PATTERN.LOCK", b"k", b"%s\r\n+OK\0\x1b\xff"]);
    assert!(error.to_string().contains(r"'%s\r\n+OK\x00\x1b\xff'"), "{error}");
    assert_eq!(c.run("PING"), "PONG");
}

#[test]
fn a_key_of_another_type_is_left_alone() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["LPUSH list x", "PATTERN.RATELIMIT limit 5 1h", "PATTERN.LOCK lock 1h"]);
    let calls = [
        "REFUND @ 1",
        "RATELIMIT @ 5 60",
        "LOCK @ 30",
        "EXTEND @ t 30",
        "RELEASE @ t",
        "CACHEGET @",
        "CACHESET @ v 60",
        "CACHEDEL @",
        "IDEMBEGIN @",
        "IDEMCOMMIT @ t r",
        "FEEDPUSH @ 5 m",
        "FEEDREAD @ 5",
        "BOARDADD @ 1 m",
        "BOARDREAD @ 5",
        "QUEUEPUSH @ p",
        "QUEUEPOP @ WAIT 1h",
        "QUEUEACK @ t",
        "QUEUEDEAD @ LIST",
        "PUBLISH @ 5 m",
        "REPLAY @ 0",
        "CONSUME @ g c",
        "CONSUME t g c TRIES 1 DEAD @",
    ];
    c.assert_no_write("list", |c| {
        for (index, call) in calls.iter().enumerate() {
            for key in ["list", if index < 2 { "lock" } else { "limit" }] {
                assert_eq!(run!(c, "PATTERN.{}", call.replace('@', key)).code(), "WRONGTYPE", "{call} on {key}");
            }
        }
        assert_eq!(c.run("PATTERN.INSPECT list").code(), "WRONGTYPE");
    });
}
