//! Cursors that survive changes to the feed.

use crate::patterns::scored::Position;

/// A position in a sorted set. It names no rank, so pushes and removals don't move it.
#[derive(Clone, Debug, PartialEq)]
pub struct Cursor {
    score: f64,
    member: Vec<u8>,
}

impl Cursor {
    /// Hex digits, so that a cursor is safe in a URL.
    pub fn encode((score, member): Position) -> Vec<u8> {
        let mut text = vec![0; 2 * (size_of::<f64>() + member.len())];
        let (head, tail) = text.split_at_mut(2 * size_of::<f64>());
        let written =
            const_hex::encode_to_slice(score.to_be_bytes(), head).and(const_hex::encode_to_slice(member, tail));
        written.expect("a byte is two digits");
        text
    }

    pub fn decode(text: &[u8]) -> Option<Self> {
        let bytes = const_hex::decode(text).ok()?;
        let (score, member) = bytes.split_first_chunk()?;
        let score = f64::from_be_bytes(*score);
        (!score.is_nan()).then(|| Self { score, member: member.into() })
    }

    pub fn position(&self) -> Position<'_> {
        (self.score, &self.member)
    }
}
