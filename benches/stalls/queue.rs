//! The slowest calls of queues.

use kit::{Client, Reply, run};

use super::{MILLION, Stalls};
use crate::rig::repeat;

/// Pops every job, 100 at a time.
fn drain(client: &mut Client, mut each: impl FnMut(&mut Client, &Reply)) {
    for _ in 0..MILLION / 100 {
        let jobs = client.run("PATTERN.QUEUEPOP q COUNT 100 LEASE 1h");
        assert_eq!(jobs.items().len(), 100);
        each(client, &jobs);
    }
}

pub fn run(stalls: &mut Stalls) {
    const HOUR: i64 = 3_600_000;
    let push =
        |n: usize| format!("PATTERN.QUEUEPUSH q payload ID job-{n} PRIORITY {} BACKOFF 1ms DELAY 1h", n * 7919 % 1000);
    stalls.case("queue growing to a million delayed jobs with ids", |client| client.all((0..MILLION).map(push)));
    stalls.server.step_clock(HOUR + 1000);
    stalls.case("inspecting them", |client| client.all(["PATTERN.INSPECT q", "PATTERN.QUEUEDEAD q LIST"]));
    stalls.case("all due together, popping 100 a call", |client| drain(client, |_, _| ()));
    stalls.server.step_clock(HOUR + 1000);
    let acknowledge = |client: &mut Client, jobs: &Reply| {
        let tokens: Vec<_> = jobs.items().iter().map(|job| job[2].text()).collect();
        assert_eq!(run!(client, "PATTERN.QUEUEACK q {}", tokens.join(" ")), "100");
    };
    stalls.case("all leases lapsed, popping and acknowledging 100 a call", |client| drain(client, acknowledge));
    repeat(&mut stalls.client, MILLION, "redis.call('PATTERN.QUEUEPUSH', 'q', 'payload')");
    for count in [1000, 10_000] {
        let pops = vec![format!("PATTERN.QUEUEPOP q COUNT {count}"); 10];
        stalls.case(&format!("a million ready, popping {count} a call"), |client| client.all(&pops));
    }
}
