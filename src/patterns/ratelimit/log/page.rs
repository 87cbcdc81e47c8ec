//! A run of a log's entries, packed into bytes.
//!
//! An entry is a varint of the gap since the entry before, with a second varint when it holds more
//! than one unit.

use smallvec::SmallVec;

use crate::patterns::time::Time;

const PAGE: usize = 512;
/// Two varints.
const LONGEST_ENTRY: usize = 20;

/// A moment, with the units spent through it. The total wraps; only differences mean anything.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub at: Time,
    pub total: u64,
}

/// The first few entries need no allocation of their own.
type Bytes = SmallVec<[u8; 16]>;

#[derive(Clone)]
pub struct Page {
    /// What the entry at `start` is measured from: the entry before it, or where that was until a refund removed it.
    pub before: Mark,
    /// The bytes before this offset have lapsed.
    pub start: usize,
    pub bytes: Bytes,
}

impl Page {
    pub fn after(before: Mark) -> Self {
        Self { before, start: 0, bytes: Bytes::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.start == self.bytes.len()
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() + LONGEST_ENTRY > PAGE && self.start * 2 <= PAGE
    }

    /// The entry at `offset`, which follows `before`, and the offset of the next.
    #[inline]
    pub fn read(&self, offset: usize, before: Mark) -> Option<(Mark, usize)> {
        let (head, rest) = postcard::take_from_bytes::<u64>(self.bytes.get(offset..)?).ok()?;
        let (units, rest) = if head & 1 == 0 { (1, rest) } else { postcard::take_from_bytes(rest).ok()? };
        let entry = Mark { at: Time(before.at.0 + (head >> 1)), total: before.total.wrapping_add(units) };
        Some((entry, self.bytes.len() - rest.len()))
    }

    pub fn entries(&self) -> impl Iterator<Item = Mark> {
        let first = self.read(self.start, self.before);
        std::iter::successors(first, |&(entry, next)| self.read(next, entry)).map(|(entry, _)| entry)
    }

    /// Appends `entry`, which follows `before`.
    #[inline]
    pub fn write(&mut self, before: Mark, entry: Mark) {
        // A small window never leaves its first page, so that page reuses the room of lapsed entries.
        if self.start * 2 > self.bytes.len() && self.bytes.capacity() - self.bytes.len() < LONGEST_ENTRY {
            self.bytes.drain(..self.start);
            self.start = 0;
        }
        encode(before, entry, &mut self.bytes);
    }

    /// Takes `units` out of the entry at `offset`, which follows `before` and has at least that many.
    /// True if that removes the page's last entry.
    pub fn reduce(&mut self, offset: usize, before: Mark, units: u64) -> bool {
        let Some((entry, next)) = self.read(offset, before) else { return false };
        let is_emptied = entry.total.wrapping_sub(before.total) == units;
        // An emptied entry hands its gap to the one after it.
        let Some((kept, end)) = (if is_emptied { self.read(next, entry) } else { Some((entry, next)) }) else {
            self.bytes.truncate(offset);
            return true;
        };
        let mut written = Bytes::new();
        encode(before, Mark { total: kept.total.wrapping_sub(units), ..kept }, &mut written);
        self.bytes.drain(offset..end);
        self.bytes.insert_from_slice(offset, &written);
        if self.bytes.len() * 4 < self.bytes.capacity() {
            self.bytes.shrink_to_fit();
        }
        false
    }
}

#[inline(always)]
fn encode(before: Mark, entry: Mark, bytes: &mut Bytes) {
    let (gap, units) = (entry.at.since(before.at).0, entry.total.wrapping_sub(before.total));
    push_varint(gap << 1 | u64::from(units != 1), bytes);
    if units != 1 {
        push_varint(units, bytes);
    }
}

/// As postcard writes it, without the buffer and the copy.
#[inline(always)]
fn push_varint(mut number: u64, bytes: &mut Bytes) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}
