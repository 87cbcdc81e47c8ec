//! The promise that queues and topics share: what was sent is handled at least once.

use std::collections::HashSet;
use std::fmt::Debug;
use std::hash::Hash;

use crate::history::{Event, described};

#[derive(Debug)]
pub enum Delivery<Item> {
    Sent(Item),
    Handled(Item),
}

pub fn lost<Item: Debug + Eq + Hash>(events: &[Event<&Delivery<Item>>]) -> (usize, Vec<String>) {
    let handled =
        events.iter().filter_map(|event| if let Delivery::Handled(item) = event.fact { Some(item) } else { None });
    let handled: HashSet<_> = handled.collect();
    let lost = events.iter().filter(|event| matches!(event.fact, Delivery::Sent(item) if !handled.contains(item)));
    (handled.len(), described(lost))
}
