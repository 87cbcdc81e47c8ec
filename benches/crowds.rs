//! Thousands of waiters at once: what they cost the server, and how long they hold up another client.

use std::thread;
use std::time::{Duration, Instant};

use kit::{Client, Reply, Server, Words, until};

use crate::table::Table;
use crate::{Options, rig};

struct Crowd {
    server: Server,
    control: Client,
    waiters: Vec<Client>,
}

impl Crowd {
    /// Runs `setup`, and then blocks a client in each of `calls`. Several calls on one client are joined by `;`.
    fn gather(setup: impl IntoIterator<Item = String>, calls: impl Iterator<Item = String>) -> Self {
        let server = rig::server(&["maxclients 11000", "appendonly yes"]);
        let mut control = server.client();
        control.all(setup);
        let join = |calls: String| {
            let mut waiter = server.client();
            waiter.send_packed(&calls.split(';').flat_map(Words::packed).collect::<Vec<_>>());
            waiter
        };
        let waiters: Vec<_> = calls.map(join).collect();
        until("all are blocked", || control.info("clients", "blocked_clients") == waiters.len() as i64);
        Self { server, control, waiters }
    }

    /// The server's CPU time and another client's longest wait, from now until `is_over`.
    fn watch(&mut self, start: impl FnOnce(&mut Client), mut is_over: impl FnMut(&mut Client) -> bool) -> String {
        let (mut bystander, mut longest, before) = (self.server.client(), 0.0_f64, rig::cpu(&self.server));
        let mut sent = Instant::now();
        start(&mut self.control);
        loop {
            let is_over = is_over(&mut bystander);
            // The server sends the last replies after the last waiter has been counted.
            bystander.run("PING");
            longest = longest.max(rig::micros_since(sent));
            if is_over {
                return format!("{:.0} | {:.1}", (rig::cpu(&self.server) - before) / 1e3, longest / 1e3);
            }
            thread::sleep(Duration::from_millis(2));
            sent = Instant::now();
        }
    }

    /// Each waiter must count itself in `served` once it has its answer.
    fn serve(mut self, call: &str, is_right: fn(&Reply) -> bool) -> String {
        let all = self.waiters.len().to_string();
        let cells = self.watch(|control| control.send(call), |client| client.run("GET served") == &all[..]);
        self.control.receive().ok();
        assert!(self.waiters.iter_mut().all(|waiter| is_right(&waiter.receive())));
        cells
    }
}

/// Each consumer waits again after its message, as a real one does.
fn groups(wait: &str, publish: &str) -> String {
    let create = (0..10_000).map(|group| format!("XGROUP CREATE topic {group} $"));
    let create = ["XADD topic * message earlier".into()].into_iter().chain(create);
    let waits = (0..10_000).map(|group| format!("{wait}; INCR served; {wait}").replace("$g", &group.to_string()));
    Crowd::gather(create, waits).serve(publish, |reply| reply.to_string().contains("hello"))
}

fn large_fill() -> String {
    let waits = (0..300).map(|_| "PATTERN.CACHEGET page WAIT 1h; INCR served".into());
    let fill = format!("PATTERN.CACHESET page {} 1h", "v".repeat(1_000_000));
    Crowd::gather(["PATTERN.CACHEGET page LEASE 1h".into()], waits)
        .serve(&fill, |reply| reply[1].bytes().len() == 1_000_000)
}

fn write_pause() -> String {
    let each = |call: &'static str| (0..3000).map(move |key| call.replace("$k", &key.to_string()));
    let mut crowd = Crowd::gather(each("PATTERN.LOCK $k 1h TOKEN t"), each("PATTERN.LOCK $k 1h WAIT 1h"));
    crowd.control.transaction(each("PATTERN.RELEASE $k t").chain(["CLIENT PAUSE 60000 WRITE".into()])).ok();
    let start = Instant::now();
    let cells = crowd.watch(|_| (), |_| start.elapsed().as_secs() >= 1);
    assert_eq!(crowd.control.counter("waiters"), 3000);
    crowd.control.run("CLIENT UNPAUSE").ok();
    assert!(crowd.waiters.iter_mut().all(|waiter| !waiter.receive().ok().is_nil()));
    cells
}

pub fn run(_: &Options) -> Vec<Table> {
    let mut table = Table::new("crowds", "Case | Server CPU, ms | Longest stall, ms");
    let ours = groups("PATTERN.CONSUME topic $g c WAIT 1h", "PATTERN.PUBLISH topic 9 hello");
    table.row(format!("one message for 10,000 waiting groups | {ours}"));
    let native = groups("XREADGROUP GROUP $g c BLOCK 0 STREAMS topic >", "XADD topic * message hello");
    table.row(format!("the same with `XREADGROUP` | {native}"));
    table.row(format!("a fill of 1 MB for 300 waiters | {}", large_fill()));
    table.row(format!("a second of write pause, with 3,000 locks due | {}", write_pause()));
    vec![table]
}
