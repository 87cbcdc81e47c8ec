//! Checks the promises against what the clients were told. Times are Unix milliseconds.

use std::collections::{HashMap, HashSet};

use crate::TAGS;

pub const LIMIT: usize = 10;
pub const WINDOW: i64 = 500;

#[derive(Debug)]
pub enum Fact {
    /// The client held the lock from its answer until this time at least.
    Held {
        fence: i64,
        until: i64,
    },
    Admitted,
    /// A commit was accepted, or a result came back.
    Result {
        request: i64,
        result: String,
    },
    Sent(String),
    Handled(String),
}

#[derive(Debug)]
pub struct Event {
    pub tag: &'static str,
    pub sent: i64,
    pub answered: i64,
    pub fact: Fact,
}

/// From the last moment that a replica was known to have everything, until its primary died.
pub struct LossWindow {
    pub tags: Vec<&'static str>,
    pub from: i64,
    pub to: i64,
}

pub fn check(events: &[Event], windows: &[LossWindow]) {
    let is_at_risk = |event: &Event| {
        windows
            .iter()
            .any(|window| window.tags.contains(&event.tag) && event.answered >= window.from && event.sent <= window.to)
    };
    let (mut excused, at_risk) = (0, events.iter().filter(|event| is_at_risk(event)).count());
    for tag in TAGS {
        let all: Vec<_> = events.iter().filter(|event| event.tag == tag).collect();
        // What a client did with a job counts whether or not the server remembers handing it out.
        let safe: Vec<_> =
            all.iter().copied().filter(|event| !is_at_risk(event) || matches!(event.fact, Fact::Handled(_))).collect();
        assert_eq!(fences_that_fell(&all), [""; 0]);
        for (promise, check) in CHECKS {
            let (checked, broken) = check(&safe);
            assert!(checked > 5, "{tag}: too little traffic to check {promise}");
            assert_eq!(broken, [""; 0], "{tag}: {promise}");
            excused += check(&all).1.len();
        }
    }
    let lengths: Vec<_> = windows.iter().map(|window| window.to - window.from).collect();
    println!(
        "{} events. {at_risk} were in the loss windows ({lengths:?} ms), and {excused} of those broke a promise.",
        events.len()
    );
}

/// Each returns how many cases it checked, and those that broke the promise.
type Check = fn(&[&Event]) -> (usize, Vec<String>);
const CHECKS: [(&str, Check); 4] = [
    ("one holder", two_holders),
    ("the limit", over_the_limit),
    ("one commit", two_results),
    ("no lost job", lost_jobs),
];

/// In order of fence: the event, its fence, and the end of its hold.
fn holds<'a>(events: &[&'a Event]) -> Vec<(&'a Event, i64, i64)> {
    let held = |event: &&'a Event| {
        if let Fact::Held { fence, until } = event.fact { Some((*event, fence, until)) } else { None }
    };
    let mut holds: Vec<_> = events.iter().filter_map(held).collect();
    holds.sort_by_key(|&(_, fence, _)| fence);
    holds
}

fn fences_that_fell(events: &[&Event]) -> Vec<String> {
    let holds = holds(events);
    let fell = holds.windows(2).filter(|pair| pair[0].1 == pair[1].1 || pair[1].0.answered < pair[0].0.sent);
    fell.map(|pair| format!("{pair:?}")).collect()
}

fn two_holders(events: &[&Event]) -> (usize, Vec<String>) {
    let holds = holds(events);
    (
        holds.len(),
        holds.windows(2).filter(|pair| pair[1].0.answered < pair[0].2).map(|pair| format!("{pair:?}")).collect(),
    )
}

fn over_the_limit(events: &[&Event]) -> (usize, Vec<String>) {
    let admitted: Vec<_> = events.iter().filter(|event| matches!(event.fact, Fact::Admitted)).collect();
    let within =
        |from: i64| admitted.iter().filter(|event| event.sent >= from && event.answered < from + WINDOW - 1).count();
    (
        admitted.len(),
        admitted.iter().filter(|event| within(event.sent) > LIMIT).map(|event| format!("{event:?}")).collect(),
    )
}

fn two_results(events: &[&Event]) -> (usize, Vec<String>) {
    let (mut results, mut broken) = (HashMap::new(), Vec::new());
    for event in events {
        if let Fact::Result { request, result } = &event.fact
            && *results.entry(request).or_insert(result) != result
        {
            broken.push(format!("{event:?}"));
        }
    }
    (results.len(), broken)
}

fn lost_jobs(events: &[&Event]) -> (usize, Vec<String>) {
    let handled: HashSet<_> =
        events.iter().filter_map(|event| if let Fact::Handled(job) = &event.fact { Some(job) } else { None }).collect();
    let lost = events.iter().filter(|event| matches!(&event.fact, Fact::Sent(job) if !handled.contains(job)));
    (handled.len(), lost.map(|event| format!("{event:?}")).collect())
}
