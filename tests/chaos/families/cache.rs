//! A value that was loaded before an invalidation is never served after it.

use kit::{now_ms, until_past};
use rand::RngExt;

use super::Family;
use crate::history::{Event, History, described};
use crate::worker::Worker;

pub const FAMILY: Family = Family { workers: &[read, read, invalidate], drain: |_| (), check };

#[derive(Debug)]
enum Fact {
    /// The pages whose numbers are below this.
    Invalidated { pages: usize },
    /// A value is the time at which its loader had its token.
    Served { page: usize, loaded: i64 },
}

/// Every entry has the one tag. The second is invalidated by that alone.
fn read(worker: &mut Worker) {
    let slot = worker.next_tag();
    let call = format!("PATTERN.CACHEMGET 2 {slot}page:0 {slot}page:1 LEASE 50ms WAIT 20ms");
    let Some(rows) = worker.call(call) else { return };
    let (rows, loaded) = (rows.items().iter().enumerate(), now_ms());
    for (page, row) in rows.clone().filter(|(_, row)| !row[1].is_nil()) {
        worker.record(Fact::Served { page, loaded: row[1].text().parse().unwrap() });
    }
    for (page, row) in rows.filter(|(_, row)| !row[2].is_nil()) {
        until_past(loaded + worker.rng.random_range(0..6));
        let (key, token) = (format!("{slot}page:{page}"), &row[2]);
        let ending = match worker.rng.random_range(0..10) {
            0 => format!("PATTERN.RELEASE {key} {token} RETRYAFTER 5ms"),
            _ => format!("PATTERN.CACHESET {key} {loaded} 20ms FALLBACK 1h TOKEN {token} TAGS 1 {slot}pages"),
        };
        worker.call(ending);
    }
}

fn invalidate(worker: &mut Worker) {
    until_past(now_ms() + 10);
    let (slot, pages) = (worker.next_tag(), worker.rng.random_range(1..=2));
    let call = if pages == 1 { format!("CACHEDEL {slot}page:0") } else { format!("CACHEDELTAG {slot}pages") };
    if worker.call(format!("PATTERN.{call}")).is_some() {
        worker.record(Fact::Invalidated { pages });
    }
}

fn check(history: &History) {
    history.assert_kept("no invalidated value", outdated);
}

fn outdated(events: &[Event<&Fact>]) -> (usize, Vec<String>) {
    let (invalidations, reads): (Vec<_>, Vec<_>) =
        events.iter().partition(|event| matches!(event.fact, Fact::Invalidated { .. }));
    let is_outdated = |read: &&&Event<&Fact>| {
        let &Fact::Served { page, loaded } = read.fact else { return false };
        let mut covering =
            invalidations.iter().filter(|event| matches!(*event.fact, Fact::Invalidated { pages } if page < pages));
        covering.any(|invalidation| loaded < invalidation.sent && invalidation.answered < read.sent)
    };
    (reads.len(), described(reads.iter().filter(is_outdated)))
}
