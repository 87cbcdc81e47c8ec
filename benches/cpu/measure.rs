//! Times a job, with its contenders taking turns on one server.

use std::collections::HashMap;
use std::time::Instant;
use std::{env, fs};

use kit::{Client, Cluster, Server, compile_library, specs};

use super::load::Lane;
use crate::jobs::{Contender, Goal, Job, Role};
use crate::table::median;
use crate::{lua, rig};

#[derive(Clone, Copy)]
pub struct Mode {
    pub name: &'static str,
    /// Operations sent at once.
    pub batch: usize,
    /// Operations in a round, of a job whose weight is 1.
    pub operations: usize,
    pub scale: usize,
    pub resp3: bool,
    pub aof: bool,
    pub replica: bool,
    pub cluster: bool,
}

pub const PIPELINED: Mode = Mode {
    name: "pipelined",
    batch: 100,
    operations: 1000,
    scale: 1,
    resp3: false,
    aof: false,
    replica: false,
    cluster: false,
};

pub struct Cost {
    pub name: &'static str,
    pub role: Role,
    pub goal: Option<Goal>,
    /// Each round's microseconds per operation: of server CPU, or with no pipeline of the client's wait.
    rounds: Vec<f64>,
}

impl Cost {
    pub fn micros(&self) -> f64 {
        median(&self.rounds)
    }

    /// Compared round by round, since the machine's speed drifts.
    pub fn times(&self, other: &Self) -> f64 {
        median(&self.rounds.iter().zip(&other.rounds).map(|(ours, theirs)| ours / theirs).collect::<Vec<_>>())
    }
}

/// The costs of a job's contenders, with the module's first.
pub struct Costs(pub Vec<Cost>);

impl Costs {
    pub fn module(&self) -> &Cost {
        &self.0[0]
    }

    pub fn cheapest(&self, role: Role) -> Option<&Cost> {
        self.0.iter().filter(|cost| cost.role == role).min_by(|a, b| a.micros().total_cmp(&b.micros()))
    }

    /// The module's cost as a multiple of the cheapest contender's in that role.
    pub fn against(&self, role: Role) -> Option<f64> {
        Some(self.module().times(self.cheapest(role)?))
    }
}

pub struct Bench {
    mode: Mode,
    /// The server, then any replica.
    servers: Vec<Server>,
    pub client: Client,
    scripts: HashMap<String, String>,
    /// The data that the latest job shared, and left as it was.
    loaded: Option<String>,
}

impl Bench {
    pub fn new(mode: Mode) -> Self {
        let rivals = [compile_library("benches/bare.rs").into()].into_iter().chain(env::var_os("REDIS_CELL"));
        let modules: String = rivals.map(|path| format!("loadmodule {path:?}\n")).collect();
        let settings = [&modules, "auto-aof-rewrite-percentage 0", "client-output-buffer-limit replica 0 0 0"];
        let settings = [&settings[..], &[if mode.aof { "appendonly yes" } else { "" }]].concat();
        let mut servers =
            if mode.cluster { Cluster::start(1, false, &settings).nodes } else { vec![Server::with(&settings)] };
        rig::pin_server(&servers[0]);
        servers.extend(mode.replica.then(|| servers[0].replica(&[&modules])));
        let mut client = if mode.resp3 { servers[0].client().resp3() } else { servers[0].client() };
        let from_limits = lua::FROM_LIMITS.into_iter().filter_map(|name| {
            Some((name, fs::read_to_string(format!("{}/{name}.lua", env::var("LIMITS_LUA").ok()?)).unwrap()))
        });
        let sources = lua::scripts().into_iter().map(|(name, source)| (name, source.to_owned())).chain(from_limits);
        let scripts = sources
            .map(|(name, source)| (format!("@{name}"), client.call(&[b"SCRIPT", b"LOAD", source.as_bytes()]).text()))
            .collect();
        Self { mode, servers, client, scripts, loaded: None }
    }

    /// False for a rival that isn't installed, or a command that this server is too old for.
    fn can_run(&self, contender: &Contender) -> bool {
        let mut commands = contender.steps.iter().filter_map(|(text, _)| text.split(' ').next());
        contender.role == Role::Module
            || commands.all(|name| self.scripts.contains_key(name) || self.servers[0].has_command(name))
    }

    /// Gives each contender its data. Those of a job that only reads share theirs, also with the next job.
    pub fn prepare<'a>(&mut self, job: &'a Job) -> Vec<Lane<'a>> {
        let shared = job.data.clone().filter(|_| only_reads(job));
        let is_loaded = shared.is_some() && shared == self.loaded;
        if !is_loaded {
            self.client.run("FLUSHALL SYNC").ok();
        }
        // The bare module takes no value, so it says nothing about a job that mostly copies one.
        let is_telling = |contender: &&Contender| contender.role != Role::Bare || job.value_bytes < 10_000;
        let contenders = job.contenders.iter().filter(is_telling).filter(|contender| self.can_run(contender));
        let lane = |(index, contender)| Lane::new(job, contender, index, &self.scripts);
        let mut lanes: Vec<_> = contenders.enumerate().map(lane).collect();
        let size = batch_size(job, PIPELINED.batch);
        for (index, lane) in lanes.iter_mut().enumerate() {
            if shared.is_some() {
                lane.share_keys(index);
            }
            if shared.is_none() || index == 0 && !is_loaded {
                lane.contender.setup.iter().for_each(|setup| setup(&mut self.client, &lane.prefix));
            }
            // The timing starts on keys that exist: a set-up has made them, or else a first operation does.
            let operations = if lane.contender.setup.is_some() { size } else { job.keys };
            (0..operations.div_ceil(size)).for_each(|_| lane.send(&mut self.client, size));
        }
        self.loaded = shared;
        lanes
    }

    pub fn time(&mut self, job: &Job, lanes: &mut [Lane], rounds: usize) -> Costs {
        let size = batch_size(job, self.mode.batch);
        let batches = (self.mode.operations / job.weight / size).max(1);
        let cost = |&Lane { contender: &Contender { name, role, goal, .. }, .. }: &Lane| Cost {
            name,
            role,
            goal,
            rounds: Vec::new(),
        };
        let mut costs: Vec<_> = lanes.iter().map(cost).collect();
        for _ in 0..rounds {
            for (lane, cost) in lanes.iter_mut().zip(&mut costs) {
                self.settle();
                let (before, start) = (rig::cpu(&self.servers[0]), Instant::now());
                (0..batches).for_each(|_| lane.send(&mut self.client, size));
                let elapsed = rig::micros_since(start);
                self.settle();
                let spent = if self.mode.batch == 1 { elapsed } else { rig::cpu(&self.servers[0]) - before };
                cost.rounds.push(spent / (batches * size) as f64);
            }
        }
        Costs(costs)
    }

    /// Waits for the replica, so that feeding it is charged to the contender that caused it.
    fn settle(&mut self) {
        if self.mode.replica {
            assert_eq!(self.client.run("WAIT 1 0"), "1");
        }
    }
}

fn only_reads(job: &Job) -> bool {
    let reads =
        |step: &str| specs().iter().any(|spec| step.split(' ').next() == Some(&spec.name) && spec.has_flag("readonly"));
    job.contenders[0].steps.iter().all(|(step, _)| reads(step))
}

/// Heavy jobs go in smaller batches.
fn batch_size(job: &Job, batch: usize) -> usize {
    (batch * 10 / job.weight).clamp(1, batch)
}
