//! The slowest calls of queues.

use kit::{Client, Reply, run};

use super::{MILLION, Stalls};
use crate::rig::repeat;

const HOUR: i64 = 3_600_000;

/// Pops 100,000 jobs, 1,000 a call, and leaves them leased.
fn lease_many(client: &mut Client) {
    client.all(["PATTERN.QUEUEPOP q COUNT 1000 LEASE 1h"; 100]);
}

/// Works through 50,000 jobs, and looks at the queue.
fn work(client: &mut Client) {
    for _ in 0..50 {
        let tokens = client.run("PATTERN.QUEUEPOP q COUNT 1000").column(2);
        let tokens: Vec<_> = tokens.items().iter().map(Reply::text).collect();
        assert_eq!(run!(client, "PATTERN.QUEUEACK q {}", tokens.join(" ")), "1000");
    }
    client.all(["PATTERN.INSPECT q", "PATTERN.QUEUEDEAD q LIST", "PATTERN.QUEUELIST q LEASED COUNT 1000"]);
}

pub fn run(stalls: &mut Stalls) {
    let push = |n: usize| format!("PATTERN.QUEUEPUSH q payload ID job-{n} PRIORITY {} DELAY 1h", n * 7919 % 1000);
    stalls.case("queue growing to a million delayed jobs with ids", |client| client.all((0..MILLION).map(push)));
    stalls.server.step_clock(2 * HOUR);
    stalls.case("all due together, 1,000 a call", work);

    for (name, option) in [("groups", "GROUP"), ("sequences", "SEQUENCE")] {
        stalls.client.all(["DEL q", "PATTERN.QUEUECONFIG q GROUPCONCURRENCY 1"]);
        let push = format!("redis.call('PATTERN.QUEUEPUSH', 'q', 'payload', '{option}', n % 100000)");
        repeat(&mut stalls.client, MILLION, &push);
        stalls.case(&format!("a million jobs in 100,000 {name}, 1,000 a call"), lease_many);
        stalls.server.step_clock(2 * HOUR);
        stalls.case(&format!("all those {name}' leases lapsed together"), work);
    }
}
