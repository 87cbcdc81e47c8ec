//! Seeded random commands, built from `commands.json`.

use std::collections::{BTreeMap, HashMap};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::Value;

use crate::{Client, Reply, now_ms};

pub type Command = Vec<Vec<u8>>;

pub fn specs() -> BTreeMap<String, Value> {
    serde_json::from_str(include_str!("../../../commands.json")).unwrap()
}

pub struct Traffic {
    rng: StdRng,
    specs: Vec<(String, Value)>,
    /// The latest token granted on each key.
    tokens: HashMap<Vec<u8>, Vec<u8>>,
    durations: &'static [&'static str],
    /// The share of commands that are mangled.
    pub mangled: f64,
    /// How many keys each pattern has.
    pub keys: u32,
    /// Starts every key.
    pub tag: &'static str,
    /// How many calls of each command succeeded.
    successes: BTreeMap<String, usize>,
}

/// The prefixes of the keys that a command is meant for.
fn families(command: &str) -> &'static [&'static str] {
    match &command["PATTERN.".len()..][..3] {
        "RAT" | "REF" => &["limit"],
        "LOC" => &["lock"],
        "CAC" => &["cache"],
        "IDE" => &["idem"],
        "FEE" => &["feed"],
        "BOA" => &["board"],
        "QUE" => &["queue"],
        "PUB" | "REP" | "CON" => &["topic"],
        _ => &["lock", "cache", "idem", "queue"],
    }
}

impl Traffic {
    pub fn new(seed: u64, durations: &'static [&'static str]) -> Self {
        let specs =
            specs().into_iter().filter(|(name, _)| !matches!(&name[..], "PATTERN.AUDIT" | "PATTERN.APPLY")).collect();
        Self {
            rng: StdRng::seed_from_u64(seed),
            specs,
            tokens: HashMap::new(),
            durations,
            mangled: 0.0,
            keys: 12,
            tag: "",
            successes: BTreeMap::new(),
        }
    }

    fn pick(&mut self, choices: &[&str]) -> Vec<u8> {
        choices.choose(&mut self.rng).unwrap().as_bytes().to_vec()
    }

    fn value(&mut self, argument: &Value, command: &Command) -> Vec<u8> {
        let name = String::from_utf8_lossy(&command[0]).into_owned();
        match (argument["name"].as_str().unwrap(), argument["type"].as_str().unwrap()) {
            (_, "key") => [
                self.tag.into(),
                self.pick(families(&name)),
                format!(":{}", self.rng.random_range(0..self.keys)).into(),
            ]
            .concat(),
            // A real wait would hold up the pipeline behind it.
            _ if argument["token"] == "WAIT" => b"0".into(),
            ("ttl" | "window" | "duration", _) => self.pick(self.durations),
            ("numkeys", _) => b"2".into(),
            ("stamp", _) => ((now_ms() - self.rng.random_range(0..9000)) * 1000).to_string().into(),
            ("lastid", _) => self.pick(&["0", "5-1"]),
            ("cursor", _) => b"43200000000000006d".into(),
            ("token", _) => {
                let latest = self.tokens.get(&command[1]).filter(|_| self.rng.random_bool(0.7)).cloned();
                latest.unwrap_or_else(|| self.pick(&["a", "b", "\0"]))
            }
            ("group", _) => self.pick(&["g", "h"]),
            (_, "integer") => self.pick(&["1", "1", "2", "3", "7", "40", "100"]),
            (_, "double") => self.pick(&["1", "2", "2", "-0.5", "1e10"]),
            _ => self.pick(&["a", "b", "c", "d", "e", "f", "17", "%s\r\n\0\u{e9}"]),
        }
    }

    fn append(&mut self, argument: &Value, command: &mut Command) {
        if argument["optional"] == true && self.rng.random_bool(0.65) {
            return;
        }
        let is_counted = command.get(1).is_some_and(|numkeys| numkeys == b"2");
        for _ in 0..if argument["multiple"] == true && (is_counted || self.rng.random()) { 2 } else { 1 } {
            command.extend(argument["token"].as_str().map(Vec::from));
            let parts = argument["arguments"].as_array().map_or(&[][..], Vec::as_slice);
            match argument["type"].as_str().unwrap() {
                "pure-token" => {}
                "block" => parts.iter().for_each(|part| self.append(part, command)),
                "oneof" => {
                    let part = parts.choose(&mut self.rng).unwrap();
                    self.append(part, command);
                }
                _ => command.push(self.value(argument, command)),
            }
        }
    }

    fn mangle(&mut self, command: &mut Command) {
        const ODD: [&str; 20] = [
            "",
            "0",
            "-1",
            "9223372036854775807",
            "-9223372036854775808",
            "18446744073709551616",
            "9007199254740991",
            "nan",
            "inf",
            "1e308",
            "3650d",
            "1ms",
            "10000",
            "\0",
            "COUNT",
            "DEAD",
            "lock:1",
            "feed:1",
            "topic:1",
            "queue:1",
        ];
        let at = self.rng.random_range(1..command.len());
        match self.rng.random_range(0..8) {
            _ if command[at - 1] == b"WAIT" || command[at] == b"WAIT" => command.truncate(at),
            0 => command.truncate(at),
            1 => _ = command.remove(at),
            2 => command.insert(at, self.pick(&ODD)),
            3 => command[at] = vec![self.rng.random(); self.rng.random_range(1020..1030)],
            _ => command[at] = self.pick(&ODD),
        }
    }

    pub fn command(&mut self) -> Command {
        let index = self.rng.random_range(0..self.specs.len());
        let (name, spec) = std::mem::take(&mut self.specs[index]);
        let mut command = vec![name.clone().into_bytes()];
        spec["arguments"].as_array().unwrap().iter().for_each(|argument| self.append(argument, &mut command));
        self.specs[index] = (name, spec);
        if self.rng.random_bool(self.mangled) {
            self.mangle(&mut command);
        }
        command
    }

    /// Learns tokens from a reply, and returns it.
    pub fn observe(&mut self, command: &Command, reply: Reply) -> Reply {
        let name = String::from_utf8_lossy(&command[0]).into_owned();
        assert!(!reply.to_string().contains("internal error"), "{command:?}");
        let token = match (&name[..], &reply) {
            ("PATTERN.LOCK", Reply::Array(grant)) => grant.first(),
            ("PATTERN.CACHEGET" | "PATTERN.IDEMBEGIN", Reply::Array(answer)) => answer.get(2),
            ("PATTERN.QUEUEPOP", Reply::Array(jobs)) => jobs.first().map(|job| &job[2]),
            _ => None,
        };
        if let Some(Reply::Bytes(token)) = token {
            self.tokens.insert(command[1].clone(), token.clone());
        }
        *self.successes.entry(name).or_default() += usize::from(!reply.is_error());
        reply
    }

    /// Sends `calls` commands, and checks that every kind of command succeeded.
    pub fn run(&mut self, client: &mut Client, calls: usize) {
        for _ in 0..calls / 100 {
            let commands: Vec<_> = (0..100).map(|_| self.command()).collect();
            commands
                .iter()
                .zip(client.pipeline(&commands))
                .for_each(|(command, reply)| _ = self.observe(command, reply));
        }
        assert!(
            self.successes.len() == self.specs.len() && self.successes.values().all(|&count| count > 0),
            "{:?}",
            self.successes
        );
    }
}
