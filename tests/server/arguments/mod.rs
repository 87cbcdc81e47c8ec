//! Bad input gets a clear error and changes nothing.

mod board;
mod cache;
mod feed;
mod idempotency;
mod lock;
mod queue;
mod ratelimit;
mod topic;

use kit::{Server, run};

use crate::persistence::SAMPLES;

/// One family's tables. Calls leave out `PATTERN.`.
struct BadCalls {
    /// Calls on the keys of `SAMPLES`, in which `#` is a number that must be positive, `~` one that may
    /// be 0, and `±` one that may be negative too.
    numbers: &'static [&'static str],
    /// A call, and part of its error. `$long` stands for 1,025 bytes, and `_` for a space within an argument.
    errors: &'static [(&'static str, &'static str)],
    /// Calls that must refuse a key of another type at `@`.
    wrong_type: &'static [&'static str],
}

const FAMILIES: [BadCalls; 8] = [
    ratelimit::CALLS,
    lock::CALLS,
    idempotency::CALLS,
    cache::CALLS,
    feed::CALLS,
    board::CALLS,
    queue::CALLS,
    topic::CALLS,
];

#[test]
fn odd_numbers_are_refused_in_every_position() {
    let server = Server::start();
    let mut c = server.client();
    c.all(SAMPLES);
    c.assert_no_write("limit", |c| {
        for template in FAMILIES.iter().flat_map(|family| family.numbers).chain(&["AUDIT DEPTH # TOP #"]) {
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
    let wrong = FAMILIES.iter().flat_map(|family| family.errors).filter_map(|(call, error)| {
        let line = format!("PATTERN.{}", call.replace("$long", &"x".repeat(1025)));
        let reply = c.run(line.split(' ').map(|word| word.replace('_', " ").replace("\"\"", "")).collect::<Vec<_>>());
        let is_right = reply.is_error() && reply.code() == "ERR" && reply.to_string().contains(error);
        (!is_right).then(|| format!("{call}: {reply}"))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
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
    c.assert_no_write("list", |c| {
        for call in FAMILIES.iter().flat_map(|family| family.wrong_type) {
            let is_for_limits = ratelimit::CALLS.wrong_type.contains(call);
            for key in ["list", if is_for_limits { "lock" } else { "limit" }] {
                assert_eq!(run!(c, "PATTERN.{}", call.replace('@', key)).code(), "WRONGTYPE", "{call} on {key}");
            }
        }
        assert_eq!(c.run("PATTERN.INSPECT list").code(), "WRONGTYPE");
    });
}
