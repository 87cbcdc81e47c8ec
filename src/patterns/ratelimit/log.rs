//! The sliding window's record of when units were spent.
//!
//! An entry is one millisecond's spending. It is packed as a varint of the gap since the entry
//! before, with a second varint when it holds more than one unit. Each page starts from absolute
//! values, so any lookup is a binary search over pages and a scan of one.

use smallvec::SmallVec;

use crate::patterns::state::{Mover, spilled_bytes};
use crate::patterns::untyped::Millis;

const PAGE: usize = 512;
/// Two varints.
const LONGEST_ENTRY: usize = 20;

/// An entry, with the units spent through it. The total wraps; only differences mean anything.
#[derive(Clone, Copy, Default)]
struct Mark {
    at: Millis,
    total: u64,
}

#[derive(Clone)]
struct Page {
    /// The entry before the one at `start`.
    before: Mark,
    start: usize,
    bytes: Vec<u8>,
}

impl Page {
    /// The entry at `offset`, which follows `before`, and the offset of the next.
    fn read(&self, offset: usize, before: Mark) -> Option<(Mark, usize)> {
        let (head, rest) = postcard::take_from_bytes::<u64>(self.bytes.get(offset..)?).ok()?;
        let (units, rest) = if head & 1 == 0 { (1, rest) } else { postcard::take_from_bytes(rest).ok()? };
        let entry = Mark { at: before.at + (head >> 1), total: before.total.wrapping_add(units) };
        Some((entry, self.bytes.len() - rest.len()))
    }

    fn write(&mut self, gap: Millis, units: u64) {
        // A small window never leaves its first page, so that page reuses the room of lapsed entries.
        if self.bytes.capacity() - self.bytes.len() < LONGEST_ENTRY && self.start * 2 > self.bytes.len() {
            self.bytes.drain(..self.start);
            self.start = 0;
        }
        let mut entry = [0; LONGEST_ENTRY];
        let written = match units {
            1 => postcard::to_slice(&(gap << 1), &mut entry),
            _ => postcard::to_slice(&(gap << 1 | 1, units), &mut entry),
        };
        self.bytes.extend(written.expect("an entry is two varints at most").iter());
    }
}

struct Found {
    /// The number of pages if the entry is the newest.
    page: usize,
    offset: usize,
    before: Mark,
    entry: Mark,
}

/// Every page has an entry left. The caller keeps times below 2^63 and [`Log::units`] below 2^63.
#[derive(Clone, Default)]
pub struct Log {
    pages: SmallVec<[Page; 1]>,
    /// The time of the oldest entry, so that a call that drops none reads no page.
    oldest: Millis,
    /// The entry before `newest`.
    packed: Mark,
    /// Kept out of the pages, since it grows until its millisecond ends.
    newest: Mark,
    /// The total that no longer counts. After a refund it can fall inside the oldest entry.
    dropped: u64,
}

impl Log {
    /// Units still recorded through `mark`.
    fn units_through(&self, mark: Mark) -> u64 {
        mark.total.wrapping_sub(self.dropped).cast_signed().max(0).cast_unsigned()
    }

    pub fn units(&self) -> u64 {
        self.units_through(self.newest)
    }

    pub fn newest(&self) -> Option<Millis> {
        (self.units() > 0).then_some(self.newest.at)
    }

    /// The first entry that passes `test`, which must go from false to true along the log.
    fn find(&self, test: impl Fn(Mark) -> bool) -> Option<Found> {
        if self.units() == 0 || !test(self.newest) {
            return None;
        }
        let index = match self.pages.get(1) {
            Some(second) if !test(second.before) => self.pages[1..].partition_point(|page| !test(page.before)),
            _ => 0,
        };
        if let Some(page) = self.pages.get(index).filter(|_| test(self.packed)) {
            let (mut offset, mut before) = (page.start, page.before);
            while let Some((entry, next)) = page.read(offset, before) {
                if test(entry) {
                    return Some(Found { page: index, offset, before, entry });
                }
                (offset, before) = (next, entry);
            }
        }
        Some(Found { page: self.pages.len(), offset: 0, before: self.packed, entry: self.newest })
    }

    /// Units spent at `since` or later.
    pub fn units_since(&self, since: Millis) -> u64 {
        if since <= self.oldest {
            return self.units();
        }
        self.find(|entry| entry.at >= since).map_or(0, |found| self.units() - self.units_through(found.before))
    }

    /// The time of the entry that must lapse for at most `units` to remain, if more are recorded.
    pub fn lapse_that_leaves(&self, units: u64) -> Option<Millis> {
        let excess = self.units().saturating_sub(units).max(1);
        self.find(|entry| self.units_through(entry) >= excess).map(|found| found.entry.at)
    }

    /// Time never runs backward in the log: an earlier `at` joins the newest entry.
    pub fn push(&mut self, at: Millis, units: u64) {
        if self.units() == 0 {
            self.packed = self.newest;
            (self.oldest, self.newest.at) = (at, at);
        } else if at > self.newest.at {
            self.pack_newest();
            self.newest.at = at;
        }
        self.newest.total = self.newest.total.wrapping_add(units);
    }

    fn pack_newest(&mut self) {
        if self.pages.is_empty() {
            self.packed.at = self.newest.at;
        }
        if self.pages.last().is_none_or(|page| page.bytes.len() + LONGEST_ENTRY > PAGE && page.start * 2 <= PAGE) {
            self.pages.push(Page { before: self.packed, start: 0, bytes: Vec::new() });
        }
        if let Some(page) = self.pages.last_mut() {
            page.write(self.newest.at - self.packed.at, self.newest.total.wrapping_sub(self.packed.total));
        }
        self.packed = self.newest;
    }

    #[inline]
    pub fn drop_before(&mut self, since: Millis) {
        if since <= self.oldest {
            return;
        }
        let found = self.find(|entry| entry.at >= since);
        let gone = found.as_ref().map_or(0, |found| self.units_through(found.before));
        self.start_at(found, gone);
    }

    pub fn drop_oldest(&mut self, units: u64) {
        self.start_at(self.find(|entry| self.units_through(entry) > units), units);
    }

    fn start_at(&mut self, found: Option<Found>, gone: u64) {
        let Some(found) = found else {
            return *self = Self::default();
        };
        (self.oldest, self.dropped) = (found.entry.at, self.dropped.wrapping_add(gone));
        if found.page > 0 {
            self.pages.drain(..found.page);
            if self.pages.len() * 4 < self.pages.capacity() {
                self.pages.shrink_to_fit();
            }
        }
        if let Some(page) = self.pages.first_mut() {
            (page.before, page.start) = (found.before, found.offset);
        }
    }

    /// Each entry's time and units, oldest first.
    pub fn entries(&self) -> impl Iterator<Item = (Millis, u64)> {
        let packed = self.pages.iter().flat_map(|page| {
            std::iter::successors(page.read(page.start, page.before), |&(entry, next)| page.read(next, entry))
        });
        let marks = packed.map(|(entry, _)| entry).chain(self.newest().map(|_| self.newest));
        marks.scan(0, |counted, entry| {
            let units = self.units_through(entry) - *counted;
            *counted += units;
            Some((entry.at, units))
        })
    }

    pub fn heap_bytes(&self) -> usize {
        spilled_bytes(&self.pages) + self.pages.iter().map(|page| page.bytes.capacity()).sum::<usize>()
    }

    pub fn pages(&self) -> usize {
        self.pages.len()
    }

    pub fn relocate_page(&mut self, mover: &mut impl Mover, index: usize) {
        if index == 0 {
            mover.small(&mut self.pages);
        }
        if let Some(page) = self.pages.get_mut(index) {
            mover.vec(&mut page.bytes);
        }
    }
}
