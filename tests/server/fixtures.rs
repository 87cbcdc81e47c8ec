//! What each release stored still opens whole. `tests/fixtures` has a folder per format version.
//!
//! Never change a released folder, or what these tests expect of it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use kit::{Client, Config, Server, project_root, run};

const KEYS: [&str; 8] = ["limit", "shut", "lock", "cache", "loading", "done", "working", "queue"];
const AOF: &str = "appendonlydir/appendonly.aof";

/// `$token` is the latest token that the server made. These run on the real clock.
const IN_THE_PAST: [&str; 7] = [
    "QUEUEPUSH queue poison ID dead TRIES 1",
    "QUEUEPOP queue",
    "RELEASE queue $token",
    "QUEUEDEAD queue RETRY",
    "QUEUEPOP queue",
    "RELEASE queue $token",
    "QUEUEPUSH queue last ID low PRIORITY -1",
];
/// These run in the year 2200, so that nothing in a fixture expires. With the above, they make every effect.
const IN_THE_FUTURE: [&str; 32] = [
    "RATELIMIT limit 9 1h 90 1d COST 3",
    "RATELIMIT limit 9 1d ALGO FIXED COST 4",
    "RATELIMIT limit 9 1d ALGO APPROX COST 5",
    "RATELIMIT limit 9 1d ALGO GCRA COST 6",
    "REFUND limit 1",
    "RATELIMIT shut 1 1h",
    "RATELIMIT shut 1 1h PENALTY 2h",
    "LOCK lock 1h TOKEN a OWNER one SHARED",
    "LOCK lock 2h TOKEN b PERMITS 3",
    "LOCK lock 2h TOKEN c SHARED",
    "EXTEND lock a 3h",
    "RELEASE lock c",
    "CACHEGET cache",
    "RELEASE cache $token",
    "CACHESET cache value 1h STALE 1h",
    "CACHESET loading old 1h",
    "CACHEDEL loading STALE 30m",
    "CACHEGET loading",
    "EXTEND loading $token 10m",
    "IDEMBEGIN done TOKEN t FINGERPRINT f",
    "IDEMCOMMIT done t result",
    "IDEMBEGIN done KEEP 30d",
    "IDEMBEGIN working TOKEN first",
    "RELEASE working first",
    "IDEMBEGIN working TOKEN second",
    "QUEUEPUSH queue finished PRIORITY 9",
    "QUEUEPOP queue",
    "QUEUEACK queue $token",
    "QUEUEPUSH queue taken ID leased PRIORITY 9",
    "QUEUEPOP queue",
    "QUEUEPUSH queue later DELAY 1h",
    "QUEUEPUSH queue first ID high PRIORITY 3",
];

fn assert_whole(c: &mut Client) {
    let counts = &c.run("PATTERN.INSPECT limit")["counts"];
    let used = counts.items().iter().map(|count| format!("{} {} {}", count["algo"], count["window_ms"], count["used"]));
    let mut used: Vec<_> = used.collect();
    used.sort();
    let days = ["approx 86400000 4", "fixed 86400000 3", "gcra 86400000 5"];
    assert_eq!(used, [&days[..], &["sliding 3600000 2", "sliding 86400000 2"]].concat());
    assert_eq!(c.run("PATTERN.RATELIMIT shut 99 1m")[0], "0");

    let lock = c.run("PATTERN.INSPECT lock");
    let holders = lock["holders"].items();
    let described: Vec<_> = holders.iter().map(|holder| format!("{} {}", holder["owner"], holder["permits"])).collect();
    assert_eq!(described, ["\"\" 3", "one shared"]);
    assert!(c.run("PATTERN.LOCK other 30")[1].int() > holders[0]["fence"].int());
    assert!(c.run("PTTL lock").int() > 0);

    for (call, reply) in [
        ("RELEASE lock a", "1"),
        ("RELEASE lock c", "0"),
        ("CACHEGET cache", "[hit, value, nil]"),
        ("CACHEGET loading", "[stale, old, nil]"),
        ("IDEMBEGIN done FINGERPRINT f", "[done, result, nil]"),
        ("IDEMBEGIN done FINGERPRINT g", "MISMATCH this key was first used with a different FINGERPRINT"),
        ("IDEMCOMMIT working first r", "0"),
        ("IDEMCOMMIT working second r", "1"),
        ("INSPECT queue", "[type, queue, ready, 2, delayed, 1, leased, 1, dead, 1, waiters, 0]"),
        ("QUEUEDEAD queue LIST", "[[dead, poison, 1]]"),
        ("QUEUEPUSH queue again ID leased", "nil"),
    ] {
        assert_eq!(run!(c, "PATTERN.{call}"), reply, "{call}");
    }
    assert_eq!(c.run("PATTERN.QUEUEPOP queue COUNT 9").column(1), "[first, last]");
}

fn versions() -> Vec<PathBuf> {
    let folders = fs::read_dir(project_root().join("tests/fixtures")).unwrap();
    let folders: Vec<_> = folders.map(|folder| folder.unwrap().path()).collect();
    assert!(!folders.is_empty());
    folders
}

fn start_with(folder: &Path, fixture: &str, name: &str, settings: &[&str]) -> Server {
    let files = vec![(name.into(), fs::read(folder.join(fixture)).unwrap())];
    Config { files, ..Config::new(settings) }.start()
}

#[test]
fn every_rdb_opens_whole() {
    for folder in versions() {
        assert_whole(&mut start_with(&folder, "snapshot.rdb", "dump.rdb", &[]).client());
    }
}

#[test]
fn every_aof_opens_whole() {
    for (folder, log) in versions().iter().flat_map(|folder| [(folder, "effects.aof"), (folder, "rewritten.aof")]) {
        assert_whole(&mut start_with(folder, log, "appendonly.aof", &["appendonly yes"]).client());
    }
}

#[test]
fn every_dump_opens_whole() {
    for folder in versions() {
        let server = Server::start();
        let mut c = server.client();
        for key in KEYS {
            let dump = fs::read(folder.join(format!("{key}.dump"))).unwrap();
            c.call(&[b"RESTORE", key.as_bytes(), b"3600000", &dump]).ok();
        }
        assert_whole(&mut c);
    }
}

fn perform(c: &mut Client, calls: &[&str]) {
    let mut token = String::new();
    for call in calls {
        let reply = run!(c, "PATTERN.{}", call.replace("$token", &token)).ok();
        token = reply.token().map_or(token, kit::Reply::text);
    }
}

/// `docs/architecture.md` says when and how to run this.
#[test]
#[ignore = "writes a new folder of fixtures"]
fn record() {
    let folder = project_root().join("tests/fixtures").join(env::var("VERSION").unwrap());
    fs::create_dir(&folder).unwrap();
    let mut server = Server::with(&["appendonly yes", "appendfsync always", "aof-use-rdb-preamble no"]);
    perform(&mut server.client(), &IN_THE_PAST);
    let preload = format!("LD_PRELOAD={}", env::var("LIBFAKETIME").unwrap());
    server.config.command.splice(..0, ["env".into(), preload, "FAKETIME=@2200-01-01 00:00:00".into()]);
    server.restart();
    let mut c = server.client();
    // A hand-over, whose release keeps the emptied key for the waiter.
    c.run("PATTERN.LOCK lock 1h TOKEN before").ok();
    let mut waiter = server.waiter("PATTERN.LOCK lock 1h TOKEN a OWNER one SHARED WAIT 1h");
    c.run("PATTERN.RELEASE lock before").ok();
    waiter.receive().ok();
    perform(&mut c, &IN_THE_FUTURE);

    let keep = |file: &str, name: &str| fs::copy(server.dir().join(file), folder.join(name)).unwrap();
    keep(&format!("{AOF}.1.incr.aof"), "effects.aof");
    server.rewrite_aof();
    keep(&format!("{AOF}.2.base.aof"), "rewritten.aof");
    c.run("SAVE").ok();
    keep("dump.rdb", "snapshot.rdb");
    for key in KEYS {
        fs::write(folder.join(format!("{key}.dump")), run!(c, "DUMP {key}").bytes()).unwrap();
    }
}
