//! Counts over windows that follow one another, for `FIXED` and `APPROX`.

use serde::{Deserialize, Serialize};

use super::window::{Algo, CountId};
use crate::patterns::time::{Span, Time};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    /// When the window that `current` counts began.
    pub start: Time,
    pub current: u64,
    /// The window before it. Always 0 for `FIXED`.
    pub previous: u64,
}

impl Tally {
    /// The tally as it stands at `now`.
    #[inline(always)]
    pub fn at(self, now: Time, id: CountId) -> Self {
        let elapsed = now.since(self.start);
        if elapsed < id.window {
            return self;
        }
        let previous = if id.algo == Algo::Approx && elapsed < id.window * 2 { self.current } else { 0 };
        Self { start: id.window_start(now), current: 0, previous }
    }

    /// This window's count plus the share of the last that still overlaps, rounded up.
    #[inline]
    pub fn used(self, now: Time, window: Span) -> u64 {
        if self.previous == 0 {
            return self.current;
        }
        let overlap = window - now.since(self.start);
        let share = (u128::from(self.previous) * u128::from(overlap.0)).div_ceil(window.0.into());
        self.current.saturating_add(share as u64)
    }

    /// When at most `allowed` will be used, given that more are used now.
    pub fn falls_to(self, allowed: u64, CountId { algo, window, .. }: CountId) -> Time {
        let end = self.start + window;
        // The longest overlap at which a window that counted `count` weighs at most `room`.
        let overlap = |room: u64, count: u64| {
            Span((u128::from(room) * u128::from(window.0) / u128::from(count.max(1))).min(window.0.into()) as u64)
        };
        match allowed.checked_sub(self.current) {
            Some(room) => end - overlap(room, self.previous),
            None if algo == Algo::Approx => end + (window - overlap(allowed, self.current)),
            None => end,
        }
    }

    #[inline]
    pub fn lapses(self, CountId { algo, window, .. }: CountId) -> Time {
        match (self.current, self.previous) {
            (0, 0) => Time::ZERO,
            (1.., _) if algo == Algo::Approx => self.start + window + window,
            _ => self.start + window,
        }
    }

    /// The count of the window that `moment` fell in, if that is still kept.
    pub fn count_at(&mut self, moment: Time, window: Span) -> Option<&mut u64> {
        if moment >= self.start {
            (moment < self.start + window).then_some(&mut self.current)
        } else {
            (moment >= self.start - window).then_some(&mut self.previous)
        }
    }
}
