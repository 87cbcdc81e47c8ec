//! Puts the server on one core and everything else on another, and reads the server's CPU time.

use std::fs;
use std::process::{self, Command};
use std::thread;
use std::time::{Duration, Instant};

use kit::{Client, Server, run};

fn pin(pid: u32, core: &str) {
    let pinned = Command::new("taskset").args(["--all-tasks", "--cpu-list", "--pid", core, &pid.to_string()]).output();
    assert!(pinned.is_ok_and(|output| output.status.success()), "the benchmarks need taskset and two cores");
}

pub fn pin_load() {
    pin(process::id(), "1");
}

pub fn pin_server(server: &Server) {
    pin(server.pid(), "0");
}

pub fn server(settings: &[&str]) -> Server {
    let server = Server::with(settings);
    pin_server(&server);
    server
}

/// Microseconds on a CPU so far, over all of the server's threads, in user and kernel mode.
pub fn cpu(server: &Server) -> f64 {
    let threads = fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap();
    let nanos = threads.filter_map(|thread| {
        fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
    });
    nanos.sum::<f64>() / 1e3
}

pub fn micros_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e6
}

/// How many milliseconds each `PING` took, of one sent every 2 ms until `is_over`.
pub fn ping_until(server: &Server, is_over: impl Fn() -> bool) -> Vec<f64> {
    let (mut bystander, mut delays) = (server.client(), Vec::new());
    while !is_over() {
        let sent = Instant::now();
        bystander.run("PING").ok();
        delays.push(micros_since(sent) / 1e3);
        thread::sleep(Duration::from_millis(2));
    }
    delays
}

/// Runs a Lua statement for each `n` from 1 to `count`, to load data quickly.
pub fn repeat(client: &mut Client, count: usize, statement: &str) {
    for first in (1..=count).step_by(50_000) {
        let script = format!(
            "#!lua flags=allow-cross-slot-keys\nfor n = {first}, {} do {statement} end",
            count.min(first + 49_999)
        );
        client.call(&[b"EVAL", script.as_bytes(), b"0"]).ok();
    }
}

/// Runs a Lua statement `times` for each of `keys` keys, with `k` the key and `m` counting from 0.
pub fn fill(client: &mut Client, prefix: &str, keys: usize, times: usize, statement: &str) {
    let before = client.run("DBSIZE").int();
    repeat(client, times, &format!("local k, m = '{prefix}0', n - 1 {statement}"));
    let others = keys - 1;
    // Copying is much quicker, and gives the same data if the statement made just this one sorted set.
    if run!(client, "TYPE {prefix}0") == "zset" && client.run("DBSIZE").int() == before + 1 && others > 0 {
        let dump = run!(client, "DUMP {prefix}0");
        client.all(
            (1..keys).map(|key| {
                vec![b"RESTORE".into(), format!("{prefix}{key}").into(), b"0".into(), dump.bytes().to_vec()]
            }),
        );
    } else {
        repeat(
            client,
            others * times,
            &format!("local k, m = '{prefix}' .. 1 + n % {others}, math.floor((n - 1) / {others}) {statement}"),
        );
    }
}

/// Loads a sliding window that has one request in each of `entries` milliseconds, from `oldest` on.
///
/// A million such requests would take a quarter of an hour to send, so this writes the stored
/// format of `docs/architecture.md`: version, kind, `Change`, `Entries`.
pub fn load_window(client: &mut Client, key: &str, window: u64, oldest: u64, entries: u64) {
    for first in (0..entries).step_by(4096) {
        let gaps: Vec<(u64, u64)> =
            (first..entries.min(first + 4096)).map(|n| (if n == first { oldest + n } else { 1 }, 1)).collect();
        let mut payload = postcard::to_stdvec(&([1_u8, 1, 0, 6], window, gaps)).unwrap();
        payload.extend((xxhash_rust::xxh3::xxh3_64(&payload) as u32).to_le_bytes());
        client.call(&[b"PATTERN.APPLY", key.as_bytes(), &payload]).ok();
    }
}
