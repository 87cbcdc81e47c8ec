//! Who waits where, and who is tried next. Events and the time go in, and steps come out.
//!
//! A waiter stands in one or more lines, always in the place that its ticket gives it. The first
//! in a line has the turn there, and holds back everyone behind it and every newcomer. A waiter is
//! tried again when it becomes the first in a line, when a line that it leads is woken, or at the
//! time that it asked for. Each try says anew which lines it stands in.
//!
//! Every operation is logarithmic in the number of waiters, for each line that it touches.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::rc::Rc;

use super::lease::TokenId;
use super::time::Time;

/// Names a waiter. Tickets rise in order of arrival.
pub type Ticket = u64;
/// The ticket of a caller who is not waiting.
pub const NEWCOMER: Ticket = Ticket::MAX;
pub type LineName = Rc<[u8]>;

/// What a try that failed is waiting for.
#[derive(Default)]
pub struct Stand {
    pub lines: Vec<LineName>,
    /// When to try again although nothing has changed.
    pub retry_at: Option<Time>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Try the waiter, and then call `stay` or `leave`.
    Try(Ticket),
    /// Its time is up. Answer it, and call `leave`.
    TimeOut(Ticket),
    /// Its line was disbanded. Answer it, and call `leave`.
    Dismiss(Ticket),
    /// The last waiter has left this line.
    Close(LineName),
}

struct Waiter {
    until: Time,
    /// The token that it brought, which it shares with any resend of the same call.
    token: Option<TokenId>,
    stand: Stand,
}

/// Never empty.
#[derive(Default)]
struct Line {
    tickets: BTreeSet<Ticket>,
    tokens: BTreeSet<(TokenId, Ticket)>,
}

pub struct Scheduler {
    waiters: BTreeMap<Ticket, Waiter>,
    lines: BTreeMap<LineName, Line>,
    deadlines: BTreeSet<(Time, Ticket)>,
    retries: BTreeSet<(Time, Ticket)>,
    /// To be tried after the next call of `end_turn`. May repeat, and name waiters who have left.
    woken: Vec<Ticket>,
    /// To be tried now.
    ready: BTreeSet<Ticket>,
    dismissed: BTreeSet<Ticket>,
    closed: Vec<LineName>,
}

impl Scheduler {
    pub const fn new() -> Self {
        Self {
            waiters: BTreeMap::new(),
            lines: BTreeMap::new(),
            deadlines: BTreeSet::new(),
            retries: BTreeSet::new(),
            woken: Vec::new(),
            ready: BTreeSet::new(),
            dismissed: BTreeSet::new(),
            closed: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.waiters.len()
    }

    pub fn line(&self, name: &[u8]) -> impl ExactSizeIterator<Item = &Ticket> {
        static NOBODY: BTreeSet<Ticket> = BTreeSet::new();
        self.lines.get(name).map_or(&NOBODY, |line| &line.tickets).iter()
    }

    /// Whether nobody who came earlier stands in the line.
    pub fn has_turn(&self, name: &[u8], ticket: Ticket) -> bool {
        self.line(name).next().is_none_or(|&first| first >= ticket)
    }

    /// The lines whose names start with `prefix`.
    pub fn lines_under(&self, prefix: &[u8]) -> Vec<LineName> {
        let names = self.lines.range::<[u8], _>((Bound::Included(prefix), Bound::Unbounded)).map(|(name, _)| name);
        names.take_while(|name| name.starts_with(prefix)).cloned().collect()
    }

    pub fn join(&mut self, ticket: Ticket, until: Time, token: Option<TokenId>, stand: Stand) {
        self.waiters.insert(ticket, Waiter { until, token, stand: Stand::default() });
        self.deadlines.insert((until, ticket));
        self.stay(ticket, stand);
    }

    /// The waiter was tried, and goes on waiting. Does nothing for one that is dismissed.
    pub fn stay(&mut self, ticket: Ticket, stand: Stand) {
        if !self.dismissed.contains(&ticket) {
            let promoted = self.restand(ticket, stand);
            self.ready.extend(promoted);
        }
    }

    /// Takes a waiter out of its lines, if it is in any.
    pub fn leave(&mut self, ticket: Ticket, was_served: bool) {
        let Some(Waiter { until, token, stand }) = self.waiters.get(&ticket) else { return };
        self.deadlines.remove(&(*until, ticket));
        // A resend of a call that was served skips the line, as it would if it came now.
        if let Some(token) = token.filter(|_| was_served) {
            let lines = stand.lines.iter().filter_map(|name| self.lines.get(name));
            let resends = lines.flat_map(|line| line.tokens.range((token, 0)..=(token, NEWCOMER)));
            self.ready.extend(resends.filter(|&&(_, other)| other != ticket).take(1).map(|&(_, other)| other));
        }
        let promoted = self.restand(ticket, Stand::default());
        if was_served {
            self.ready.extend(promoted)
        } else {
            self.woken.extend(promoted)
        }
        self.waiters.remove(&ticket);
        self.ready.remove(&ticket);
        self.dismissed.remove(&ticket);
    }

    /// Moves a waiter to other lines. Returns the others who gained or lost a turn by that.
    fn restand(&mut self, ticket: Ticket, mut stand: Stand) -> Vec<Ticket> {
        let Some(waiter) = self.waiters.get_mut(&ticket) else { return Vec::new() };
        stand.lines.sort_unstable();
        stand.lines.dedup();
        let (old, mut affected) = (std::mem::replace(&mut waiter.stand, stand), Vec::new());
        let (new, token) = (&waiter.stand, waiter.token.map(|token| (token, ticket)));
        old.retry_at.inspect(|&at| _ = self.retries.remove(&(at, ticket)));
        self.retries.extend(new.retry_at.map(|at| (at, ticket)));

        for name in new.lines.iter().filter(|name| old.lines.binary_search(name).is_err()) {
            let line = self.lines.entry(Rc::clone(name)).or_default();
            // The waiter who had the turn may be holding back others on the strength of it.
            affected.extend(line.tickets.first().filter(|&&first| first > ticket));
            line.tickets.insert(ticket);
            line.tokens.extend(token);
        }
        for name in old.lines.into_iter().filter(|name| new.lines.binary_search(name).is_err()) {
            let line = self.lines.get_mut(&name).expect("a waiter's lines exist");
            line.tickets.remove(&ticket);
            token.inspect(|token| _ = line.tokens.remove(token));
            match line.tickets.first() {
                Some(&first) => affected.extend((first > ticket).then_some(first)),
                None => self.closed.extend(self.lines.remove(&name).map(|_| name)),
            }
        }
        affected
    }

    /// What the line waits for may have changed. False if there is no such line.
    pub fn wake_line(&mut self, name: &[u8]) -> bool {
        let first = self.line(name).next().copied();
        first.inspect(|&first| self.wake(first)).is_some()
    }

    /// Has one waiter tried again, wherever it stands.
    pub fn wake(&mut self, ticket: Ticket) {
        if self.woken.last() != Some(&ticket) {
            self.woken.push(ticket);
        }
    }

    /// Wakes the waiter only if it has the turn in some line.
    pub fn wake_if_first(&mut self, ticket: Ticket) {
        let lines = self.waiters.get(&ticket).map_or(&[][..], |waiter| &waiter.stand.lines);
        if lines.iter().any(|name| self.has_turn(name, ticket)) {
            self.wake(ticket);
        }
    }

    pub fn wake_all(&mut self) {
        self.woken.extend(self.waiters.keys());
    }

    /// Sends away all who stand in the line. It is gone at once, so a newcomer doesn't wait behind them.
    pub fn disband(&mut self, name: &[u8]) {
        for ticket in self.line(name).copied().collect::<Vec<_>>() {
            let affected = self.restand(ticket, Stand::default());
            self.woken.extend(affected);
            self.dismissed.insert(ticket);
        }
    }

    /// The server is about to drop the clients that it has found disconnected. Until then a woken
    /// waiter is not tried, so that a grant doesn't go to a client that had left before the wake-up.
    pub fn end_turn(&mut self) {
        if !self.woken.is_empty() {
            self.ready.extend(std::mem::take(&mut self.woken));
        }
    }

    /// The next thing to do. With `may_try` false, as while writes are paused, waiters only leave.
    pub fn next(&mut self, now: Time, may_try: bool) -> Option<Step> {
        // Deadlines first: after a stall, a caller who has given up must not be granted anything.
        if let Some(&(_, ticket)) = self.deadlines.first().filter(|&&(until, _)| until <= now) {
            return Some(Step::TimeOut(ticket));
        }
        if let Some(&ticket) = self.dismissed.first() {
            return Some(Step::Dismiss(ticket));
        }
        while let Some(&(_, ticket)) = self.retries.first().filter(|&&(at, _)| at <= now) {
            self.retries.pop_first();
            self.woken.push(ticket);
        }
        while may_try && let Some(ticket) = self.ready.pop_first() {
            if self.waiters.contains_key(&ticket) {
                return Some(Step::Try(ticket));
            }
        }
        self.closed.pop().map(Step::Close)
    }

    /// Whether `next` may have a step now, apart from those that wait for a time or for `end_turn`.
    pub fn has_steps(&self, may_try: bool) -> bool {
        !self.dismissed.is_empty() || !self.closed.is_empty() || (may_try && !self.ready.is_empty())
    }

    /// Whether some waiter is to be tried, once the turn has ended and tries are allowed.
    pub fn has_tries_pending(&self) -> bool {
        !self.woken.is_empty() || !self.ready.is_empty()
    }

    /// The earliest time at which `next` has something new.
    pub fn alarm(&self) -> Option<Time> {
        [&self.deadlines, &self.retries].into_iter().filter_map(|times| Some(times.first()?.0)).min()
    }
}
