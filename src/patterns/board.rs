//! Leaderboards: which score a member keeps, and ranks that ties share.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Update {
    Best,
    Incr,
    Set,
}

impl Update {
    /// The member's score afterwards, or `None` if that is not a number.
    pub fn score(self, current: Option<f64>, given: f64, low_wins: bool) -> Option<f64> {
        let score = match (self, current) {
            (Self::Best, Some(current)) if low_wins => current.min(given),
            (Self::Best, Some(current)) => current.max(given),
            (Self::Incr, Some(current)) => current + given,
            _ => given,
        };
        // Adding zero turns -0 into 0, which the server's two encodings would print differently.
        (!score.is_nan()).then_some(score + 0.0)
    }
}

/// The ranks of consecutive rows, the first of which is at `offset` and has `first_rank`.
pub fn ranks(scores: impl Iterator<Item = f64>, offset: u64, first_rank: u64) -> impl Iterator<Item = u64> {
    scores.zip(offset + 1..).scan((None, first_rank), |(previous, rank), (score, position)| {
        if previous.replace(score).is_some_and(|previous| previous != score) {
            *rank = position;
        }
        Some(*rank)
    })
}

/// The offset of the page of `count` rows that is centred on `position`, and full if it can be.
pub fn page_around(position: u64, count: u64, size: u64) -> u64 {
    position.saturating_sub(count / 2).min(size.saturating_sub(count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_keeps_the_score_that_the_update_says() {
        use Update::*;
        for (update, current, given, low_wins, kept) in [
            (Best, None, 5.0, false, Some(5.0)),
            (Best, Some(7.0), 5.0, false, Some(7.0)),
            (Best, Some(7.0), 5.0, true, Some(5.0)),
            (Set, Some(7.0), 5.0, false, Some(5.0)),
            (Incr, Some(7.0), 5.0, true, Some(12.0)),
            (Incr, Some(f64::INFINITY), f64::NEG_INFINITY, false, None),
        ] {
            assert_eq!(update.score(current, given, low_wins), kept);
        }
    }

    #[test]
    fn ties_share_a_rank_across_pages() {
        let page = |scores: &[f64], offset, first| ranks(scores.iter().copied(), offset, first).collect::<Vec<_>>();
        assert_eq!(page(&[101.0, 100.0, 100.0, 99.0], 0, 1), [1, 2, 2, 4]);
        assert_eq!(page(&[100.0, 99.0], 2, 2), [2, 4]);
    }

    #[test]
    fn a_page_is_centred_except_at_the_ends() {
        for (position, count, size, offset) in
            [(50, 5, 100, 48), (0, 5, 100, 0), (99, 5, 100, 95), (1, 10, 3, 0), (7, 1, 9, 7)]
        {
            assert_eq!(page_around(position, count, size), offset);
        }
    }
}
