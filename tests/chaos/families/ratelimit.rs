//! No window admits more than its limit.

use super::Family;
use crate::history::{Event, History, described};
use crate::worker::Worker;

pub const FAMILY: Family = Family { workers: &[spend, spend], drain: |_| (), check };

const LIMIT: usize = 10;
const WINDOW: i64 = 500;

#[derive(Debug)]
struct Admitted;

fn spend(worker: &mut Worker) {
    let tag = worker.next_tag();
    if worker.call(format!("PATTERN.RATELIMIT {tag}limit {LIMIT} {WINDOW}ms")).is_some_and(|verdict| verdict[0] == "1")
    {
        worker.record(Admitted);
    }
}

fn check(history: &History) {
    history.assert_kept("the limit", over_the_limit);
}

fn over_the_limit(admitted: &[Event<&Admitted>]) -> (usize, Vec<String>) {
    let within =
        |from: i64| admitted.iter().filter(|event| event.sent >= from && event.answered < from + WINDOW - 1).count();
    (admitted.len(), described(admitted.iter().filter(|event| within(event.sent) > LIMIT)))
}
