//! Each family's clients, and the promises that their history must show.

mod board;
mod cache;
mod feed;
mod idempotency;
mod lock;
mod queue;
mod ratelimit;
mod topic;

use crate::history::History;
use crate::worker::Worker;

pub struct Family {
    /// Each is called over and over, on a thread and a connection of its own.
    pub workers: &'static [fn(&mut Worker)],
    /// Runs once for each tag after the faults, to finish what is left.
    pub drain: fn(&mut Worker),
    pub check: fn(&History),
}

/// Every command, on keys of their own. The replicas' digests are the check.
const ANYTHING: Family =
    Family { workers: &[Worker::call_anything, Worker::call_anything], drain: |_| (), check: |_| () };

pub const FAMILIES: [Family; 9] = [
    ratelimit::FAMILY,
    lock::FAMILY,
    idempotency::FAMILY,
    cache::FAMILY,
    feed::FAMILY,
    board::FAMILY,
    queue::FAMILY,
    topic::FAMILY,
    ANYTHING,
];
