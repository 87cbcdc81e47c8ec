//! No message is lost.

use kit::until;
use rand::RngExt;

use super::Family;
use crate::delivery::{Delivery, lost};
use crate::history::History;
use crate::worker::Worker;

pub const FAMILY: Family = Family { workers: &[produce, work], drain, check };

const LEASE: i64 = 200;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Message(String);

fn produce(worker: &mut Worker) {
    let (tag, payload) = (worker.next_tag(), worker.unique());
    if worker.call(format!("PATTERN.PUBLISH {tag}events 9999999 {payload}")).is_some() {
        worker.record(Delivery::Sent(Message(payload)));
    }
}

fn work(worker: &mut Worker) {
    worker.next_tag();
    take_messages(worker, 0.9);
}

/// Finishes each message with this probability, and forgets the rest.
fn take_messages(worker: &mut Worker, diligence: f64) {
    let tag = worker.tag;
    let Some(batch) = worker.call(format!("PATTERN.CONSUME {tag}events g c COUNT 20 RETRYAFTER {LEASE}ms WAIT 10ms"))
    else {
        return;
    };
    assert_eq!(batch[0], "0");
    for entry in batch[1].items() {
        if worker.rng.random_bool(diligence) {
            worker.record_deed(Delivery::Handled(Message(entry[1][1].text())));
            worker.call(format!("XACK {tag}events g {}", entry[0]));
        }
    }
}

fn drain(worker: &mut Worker) {
    let tag = worker.tag;
    until("the topic is empty", || {
        let handled = worker.events.len();
        take_messages(worker, 1.0);
        worker.events.len() == handled
            && worker.call(format!("XPENDING {tag}events g")).is_some_and(|pending| pending[0] == "0")
    });
}

fn check(history: &History) {
    history.assert_kept("no lost message", lost::<Message>);
}
