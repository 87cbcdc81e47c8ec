//! The jobs to time, each done by the module, by native commands and by its rivals.
//!
//! An operation is one or more steps. In a step, `@name` calls a script, and these are replaced:
//!
//! - `$k` a key, `$*` a thousand keys, `$v` the value, `$c` a client's token
//! - `$n` a number never used before, `$r` a random number below `members`, `$p` a priority
//! - `$s` the clock in seconds, `$u` the clock in microseconds
//! - from the previous step's reply: `$t` its first token or id, `$T` all of them, `$e` its receipt

/// A check on the first word of a reply.
macro_rules! status {
    ($word:literal) => {
        |reply| reply[0].bytes() == $word
    };
}

mod board;
mod cache;
mod feed;
mod idempotency;
mod lock;
mod queue;
mod ratelimit;
mod topic;

use kit::{Client, Reply};

use crate::rig::fill;

pub type Check = fn(&Reply) -> bool;
/// A command, and the check on its reply.
pub type Step = (String, Check);
/// Fills the key or keys that a contender uses, given their common prefix.
pub type Setup = Box<dyn Fn(&mut Client, &str)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Module,
    /// The module floor, `bare.rs`.
    Bare,
    /// The native commands that do least for the job, without its guarantees.
    Floor,
    /// A floor that calls the module itself, without the feature that is being timed.
    Plainer,
    Rival,
}

/// A goal for the module's cost against one contender's.
#[derive(Clone, Copy)]
pub enum Goal {
    TimesLess(f64),
    AtMost(f64),
}

pub struct Contender {
    pub name: &'static str,
    pub role: Role,
    pub goal: Option<Goal>,
    pub setup: Option<Setup>,
    /// How many items the set-up stores.
    items: usize,
    pub steps: Vec<Step>,
}

pub struct Job {
    pub name: String,
    pub keys: usize,
    pub members: usize,
    pub value_bytes: usize,
    /// Roughly how many ordinary operations one of these costs, so that a round runs fewer.
    pub weight: usize,
    /// Whether it is also timed with a fifth of its operations on keys that don't exist yet.
    pub creates: bool,
    /// Names its data, if every contender has the same data.
    pub data: Option<String>,
    pub contenders: Vec<Contender>,
}

fn contender<const N: usize>(name: &'static str, role: Role, steps: [(&str, Check); N]) -> Contender {
    let is_plainer = role == Role::Floor && steps.iter().any(|(text, _)| text.starts_with("PATTERN."));
    let role = if is_plainer { Role::Plainer } else { role };
    Contender {
        name,
        role,
        goal: None,
        setup: None,
        items: 0,
        steps: steps.map(|(text, check)| (text.into(), check)).into(),
    }
}

fn module<const N: usize>(steps: [(&str, Check); N]) -> Contender {
    contender("module", Role::Module, steps)
}

/// As many calls to the bare module as the module's own steps make.
fn bare(key: &str, calls: usize) -> Contender {
    Contender {
        steps: vec![(format!("BARE.WRITE {key}"), allowed as Check); calls],
        ..contender("module floor", Role::Bare, [])
    }
}

/// No hot command should cost more than this many times its floor.
fn floor<const N: usize>(name: &'static str, steps: [(&str, Check); N]) -> Contender {
    contender(name, Role::Floor, steps).at_most(2.5)
}

fn rival<const N: usize>(name: &'static str, steps: [(&str, Check); N]) -> Contender {
    contender(name, Role::Rival, steps).times_less(2.0)
}

impl Job {
    /// Such a job takes seconds to set up, so the shorter passes leave it out.
    pub fn has_a_million(&self) -> bool {
        self.contenders[0].items > 900_000
    }

    fn creating(self) -> Self {
        Self { creates: true, ..self }
    }
}

impl Contender {
    fn no_goal(self) -> Self {
        Self { goal: None, ..self }
    }

    fn times_less(self, ratio: f64) -> Self {
        Self { goal: Some(Goal::TimesLess(ratio)), ..self }
    }

    fn at_most(self, ratio: f64) -> Self {
        Self { goal: Some(Goal::AtMost(ratio)), ..self }
    }

    /// Runs a Lua statement `times` for each of `keys` keys, with `k` the key and `m` counting from 0.
    fn after(self, keys: usize, times: usize, statement: &str) -> Self {
        let statement = statement.to_owned();
        let setup = move |client: &mut Client, prefix: &str| fill(client, prefix, keys, times, &statement);
        Self { setup: Some(Box::new(setup)), items: keys * times, ..self }
    }
}

fn job<const N: usize>(name: &str, keys: usize, contenders: [Contender; N]) -> Job {
    Job {
        name: name.into(),
        keys,
        members: 1,
        value_bytes: 200,
        weight: 1,
        creates: false,
        data: None,
        contenders: contenders.into(),
    }
}

fn done(reply: &Reply) -> bool {
    !reply.is_nil()
}

fn absent(reply: &Reply) -> bool {
    reply.is_nil()
}

fn one(reply: &Reply) -> bool {
    *reply == Reply::Int(1)
}

fn allowed(reply: &Reply) -> bool {
    one(&reply[0])
}

/// Also what redis-cell answers when it allows, and a topic with no gap.
fn zero_first(reply: &Reply) -> bool {
    reply[0] == Reply::Int(0)
}

fn rows(reply: &Reply) -> bool {
    reply.items().len() >= 10
}

fn page(reply: &Reply) -> bool {
    rows(&reply[1])
}

/// Gives every contender the same data.
fn all_after(mut job: Job, times: usize, statement: &str) -> Job {
    job.contenders = job.contenders.into_iter().map(|contender| contender.after(job.keys, times, statement)).collect();
    Job { members: times, data: Some(format!("{} {times} {statement}", job.keys)), ..job }
}

/// The usual size and a million members: a label, members and keys.
fn set_sizes(scale: usize) -> [(&'static str, usize, usize); 2] {
    [("", 50 * scale, 10_000 / scale), (" of a million", 1_000_000, 1)]
}

/// `scale` is 1 for usual sizes, and multiplies keys, caps, pages and values.
pub fn all(scale: usize) -> Vec<Job> {
    let families = [
        ratelimit::jobs,
        lock::jobs,
        idempotency::jobs,
        cache::jobs,
        feed::jobs,
        board::jobs,
        queue::jobs,
        topic::jobs,
    ];
    families.iter().flat_map(|jobs| jobs(scale)).collect()
}
