//! The slowest single call on very large values, as the server's slow log times it.

mod board;
mod cache;
mod feed;
mod idempotency;
mod lock;
mod queue;
mod ratelimit;
mod topic;

use kit::{Client, Server};

use crate::table::Table;
use crate::{Options, rig};

type Family = fn(&mut Stalls);

const FAMILIES: [(&str, Family); 8] = [
    ("ratelimit", ratelimit::run),
    ("lock", lock::run),
    ("idempotency", idempotency::run),
    ("cache", cache::run),
    ("feed", feed::run),
    ("board", board::run),
    ("queue", queue::run),
    ("topic", topic::run),
];
const MILLION: usize = 1_000_000;
/// Microseconds.
const LOGGED_FROM: i64 = 20;

/// One family's server. Its clock can be stepped, so that no case has to sleep.
pub struct Stalls {
    server: Server,
    client: Client,
    /// Each case, and its slowest call in milliseconds.
    outcomes: Vec<(String, f64)>,
}

impl Stalls {
    fn measure(family: Family) -> Vec<(String, f64)> {
        let server = Server::with_clock(&[&format!("slowlog-log-slower-than {LOGGED_FROM}"), "slowlog-max-len 100000"]);
        rig::pin_server(&server);
        let mut stalls = Self { client: server.client(), server, outcomes: Vec::new() };
        family(&mut stalls);
        stalls.outcomes
    }

    /// Times every call that `work` makes to the module, except from a script.
    fn case<T>(&mut self, name: &str, work: impl FnOnce(&mut Client) -> T) {
        self.client.run("SLOWLOG RESET");
        work(&mut self.client);
        let log = self.client.run("SLOWLOG GET -1");
        let ours = log.items().iter().filter(|entry| entry[3][0].text().starts_with("PATTERN."));
        self.outcomes.push((name.into(), ours.map(|entry| entry[2].int()).fold(LOGGED_FROM, i64::max) as f64 / 1e3));
    }
}

/// The slow log counts any pause of the whole machine, so each case runs twice and the quicker run counts.
pub fn run(options: &Options) -> Vec<Table> {
    let mut all = Table::unpublished("every stall", "Case | Slowest call in each of two runs, ms");
    let mut worst = Table::new("stalls", "Pattern | Its slowest case | ms");
    for (name, family) in FAMILIES.into_iter().filter(|(name, _)| options.picks(name)) {
        let cases =
            Stalls::measure(family).into_iter().zip(Stalls::measure(family)).map(|((case, first), (_, second))| {
                all.row(format!("{case} | {first:.2}, {second:.2}"));
                (case, first.min(second))
            });
        let (case, millis) = cases.max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
        worst.row(format!("{name} | {case} | {millis:.2}"));
    }
    vec![all, worst]
}
