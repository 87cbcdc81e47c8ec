//! Counts over windows aligned to the Unix epoch, for `FIXED` and `APPROX`.

use serde::{Deserialize, Serialize};

use crate::patterns::untyped::Millis;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    /// When the window that `current` counts began.
    pub start: Millis,
    pub current: u64,
    /// The window before it. Always 0 for `FIXED`.
    pub previous: u64,
}

impl Tally {
    /// The tally as it stands at `now`. `weighted` is true for `APPROX`.
    pub fn at(self, now: Millis, window: Millis, weighted: bool) -> Self {
        let elapsed = now.saturating_sub(self.start);
        if elapsed < window {
            return self;
        }
        let previous = if weighted && elapsed < 2 * window { self.current } else { 0 };
        Self { start: now - now % window, current: 0, previous }
    }

    /// This window's count plus the share of the last that still overlaps, rounded up.
    pub fn used(self, now: Millis, window: Millis) -> u64 {
        if self.previous == 0 {
            return self.current;
        }
        let overlap = window.saturating_sub(now.saturating_sub(self.start));
        let share = (u128::from(self.previous) * u128::from(overlap)).div_ceil(window.into());
        self.current.saturating_add(share as u64)
    }

    /// When at most `allowed` will be used, given that more are used now.
    pub fn falls_to(self, allowed: u64, window: Millis, weighted: bool) -> Millis {
        let end = self.start.saturating_add(window);
        // The longest overlap at which a window that counted `count` weighs at most `room`.
        let overlap = |room: u64, count: u64| {
            (u128::from(room) * u128::from(window) / u128::from(count.max(1))).min(window.into()) as Millis
        };
        match allowed.checked_sub(self.current) {
            Some(room) => end - overlap(room, self.previous),
            None if weighted => end.saturating_add(window - overlap(allowed, self.current)),
            None => end,
        }
    }

    pub fn lapses(self, window: Millis, weighted: bool) -> Millis {
        let windows = match (self.current, self.previous) {
            (0, 0) => return 0,
            (1.., _) if weighted => 2,
            _ => 1,
        };
        self.start.saturating_add(windows * window)
    }

    /// Takes back up to `units`, the oldest first.
    pub fn refund(&mut self, units: u64) {
        self.current = self.current.saturating_sub(units.saturating_sub(self.previous));
        self.previous = self.previous.saturating_sub(units);
    }
}
