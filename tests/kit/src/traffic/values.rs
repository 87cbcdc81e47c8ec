//! A likely value for each argument. Many are ones that the server gave out earlier.

use std::collections::HashMap;

use rand::RngExt;

use super::{Command, Traffic, name_of};
use crate::{Argument, Reply, now_ms};

/// The prefixes of the keys that a command is meant for.
fn families(command: &str) -> &'static [&'static str] {
    match &command["PATTERN.".len()..] {
        "EXTENDALL" | "RELEASEALL" => &["lock"],
        "CACHEDELTAG" => &["tag"],
        "INSPECT" => &["lock", "cache", "idem", "queue", "limit"],
        name => match &name[..3] {
            "RAT" | "REF" => &["limit"],
            "LOC" => &["lock"],
            "CAC" => &["cache"],
            "IDE" => &["idem"],
            "FEE" => &["feed"],
            "BOA" => &["board"],
            "QUE" => &["queue"],
            "PUB" | "REP" | "CON" => &["topic"],
            _ => &["lock", "cache", "idem", "queue"],
        },
    }
}

/// The arguments of a command that look like our keys.
pub fn keys(command: &Command) -> impl Iterator<Item = &Vec<u8>> {
    command.iter().skip(1).filter(|word| word.contains(&b':'))
}

/// The latest token, id, receipt or cursor that the server gave out for each key.
#[derive(Default)]
pub struct Learned(HashMap<(&'static str, Vec<u8>), Vec<u8>>);

impl Learned {
    pub fn learn(&mut self, command: &Command, reply: &Reply) {
        // Where each kind of value is in the reply, as a path of indexes.
        let places: &[(&str, &[usize])] = match &name_of(command)["PATTERN.".len()..] {
            "LOCK" | "LOCKALL" => &[("token", &[0])],
            "CACHEGET" | "IDEMBEGIN" => &[("token", &[2])],
            "CACHEMGET" => &[("token", &[0, 2])],
            "QUEUEPOP" => &[("token", &[0, 2]), ("id", &[0, 0])],
            "QUEUEPOPANY" => &[("token", &[1, 0, 2])],
            "QUEUEPUSH" => &[("id", &[])],
            "CONSUME" => &[("id", &[1, 0, 0])],
            "RATELIMIT" | "RATELIMITALL" => &[("receipt", &[5])],
            "FEEDREAD" | "FEEDMERGE" | "QUEUELIST" => &[("cursor", &[0])],
            _ => &[],
        };
        for &(kind, path) in places {
            let found = path.iter().try_fold(reply, |reply, &index| match reply {
                Reply::Array(items) => items.get(index),
                _ => None,
            });
            if let Some(Reply::Bytes(value)) = found {
                self.0.extend(keys(command).map(|key| ((kind, key.clone()), value.clone())));
            }
        }
    }
}

impl Traffic {
    /// Mostly the latest value of this kind for the command's first key, and otherwise one of `others`.
    fn recall(&mut self, kind: &'static str, command: &Command, others: &[&str]) -> Vec<u8> {
        let latest = keys(command).next().and_then(|key| self.learned.0.get(&(kind, key.clone()))).cloned();
        latest.filter(|_| self.rng.random_bool(0.7)).unwrap_or_else(|| self.pick(others))
    }

    fn key(&mut self, families: &[&str]) -> Vec<u8> {
        [self.tag.into(), self.pick(families), format!(":{}", self.rng.random_range(0..self.keys)).into()].concat()
    }

    /// The value that comes next in `command`.
    pub(super) fn value(&mut self, argument: &Argument, command: &Command) -> Vec<u8> {
        let name = name_of(command);
        let is_on_topic = families(&name) == ["topic"];
        match (argument.token.as_deref().unwrap_or_default(), &argument.name[..], &argument.kind[..]) {
            (_, "tagkey", _) => self.key(&["tag"]),
            (_, _, "key") => self.key(families(&name)),
            ("WAIT", ..) => self.wait.into(),
            ("CRON", ..) => self.pick(&["0 3 * * *", "*/30 * * * 1-5", "0 0 29 2 *"]),
            ("ZONE", ..) => self.pick(&["UTC", "Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe"]),
            ("RECEIPT", ..) => self.recall("receipt", command, &["0"]),
            ("CURSOR", ..) => self.recall("cursor", command, &["43200000000000006d"]),
            (_, "window", _) if self.by_calendar => self.pick(&["1d", "1w", "1mo"]),
            (_, "ttl" | "window" | "duration", _) => self.pick(self.durations),
            (_, "stamp", _) => ((now_ms() - self.rng.random_range(0..9000)) * 1000).to_string().into(),
            (_, "lastid" | "id", _) if is_on_topic => self.recall("id", command, &["0-1", "5-1"]),
            ("", "id", _) => self.recall("id", command, &["a", "b", "c", "d"]),
            (_, "token", _) => self.recall("token", command, &["a", "b", "\0"]),
            (_, "group" | "sequence", _) => self.pick(&["g", "h"]),
            (_, _, "integer") => self.pick(&["1", "1", "2", "3", "7", "40", "100"]),
            (_, _, "double") => self.pick(&["1", "2", "2", "-0.5", "1e10"]),
            _ => self.pick(&["a", "b", "c", "d", "e", "f", "17", "%s\r\n\0\u{e9}"]),
        }
    }
}
