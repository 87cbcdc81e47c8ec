//! A page of one feed.

use super::{Cursor, Refusal, is_ahead, oldest_within, require_stamps};
use crate::patterns::scored::{End, Position, Row, Rows, Scored};
use crate::patterns::time::{Span, Stamp};

/// Past this many members that tie with a cursor, a search by rank is cheaper than walking.
const TIES_WALKED: usize = 48;
/// The most lookups that finding a cursor's place takes: the ties, and a search among 2^64 members.
pub(super) const LONGEST_SEEK: usize = TIES_WALKED + 64;

pub struct Query<'a> {
    pub count: usize,
    /// `High` gives the newest first.
    pub from: End,
    pub cursor: Option<&'a Cursor>,
    pub since: Option<Stamp>,
    pub max_age: Option<Span>,
    pub now: Stamp,
}

pub struct Page<M> {
    pub rows: Rows<M>,
    /// The cursor for the next page, unless this is the last.
    pub next: Option<Vec<u8>>,
}

impl Query<'_> {
    /// The lowest score that is shown.
    fn oldest(&self) -> f64 {
        let since = self.since.map_or(f64::NEG_INFINITY, |since| (since.0 as f64).next_up());
        self.max_age.map_or(since, |max_age| since.max(oldest_within(max_age, self.now)))
    }

    pub(super) fn require_stamps(&self, feed: &mut impl Scored) -> Result<(), Refusal> {
        if self.since.is_some() || self.max_age.is_some() { require_stamps(feed) } else { Ok(()) }
    }

    /// `SINCE`, if it is ahead of the clock and of this feed. A feed that was written while the clock
    /// was ahead stays ahead, and its own stamps are valid.
    pub(super) fn since_ahead_of(&self, feed: &mut impl Scored) -> Option<Stamp> {
        self.since.filter(|&since| {
            is_ahead(since, self.now.0 as f64) && feed.end(End::High).is_none_or(|top| is_ahead(since, top.score))
        })
    }

    /// Up to `count` of the rows that the query shows after `place`, and the lookups spent on finding the first.
    pub(super) fn rows_after<S: Scored>(
        &self,
        feed: &mut S,
        place: Option<Position>,
        count: usize,
    ) -> Result<(Rows<S::Member>, usize), S::Error> {
        let (from, oldest) = (self.from, self.oldest());
        let is_shown = |row: &Row<S::Member>| row.score >= oldest;
        let Some(place) = place.filter(|place| from == End::High || place.0 >= oldest) else {
            let rows = feed.walk(from, from.pick(oldest, f64::INFINITY)).take(count).take_while(is_shown);
            return Ok((rows.collect(), 1));
        };
        let is_after = |row: &Row<S::Member>| from.is_nearer(place, row.position());
        let mut walk = feed.walk(from, place.0);
        for ties in 1..TIES_WALKED {
            match walk.next() {
                Some(row) if !is_after(&row) => {}
                Some(row) => {
                    return Ok(([row].into_iter().chain(walk).take(count).take_while(is_shown).collect(), ties));
                }
                None => return Ok((Rows::new(), ties)),
            }
        }
        drop(walk);
        let (mut low, mut high) = (0, feed.len());
        while low < high {
            let middle = low.midpoint(high);
            if feed.rows_at(from, middle, 1)?.iter().any(is_after) { high = middle } else { low = middle + 1 }
        }
        let rows = feed.rows_at(from, low, count as u64)?;
        Ok((rows.into_iter().take_while(is_shown).collect(), LONGEST_SEEK))
    }
}

impl<M: std::ops::Deref<Target: AsRef<[u8]>>> Page<M> {
    /// The first `count` rows. One more than that shows that there is another page.
    pub(super) fn first_of(mut rows: Rows<M>, count: usize) -> Self {
        let has_more = rows.len() > count;
        rows.truncate(count);
        Self { next: rows.last().filter(|_| has_more).map(|last| Cursor::encode(last.position())), rows }
    }
}

pub fn page<S: Scored, E: From<Refusal> + From<S::Error>>(feed: &mut S, query: &Query) -> Result<Page<S::Member>, E> {
    query.require_stamps(feed)?;
    if let Some(since) = query.since_ahead_of(feed) {
        return Err(Refusal::Ahead("SINCE", since).into());
    }
    let (rows, _) = query.rows_after(feed, query.cursor.map(Cursor::position), query.count + 1)?;
    Ok(Page::first_of(rows, query.count))
}
