//! A request has one result.

use std::collections::HashMap;

use kit::{now_ms, until_past};
use rand::RngExt;

use super::Family;
use crate::history::{Event, History, described};
use crate::worker::Worker;

pub const FAMILY: Family = Family { workers: &[process_once, process_once, process_once], drain: |_| (), check };

/// A commit was accepted, or a result came back.
#[derive(Debug)]
struct Finished {
    request: i64,
    result: String,
}

fn process_once(worker: &mut Worker) {
    let (tag, token, request) = (worker.next_tag(), worker.unique(), now_ms() / 300 - worker.rng.random_range(0..3));
    let Some(begun) = worker.call(format!("PATTERN.IDEMBEGIN {tag}once:{request} LEASE 8ms WAIT 20ms TOKEN {token}"))
    else {
        return;
    };
    if begun[0] == "done" {
        worker.record(Finished { request, result: begun[1].text() });
    } else if begun[0] != "busy" {
        until_past(now_ms() + worker.rng.random_range(0..16));
        if worker
            .call(format!("PATTERN.IDEMCOMMIT {tag}once:{request} {token} {token}"))
            .is_some_and(|accepted| accepted == "1")
        {
            worker.record(Finished { request, result: token });
        }
    }
}

fn check(history: &History) {
    history.assert_kept("one commit", two_results);
}

fn two_results(events: &[Event<&Finished>]) -> (usize, Vec<String>) {
    let mut results = HashMap::new();
    let broken = described(
        events.iter().filter(|Event { fact, .. }| *results.entry(fact.request).or_insert(&fact.result) != &fact.result),
    );
    (results.len(), broken)
}
