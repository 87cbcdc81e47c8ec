//! The slowest calls of the cache.

use super::{MILLION, Stalls};
use crate::rig::repeat;

pub fn run(stalls: &mut Stalls) {
    let store = format!("PATTERN.CACHESET k {} 1h", "v".repeat(1_000_000));
    stalls.case("caching and reading 1 MB", |client| client.all([&store, "PATTERN.CACHEGET k"]));

    let page = format!("PATTERN.CACHEMGET 1000 {}", (0..1000).map(|n| format!("page:{n} ")).collect::<String>());
    stalls.case("leasing a page of 1,000 keys", |client| client.run(&page).ok());

    for (label, entries) in [("one entry", 1), ("a million entries", MILLION)] {
        repeat(
            &mut stalls.client,
            entries,
            "redis.call('PATTERN.CACHESET', 'entry:' .. n, 'v', '1h', 'TAGS', 1, 'tag')",
        );
        stalls.case(&format!("invalidating the tag of {label}"), |client| client.run("PATTERN.CACHEDELTAG tag").ok());
    }
}
