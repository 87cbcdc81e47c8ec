//! A lock has one holder at a time, and its fences only rise.

use kit::{Reply, now_ms, until_past};
use rand::RngExt;

use super::Family;
use crate::history::{Event, History, described};
use crate::worker::Worker;

pub const FAMILY: Family = Family { workers: &[lock, lock, lock, lock], drain: |_| (), check };

const LEASE: i64 = 200;

/// The client held the lock from its answer until this time at least.
#[derive(Debug)]
struct Held {
    key: &'static str,
    fence: i64,
    until: i64,
}

/// One lock, or several in any order.
fn lock(worker: &mut Worker) {
    let (tag, token) = (worker.next_tag(), worker.unique());
    let keys = [&["a"][..], &["b"], &["b", "a"], &["c", "a", "b"]][worker.rng.random_range(0..4)];
    let names = keys.iter().map(|key| format!("{tag}lock:{key}")).collect::<Vec<_>>().join(" ");
    let target = if keys.len() == 1 { format!(" {names}") } else { format!("ALL {} {names}", keys.len()) };
    let Some(Reply::Array(grant)) = worker.call(format!("PATTERN.LOCK{target} {LEASE}ms WAIT 300ms TOKEN {token}"))
    else {
        return;
    };
    let (fence, abandons) = (grant[1].int(), worker.rng.random_bool(0.02));
    until_past(now_ms() + 2);
    let until = (fence / 1000 + LEASE).min(if abandons { i64::MAX } else { now_ms() });
    keys.iter().for_each(|key| worker.record(Held { key, fence, until }));
    if !abandons {
        worker.call(format!("PATTERN.RELEASE{target} {token}"));
    }
}

fn check(history: &History) {
    history.assert_always_kept("rising fences", |events| {
        broken_pairs(events, |first, next| first.fact.fence == next.fact.fence || next.answered < first.sent)
    });
    history.assert_kept("one holder", |events| broken_pairs(events, |first, next| next.answered < first.fact.until));
}

/// Compares each hold with the next on its key in order of fence.
fn broken_pairs(events: &[Event<&Held>], is_broken: fn(&Event<&Held>, &Event<&Held>) -> bool) -> (usize, Vec<String>) {
    let mut holds: Vec<_> = events.iter().collect();
    holds.sort_by_key(|event| (event.fact.key, event.fact.fence));
    (
        holds.len(),
        described(holds.windows(2).filter(|pair| pair[0].fact.key == pair[1].fact.key && is_broken(pair[0], pair[1]))),
    )
}
