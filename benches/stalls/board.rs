//! The slowest calls of boards.

use super::{MILLION, Stalls};
use crate::rig::repeat;

pub fn run(stalls: &mut Stalls) {
    repeat(&mut stalls.client, MILLION, "redis.call('ZADD', 'k', n, n)");
    stalls.case("10,000 rows from a board of a million", |client| {
        client.all(["PATTERN.BOARDREAD k 10000 OFFSET 500000"])
    });
}
