//! Servers whose wall clock a test can move while they run. Their monotonic clock, and so their timers, run on.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::{Config, Server, compile_library, now_ms, until};

const OFFSET_FILE: &str = "clock-offset";

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| compile_library("tests/kit/clock.rs"));

impl Config {
    /// Gives the server a clock of its own, which starts at this Unix time in milliseconds.
    pub fn clock_at(mut self, time: i64) -> Self {
        self.files.push((OFFSET_FILE.into(), (time - now_ms()).to_ne_bytes().into()));
        // That thread sleeps until a time on the wall clock, and spins if the kernel has passed it.
        self.settings.push("jemalloc-bg-thread no".into());
        self
    }
}

impl Server {
    /// Starts a server with a clock of its own, at the real time.
    pub fn with_clock(settings: &[&str]) -> Self {
        Config::new(settings).clock_at(now_ms()).start()
    }

    /// Moves the clock by this many milliseconds, forward or back. The change outlasts a restart.
    pub fn step_clock(&self, millis: i64) {
        let file = File::options().write(true).open(self.offset_file()).expect("a server with a clock of its own");
        file.write_all_at(&(self.clock_offset() + millis).to_ne_bytes(), 0).unwrap();
        // Valkey reads the wall clock only now and then, and counts on from there.
        if self.is_running() {
            let mut client = self.client();
            until("the server has seen the step", || {
                let (earliest, time) = (self.now_ms() - 2, client.run("TIME"));
                let [seconds, micros] = [0, 1].map(|part| time[part].text().parse::<i64>().unwrap());
                (earliest..=self.now_ms() + 2).contains(&(seconds * 1000 + micros / 1000))
            });
        }
    }

    /// Moves the clock to this Unix time in milliseconds, from which it runs on.
    pub fn set_clock(&self, time: i64) {
        self.step_clock(time - self.now_ms());
    }

    /// What this server's clock shows, in Unix milliseconds.
    pub fn now_ms(&self) -> i64 {
        now_ms() + self.clock_offset()
    }

    fn offset_file(&self) -> PathBuf {
        self.dir().join(OFFSET_FILE)
    }

    fn clock_offset(&self) -> i64 {
        fs::read(self.offset_file()).map_or(0, |bytes| i64::from_ne_bytes(bytes.try_into().unwrap()))
    }

    pub(crate) fn preload_clock(&self, command: &mut Command) {
        if self.offset_file().exists() {
            command.env("LD_PRELOAD", &*LIBRARY).env("CLOCK_OFFSET_FILE", self.offset_file());
        }
    }
}
