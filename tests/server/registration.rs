//! What the server knows of each command: its help, its keys, its flags and its categories.

use std::collections::BTreeSet;

use kit::{Config, Server, Traffic, run, specs};

#[test]
fn every_command_has_help_and_the_arity_and_flags_of_its_arguments() {
    assert!(specs().len() >= 26);
    for spec in specs() {
        let name = &spec.name;
        assert!(spec.summary.ends_with('.'), "{name}");
        assert!(spec.has_flag("blocking") || !spec.options().contains(&"WAIT"), "{name}");
        let is_fixed = spec.arguments.iter().all(|argument| !argument.optional && !argument.multiple);
        assert_eq!(spec.arity > 0, is_fixed, "{name}");
    }
}

#[test]
fn the_random_traffic_succeeds_with_every_option() {
    let server = Server::start();
    let (mut c, mut traffic) = (server.client(), Traffic::new(0, &["1h"]));
    let options = traffic.specs().iter().flat_map(|spec| spec.options().into_iter().map(|option| (&spec.name, option)));
    let mut unused: BTreeSet<_> = options.collect();
    for _ in 0..50_000 {
        if unused.is_empty() {
            return;
        }
        let command = traffic.command();
        if !traffic.observe(&command, c.run(&command)).is_error() {
            unused
                .retain(|(name, option)| name.as_bytes() != command[0] || !command.contains(&option.as_bytes().into()));
        }
    }
    panic!("no call succeeded with {unused:?}");
}

#[test]
fn the_server_finds_every_key() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["ACL SETUSER app on nopass ~ok:* &* +@all", "AUTH app x"]);
    for (call, keys) in [
        ("LOCK @ 30", "[@]"),
        ("RATELIMITALL 2 ok:a @ 5 60 5 60", "[ok:a, @]"),
        ("FEEDFANOUT 2 ok:f @ 5 m", "[ok:f, @]"),
        ("CONSUME ok:t DEAD DEAD TRIES 2 dead @", "[ok:t, @]"),
        ("CONSUME @ g c", "[@]"),
    ] {
        assert_eq!(run!(c, "COMMAND GETKEYS PATTERN.{call}"), keys);
        assert_eq!(run!(c, "PATTERN.{call}").code(), "NOPERM");
        run!(c, "PATTERN.{}", call.replace('@', "ok:other")).ok();
        c.run("FLUSHALL");
    }
    let mut traffic = Traffic::new(0, &["1h"]);
    traffic.tag = "ok:";
    for _ in 0..2000 {
        let command = traffic.command();
        assert!(!c.run(&command).to_string().starts_with("NOPERM"));
        for call in traffic.with_each_key_under("no:", &command) {
            assert!(c.run(&call).to_string().starts_with("NOPERM"), "{}", call.join(&b' ').escape_ascii());
        }
    }
    for numkeys in ["0", "-1", "9", "x", "99999999999999999999"] {
        assert!(run!(c, "PATTERN.RATELIMITALL {numkeys} ok:a 5 60").is_error());
    }
}

#[test]
fn acl_categories_are_set_where_the_server_has_them() {
    let server = Server::start();
    let mut c = server.client();
    let version = c.try_info("server", "redis_version").unwrap();
    let is_valkey = c.try_info("server", "valkey_version").is_some();
    let mut grants = |category: &str, call: &str| {
        !run!(c, "ACL SETUSER app reset ~* +@{category}").is_error() && run!(c, "ACL DRYRUN app PATTERN.{call}") == "OK"
    };
    let has_categories = !version.starts_with("7.0");
    let adds_categories = has_categories && (is_valkey || !version.starts_with("7.2"));
    assert_eq!([grants("write", "LOCK k 30"), grants("read", "FEEDREAD k 5")], [has_categories; 2]);
    assert_eq!(grants("pattern", "LOCK k 30"), adds_categories);
    assert!(!grants("read", "LOCK k 30") && !grants("admin", "APPLY k p"));
}

#[test]
fn reads_work_on_a_replica_and_writes_do_not() {
    let server = Server::start();
    server.client().all(crate::persistence::SAMPLES);
    let replica = server.replica(&[]);
    let mut c = replica.client();
    c.all([
        "PATTERN.INSPECT lock",
        "PATTERN.FEEDREAD feed 5",
        "PATTERN.BOARDREAD feed 5 AROUND m",
        "PATTERN.REPLAY topic 0",
        "PATTERN.AUDIT",
    ]);
    let mut traffic = Traffic::new(0, &["1h"]);
    for command in std::iter::repeat_with(|| traffic.command()).take(2000) {
        let spec = specs().iter().find(|spec| spec.name.as_bytes() == command[0]).unwrap();
        let is_refused = c.run(&command).to_string().starts_with("READONLY");
        assert_ne!(is_refused, spec.has_flag("readonly"), "{}", spec.name);
    }
}

#[test]
fn a_panic_is_an_error_reply_and_a_log_line() {
    let module = kit::build_module(&["--features", "panic-on-request"], "debug");
    let server = Config { module, ..Config::new(&[]) }.start();
    let mut c = server.client();
    assert!(c.run("PATTERN.APPLY k panic").to_string().starts_with("ERR internal error"));
    assert!(server.log().contains("caught a panic") && c.counter("panics") == 1);
    assert_eq!(c.run("PATTERN.LOCK k 30 TOKEN t")[0], "t");
}
