//! Server CPU per operation, with the contenders of a job interleaved on one server.

use std::collections::HashMap;
use std::time::{Instant, SystemTime, UNIX_EPOCH};
use std::{env, fs};

use kit::{Client, Cluster, Reply, Server, Words};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::jobs::{self, Contender, Goal, Job, Role};
use crate::table::{Table, median};
use crate::{Options, chart, lua, rig};

#[derive(Clone, Copy)]
struct Mode {
    name: &'static str,
    /// Operations sent at once.
    batch: usize,
    /// Operations in a round, of a job whose weight is 1.
    operations: usize,
    rounds: usize,
    scale: usize,
    resp3: bool,
    durable: bool,
    cluster: bool,
}

const PIPELINED: Mode = Mode {
    name: "pipelined",
    batch: 100,
    operations: 1000,
    rounds: 11,
    scale: 1,
    resp3: false,
    durable: false,
    cluster: false,
};
const MODES: [Mode; 6] = [
    PIPELINED,
    Mode { name: "RESP3", resp3: true, ..PIPELINED },
    Mode { name: "AOF and replica", durable: true, ..PIPELINED },
    Mode { name: "cluster", cluster: true, ..PIPELINED },
    Mode { name: "10x sizes", scale: 10, ..PIPELINED },
    Mode { name: "unpipelined", batch: 1, operations: 100, ..PIPELINED },
];

/// Medians over the rounds, in microseconds per operation.
pub struct Cost {
    pub name: &'static str,
    pub role: Role,
    goal: Option<Goal>,
    pub cpu: f64,
    elapsed: f64,
}

struct Bench {
    mode: Mode,
    /// The server, then any replica.
    servers: Vec<Server>,
    client: Client,
    scripts: HashMap<String, String>,
}

/// One contender's keys and counters. Each contender of a job sees the same sequence.
struct Lane<'a> {
    contender: &'a Contender,
    prefix: String,
    sent: usize,
    rng: StdRng,
}

/// The token in the reply to a lock, a lease, a pop or a read from a group.
fn token(reply: &Reply) -> Option<&Reply> {
    let (Reply::Array(items) | Reply::Map(items)) = reply else { return None };
    match &items[..] {
        [token @ Reply::Bytes(_), Reply::Int(_)] => Some(token),
        [_, _, token @ Reply::Bytes(_), ..] => Some(token),
        [_, Reply::Array(entries)] => entries.first()?.items().first(),
        [only] => token(only),
        _ => None,
    }
}

impl Bench {
    fn new(mode: Mode) -> Self {
        let cell = env::var("REDIS_CELL").map(|path| format!("loadmodule \"{path}\"")).unwrap_or_default();
        let settings = [
            cell.as_str(),
            if mode.durable { "appendonly yes" } else { "" },
            "auto-aof-rewrite-percentage 0",
            "client-output-buffer-limit replica 0 0 0",
        ];
        let mut servers =
            if mode.cluster { Cluster::start(1, false, &settings).nodes } else { vec![Server::with(&settings)] };
        rig::pin_server(&servers[0]);
        servers.extend(mode.durable.then(|| servers[0].replica(&[&cell])));
        let mut client = if mode.resp3 { servers[0].client().resp3() } else { servers[0].client() };
        let from_limits = lua::FROM_LIMITS.into_iter().filter_map(|name| {
            Some((name, fs::read_to_string(format!("{}/{name}.lua", env::var("LIMITS_LUA").ok()?)).unwrap()))
        });
        let sources = lua::SCRIPTS.iter().map(|&(name, source)| (name, source.to_owned())).chain(from_limits);
        let scripts = sources
            .map(|(name, source)| (format!("@{name}"), client.call(&[b"SCRIPT", b"LOAD", source.as_bytes()]).text()))
            .collect();
        Self { mode, servers, client, scripts }
    }

    fn can_run(&self, contender: &Contender) -> bool {
        let mut commands = contender.steps.iter().filter_map(|(text, _)| text.split(' ').next());
        commands.all(|name| self.scripts.contains_key(name) || self.servers[0].has_command(name))
    }

    /// Sends one batch of operations, a step at a time, and checks every reply.
    fn batch(&mut self, job: &Job, lane: &mut Lane, size: usize, value: &str) {
        let clock = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        // A stride with no factor in common with the number of keys visits them all, out of order.
        let operations: Vec<_> = (lane.sent..lane.sent + size)
            .map(|n| (n, n * 7919 % job.keys, lane.rng.random_range(0..job.members)))
            .collect();
        lane.sent += size;
        let mut replies = vec![Reply::Nil; size];
        for (text, check) in &lane.contender.steps {
            let (name, rest) = text.split_once(' ').unwrap();
            let text = self.scripts.get(name).map_or(text.clone(), |sha| format!("EVALSHA {sha} {rest}"));
            let mut packed = Vec::new();
            for (&(n, key, member), previous) in operations.iter().zip(&replies) {
                let mut parts = text.split('$');
                let mut line = parts.next().unwrap().to_owned();
                for part in parts {
                    line += &match &part[..1] {
                        "k" => format!("{}{key}", lane.prefix),
                        "*" => (0..1000).map(|feed| format!("{{{}{key}}}{feed} ", lane.prefix)).collect(),
                        "n" => (200_000 + n).to_string(),
                        "r" => member.to_string(),
                        "p" => (n % 5).to_string(),
                        "c" => format!("{n:032x}"),
                        "s" => clock.as_secs_f64().to_string(),
                        "u" => clock.as_micros().to_string(),
                        "t" => token(previous).unwrap().text(),
                        _ => value.into(),
                    };
                    line += &part[1..];
                }
                packed.extend(line.packed());
            }
            self.client.send_packed(&packed);
            for reply in &mut replies {
                *reply = self.client.receive();
                assert!(!reply.is_error() && check(reply), "{text} answered {reply}");
            }
        }
    }

    fn measure(&mut self, job: &Job) -> Vec<Cost> {
        self.client.run("FLUSHALL SYNC").ok();
        let contenders = job.contenders.iter().filter(|contender| self.can_run(contender));
        let lane = |(index, contender)| Lane {
            contender,
            prefix: format!("user{index}:"),
            sent: 0,
            rng: StdRng::seed_from_u64(1),
        };
        let mut lanes: Vec<_> = contenders.enumerate().map(lane).collect();
        let value = "v".repeat(job.value_bytes);
        let batch_for = |batch: usize| (batch * 10 / job.weight).clamp(1, batch);
        for lane in &mut lanes {
            lane.contender.setup.iter().for_each(|setup| setup(&mut self.client, &lane.prefix));
            // Every key is touched once before the timing starts.
            let size = batch_for(PIPELINED.batch);
            (0..job.keys.div_ceil(size)).for_each(|_| self.batch(job, lane, size, &value));
        }
        let size = batch_for(self.mode.batch);
        let batches = (self.mode.operations / job.weight / size).max(1);
        let mut samples = vec![(Vec::new(), Vec::new()); lanes.len()];
        for _ in 0..self.mode.rounds {
            for (lane, (cpu, elapsed)) in lanes.iter_mut().zip(&mut samples) {
                self.settle();
                let (before, start) = (rig::cpu(&self.servers[0]), Instant::now());
                (0..batches).for_each(|_| self.batch(job, lane, size, &value));
                elapsed.push(rig::micros_since(start) / (batches * size) as f64);
                self.settle();
                cpu.push((rig::cpu(&self.servers[0]) - before) / (batches * size) as f64);
            }
        }
        let cost = |(lane, (cpu, elapsed)): (Lane, (Vec<f64>, Vec<f64>))| {
            let &Contender { name, role, goal, .. } = lane.contender;
            Cost { name, role, goal, cpu: median(&cpu), elapsed: median(&elapsed) }
        };
        lanes.into_iter().zip(samples).map(cost).collect()
    }

    /// Waits for the replica, so that feeding it is charged to the contender that caused it.
    fn settle(&mut self) {
        if self.mode.durable {
            assert_eq!(self.client.run("WAIT 1 0"), "1");
        }
    }
}

fn chosen(options: &Options, scale: usize) -> impl Iterator<Item = Job> {
    let is_chosen = |job: &Job| options.jobs.is_empty() || options.jobs.iter().any(|word| job.name.contains(word));
    jobs::all(scale).into_iter().filter(is_chosen)
}

fn micros(cost: f64) -> String {
    format!("{cost:.*}", if cost < 100.0 { 2 } else { 0 })
}

pub fn headline(options: &Options) -> Vec<Table> {
    let mut bench = Bench::new(Mode { operations: 2000, rounds: 31, ..PIPELINED });
    let mut table = Table::new("cpu", "Job | Module, µs | Beside | µs | Module's cost | Goal");
    let mut results = Vec::new();
    for job in chosen(options, 1) {
        let costs = bench.measure(&job);
        let mut lead = format!("{} | {}", job.name, micros(costs[0].cpu));
        if costs.len() == 1 {
            table.row(format!("{lead} | | | |"));
        }
        for other in &costs[1..] {
            let ratio = costs[0].cpu / other.cpu;
            let (shown, goal, is_met) = match other.goal.unwrap() {
                Goal::AtMost(goal) => (format!("{ratio:.2}x"), format!("{goal}x at most"), ratio <= goal),
                Goal::TimesLess(goal) => {
                    (format!("{:.2}x less", 1.0 / ratio), format!("{goal}x less"), 1.0 / ratio >= goal)
                }
            };
            let (lead, verdict) = (std::mem::replace(&mut lead, "|".into()), if is_met { "met" } else { "**missed**" });
            table.row(format!("{lead} | {} | {} | {shown} | {goal}: {verdict}", other.name, micros(other.cpu)));
        }
        results.push((job.name, costs));
    }
    if options.publish {
        fs::write(kit::project_root().join("docs/cpu.svg"), chart::draw(&results)).unwrap();
    }
    vec![table]
}

/// A cell is the module's cost, then that as a multiple of the cheapest floor and of the cheapest rival.
pub fn modes(options: &Options) -> Vec<Table> {
    let mut rows: Vec<_> = chosen(options, 1).map(|job| job.name).collect();
    let mut release = String::new();
    for mode in MODES {
        let mut bench = Bench::new(mode);
        let mut version = |name: &str| {
            Some(format!("{name} {}", bench.client.try_info("server", &format!("{name}_version"))?.rsplit_once('.')?.0))
        };
        release = version("valkey").or_else(|| version("redis")).unwrap();
        for (row, job) in rows.iter_mut().zip(chosen(options, mode.scale)) {
            let costs = bench.measure(&job);
            let cost = |cost: &Cost| if mode.batch == 1 { cost.elapsed } else { cost.cpu };
            let against = |role| {
                let cheapest = costs.iter().filter(|cost| cost.role == role).map(cost).min_by(f64::total_cmp);
                cheapest.map_or("-".into(), |cheapest| format!("{:.2}", cost(&costs[0]) / cheapest))
            };
            *row += &format!(" | {} ({}, {})", micros(cost(&costs[0])), against(Role::Floor), against(Role::Rival));
        }
        eprintln!("{release}, {}: done", mode.name);
    }
    let mut table =
        Table::new(&format!("modes on {release}"), &format!("Job | {}", MODES.map(|mode| mode.name).join(" | ")));
    rows.into_iter().for_each(|row| table.row(row));
    vec![table]
}
