//! Stream ids, chosen so that two of them show whether anything lay between.
//!
//! The server restarts an id's sequence number in each millisecond. Ours go on counting, so a trim,
//! which leaves no other trace, leaves a jump. A count starts at the clock in microseconds. That sets
//! it apart from the server's small numbers, and from any earlier count under the same key.

use smallvec::SmallVec;

use crate::patterns::time::{MAX_INTEGER, Stamp};

/// No count starts below this: as microseconds it is early 1973.
const LOWEST_COUNT: u64 = 100_000_000_000_000;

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

    /// Whether the stream that starts with this id began after `moment`. A count starts at the clock, and
    /// then falls behind it.
    pub(super) fn began_after(self, moment: Stamp) -> bool {
        if self.is_counted() { self.seq >= moment.0 } else { self.ms > moment.time().0 }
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

    /// The id for a message that follows this one, which must be the last that its stream was given.
    pub fn successor(self, now: Stamp) -> Option<Self> {
        match now.time().0 {
            ms if ms <= self.ms => self.next(),
            ms if self.is_counted() => Some(Self { ms, seq: self.seq + 1 }),
            ms => Some(Self { ms, seq: now.0 }),
        }
    }

    /// Whether the stream certainly had no entry between this and `later`.
    pub fn is_just_before(self, later: Self) -> bool {
        self.seq.checked_add(1) == Some(later.seq) && (self.ms == later.ms || (self.ms < later.ms && self.is_counted()))
    }

    pub(super) fn is_counted(self) -> bool {
        (LOWEST_COUNT..MAX_INTEGER).contains(&self.seq)
    }
}
