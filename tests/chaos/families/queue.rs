//! No job is lost.

use kit::until;
use rand::RngExt;

use super::Family;
use crate::delivery::{Delivery, lost};
use crate::history::History;
use crate::worker::Worker;

pub const FAMILY: Family = Family { workers: &[produce, work, work], drain, check };

const LEASE: i64 = 200;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Job(String);

fn produce(worker: &mut Worker) {
    let (tag, payload) = (worker.next_tag(), worker.unique());
    if worker.call(format!("PATTERN.QUEUEPUSH {tag}jobs {payload} BACKOFF 1ms TRIES 999")).is_some() {
        worker.record(Delivery::Sent(Job(payload)));
    }
}

fn work(worker: &mut Worker) {
    worker.next_tag();
    take_jobs(worker, 0.9);
}

/// Finishes each job with this probability, and forgets the rest.
fn take_jobs(worker: &mut Worker, diligence: f64) {
    let tag = worker.tag;
    let Some(jobs) = worker.call(format!("PATTERN.QUEUEPOP {tag}jobs COUNT 20 LEASE {LEASE}ms WAIT 10ms")) else {
        return;
    };
    for job in jobs.items() {
        if worker.rng.random_bool(diligence) {
            worker.record_deed(Delivery::Handled(Job(job[1].text())));
            worker.call(format!("PATTERN.QUEUEACK {tag}jobs {}", job[2]));
        }
    }
}

fn drain(worker: &mut Worker) {
    let tag = worker.tag;
    until("the queue is empty", || {
        let handled = worker.events.len();
        take_jobs(worker, 1.0);
        worker.events.len() == handled && worker.call(format!("EXISTS {tag}jobs")).is_some_and(|exists| exists == "0")
    });
}

fn check(history: &History) {
    history.assert_kept("no lost job", lost::<Job>);
}
