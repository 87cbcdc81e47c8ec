//! Stream ids, chosen so that two of them show whether anything lay between.
//!
//! A trim leaves no trace in a stream. So the first message of a millisecond has a hash of the id before
//! it as its sequence number, where the server would put 0. Later ones in that millisecond count up by
//! one, as the server's do.

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use crate::patterns::time::Time;

/// Hashes start here, far above the server's own sequence numbers. They have 15 digits, and fit a double.
const LOWEST_LINK: u64 = 100_000_000_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub ms: u64,
    pub seq: u64,
}

impl Id {
    /// Before every entry.
    pub const ZERO: Self = Self { ms: 0, seq: 0 };
    pub const MAX: Self = Self { ms: u64::MAX, seq: u64::MAX };

    /// Reads `ms-seq`, or `ms` alone.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?;
        let (ms, seq) = text.split_once('-').unwrap_or((text, "0"));
        Some(Self { ms: ms.parse().ok()?, seq: seq.parse().ok()? })
    }

    pub fn text(self) -> SmallVec<[u8; 48]> {
        let mut text = SmallVec::new();
        text.extend_from_slice(itoa::Buffer::new().format(self.ms).as_bytes());
        text.push(b'-');
        text.extend_from_slice(itoa::Buffer::new().format(self.seq).as_bytes());
        text
    }

    pub fn next(self) -> Option<Self> {
        self.number().checked_add(1).map(Self::numbered)
    }

    pub fn previous(self) -> Option<Self> {
        self.number().checked_sub(1).map(Self::numbered)
    }

    fn number(self) -> u128 {
        u128::from(self.ms) << 64 | u128::from(self.seq)
    }

    fn numbered(number: u128) -> Self {
        Self { ms: (number >> 64) as u64, seq: number as u64 }
    }

    /// The id for a message that follows this one.
    pub(super) fn successor(self, now: Time) -> Option<Self> {
        if now.0 <= self.ms { self.next() } else { Some(Self { ms: now.0, seq: self.link() }) }
    }

    /// Whether no entry was added between this and `later`.
    pub(super) fn is_just_before(self, later: Self) -> bool {
        self.next() == Some(later) || (self.ms < later.ms && later.seq == self.link())
    }

    /// Whether this id can say what came before it.
    pub(super) fn is_linked(self) -> bool {
        self.seq >= LOWEST_LINK
    }

    /// Stored streams rely on this, so it must never change.
    fn link(self) -> u64 {
        LOWEST_LINK + (xxh3_64(&self.number().to_le_bytes()) >> 15)
    }
}
