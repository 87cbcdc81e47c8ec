//! A value that was loaded before an invalidation is never served after it.

use kit::{now_ms, until_past};
use rand::RngExt;

use super::Family;
use crate::history::{Event, History, described};
use crate::worker::Worker;

pub const FAMILY: Family = Family { workers: &[read, read, invalidate], drain: |_| (), check };

#[derive(Debug)]
enum Fact {
    Invalidated,
    /// A value is the time at which its loader had its token.
    Served {
        loaded: i64,
    },
}

fn read(worker: &mut Worker) {
    let tag = worker.next_tag();
    let Some(answer) = worker.call(format!("PATTERN.CACHEGET {tag}page LEASE 50ms WAIT 20ms")) else { return };
    if answer[0] == "hit" {
        worker.record(Fact::Served { loaded: answer[1].text().parse().unwrap() });
    } else if !answer[2].is_nil() {
        let loaded = now_ms();
        until_past(loaded + worker.rng.random_range(0..6));
        worker.call(format!("PATTERN.CACHESET {tag}page {loaded} 1h TOKEN {}", answer[2]));
    }
}

fn invalidate(worker: &mut Worker) {
    until_past(now_ms() + 10);
    let tag = worker.next_tag();
    if worker.call(format!("PATTERN.CACHEDEL {tag}page")).is_some() {
        worker.record(Fact::Invalidated);
    }
}

fn check(history: &History) {
    history.assert_kept("no invalidated value", outdated);
}

fn outdated(events: &[Event<&Fact>]) -> (usize, Vec<String>) {
    let (invalidations, reads): (Vec<_>, Vec<_>) =
        events.iter().partition(|event| matches!(event.fact, Fact::Invalidated));
    let is_outdated = |read: &&&Event<&Fact>| {
        let &Fact::Served { loaded } = read.fact else { return false };
        invalidations.iter().any(|invalidation| loaded < invalidation.sent && invalidation.answered < read.sent)
    };
    (reads.len(), described(reads.iter().filter(is_outdated)))
}
