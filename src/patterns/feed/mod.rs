//! Feeds: sorted sets whose scores are stamps.

mod cursor;
mod merge;
mod page;
mod push;
#[cfg(test)]
mod tests;

pub use self::cursor::Cursor;
pub use self::merge::{Feeds, merge};
pub use self::page::{Page, Query, page};
pub use self::push::Push;
use super::scored::{End, Scored};
use super::time::{MINUTE, Span, Stamp};

/// Scores below this are in seconds or milliseconds: as microseconds it is early 1973.
pub const MIN_STAMP: Stamp = Stamp(100_000_000_000_000);
/// How far ahead of the server a client's clock may be.
const LEEWAY: Span = MINUTE;

#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// The set has this score, which is in another unit, so its members would look ancient.
    NotStamps(f64),
    /// This option's stamp is ahead of both the clock and the feed.
    Ahead(&'static str, Stamp),
    /// The highest score is infinite.
    NothingAbove,
}

fn require_stamps(feed: &mut impl Scored) -> Result<(), Refusal> {
    let lowest = feed.end(End::Low).map(|row| row.score);
    lowest.filter(|&score| score < MIN_STAMP.0 as f64).map_or(Ok(()), |score| Err(Refusal::NotStamps(score)))
}

/// The oldest score that is no older than `max_age`.
fn oldest_within(max_age: Span, now: Stamp) -> f64 {
    (now - max_age).0 as f64
}

fn is_ahead(stamp: Stamp, of: f64) -> bool {
    (stamp - LEEWAY).0 as f64 > of
}
