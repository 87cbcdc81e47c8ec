//! The slowest calls of the cache.

use super::Stalls;

pub fn run(stalls: &mut Stalls) {
    let store = format!("PATTERN.CACHESET k {} 1h", "v".repeat(1_000_000));
    stalls.case("caching and reading 1 MB", |client| client.all([&store, "PATTERN.CACHEGET k"]));
}
