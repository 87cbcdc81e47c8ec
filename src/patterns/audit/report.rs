//! What an audit found, as JSON or as lines of text. Both are printable ASCII throughout.

use std::cmp::Reverse;

use serde::Serialize;

use super::{BIG_VALUE, Census, MAX_PREFIXES, Totals};

/// A prefix with fewer keys than this is too small to call a leak.
const LEAK_KEYS: u64 = 100;
/// Prefixes named in one finding.
const LEAKS_NAMED: usize = 5;

pub struct ServerFacts {
    pub has_maxmemory: bool,
    pub evicts_any_key: bool,
    pub has_aof: bool,
    pub keys_calls: u64,
}

#[derive(Serialize)]
pub struct Report {
    keys: u64,
    bytes: u64,
    prefixes: Vec<Prefix>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Prefix {
    prefix: String,
    keys: u64,
    bytes: u64,
    no_ttl: u64,
    biggest: String,
}

#[derive(Serialize)]
struct Finding {
    id: &'static str,
    message: String,
}

fn shown(name: &[u8]) -> String {
    name.escape_ascii().to_string()
}

fn size(bytes: u64) -> String {
    match bytes {
        ..1000 => format!("{bytes} B"),
        1000..1_000_000 => format!("{:.1} KB", bytes as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

impl Census {
    pub fn report(&self, top: usize, server: &ServerFacts) -> Report {
        let mut ranked: Vec<(&[u8], &Totals)> =
            self.prefixes.iter().map(|(prefix, totals)| (&prefix[..], totals)).collect();
        ranked.sort_unstable_by_key(|&(prefix, totals)| (Reverse(totals.bytes), prefix));
        let prefixes = ranked.iter().take(top).map(|&(prefix, totals)| Prefix {
            prefix: shown(prefix),
            keys: totals.keys,
            bytes: totals.bytes,
            no_ttl: totals.no_ttl,
            biggest: shown(&totals.biggest),
        });
        Report {
            keys: self.all.keys,
            bytes: self.all.bytes,
            prefixes: prefixes.collect(),
            findings: self.findings(&ranked, server),
        }
    }

    fn findings(&self, ranked: &[(&[u8], &Totals)], server: &ServerFacts) -> Vec<Finding> {
        let leaks = ranked
            .iter()
            .filter(|(_, totals)| totals.no_ttl == totals.keys && totals.keys - totals.queues >= LEAK_KEYS);
        let leaks: Vec<_> = leaks
            .take(LEAKS_NAMED)
            .map(|(prefix, totals)| format!("'{}' ({} keys)", shown(prefix), totals.keys))
            .collect();
        let mut findings = Vec::new();
        let mut find = |applies: bool, id, message: String| findings.extend(applies.then_some(Finding { id, message }));
        find(
            !server.has_maxmemory,
            "no-maxmemory",
            "No maxmemory is set, so the server can grow until the system kills it. Set maxmemory to about two thirds of its RAM.".into(),
        );
        find(
            server.evicts_any_key,
            "eviction-policy",
            "The maxmemory-policy can evict held locks, idempotency records and queues. Set it to volatile-lfu, which spares them and every key with no TTL.".into(),
        );
        find(
            !leaks.is_empty(),
            "never-expires",
            format!(
                "No key expires under {}. Give them a TTL, or make sure that something deletes them.",
                leaks.join(", ")
            ),
        );
        find(
            self.big.keys > 0,
            "big-values",
            format!(
                "Values over {}: {}, the biggest '{}' at {}. Reading one whole delays other clients. Split them, or store them elsewhere.",
                size(BIG_VALUE),
                self.big.keys,
                shown(&self.big.biggest),
                size(self.big.biggest_bytes)
            ),
        );
        find(
            server.keys_calls > 0,
            "keys-command",
            format!(
                "Calls of KEYS so far: {}. Each stalls the server for a whole scan. Use SCAN or PATTERN.AUDIT.",
                server.keys_calls
            ),
        );
        find(
            self.all.queues > 0 && !server.has_aof,
            "queue-not-persisted",
            format!(
                "Queues with no AOF: {}. A restart loses every job since the last snapshot. Set appendonly yes.",
                self.all.queues
            ),
        );
        find(
            self.overflowed,
            "many-prefixes",
            format!(
                "There are over {MAX_PREFIXES} prefixes, so light ones are missing or undercounted. Lower DEPTH, or narrow with MATCH."
            ),
        );
        findings
    }
}

impl Report {
    pub fn lines(&self) -> Vec<String> {
        let width = self.prefixes.iter().map(|row| row.prefix.len()).fold("prefix".len(), usize::max).min(40);
        let row = |prefix: &str, keys: &str, bytes: &str, no_ttl: &str, biggest: &str| {
            format!("{prefix:width$}  {keys:>9}  {bytes:>9}  {no_ttl:>9}  {biggest}")
        };
        let mut lines = vec![format!("Keys: {}, using {}", self.keys, size(self.bytes))];
        lines.extend(self.prefixes.first().map(|_| row("prefix", "keys", "size", "no TTL", "biggest key")));
        for Prefix { prefix, keys, bytes, no_ttl, biggest } in &self.prefixes {
            lines.push(row(prefix, &keys.to_string(), &size(*bytes), &no_ttl.to_string(), biggest));
        }
        lines.push(format!("Findings: {}", self.findings.len()));
        lines.extend(self.findings.iter().map(|Finding { id, message }| format!("[{id}] {message}")));
        lines
    }
}
