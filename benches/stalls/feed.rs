//! The slowest calls of feeds.

use super::Stalls;

pub fn run(stalls: &mut Stalls) {
    let feeds: String = (0..10_000).map(|feed| format!("feed:{feed} ")).collect();
    let pushes = (0..10).map(|post| format!("PATTERN.FEEDFANOUT 10000 {feeds} 5 post:{post}"));
    stalls.case("fan-out to 10,000 feeds", |client| client.all(pushes));
}
