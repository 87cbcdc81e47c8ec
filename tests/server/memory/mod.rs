//! What values take, who gets the memory of a full server, and when keys end.

mod evicting;
mod footprint;
mod full;
mod giving_way;
mod soak;

use kit::Client;

/// A call of each pattern that creates a key. Those that eviction would break come first.
const CREATE: [&str; 8] = [
    "PATTERN.LOCK new:1 30",
    "PATTERN.IDEMBEGIN new:2",
    "PATTERN.QUEUEPUSH new:3 job",
    "PATTERN.RATELIMIT new:4 5 60",
    "PATTERN.CACHEGET new:5",
    "PATTERN.FEEDPUSH new:6 5 m",
    "PATTERN.BOARDADD new:7 1 m",
    "PATTERN.PUBLISH new:8 5 m",
];

/// Stores entries of `size` bytes, and returns how many were kept.
fn fill_cache(c: &mut Client, keys: std::ops::Range<usize>, size: usize) -> usize {
    let value = "v".repeat(size);
    let replies = keys
        .collect::<Vec<_>>()
        .chunks(50)
        .flat_map(|keys| c.all(keys.iter().map(|n| format!("PATTERN.CACHESET cache:{n} {value} 1h"))))
        .collect::<Vec<_>>();
    replies.iter().filter(|stored| **stored == "1").count()
}
