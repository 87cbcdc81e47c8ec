//! Seeded random commands, built from the grammar that the server gives.

mod mangle;
mod values;
mod waiters;

use std::collections::{BTreeMap, BTreeSet};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use self::values::Learned;
use self::waiters::Waiters;
use crate::{Argument, Client, Reply, Spec, specs};

pub type Command = Vec<Vec<u8>>;

/// These scan the whole server, or are for the module's own use.
const LEFT_OUT: [&str; 4] = ["PATTERN.APPLY", "PATTERN.AUDIT", "PATTERN.LIST", "PATTERN.PROBE"];

pub struct Traffic {
    rng: StdRng,
    specs: Vec<&'static Spec>,
    learned: Learned,
    durations: &'static [&'static str],
    /// The length of every list in the command being built, so that counts, keys and limits agree.
    width: usize,
    /// Whether it is a rate limit by the calendar, whose windows, `ALGO` and `ZONE` would seldom agree by chance.
    by_calendar: bool,
    /// The share of commands that are mangled.
    pub mangled: f64,
    /// How many keys each pattern has.
    pub keys: u32,
    /// Starts every key.
    pub tag: &'static str,
    /// What `command` puts after `WAIT`. It is 0 by default, since a wait holds up a pipeline.
    pub wait: &'static str,
    /// How many calls of each command succeeded.
    successes: BTreeMap<String, usize>,
    /// The commands in which the server has shown a client blocked.
    waited: BTreeSet<String>,
}

fn name_of(command: &Command) -> String {
    String::from_utf8_lossy(&command[0]).into_owned()
}

impl Traffic {
    pub fn new(seed: u64, durations: &'static [&'static str]) -> Self {
        Self {
            rng: StdRng::seed_from_u64(seed),
            specs: specs().iter().filter(|spec| !LEFT_OUT.contains(&&spec.name[..])).collect(),
            learned: Learned::default(),
            durations,
            width: 1,
            by_calendar: false,
            mangled: 0.0,
            keys: 12,
            tag: "",
            wait: "0",
            successes: BTreeMap::new(),
            waited: BTreeSet::new(),
        }
    }

    /// The commands that it sends.
    pub fn specs(&self) -> &[&'static Spec] {
        &self.specs
    }

    /// A copy of `command` for each of its keys, in which that key starts with `other` in place of `tag`.
    pub fn with_each_key_under(&self, other: &str, command: &Command) -> Vec<Command> {
        let moved = |(at, word): (usize, &Vec<u8>)| {
            let key = [other.as_bytes(), word.strip_prefix(self.tag.as_bytes())?].concat();
            Some([&command[..at], &[key], &command[at + 1..]].concat())
        };
        command.iter().enumerate().filter_map(moved).collect()
    }

    fn pick(&mut self, choices: &[&str]) -> Vec<u8> {
        choices.choose(&mut self.rng).unwrap().as_bytes().to_vec()
    }

    fn append_all(&mut self, arguments: &[Argument], command: &mut Command) {
        // Options exclude each other, so a command that has many must take a smaller share of them.
        let share = (1.8 / arguments.iter().filter(|argument| argument.optional).count() as f64).min(0.35);
        for (index, argument) in arguments.iter().enumerate() {
            let is_needed = self.by_calendar && argument.token.as_deref() == Some("ALGO");
            if argument.optional && !is_needed && !self.rng.random_bool(share) {
                continue;
            }
            let starts_list = arguments.get(index + 1).is_some_and(|next| next.multiple && next.token.is_none());
            if starts_list && argument.kind == "integer" {
                command.extend(argument.token.clone().map(Vec::from));
                command.push(self.width.to_string().into());
            } else {
                self.append(argument, command);
            }
        }
    }

    fn append(&mut self, argument: &Argument, command: &mut Command) {
        command.extend(argument.token.clone().map(Vec::from));
        for _ in 0..if argument.multiple { self.width } else { 1 } {
            match &argument.kind[..] {
                "pure-token" => {}
                "block" => self.append_all(&argument.arguments, command),
                "oneof" if self.by_calendar && argument.token.as_deref() == Some("ALGO") => {
                    command.push(b"FIXED".into())
                }
                "oneof" => {
                    let choice = argument.arguments.choose(&mut self.rng).unwrap();
                    self.append(choice, command);
                }
                _ => command.push(self.value(argument, command)),
            }
        }
    }

    fn valid_command(&mut self) -> Command {
        let spec = *self.specs.choose(&mut self.rng).unwrap();
        self.width = *[1, 1, 2, 2, 3].choose(&mut self.rng).unwrap();
        // Only among long durations, so that a test that asks for short ones can wait for every key to go.
        self.by_calendar =
            spec.name.contains("RATELIMIT") && self.durations.contains(&"1h") && self.rng.random_bool(0.15);
        let mut command = vec![spec.name.clone().into_bytes()];
        self.append_all(&spec.arguments, &mut command);
        command
    }

    pub fn command(&mut self) -> Command {
        let mut command = self.valid_command();
        if self.rng.random_bool(self.mangled) {
            self.mangle(&mut command);
        }
        command
    }

    /// Learns tokens, ids, receipts and cursors from a reply, and returns it.
    pub fn observe(&mut self, command: &Command, reply: Reply) -> Reply {
        assert!(!matches!(&reply, Reply::Error(text) if text.contains("internal error")), "{command:?}");
        self.learned.learn(command, &reply);
        *self.successes.entry(name_of(command)).or_default() += usize::from(!reply.is_error());
        reply
    }

    /// Sends `calls` commands, and checks that every kind of command succeeded.
    ///
    /// Meanwhile other connections really wait. None is left when this returns.
    pub fn run(&mut self, client: &mut Client, calls: usize) {
        let mut waiters = Waiters::default();
        for _ in 0..calls / 100 {
            let commands: Vec<_> = (0..100).map(|_| self.command()).collect();
            for (command, reply) in commands.iter().zip(client.pipeline(&commands)) {
                self.observe(command, reply);
            }
            self.tend(&mut waiters, client);
        }
        waiters.disconnect_all(client);
        let failed = self.specs.iter().filter(|spec| self.successes.get(&spec.name).is_none_or(|&count| count == 0));
        assert_eq!(failed.map(|spec| &spec.name[..]).collect::<Vec<_>>(), [""; 0], "these never succeeded");
    }

    /// The commands that take `WAIT`, and that `run` has not yet seen a client blocked in.
    pub fn never_waited(&self) -> Vec<&str> {
        let can_wait = self.specs.iter().filter(|spec| spec.options().contains(&"WAIT"));
        can_wait.map(|spec| &spec.name[..]).filter(|&name| !self.waited.contains(name)).collect()
    }
}
