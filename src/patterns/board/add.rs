//! The score that a call leaves its member with.

use super::Order;
use crate::patterns::scored::Scored;

/// The largest score when ties go to the first. A double has 20 bits left for the fraction there.
const MAX_WHOLE: f64 = (1_u64 << 32) as f64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Update {
    Best,
    Incr,
    Set,
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    NotANumber,
    /// Ties go to the first, and this score has a fraction or is too large.
    NotWhole(f64),
}

pub struct Add<'a, Name: ?Sized> {
    pub member: &'a Name,
    pub given: f64,
    pub update: Update,
    pub order: Order,
    pub cap: Option<u64>,
}

#[derive(Debug, PartialEq)]
pub struct Plan {
    /// The member's stored score afterwards.
    pub stored: f64,
    /// False if it has that score already, or the cap would cut it at once.
    pub writes: bool,
    pub is_new: bool,
}

impl<Name: AsRef<[u8]> + ?Sized> Add<'_, Name> {
    pub fn plan(&self, board: &mut impl Scored<Name = Name>) -> Result<Plan, Refusal> {
        let Order { best, first_wins } = self.order;
        let current = board.score(self.member);
        let score = self.score(current.map(|stored| self.order.shown(stored)))?;
        if let Some(stored) = current.filter(|&stored| self.order.shown(stored) == score) {
            return Ok(Plan { stored: stored + 0.0, writes: false, is_new: false });
        }
        let stored = if first_wins { self.behind_ties(board, score) } else { score };
        let is_cut = current.is_none()
            && self.cap.is_some_and(|cap| board.len() >= cap)
            && (board.end(best.opposite()))
                .is_some_and(|worst| best.is_nearer(worst.position(), (stored, self.member.as_ref())));
        Ok(Plan { stored, writes: !is_cut, is_new: current.is_none() })
    }

    fn score(&self, current: Option<f64>) -> Result<f64, Refusal> {
        let given = self.given;
        let score = match (self.update, current) {
            (Update::Best, Some(current)) => self.order.best.pick(current.min(given), current.max(given)),
            (Update::Incr, Some(current)) => current + given,
            _ => given,
        };
        if self.order.first_wins {
            // A step may be larger than any score, from one end of the range to the other.
            let largest_given = if self.update == Update::Incr { 2.0 * MAX_WHOLE } else { MAX_WHOLE };
            for (number, largest) in [(given, largest_given), (score, MAX_WHOLE)] {
                if number.abs() > largest || number.fract() != 0.0 {
                    return Err(Refusal::NotWhole(number));
                }
            }
        }
        // Adding zero turns -0 into 0, which the server's two encodings would print differently.
        if score.is_nan() { Err(Refusal::NotANumber) } else { Ok(score + 0.0) }
    }

    /// The stored score that stands for `score`, and is worse than every other that does.
    fn behind_ties(&self, board: &mut impl Scored, score: f64) -> f64 {
        let (best, worse) = (self.order.best, self.order.best.pick(1.0, -1.0));
        // A stored score that is halfway stands for only one of its neighbours.
        let half = score + worse / 2.0;
        let edge = if half.round() == score { half } else { best.pick(half.next_down(), half.next_up()) };
        let last = board.walk(best.opposite(), edge).next().map(|row| row.score);
        let Some(last) = last.filter(|&last| !best.is_nearer(last, score)) else { return score };
        // The smallest step that every double within a half of this score can take.
        let step = (score.abs() + 1.0).next_up() - (score.abs() + 1.0);
        Some(last + worse * step).filter(|&next| best.is_nearer(next, half)).unwrap_or(last)
    }
}
