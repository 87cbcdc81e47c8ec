//! A line of waiters in order of arrival. Every operation is logarithmic in its length.

use std::collections::{BTreeMap, BTreeSet};

use super::lease::TokenId;
use super::time::Millis;

/// A place in a line. Tickets rise in order of arrival.
pub type Ticket = u64;

pub struct Place<W> {
    /// When the waiter gives up.
    pub until: Millis,
    /// The token that the waiter brought, which it shares with any resend of the same call.
    pub token: Option<TokenId>,
    pub waiter: W,
}

pub struct Line<W> {
    places: BTreeMap<Ticket, Place<W>>,
    deadlines: BTreeSet<(Millis, Ticket)>,
    tokens: BTreeSet<(TokenId, Ticket)>,
}

impl<W> Default for Line<W> {
    fn default() -> Self {
        Self { places: BTreeMap::new(), deadlines: BTreeSet::new(), tokens: BTreeSet::new() }
    }
}

impl<W> Line<W> {
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Also puts a waiter back where it was.
    pub fn insert(&mut self, ticket: Ticket, place: Place<W>) {
        self.deadlines.insert((place.until, ticket));
        self.tokens.extend(place.token.map(|token| (token, ticket)));
        self.places.insert(ticket, place);
    }

    pub fn remove(&mut self, ticket: Ticket) -> Option<Place<W>> {
        let place = self.places.remove(&ticket)?;
        self.deadlines.remove(&(place.until, ticket));
        if let Some(token) = place.token {
            self.tokens.remove(&(token, ticket));
        }
        Some(place)
    }

    pub fn first(&self) -> Option<Ticket> {
        self.places.first_key_value().map(|(&ticket, _)| ticket)
    }

    pub fn first_with(&self, token: TokenId) -> Option<Ticket> {
        self.tokens.range((token, 0)..=(token, Ticket::MAX)).next().map(|&(_, ticket)| ticket)
    }

    pub fn overdue(&self, now: Millis) -> Option<Ticket> {
        self.deadlines.first().filter(|&&(until, _)| until <= now).map(|&(_, ticket)| ticket)
    }

    pub fn next_deadline(&self) -> Option<Millis> {
        self.deadlines.first().map(|&(until, _)| until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrival_decides_the_order_and_deadlines_decide_who_leaves() {
        let mut line = Line::default();
        for (ticket, until, token) in [(1, 30, None), (2, 10, Some(TokenId(7))), (3, 20, Some(TokenId(7)))] {
            line.insert(ticket, Place { until, token, waiter: () });
        }
        assert_eq!((line.first(), line.next_deadline()), (Some(1), Some(10)));
        assert_eq!((line.overdue(9), line.overdue(10)), (None, Some(2)));

        let head = line.remove(1).unwrap();
        assert_eq!(line.first(), Some(2));
        line.insert(1, head);
        assert_eq!(line.first(), Some(1));

        line.remove(2);
        assert_eq!((line.first_with(TokenId(7)), line.first_with(TokenId(8))), (Some(3), None));
        assert_eq!((line.len(), line.next_deadline()), (2, Some(20)));
    }
}
