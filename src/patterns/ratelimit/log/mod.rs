//! The exact sliding window: a record of when units were spent.
//!
//! An entry is one millisecond's spending. Each page of entries starts from absolute values, so any
//! lookup is a binary search over pages and a scan of one.

mod page;
#[cfg(test)]
mod tests;

use std::{iter, mem};

use smallvec::SmallVec;

use self::page::{Mark, Page};
use crate::patterns::state::{Invalid, Mover, require, spilled_bytes};
use crate::patterns::time::{MAX_INTEGER, Span, Time};

/// A log has at most one entry per unit and per millisecond. Commands bound the lesser by this.
pub const MAX_LOG_ENTRIES: u64 = 1_000_000;
/// Far above any real time or total, and low enough that sums in a log can't overflow.
const MAX_VALUE: u64 = 1 << 61;
const ENTRIES_PER_CHUNK: usize = 4096;

/// Part of a saved log: each entry's gap from the one before (from 0 for the first), and its units.
pub type Entries = Vec<(u64, u64)>;

struct Found {
    /// The number of pages if the entry is the newest.
    page: usize,
    offset: usize,
    before: Mark,
    entry: Mark,
}

/// A unit spent at `t` counts until `t + window`. The log stores neither window nor limit.
#[derive(Clone, Default)]
pub struct Log {
    /// Only the last can be empty.
    pages: SmallVec<[Page; 1]>,
    /// The time of the oldest entry, so that a call that drops none reads no page.
    oldest: Time,
    /// Where the pages end.
    packed: Mark,
    /// Kept out of the pages, since it grows until its millisecond ends.
    newest: Mark,
    /// The total that no longer counts. After a refund it can fall inside the oldest entry.
    dropped: u64,
}

/// The oldest millisecond that a window covers at `now`.
fn window_start(window: Span, now: Time) -> Time {
    now + Span(1) - window
}

impl Log {
    /// A log of one entry.
    #[inline]
    pub fn of(at: Time, units: u64) -> Self {
        Self { oldest: at, newest: Mark { at, total: units }, ..Self::default() }
    }

    /// The time and units of the entry, if there is exactly one.
    #[inline]
    pub fn only_entry(&self) -> Option<(Time, u64)> {
        self.newest().filter(|&at| at == self.oldest).map(|at| (at, self.units()))
    }

    /// Units still recorded through `mark`.
    fn units_through(&self, mark: Mark) -> u64 {
        mark.total.wrapping_sub(self.dropped).cast_signed().max(0).cast_unsigned()
    }

    fn units(&self) -> u64 {
        self.units_through(self.newest)
    }

    #[inline]
    pub fn newest(&self) -> Option<Time> {
        (self.units() > 0).then_some(self.newest.at)
    }

    /// The first entry that passes `test`, which must go from false to true along the log.
    fn find(&self, test: impl Fn(Mark) -> bool) -> Option<Found> {
        if self.units() == 0 || !test(self.newest) {
            return None;
        }
        if test(self.packed) {
            let first = match self.pages.get(1) {
                Some(second) if !test(second.before) => self.pages[1..].partition_point(|page| !test(page.before)),
                _ => 0,
            };
            // The scan reaches a second page only if a refund removed the last entry of the first.
            for (index, page) in self.pages.iter().enumerate().skip(first) {
                let (mut offset, mut before) = (page.start, page.before);
                while let Some((entry, next)) = page.read(offset, before) {
                    if test(entry) {
                        return Some(Found { page: index, offset, before, entry });
                    }
                    (offset, before) = (next, entry);
                }
            }
        }
        Some(Found { page: self.pages.len(), offset: 0, before: self.packed, entry: self.newest })
    }

    fn first_since(&self, since: Time) -> Option<Found> {
        self.find(|entry| entry.at >= since)
    }

    /// Units in the window.
    #[inline]
    pub fn used(&self, window: Span, now: Time) -> u64 {
        match window_start(window, now) {
            since if since <= self.oldest => self.units(),
            since => self.first_since(since).map_or(0, |found| self.units() - self.units_through(found.before)),
        }
    }

    /// The time of the oldest entry in the window.
    pub fn oldest_in(&self, window: Span, now: Time) -> Option<Time> {
        self.first_since(window_start(window, now)).map(|found| found.entry.at)
    }

    /// From when at most `allowed` units are in the window. That may be in the past.
    pub fn falls_to(&self, allowed: u64, window: Span) -> Time {
        match self.units().saturating_sub(allowed) {
            0 => Time::ZERO,
            excess => self
                .find(|entry| self.units_through(entry) >= excess)
                .map_or(Time::ZERO, |found| found.entry.at + window),
        }
    }

    #[inline]
    pub fn check_spend(&self, units: u64, now: Time) -> Result<(), Invalid> {
        require(self.units() <= MAX_VALUE && units <= MAX_INTEGER && now.0 <= MAX_VALUE, "a window is out of range")
    }

    /// Drops what has lapsed, and records what [`Log::check_spend`] has passed.
    #[inline]
    pub fn spend(&mut self, units: u64, window: Span, now: Time) {
        if units > 0 {
            self.drop_lapsed(window, now);
            self.push(now, units);
        }
    }

    /// Time never runs backward in the log: an earlier `at` joins the newest entry.
    #[inline]
    fn push(&mut self, at: Time, units: u64) {
        if self.units() == 0 {
            return *self = Self::of(at, units);
        }
        if at > self.newest.at {
            self.pack_newest();
            self.newest.at = at;
        }
        self.newest.total = self.newest.total.wrapping_add(units);
    }

    fn pack_newest(&mut self) {
        if self.pages.is_empty() {
            self.packed.at = self.newest.at;
        }
        if self.pages.last().is_none_or(Page::is_full) {
            self.pages.push(Page::after(self.packed));
        }
        if let Some(page) = self.pages.last_mut() {
            page.write(self.packed, self.newest);
        }
        self.packed = self.newest;
    }

    #[inline]
    pub fn drop_lapsed(&mut self, window: Span, now: Time) {
        let since = window_start(window, now);
        if since > self.oldest {
            let found = self.first_since(since);
            let gone = found.as_ref().map_or(0, |found| self.units_through(found.before));
            self.start_at(found, gone);
        }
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
            self.shed_spare_room();
        }
        if let Some(page) = self.pages.first_mut() {
            (page.before, page.start) = (found.before, found.offset);
        }
    }

    fn shed_spare_room(&mut self) {
        if self.pages.len() * 4 < self.pages.capacity() {
            self.pages.shrink_to_fit();
        }
    }

    pub fn drop_newest(&mut self, units: u64) {
        let kept = self.units().saturating_sub(units);
        let Some(found) = self.find(|entry| self.units_through(entry) >= kept).filter(|_| kept > 0) else {
            return *self = Self::default();
        };
        self.pages.truncate(found.page + 1);
        self.shed_spare_room();
        if let Some(page) = self.pages.get_mut(found.page) {
            page.bytes.truncate(found.offset);
        }
        self.packed = found.before;
        self.newest = Mark { at: found.entry.at, total: self.dropped.wrapping_add(kept) };
    }

    /// The entry for the millisecond `at`, and its units.
    fn entry_at(&self, at: Time) -> Option<(Found, u64)> {
        let found = self.first_since(at).filter(|found| found.entry.at == at)?;
        let units = self.units_through(found.entry) - self.units_through(found.before);
        Some((found, units))
    }

    pub fn units_at(&self, at: Time) -> u64 {
        self.entry_at(at).map_or(0, |(_, units)| units)
    }

    /// Takes up to `units` out of the millisecond `at`. It rewrites one page, and a total in each later one.
    pub fn drop_at(&mut self, at: Time, units: u64) {
        let Some((found, held)) = self.entry_at(at) else { return };
        let units = units.min(held);
        if at == self.oldest {
            return self.drop_oldest(units);
        }
        let Some((page, later)) = self.pages[found.page..].split_first_mut() else {
            return self.drop_newest(units);
        };
        if page.reduce(found.offset, found.before, units) && later.is_empty() {
            self.packed.at = found.before.at;
        }
        let is_spare = page.is_empty() && !later.is_empty();
        for mark in later.iter_mut().map(|page| &mut page.before).chain([&mut self.packed, &mut self.newest]) {
            mark.total = mark.total.wrapping_sub(units);
        }
        if is_spare {
            self.pages.remove(found.page);
        }
    }

    /// Each entry's time and units, oldest first.
    fn entries(&self) -> impl Iterator<Item = (Time, u64)> {
        let marks = self.pages.iter().flat_map(Page::entries).chain(self.newest().map(|_| self.newest));
        marks.scan(0, |counted, entry| {
            let through = self.units_through(entry);
            Some((entry.at, through - mem::replace(counted, through)))
        })
    }

    /// The whole log, in pieces for [`Log::append`].
    pub fn chunks(&self) -> impl Iterator<Item = Entries> {
        let mut rest = self.entries();
        iter::from_fn(move || {
            let chunk = rest.by_ref().take(ENTRIES_PER_CHUNK);
            let gaps =
                chunk.scan(Time::ZERO, |before, (at, units)| Some((at.since(mem::replace(before, at)).0, units)));
            Some(gaps.collect::<Entries>()).filter(|chunk| !chunk.is_empty())
        })
    }

    /// Restores a chunk, or changes nothing.
    pub fn append(&mut self, entries: &[(u64, u64)]) -> Result<(), Invalid> {
        let absolute = entries.iter().scan(Time::ZERO, |at, &(gap, units)| {
            *at += Span(gap);
            Some((*at, units))
        });
        let (mut newest, mut total) = (self.newest(), self.units());
        for (at, units) in absolute.clone() {
            require(units > 0 && newest < Some(at), "a window's entries are out of order")?;
            (newest, total) = (Some(at), total.saturating_add(units));
        }
        require(total > 0 && total <= 2 * MAX_VALUE && newest <= Some(Time(MAX_VALUE)), "a window is out of range")?;
        absolute.for_each(|(at, units)| self.push(at, units));
        Ok(())
    }

    pub fn heap_bytes(&self) -> usize {
        spilled_bytes(&self.pages) + self.pages.iter().map(|page| spilled_bytes(&page.bytes)).sum::<usize>()
    }

    pub fn pages(&self) -> usize {
        self.pages.len()
    }

    pub fn relocate_page(&mut self, mover: &mut impl Mover, index: usize) {
        if index == 0 {
            mover.small(&mut self.pages);
        }
        if let Some(page) = self.pages.get_mut(index) {
            mover.small(&mut page.bytes);
        }
    }
}
