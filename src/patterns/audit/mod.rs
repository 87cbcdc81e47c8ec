//! What `AUDIT` and `LIST` keep of a walk over all keys, in bounded memory. This file has the totals per prefix.

mod glob;
mod ranking;
mod report;

use std::collections::HashMap;

pub use self::glob::glob_matches;
pub use self::ranking::Ranking;
pub use self::report::ServerFacts;

/// Prefixes tracked at once. When there are more, the lighter half is forgotten.
const MAX_PREFIXES: usize = 2048;
/// Prefixes and key names are cut to this many bytes.
const MAX_NAME: usize = 128;
const BIG_VALUE: u64 = 50_000;

pub struct KeyFacts<'a> {
    pub name: &'a [u8],
    pub bytes: u64,
    pub has_ttl: bool,
    pub is_queue: bool,
}

#[derive(Default)]
struct Totals {
    keys: u64,
    bytes: u64,
    no_ttl: u64,
    /// Queues have no TTL by design.
    queues: u64,
    biggest: Vec<u8>,
    biggest_bytes: u64,
}

impl Totals {
    fn add(&mut self, key: &KeyFacts) {
        self.keys += 1;
        self.bytes = self.bytes.saturating_add(key.bytes);
        self.no_ttl += u64::from(!key.has_ttl);
        self.queues += u64::from(key.is_queue);
        if key.bytes > self.biggest_bytes {
            self.biggest_bytes = key.bytes;
            cut(key.name).clone_into(&mut self.biggest);
        }
    }
}

fn cut(name: &[u8]) -> &[u8] {
    &name[..name.len().min(MAX_NAME)]
}

pub struct Census {
    depth: usize,
    all: Totals,
    big: Totals,
    prefixes: HashMap<Box<[u8]>, Totals>,
    /// Some prefixes were forgotten, so those that came back are undercounted.
    overflowed: bool,
}

impl Census {
    /// `depth` is at least 1.
    pub fn new(depth: usize) -> Self {
        Self { depth, all: Totals::default(), big: Totals::default(), prefixes: HashMap::new(), overflowed: false }
    }

    pub fn add(&mut self, key: &KeyFacts) {
        self.all.add(key);
        if key.bytes > BIG_VALUE && !key.is_queue {
            self.big.add(key);
        }
        let name = cut(key.name);
        let end = (0..name.len()).filter(|&at| name[at] == b':').nth(self.depth - 1);
        let prefix = &name[..end.unwrap_or(name.len())];
        if let Some(totals) = self.prefixes.get_mut(prefix) {
            return totals.add(key);
        }
        if self.prefixes.len() == MAX_PREFIXES {
            self.forget_lighter_half();
        }
        self.prefixes.entry(prefix.into()).or_default().add(key);
    }

    fn forget_lighter_half(&mut self) {
        let mut sizes: Vec<u64> = self.prefixes.values().map(|totals| totals.bytes).collect();
        let median = *sizes.select_nth_unstable(MAX_PREFIXES / 2).1;
        self.prefixes.retain(|_, totals| totals.bytes > median);
        self.overflowed = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heavy_prefixes_survive_a_flood_of_distinct_ones() {
        let mut census = Census::new(1);
        for n in 0..100_000 {
            let name = if n % 10 == 0 { format!("heavy:{n}") } else { format!("only{n}:x") };
            census.add(&KeyFacts { name: name.as_bytes(), bytes: 50, has_ttl: true, is_queue: false });
            assert!(census.prefixes.len() <= MAX_PREFIXES);
        }
        assert_eq!((census.all.keys, census.prefixes[&b"heavy"[..]].keys), (100_000, 10_000));
    }

    #[test]
    fn a_prefix_is_the_first_parts_of_a_name() {
        for (name, depth, prefix) in
            [("a:b:c", 1, "a"), ("a:b:c", 2, "a:b"), ("a:b:c", 9, "a:b:c"), ("a", 1, "a"), (":a", 1, "")]
        {
            let mut census = Census::new(depth);
            census.add(&KeyFacts { name: name.as_bytes(), bytes: 1, has_ttl: true, is_queue: false });
            assert!(census.prefixes.contains_key(prefix.as_bytes()), "{name} at {depth}");
        }
    }

    #[test]
    fn a_pattern_full_of_stars_is_no_trap() {
        assert!(!glob_matches(&[&b"*a".repeat(200)[..], b"b"].concat(), &[b'a'; 1000]));
    }
}
