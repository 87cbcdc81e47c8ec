//! Searches a group's pending list for overdue messages, a bounded amount per call.
//!
//! The list is in order of id, not of delivery, so only a whole lap shows that nothing is overdue.
//! Every call looks at the head. A longer list is walked a page per call, and then left alone until
//! something in it can be due.

use super::{Group, Id, Pending};
use crate::patterns::time::{Span, Time};

/// How many messages a page has beyond the call's `COUNT`.
const LOOKAHEAD: usize = 256;
/// How soon a waiter goes on with work that is done a page at a time.
pub(super) const PAGE_PAUSE: Span = Span(10);
/// How long a lap is trusted, since `XNACK` and `XCLAIM` can make a message overdue at any time.
const LAP_TRUSTED: Span = Span(250);

#[derive(Clone, Copy, Default)]
pub(super) enum Lap {
    #[default]
    None,
    /// The search goes on from `next`.
    Running { next: Id, oldest: Time },
    /// Nothing that is pending was delivered before `oldest`.
    Finished { at: Time, oldest: Time },
}

/// What makes a message overdue for one caller, and how many it takes.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub count: usize,
    pub retry_after: Span,
    pub tries: Option<u64>,
}

pub(super) struct Search {
    terms: Terms,
    now: Time,
    pub retry: Vec<Pending>,
    pub dead: Vec<Pending>,
    /// The earliest delivery of a message that is not overdue.
    oldest: Option<Time>,
    /// When the lap has more to do.
    resume: Option<Time>,
}

impl Search {
    pub fn new(terms: Terms, now: Time) -> Self {
        Self { terms, now, retry: Vec::new(), dead: Vec::new(), oldest: None, resume: None }
    }

    /// When a search could next find something among what is pending now.
    pub fn again_at(&self) -> Option<Time> {
        self.oldest.map(|oldest| oldest + self.terms.retry_after).into_iter().chain(self.resume).min()
    }

    /// Sorts a page that was to have `size` messages. Returns where to go on, unless the list has ended.
    pub fn sort(&mut self, page: &[Pending], size: usize) -> Option<Id> {
        let Terms { count, retry_after, tries } = self.terms;
        for &message in page {
            if message.idle < retry_after {
                let delivered = self.now - message.idle;
                self.oldest = Some(self.oldest.map_or(delivered, |oldest| oldest.min(delivered)));
            } else if tries.is_some_and(|tries| message.deliveries >= tries) {
                self.dead.push(message);
            } else if self.retry.len() < count {
                self.retry.push(message);
            } else {
                return Some(message.id);
            }
        }
        page.last().filter(|_| page.len() == size)?.id.next()
    }

    /// Takes the lap one page further, if that can find anything.
    pub fn go_on<G: Group>(&mut self, group: &mut G, lap: &mut Lap, after_head: Id) -> Result<(), G::Error> {
        let (size, retry_after) = (self.terms.count + LOOKAHEAD, self.terms.retry_after);
        let (from, oldest) = match *lap {
            Lap::Running { next, oldest } => (next.max(after_head), oldest),
            Lap::Finished { at, oldest } if (at..(at + LAP_TRUSTED).min(oldest + retry_after)).contains(&self.now) => {
                self.resume = Some((at + LAP_TRUSTED).min(oldest + retry_after));
                return Ok(());
            }
            _ => (after_head, self.now),
        };
        let rest = self.sort(&group.pending(from, Id::MAX, size)?.unwrap_or_default(), size);
        let oldest = self.oldest.map_or(oldest, |seen| seen.min(oldest));
        (*lap, self.resume) = match rest {
            Some(next) => (Lap::Running { next, oldest }, Some(self.now + PAGE_PAUSE)),
            None => (Lap::Finished { at: self.now, oldest }, Some(oldest + retry_after)),
        };
        Ok(())
    }
}
