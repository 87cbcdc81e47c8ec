//! Feeds: stamps, and cursors that survive changes to the feed.

use super::untyped::{MINUTE, Micros, micros};

/// Scores below this are in seconds or milliseconds: as microseconds it is early 1973.
pub const MIN_STAMP: Micros = 100_000_000_000_000;

pub fn latest_stamp(now: Micros) -> Micros {
    now + micros(MINUTE)
}

/// The score that puts a member above `top`, or `None` if nothing is above it.
pub fn score_on_top(top: Option<f64>, now: Micros) -> Option<f64> {
    let Some(top) = top else { return Some(now as f64) };
    // From 2^53 on, adding one no longer changes a double.
    let above = (top.floor() + 1.0).max(top.next_up());
    Some(above.max(now as f64)).filter(|score| score.is_finite())
}

/// A position in a sorted set. It names no rank, so pushes and removals don't move it.
#[derive(Debug, PartialEq)]
pub struct Cursor {
    pub score: f64,
    pub member: Vec<u8>,
}

impl Cursor {
    /// Hex digits, so that a cursor is safe in a URL.
    pub fn encode(score: f64, member: &[u8]) -> Vec<u8> {
        let mut text = vec![0; 2 * (size_of::<f64>() + member.len())];
        let (head, tail) = text.split_at_mut(2 * size_of::<f64>());
        let written = hex::encode_to_slice(score.to_be_bytes(), head).and(hex::encode_to_slice(member, tail));
        written.expect("a byte is two digits");
        text
    }

    pub fn decode(text: &[u8]) -> Option<Self> {
        let bytes = hex::decode(text).ok()?;
        let (score, member) = bytes.split_first_chunk()?;
        let score = f64::from_be_bytes(*score);
        (!score.is_nan()).then(|| Self { score, member: member.into() })
    }

    /// Whether a row comes after the cursor when reading newest first.
    pub fn precedes(&self, score: f64, member: &[u8]) -> bool {
        (score, member) < (self.score, &self.member[..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_push_lands_on_top_whatever_the_clock_says() {
        const NOW: Micros = 1_800_000_000_000_000;
        let now = NOW as f64;
        for (top, score) in [
            (None, Some(now)),
            (Some(now - 1.0), Some(now)),
            (Some(now), Some(now + 1.0)),
            (Some(now + 10_000_000.0), Some(now + 10_000_001.0)),
            (Some(1_700_000_000.5), Some(now)),
            (Some(f64::NEG_INFINITY), Some(now)),
            (Some(1.8e18), Some(1.8e18 + 256.0)),
            (Some(f64::MAX), None),
            (Some(f64::INFINITY), None),
        ] {
            assert_eq!(score_on_top(top, NOW), score, "{top:?}");
        }
    }

    #[test]
    fn cursors_carry_any_position_and_refuse_anything_else() {
        for (score, member) in [(1.5, &b""[..]), (f64::NEG_INFINITY, b"\0\xff")] {
            assert_eq!(Cursor::decode(&Cursor::encode(score, member)), Some(Cursor { score, member: member.into() }));
        }
        for text in ["", "0", "00112233", "zz00000000000000", "7ff8000000000000"] {
            assert_eq!(Cursor::decode(text.as_bytes()), None, "{text}");
        }
    }
}
