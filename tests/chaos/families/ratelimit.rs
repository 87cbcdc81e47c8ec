//! No window admits more than its limit, whether its callers spend, book or take a charge back.

use rand::RngExt;

use super::Family;
use crate::history::{Event, History, described};
use crate::worker::Worker;

pub const FAMILY: Family = Family { workers: &[spend, spend], drain: |_| (), check };

const LIMIT: usize = 10;
const WINDOW: i64 = 500;

/// A caller may act, after sleeping for this long.
#[derive(Debug)]
struct Admitted(i64);

fn spend(worker: &mut Worker) {
    let key = format!("{}limit", worker.next_tag());
    let option = ["", "RESERVE 100ms", "RECEIPT"][worker.rng.random_range(0..3)];
    let verdict = worker.call(format!("PATTERN.RATELIMIT {key} {LIMIT} {WINDOW}ms {option}"));
    let Some(verdict) = verdict.filter(|verdict| verdict[0] == "1") else { return };
    match verdict.items().get(5) {
        Some(receipt) => _ = worker.call(format!("PATTERN.REFUND {key} 1 RECEIPT {}", receipt.text())),
        None => worker.record(Admitted(verdict[2].int())),
    }
}

fn check(history: &History) {
    history.assert_kept("the limit", over_the_limit);
}

fn over_the_limit(admitted: &[Event<&Admitted>]) -> (usize, Vec<String>) {
    let earliest = |event: &Event<&Admitted>| event.sent + event.fact.0;
    let within = |from: i64| {
        admitted
            .iter()
            .filter(|event| earliest(event) >= from && event.answered + event.fact.0 < from + WINDOW - 1)
            .count()
    };
    (admitted.len(), described(admitted.iter().filter(|event| within(earliest(event)) > LIMIT)))
}
