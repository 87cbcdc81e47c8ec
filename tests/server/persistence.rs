//! Replicas, the AOF and RDB files all end with the primary's data.

use std::collections::BTreeSet;

use kit::{Client, Reply, Server, Traffic, now_ms, run, until, until_past};

use crate::fixtures::perform_latest;

/// Values of version 1: one of each stored type, and one of each native type that the module writes.
pub const SAMPLES: [&str; 17] = [
    "PATTERN.RATELIMIT limit 5 1h 9 1d COST 2",
    "PATTERN.RATELIMIT limit 5 3650d ALGO FIXED",
    "PATTERN.RATELIMIT limit 5 3650d ALGO APPROX",
    "PATTERN.RATELIMIT limit 5 1d ALGO GCRA",
    "PATTERN.RATELIMIT limit 2 1h PENALTY 2h",
    "PATTERN.LOCK lock 1h TOKEN a OWNER one SHARED",
    "PATTERN.LOCK lock 2h TOKEN b PERMITS 2",
    "PATTERN.CACHESET cache value 1h",
    "PATTERN.CACHEDEL cache STALE 30m",
    "PATTERN.CACHEGET cache LEASE 10m",
    "PATTERN.IDEMBEGIN idem TOKEN t FINGERPRINT f",
    "PATTERN.IDEMCOMMIT idem t result",
    "PATTERN.QUEUEPUSH queue first ID j PRIORITY 3",
    "PATTERN.QUEUEPUSH queue second DELAY 1h",
    "PATTERN.QUEUEPOP queue LEASE 1h",
    "PATTERN.FEEDPUSH feed 5 m TTL 1h",
    "PATTERN.PUBLISH topic 5 m",
];

/// The keys that hold one of the module's own types.
pub fn stored_keys(c: &mut Client) -> Vec<String> {
    let keys = c.run("KEYS *");
    keys.items().iter().map(Reply::text).filter(|key| run!(c, "TYPE {key}").text().starts_with("pat-")).collect()
}

/// Each key's digest, and what a digest leaves out: its exact expiry and its pending lists.
fn contents(server: &Server) -> BTreeSet<String> {
    let mut c = server.client();
    let mut contents = BTreeSet::from([format!("all {}", server.digest())]);
    for key in c.run("KEYS *").items() {
        let (digest, expiry) =
            (c.call(&[b"DEBUG", b"DIGEST-VALUE", key.bytes()]), c.call(&[b"PEXPIRETIME", key.bytes()]));
        contents.insert(format!("{key} {digest} {expiry}"));
    }
    for (key, group) in (0..12).flat_map(|n| ["g", "h"].map(|group| (format!("topic:{n}"), group))) {
        // A server's rewrite to commands leaves out pending entries that the cap has removed.
        let stream = run!(c, "XRANGE {key} - +").to_string();
        let Reply::Array(pending) = run!(c, "XPENDING {key} {group} - + 100000") else { continue };
        let kept = pending.iter().filter(|row| stream.contains(&format!("[{},", row[0])));
        contents.extend(kept.map(|row| format!("{key} {group} {} {} {}", row[0], row[1], row[3])));
    }
    contents
}

#[track_caller]
fn assert_holds(server: &Server, expected: &BTreeSet<String>) {
    let found = contents(server);
    assert!(found == *expected, "{:#?}", found.symmetric_difference(expected).take(20).collect::<Vec<_>>());
}

/// Removes the keys that could expire while the servers are being compared.
fn drop_expiring(c: &mut Client) {
    for key in c.run("KEYS *").items() {
        if (0..1_200_000).contains(&c.call(&[b"PTTL", key.bytes()]).int()) {
            c.call(&[b"DEL", key.bytes()]);
        }
    }
    c.run("KEYS *");
    until("expired keys are gone", || c.run("DBSIZE").int() == c.run("KEYS *").items().len() as i64);
}

fn assert_one_dataset_everywhere(seed: u64, calls: usize, mangled: f64) {
    let mut server = Server::with(&["appendonly yes", "aof-use-rdb-preamble no", "auto-aof-rewrite-percentage 0"]);
    let replica = server.replica(&["appendonly yes"]);
    let mut traffic = Traffic::new(seed, &["2ms", "20ms", "1h", "1h", "2d"]);
    traffic.mangled = mangled;
    let mut c = server.client();
    // Where the server has these, it checks its statistics after each command.
    if mangled == 0.0 {
        c.pipeline(["DEBUG KEYSIZES-HIST-ASSERT 1", "DEBUG ALLOCSIZE-SLOTS-ASSERT 1"]);
    }
    traffic.run(&mut c, calls);
    for _ in 0..100 {
        if !traffic.never_waited().is_empty() {
            traffic.run(&mut c, 3000);
        }
    }
    assert_eq!(traffic.never_waited(), [""; 0]);
    c.until_waiters(0);
    drop_expiring(&mut c);
    assert_eq!(c.counter("panics"), 0);
    let expected = contents(&server);
    assert!(expected.len() > 70, "too few keys to show much");

    server.sync(&replica);
    assert_holds(&replica, &expected);
    replica.client().run("REPLICAOF NO ONE");
    replica.client().run("DEBUG LOADAOF").ok();
    assert_holds(&replica, &expected);
    server.restart();
    assert_holds(&server, &expected);
    server.rewrite_aof();
    server.restart();
    assert_holds(&server, &expected);
    server.client().run("DEBUG RELOAD").ok();
    assert_holds(&server, &expected);
    assert_holds(&server.replica(&["repl-diskless-load swapdb"]), &expected);
}

#[test]
fn random_traffic_leaves_one_dataset_everywhere() {
    assert_one_dataset_everywhere(1, 30_000, 0.0);
}

#[test]
fn a_million_valid_and_mangled_calls_leave_one_dataset_everywhere() {
    assert_one_dataset_everywhere(2, 1_000_000, 0.4);
}

#[test]
fn a_replica_that_applies_late_keeps_the_primarys_deadlines() {
    let server = Server::with(&["appendonly yes"]);
    let replica = server.replica(&[]);
    let (mut c, mut late) = (server.client(), replica.client());
    late.run("CLIENT PAUSE 600000 WRITE");
    c.all(SAMPLES);
    let brief = [
        "PATTERN.LOCK mixed 1h SHARED",
        "PATTERN.LOCK mixed 50ms SHARED TOKEN t",
        "PATTERN.IDEMBEGIN work LEASE 50ms TOKEN t",
    ];
    let fence = c.all(brief)[1][1].int();
    until_past(now_ms() + 50);
    late.run("CLIENT UNPAUSE");
    server.sync(&replica);
    late.run("REPLICAOF NO ONE");
    let expected = contents(&server);
    assert_holds(&replica, &expected);
    c.run("DEBUG LOADAOF").ok();
    assert_holds(&server, &expected);
    for mut c in [c, late] {
        assert_eq!(
            c.pipeline(["PATTERN.EXTEND mixed t 30", "PATTERN.EXTEND work t 30", "PATTERN.EXTEND lock a 1h"]),
            ["0", "0", "1"]
        );
        assert!(c.run("PATTERN.LOCK next 30")[1].int() > fence);
    }
}

#[test]
fn copies_and_dumps_are_whole_and_apart() {
    let server = perform_latest();
    let mut c = server.client();
    c.all(SAMPLES);
    let types = c.all(["limit", "lock", "cache", "idem", "queue"].map(|key| format!("TYPE {key}")));
    assert_eq!(types, ["pat-limit", "pat-locks", "pat-cache", "pat-idemp", "pat-queue"]);
    for key in stored_keys(&mut c) {
        let (digest, dump) = (run!(c, "DEBUG DIGEST-VALUE {key}"), run!(c, "DUMP {key}"));
        let ttl = run!(c, "PTTL {key}").int().max(0).to_string();
        c.call(&[b"RESTORE", b"restored", ttl.as_bytes(), dump.bytes(), b"REPLACE"]).ok();
        assert_eq!(run!(c, "COPY {key} copy REPLACE"), "1");
        assert_eq!(run!(c, "UNLINK {key}"), "1");
        assert_eq!([c.run("DEBUG DIGEST-VALUE copy"), c.run("DEBUG DIGEST-VALUE restored")], [digest.clone(), digest]);
        let bytes = c.run("MEMORY USAGE copy").int();
        assert!((48..20_000).contains(&bytes), "{key}: {bytes}");
    }
}

fn pipe(log: &std::path::Path, target: &Server) {
    let output = target.cli().arg("--pipe").stdin(std::fs::File::open(log).unwrap()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_rewritten_aof_can_be_piped_into_a_live_server() {
    let (server, target) = (Server::with(&["appendonly yes", "aof-use-rdb-preamble no"]), Server::start());
    server.client().all(SAMPLES);
    server.rewrite_aof();
    let files = std::fs::read_dir(server.dir().join("appendonlydir")).unwrap().map(|file| file.unwrap().path());
    let base = files.filter(|path| path.to_string_lossy().ends_with("base.aof")).max().unwrap();
    pipe(&base, &target);
    assert_holds(&target, &contents(&server));
}

#[test]
fn a_piped_aof_keeps_what_was_renewed_after_its_first_deadline() {
    let (server, target) = (Server::with(&["appendonly yes", "appendfsync always"]), Server::start());
    let first = ["LOCK lock 900ms TOKEN t", "IDEMBEGIN idem LEASE 900ms KEEP 1ms TOKEN t"];
    let renewals = ["EXTEND lock t 1h", "IDEMCOMMIT idem t result", "IDEMBEGIN idem KEEP 1h"];
    server.client().all(first.iter().chain(&renewals).map(|call| format!("PATTERN.{call}")));
    until_past(now_ms() + 2000);
    pipe(&server.dir().join("appendonlydir/appendonly.aof.1.incr.aof"), &target);
    assert_holds(&target, &contents(&server));
    assert_eq!(target.client().run("PATTERN.IDEMBEGIN idem"), "[done, result, nil]");
}

#[test]
fn a_dataset_without_our_keys_does_not_need_the_module() {
    let server = Server::start();
    server.client().all(["PATTERN.LOCK k 30 TOKEN t", "PATTERN.RELEASE k t", "PATTERN.FEEDPUSH feed 5 m", "SAVE"]);
    let rdb = std::fs::read(server.dir().join("dump.rdb")).unwrap();
    let mut plain = Server::start();
    plain.stop();
    let config =
        std::fs::read_to_string(plain.dir().join("server.conf")).unwrap().replace("loadmodule", "# loadmodule");
    std::fs::write(plain.dir().join("server.conf"), config).unwrap();
    std::fs::write(plain.dir().join("dump.rdb"), rdb).unwrap();
    plain.restart();
    assert_eq!(plain.client().run("ZCARD feed"), "1");
}
