//! A page of several feeds, read as one.
//!
//! The feeds' rows are merged in order, and a row is shown only if no feed has its member at a newer
//! stamp. That needs no memory of earlier pages, so a cursor is a position, as for one feed.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, HashSet};
use std::ops::Deref;

use super::page::LONGEST_SEEK;
use super::{Cursor, Page, Query, Refusal};
use crate::patterns::scored::{End, Row, Rows, Scored};

/// The most rows and scores that one call reads.
pub const MAX_LOOKUPS: usize = 20_000;
/// The most rows read from a feed at a time. With 100 feeds, their first reads leave room for progress.
const MAX_CHUNK: usize = 64;
/// The fewest rows that are worth opening every feed for, to look for newer stamps.
const MIN_BATCH: usize = 8;

/// Opens one feed at a time, so that the others are closed if it has to call the server.
pub trait Feeds {
    type Set: Scored;
    type Error: From<Refusal> + From<<Self::Set as Scored>::Error>;

    fn count(&self) -> usize;

    fn with<R>(&mut self, feed: usize, read: impl FnOnce(&mut Self::Set) -> R) -> Result<R, Self::Error>;
}

type Member<F> = <<F as Feeds>::Set as Scored>::Member;

/// The rows that were read from one feed and are not yet merged. There is at least one.
struct Chunk<M> {
    /// The next to merge is last.
    rows: Vec<Row<M>>,
    feed: usize,
    from: End,
    /// How many rows to read when these run out, or 0 if the feed has no more.
    refill: usize,
}

impl<M: Deref<Target: AsRef<[u8]>>> Ord for Chunk<M> {
    /// The greatest is the next to merge.
    fn cmp(&self, other: &Self) -> Ordering {
        let order = self.rows.last().zip(other.rows.last()).map_or(Ordering::Equal, |(a, b)| {
            a.score.partial_cmp(&b.score).unwrap_or(Ordering::Equal).then_with(|| a.name().cmp(b.name()))
        });
        self.from.pick(order.reverse(), order)
    }
}

impl<M: Deref<Target: AsRef<[u8]>>> PartialOrd for Chunk<M> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<M: Deref<Target: AsRef<[u8]>>> PartialEq for Chunk<M> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<M: Deref<Target: AsRef<[u8]>>> Eq for Chunk<M> {}

struct Merge<'a, F: Feeds> {
    feeds: &'a mut F,
    query: &'a Query<'a>,
    chunks: BinaryHeap<Chunk<Member<F>>>,
    lookups: usize,
}

pub fn merge<F: Feeds>(feeds: &mut F, query: &Query) -> Result<Page<Member<F>>, F::Error> {
    let count = feeds.count();
    let mut merge = Merge { feeds, query, chunks: BinaryHeap::with_capacity(count), lookups: 0 };
    merge.start()?;
    // From the very top, a member's newest stamp is simply the first that the merge meets.
    let must_look = count > 1 && (query.from == End::Low || query.cursor.is_some());
    let lookups_per_row = if must_look { count } else { 0 };

    let (mut page, mut met) = (Rows::new(), HashSet::with_capacity(query.count + 1));
    let (mut place, mut is_spent) = ((0.0, Vec::new()), false);
    while page.len() <= query.count && !merge.chunks.is_empty() && !is_spent {
        let wanted = (query.count + 1 - page.len()).max(if must_look { MIN_BATCH } else { 1 });
        let mut batch = Vec::with_capacity(wanted);
        while batch.len() < wanted {
            is_spent = merge.lookups + (batch.len() + 1) * lookups_per_row + LONGEST_SEEK + MAX_CHUNK > MAX_LOOKUPS;
            let Some(row) = (if is_spent { None } else { merge.next_row()? }) else { break };
            // Newest first, a member that was met is done with. Oldest first, it may yet be shown.
            let stamp = query.from.pick(row.score + 0.0, 0.0).to_bits();
            place.0 = row.score;
            row.name().clone_into(&mut place.1);
            if met.insert((stamp, row.name().to_vec())) {
                batch.push(row);
            }
        }
        if must_look {
            merge.keep_newest(&mut batch)?;
        }
        page.extend(batch);
    }
    let mut page = Page::first_of(page, query.count);
    if page.next.is_none() && !merge.chunks.is_empty() {
        page.next = Some(Cursor::encode((place.0, &place.1)));
    }
    Ok(page)
}

impl<F: Feeds> Merge<'_, F> {
    /// Checks every feed, and reads its share of the page.
    fn start(&mut self) -> Result<(), F::Error> {
        let (query, count) = (self.query, self.feeds.count());
        let (share, mut ahead) = ((query.count / count.max(1) + 1).min(MAX_CHUNK), query.since);
        for feed in 0..count {
            let read = self.feeds.with(feed, |set| -> Result<_, F::Error> {
                query.require_stamps(set)?;
                ahead = ahead.and_then(|_| query.since_ahead_of(set));
                Ok(query.rows_after(set, query.cursor.map(Cursor::position), share)?)
            })??;
            // The two checks read a row each.
            self.lookups += 2;
            self.add_chunk(feed, share, read);
        }
        ahead.map_or(Ok(()), |since| Err(Refusal::Ahead("SINCE", since).into()))
    }

    fn add_chunk(&mut self, feed: usize, asked: usize, (rows, seek): (Rows<Member<F>>, usize)) {
        self.lookups += seek + rows.len();
        if !rows.is_empty() {
            let refill = if rows.len() < asked { 0 } else { (2 * asked).min(MAX_CHUNK) };
            self.chunks.push(Chunk { rows: rows.into_iter().rev().collect(), feed, from: self.query.from, refill });
        }
    }

    fn next_row(&mut self) -> Result<Option<Row<Member<F>>>, F::Error> {
        let Some(mut chunk) = self.chunks.pop() else { return Ok(None) };
        let row = chunk.rows.pop().expect("a chunk has a row");
        if !chunk.rows.is_empty() {
            self.chunks.push(chunk);
        } else if chunk.refill > 0 {
            let query = self.query;
            let read =
                self.feeds.with(chunk.feed, |set| query.rows_after(set, Some(row.position()), chunk.refill))??;
            self.add_chunk(chunk.feed, chunk.refill, read);
        }
        Ok(Some(row))
    }

    /// Drops the rows whose member some feed has at a newer stamp.
    fn keep_newest(&mut self, rows: &mut Vec<Row<Member<F>>>) -> Result<(), F::Error> {
        for feed in 0..self.feeds.count() {
            if rows.is_empty() {
                break;
            }
            self.lookups += rows.len();
            self.feeds.with(feed, |set| rows.retain(|row| set.score(&row.member).is_none_or(|at| at <= row.score)))?;
        }
        Ok(())
    }
}
