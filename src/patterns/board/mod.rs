//! Leaderboards: which score a member keeps, and its rank.

mod add;
mod read;
#[cfg(test)]
mod tests;

pub use self::add::{Add, Refusal, Update};
pub use self::read::{Ranked, Selection};
use super::scored::{Counts, End, Scored};

/// How a board is ordered. The board doesn't store it, so every call says.
#[derive(Clone, Copy, Debug)]
pub struct Order {
    pub best: End,
    /// Whether ties go to whoever came first. Then scores are whole numbers, and the fraction of a
    /// stored score only holds the order of arrival.
    pub first_wins: bool,
}

impl Order {
    /// The score that a stored score stands for.
    pub fn shown(self, stored: f64) -> f64 {
        // Adding zero turns -0 into 0.
        if self.first_wins { stored.round() + 0.0 } else { stored }
    }

    /// The rank of a member that is on the board with this stored score.
    pub fn rank<S: Scored>(self, board: &mut S, member: &S::Name, stored: f64) -> Result<u64, S::Error> {
        Ok(self.ahead_of(board, &[member], &[stored])?[0] + 1)
    }

    /// How many rank better than each of these members, which have these stored scores.
    fn ahead_of<S: Scored>(self, board: &mut S, members: &[&S::Name], stored: &[f64]) -> Result<Counts, S::Error> {
        if self.first_wins { board.offsets(self.best, members) } else { board.counts_beyond(self.best, stored) }
    }
}
