//! The slowest calls of feeds.

use super::{MILLION, Stalls};
use crate::rig::repeat;

pub fn run(stalls: &mut Stalls) {
    let feeds: String = (0..10_000).map(|feed| format!("feed:{feed} ")).collect();
    let pushes = (0..10).map(|post| format!("PATTERN.FEEDFANOUT 10000 {feeds} 5 post:{post}"));
    stalls.case("fan-out to 10,000 feeds", |client| client.all(pushes));

    repeat(&mut stalls.client, 100_000, "redis.call('ZADD', 'copy:' .. n % 100, n, math.floor(n / 100))");
    let copies: String = (0..100).map(|feed| format!("copy:{feed} ")).collect();
    let merges = ["", "OLDEST"].map(|order| format!("PATTERN.FEEDMERGE 100 {copies} 10000 {order}"));
    stalls.case("merging 100 feeds with the same members", |client| client.all(merges));

    repeat(&mut stalls.client, MILLION, "redis.call('ZADD', 'k', n, n)");
    stalls.case("lowering the cap on a feed of a million", |client| client.all(["PATTERN.FEEDPUSH k 1000 new"]));
}
