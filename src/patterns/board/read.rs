//! A page of a board, with ranks.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::Order;
use crate::patterns::scored::{Position, Rows, Scored};

/// Stepping over this many rows costs about as much as one call to the server.
const ROWS_SKIPPED: u64 = 64;
/// So does reading this many.
const ROWS_READ: usize = 16;

/// Where a page starts.
pub enum Selection<'a, Name: ?Sized> {
    Offset(u64),
    Around(&'a Name),
}

#[derive(Debug, PartialEq)]
pub struct Ranked<M> {
    pub rank: u64,
    pub member: M,
    pub score: f64,
}

type Page<M> = SmallVec<[Ranked<M>; 16]>;

impl Order {
    pub fn page<S: Scored>(
        self,
        board: &mut S,
        selection: &Selection<S::Name>,
        count: u64,
    ) -> Result<Page<S::Member>, S::Error> {
        let offset = match *selection {
            Selection::Offset(offset) => offset,
            Selection::Around(member) if board.score(member).is_none() => return Ok(Page::new()),
            // Centred on the member, and full if it can be.
            Selection::Around(member) => {
                board.offsets(self.best, &[member])?[0].saturating_sub(count / 2).min(board.len().saturating_sub(count))
            }
        };
        let (rows, ahead) = self.rows(board, offset, count)?;
        let (mut previous, mut rank) = (None, ahead + 1);
        let ranked = rows.into_iter().zip(offset + 1..).map(|(row, position)| {
            if self.first_wins || previous.replace(row.score).is_some_and(|previous| previous != row.score) {
                rank = position;
            }
            Ranked { rank, member: row.member, score: self.shown(row.score) }
        });
        Ok(ranked.collect())
    }

    /// The best `count` of those `members` that are on the board, each once.
    pub fn among<'a, S: Scored>(
        self,
        board: &mut S,
        members: impl Iterator<Item = &'a S::Name>,
        count: usize,
    ) -> Result<Vec<Ranked<&'a S::Name>>, S::Error> {
        let found = members.filter_map(|member| Some(((board.score(member)?, member.as_ref()), member)));
        let mut found: Vec<(Position, _)> = found.collect();
        found.sort_unstable_by(|(a, _), (b, _)| {
            self.best.pick(a, b).partial_cmp(self.best.pick(b, a)).unwrap_or(Ordering::Equal)
        });
        found.dedup_by_key(|(position, _)| *position);
        found.truncate(count);

        // Members that share a rank need it looked up once.
        let ties = || found.chunk_by(|(a, _), (b, _)| !self.first_wins && a.0 == b.0);
        let (members, scores): (Vec<_>, Vec<_>) = ties().map(|tie| (tie[0].1, tie[0].0.0)).unzip();
        let ranked = ties().zip(self.ahead_of(board, &members, &scores)?).flat_map(|(tie, ahead)| {
            tie.iter().map(move |&((stored, _), member)| Ranked { rank: ahead + 1, member, score: self.shown(stored) })
        });
        Ok(ranked.collect())
    }

    /// The rows from `offset`, and how many members rank better than the first of them.
    ///
    /// A walk knows no ranks, and whatever does is slow, so this asks for as few ranks as it can.
    fn rows<S: Scored>(self, board: &mut S, offset: u64, count: u64) -> Result<(Rows<S::Member>, u64), S::Error> {
        let best = self.best;
        let walk = |board: &mut S, start, skipped| -> Rows<_> {
            board.walk(best, start).skip(skipped as usize).take(count as usize).collect()
        };
        if offset == 0 {
            return Ok((walk(board, best.limit(), 0), 0));
        }
        if offset <= ROWS_SKIPPED {
            let mut from_the_best = board.walk(best, best.limit());
            let before = from_the_best.nth(offset as usize - 1).map(|row| row.score);
            let rows: Rows<_> = from_the_best.take(count as usize).collect();
            return match rows.first().filter(|first| !self.first_wins && Some(first.score) == before) {
                Some(tied) => board.counts_beyond(best, &[tied.score]).map(|ahead| (rows, ahead[0])),
                None => Ok((rows, offset)),
            };
        }
        let Some(first) = board.rows_at(best, offset, 1)?.pop() else { return Ok((Rows::new(), 0)) };

        let mut from_its_score = board.walk(best, first.score);
        if let Some(ties) = from_its_score.by_ref().take(ROWS_READ).position(|row| row.name() == first.name()) {
            return Ok((
                [first].into_iter().chain(from_its_score).take(count as usize).collect(),
                offset - ties as u64,
            ));
        }
        drop(from_its_score);
        let ahead = board.counts_beyond(best, &[first.score])?[0];
        match offset.saturating_sub(ahead) {
            ties @ ..=ROWS_SKIPPED => Ok((walk(board, first.score, ties), ahead)),
            _ => Ok((board.rows_at(best, offset, count)?, ahead)),
        }
    }
}
