//! The text that names a charge. It holds all that a refund needs, so the server stores nothing for it.
//!
//! It is not secret or signed: a forged one can do no more than a refund without one.

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::window::CountId;
use crate::patterns::time::Stamp;

/// Well above the text for 64 limits.
const LONGEST_TEXT: usize = 4096;
/// A mark and two varints.
const LONGEST_LINE: usize = 24;

/// What one count was charged.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Line {
    /// A hash of the key's name and the count's id.
    mark: [u8; 4],
    at: Stamp,
    cost: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Receipt(SmallVec<[Line; 1]>);

fn mark(key: &[u8], id: CountId) -> [u8; 4] {
    let seed = (id.window.0 << 2 | id.algo as u64) ^ u64::from(id.phase).rotate_right(23);
    (xxh3_64_with_seed(key, seed) as u32).to_le_bytes()
}

impl Receipt {
    pub(super) fn add(&mut self, key: &[u8], id: CountId, at: Stamp, cost: u64) {
        self.0.push(Line { mark: mark(key, id), at, cost });
    }

    /// When a count was charged, and how much.
    pub(super) fn charge(&self, key: &[u8], id: CountId) -> Option<(Stamp, u64)> {
        let mark = mark(key, id);
        self.0.iter().find(|line| line.mark == mark).map(|line| (line.at, line.cost))
    }

    /// `None` if nothing was charged.
    pub fn text(&self) -> Option<SmallVec<[u8; 160]>> {
        if self.0.is_empty() {
            return None;
        }
        let mut buffer: SmallVec<[u8; 80]> = smallvec![0; 1 + self.0.len() * LONGEST_LINE];
        let bytes = postcard::to_slice(&self.0, &mut buffer).expect("the buffer holds the longest lines");
        let mut text = smallvec![0; 2 * bytes.len()];
        const_hex::encode_to_slice(bytes, &mut text).expect("a byte is two digits");
        Some(text)
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut bytes: SmallVec<[u8; 80]> = smallvec![0; text.len().min(LONGEST_TEXT) / 2];
        const_hex::decode_to_slice(text, &mut bytes).ok()?;
        let (lines, rest) = postcard::take_from_bytes(&bytes).ok()?;
        Some(Self(lines)).filter(|receipt| rest.is_empty() && !receipt.0.is_empty())
    }
}
