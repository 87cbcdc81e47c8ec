//! Starts real servers on loopback, and talks to them.
//!
//! `REDIS_SERVER` names the server to run (`redis-server` by default), `PATTERN_MODULE` the module
//! (a fresh release build by default), and `SERVER_WRAPPER` a command to run the server under.

mod build;
mod client;
mod clock;
mod cluster;
mod grammar;
mod reply;
mod server;
mod traffic;

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub use build::{build_module, compile_library, project_root, released_module};
pub use client::{Client, Words};
pub use cluster::{Cluster, slot_of};
pub use grammar::{Argument, Spec, specs};
pub use reply::Reply;
pub use server::{Config, Server};
pub use traffic::Traffic;

/// How long anything may take before a test calls it a hang.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `check` gives a value.
#[track_caller]
pub fn poll<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep((start.elapsed() / 20).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
}

#[track_caller]
pub fn until(what: &str, mut check: impl FnMut() -> bool) {
    poll(what, || check().then_some(()));
}

/// The clock that the servers use, in Unix milliseconds.
pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

/// Waits until the clock has passed `time`.
pub fn until_past(time: i64) {
    until("a deadline passes", || now_ms() > time);
}

/// Sends a command, formatted like `format!` and split at spaces, and returns the reply.
#[macro_export]
macro_rules! run {
    ($client:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $client.run(&line)
    }};
}
