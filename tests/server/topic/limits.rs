//! Servers that are full, or lack one of their own commands.

use kit::{Server, now_ms, run, until_past};

use super::{consume, pending, publish};

#[test]
fn a_call_that_needs_a_renamed_command_changes_nothing() {
    let topics = ["PUBLISH t 9 m CHANNEL c", "CONSUME t g c", "CONSUME new g c"];
    let sets = ["FEEDPUSH z 1 m", "FEEDFANOUT 2 new z 1 m", "BOARDADD z 9 m CAP 1"];
    let others = ["FEEDPUSH z 9 m TTL 1h", "FEEDPUSH z 9 m MAXAGE 1h", "BOARDADD z 9 m", "BOARDADD z 9 m FIRSTWINS"];
    for (commands, calls) in [
        (&["PUBLISH", "XREADGROUP", "ZREMRANGEBYRANK"][..], [topics, sets].concat()),
        (&["PEXPIREAT", "ZREMRANGEBYSCORE", "ZCOUNT", "ZREVRANK", "XINFO"], [&others[..], &topics].concat()),
        (&["ZADD", "XADD"], [&sets[..], &["PUBLISH t 9 m", "CONSUME t g c TRIES 1 DEAD d"]].concat()),
    ] {
        let settings: Vec<_> = commands.iter().map(|name| format!("rename-command {name} MY{name}")).collect();
        let server = Server::with(&settings.iter().map(String::as_str).collect::<Vec<_>>());
        let mut c = server.client();
        let prefix = if commands[0] == "ZADD" { "MY" } else { "" };
        c.all(["XADD t * message m", "ZADD z 1e15 a 1e15 b"].map(|call| format!("{prefix}{call}")));
        let digest = server.digest();
        for call in calls {
            c.assert_no_write("z", |c| {
                let reply = run!(c, "PATTERN.{call}");
                assert!(
                    reply.is_error() && commands.iter().any(|name| reply.to_string().contains(name)),
                    "{call}: {reply}"
                );
            });
        }
        assert_eq!(server.digest(), digest);
    }
}

#[test]
fn a_dead_stream_that_is_out_of_ids_fails_the_call_before_it_delivers() {
    let server = Server::start();
    let mut c = server.client();
    publish(&mut c, 9, "a b");
    consume(&mut c, "one");
    run!(c, "XADD dead {0}-{0} message last", u64::MAX).ok();
    until_past(now_ms() + 1);
    c.assert_no_write("t", |c| {
        assert_eq!(c.run("PATTERN.CONSUME t g two COUNT 2 RETRYAFTER 1ms TRIES 1 DEAD dead").code(), "ERR");
    });
    assert_eq!(pending(&mut c, "t", "g").len(), 1);
}

#[test]
fn a_full_server_takes_the_calls_that_shrink_a_topic_a_feed_or_a_board() {
    let server = Server::start();
    let mut c = server.client();
    for n in 0..10 {
        c.all(
            [format!("PUBLISH t 99 m{n}"), format!("FEEDPUSH f 99 m{n}"), format!("BOARDADD b {n} m{n}")]
                .map(|call| format!("PATTERN.{call}")),
        );
    }
    c.run("CONFIG SET maxmemory 1").ok();
    for (call, size) in
        [("PUBLISH t # @", "XLEN t"), ("FEEDPUSH f # @", "ZCARD f"), ("BOARDADD b 99 @ CAP #", "ZCARD b")]
    {
        let mut call = |cap, value: &str| run!(c, "PATTERN.{}", call.replace('#', cap).replace('@', value));
        assert_eq!([call("10", "m").code(), call("5", &"m".repeat(999)).code()], ["OOM"; 2]);
        call("5", "new").ok();
        assert_eq!(c.run(size), "5");
    }
}
