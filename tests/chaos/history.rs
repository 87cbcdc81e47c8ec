//! What the clients were told, and when. Times are Unix milliseconds.

use std::any::Any;
use std::fmt::Debug;

use crate::TAGS;

#[derive(Debug)]
pub struct Event<Fact> {
    pub tag: &'static str,
    pub sent: i64,
    pub answered: i64,
    /// False for what a client did, which counts even if the server has forgotten its part.
    pub can_be_lost: bool,
    pub fact: Fact,
}

/// Each family has its own type of fact.
pub type AnyEvent = Event<Box<dyn Any + Send>>;

/// From the last moment that a replica was known to have everything, until its primary died.
pub struct LossWindow {
    pub tags: Vec<&'static str>,
    pub from: i64,
    pub to: i64,
}

/// Takes the events of one tag. Returns how many cases it checked, and those that broke the promise.
pub type Check<Fact> = fn(&[Event<&Fact>]) -> (usize, Vec<String>);

pub fn described(cases: impl Iterator<Item = impl Debug>) -> Vec<String> {
    cases.map(|case| format!("{case:?}")).collect()
}

pub struct History {
    pub events: Vec<AnyEvent>,
    pub loss_windows: Vec<LossWindow>,
}

impl History {
    /// Checks a promise that holds unless a failover lost the writes that it rests on.
    pub fn assert_kept<Fact: Any>(&self, promise: &str, check: Check<Fact>) {
        self.assert_among(promise, check, |event| !self.is_at_risk(event));
        let excused: usize = TAGS.iter().map(|tag| check(&self.select(|event| event.tag == *tag)).1.len()).sum();
        println!("{promise}: kept, but for {excused} cases in the loss windows");
    }

    /// Checks a promise that holds even when writes are lost.
    pub fn assert_always_kept<Fact: Any>(&self, promise: &str, check: Check<Fact>) {
        self.assert_among(promise, check, |_| true);
        println!("{promise}: kept");
    }

    fn assert_among<Fact: Any>(&self, promise: &str, check: Check<Fact>, counts: impl Fn(&AnyEvent) -> bool) {
        for tag in TAGS {
            let (checked, broken) = check(&self.select(|event| event.tag == tag && counts(event)));
            assert!(checked > 5, "{tag}: too little traffic to check {promise}");
            assert_eq!(broken, [""; 0], "{tag}: {promise}");
        }
    }

    fn select<Fact: Any>(&self, is_wanted: impl Fn(&AnyEvent) -> bool) -> Vec<Event<&Fact>> {
        let wanted = self.events.iter().filter(|event| is_wanted(event));
        let typed = wanted.filter_map(|&Event { tag, sent, answered, can_be_lost, ref fact }| {
            Some(Event { tag, sent, answered, can_be_lost, fact: fact.downcast_ref()? })
        });
        typed.collect()
    }

    fn is_at_risk(&self, event: &AnyEvent) -> bool {
        let overlaps = |window: &LossWindow| {
            window.tags.contains(&event.tag) && event.answered >= window.from && event.sent <= window.to
        };
        event.can_be_lost && self.loss_windows.iter().any(overlaps)
    }
}
