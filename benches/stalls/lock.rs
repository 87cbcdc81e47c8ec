//! The slowest calls of locks.

use super::{MILLION, Stalls};
use crate::rig::repeat;

pub fn run(stalls: &mut Stalls) {
    stalls.client.run("PATTERN.LOCK readers 1h SHARED");
    repeat(&mut stalls.client, MILLION, "redis.call('PATTERN.LOCK', 'readers', 60, 'SHARED', 'OWNER', 'reader')");
    stalls.server.step_clock(60_000);
    stalls.case("shared lock whose million holders lapsed at once", |client| {
        client.all(vec!["PATTERN.LOCK readers 1h SHARED"; 1000])
    });
}
