//! No job is lost, and a sequence's jobs run one at a time and in order.

use kit::{Reply, now_ms, until};
use rand::RngExt;

use super::Family;
use crate::delivery::{Delivery, lost};
use crate::history::{Event, History, described};
use crate::worker::Worker;

/// One producer, so that its order of push is the sequences' order.
pub const FAMILY: Family = Family { workers: &[produce, work, work], drain, check };

const LEASE: i64 = 200;
const SEQUENCES: u32 = 8;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Job(String);

/// A worker had a job of a sequence from its answer until this time at least.
#[derive(Debug)]
struct Run {
    sequence: u32,
    position: usize,
    until: i64,
}

/// A job of a sequence has the payload `sequence/position/unique`.
fn produce(worker: &mut Worker) {
    let (tag, first, second) = (worker.next_tag(), worker.unique(), worker.unique());
    let (group, sequence) = (worker.rng.random_range(0..3), worker.rng.random_range(0..SEQUENCES));
    let ordered = format!("{sequence}/{}/{first}", worker.events.len());
    let (push, payloads) = match worker.rng.random_range(0..4) {
        0 => (format!("QUEUEPUSH {tag}jobs {first}"), vec![first]),
        1 => (format!("QUEUEPUSHMANY {tag}jobs 2 {first} {second} GROUP {group}"), vec![first, second]),
        2 => (format!("QUEUEPUSH {tag}more {first} ID {first} REPLACE DELAY 5ms"), vec![first]),
        _ => {
            (format!("QUEUEPUSH {tag}jobs {ordered} SEQUENCE {sequence} GROUP {group} PRIORITY {group}"), vec![ordered])
        }
    };
    if worker.call(format!("PATTERN.{push} BACKOFF 0 TRIES 999")).is_some() {
        payloads.into_iter().for_each(|payload| worker.record(Delivery::Sent(Job(payload))));
    }
}

fn work(worker: &mut Worker) {
    worker.next_tag();
    take_jobs(worker, 0.9);
}

/// Finishes each job with this probability, and releases or forgets the rest.
fn take_jobs(worker: &mut Worker, diligence: f64) {
    let (tag, asked) = (worker.tag, now_ms());
    let pop = format!("PATTERN.QUEUEPOPANY 2 {tag}more {tag}jobs COUNT 20 LEASE {LEASE}ms WAIT 10ms");
    let Some(Reply::Array(popped)) = worker.call(pop) else { return };
    let (key, mut endings) = (&popped[0], Vec::new());
    for job in popped[1].items() {
        let (payload, token) = (job[1].text(), &job[2]);
        let ending = if worker.rng.random_bool(diligence) {
            worker.record_deed(Delivery::Handled(Job(payload.clone())));
            Some(format!("PATTERN.QUEUEACK {key} {token}"))
        } else {
            let how = ["UNTRIED", "RETRYAFTER 5ms REASON chaos"].get(worker.rng.random_range(0..3));
            how.map(|how| format!("PATTERN.RELEASE {key} {token} {how}"))
        };
        if let [sequence, position, _] = payload.split('/').collect::<Vec<_>>()[..] {
            let until = (asked + LEASE).min(ending.as_ref().map_or(i64::MAX, |_| now_ms()));
            worker.record(Run { sequence: sequence.parse().unwrap(), position: position.parse().unwrap(), until });
        }
        endings.extend(ending);
    }
    endings.into_iter().for_each(|call| _ = worker.call(call));
}

fn drain(worker: &mut Worker) {
    let tag = worker.tag;
    until("the queues are empty", || {
        loop {
            let handled = worker.events.len();
            take_jobs(worker, 1.0);
            if worker.events.len() == handled {
                break ["jobs", "more"]
                    .iter()
                    .all(|key| worker.call(format!("EXISTS {tag}{key}")).is_some_and(|exists| exists == "0"));
            }
        }
    });
}

fn check(history: &History) {
    history.assert_kept("no lost job", lost::<Job>);
    history.assert_kept("sequences in order", out_of_sequence);
}

/// The pairs in which a later job came while an earlier one was held or had yet to be asked for.
fn out_of_sequence(runs: &[Event<&Run>]) -> (usize, Vec<String>) {
    let pairs = runs.iter().flat_map(|earlier| runs.iter().map(move |later| (earlier, later)));
    let broken = pairs.filter(|(earlier, later)| {
        earlier.fact.sequence == later.fact.sequence
            && earlier.fact.position < later.fact.position
            && later.answered < earlier.fact.until.max(earlier.sent)
    });
    (runs.len(), described(broken))
}
