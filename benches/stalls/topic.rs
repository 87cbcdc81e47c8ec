//! The slowest calls of topics.

use super::Stalls;
use crate::rig::repeat;

pub fn run(stalls: &mut Stalls) {
    repeat(&mut stalls.client, 100_000, "redis.call('XADD', 'k', '*', 'message', n)");
    stalls.case("consuming 1,000 messages a call", |client| client.all(["PATTERN.CONSUME k g c COUNT 1000"; 100]));
    stalls.case("a trim under 100,000 pending messages", |client| {
        client.all(["PATTERN.PUBLISH k 1 last"].into_iter().chain(["PATTERN.CONSUME k g c"; 10]))
    });
}
