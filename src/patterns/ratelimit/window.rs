//! Windows as callers name them, and the counts that they stand for.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, civil::Date};
use serde::{Deserialize, Serialize};

use crate::patterns::state::{Invalid, require};
use crate::patterns::time::{DAY, Span, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Algo {
    Sliding,
    Fixed,
    Approx,
    Gcra,
}

impl Algo {
    pub const ALL: [Self; 4] = [Self::Sliding, Self::Fixed, Self::Approx, Self::Gcra];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sliding => "sliding",
            Self::Fixed => "fixed",
            Self::Approx => "approx",
            Self::Gcra => "gcra",
        }
    }
}

/// What tells the counts on one key apart.
///
/// A day, week or month of the calendar is a fixed window with that period's length and phase. So
/// nothing stored names a zone, and a replica needs no zone data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CountId {
    pub algo: Algo,
    /// From 1 ms to ten years.
    pub window: Span,
    /// Fixed windows start this many milliseconds after each multiple of their length.
    pub phase: u32,
}

impl CountId {
    #[inline]
    pub fn plain(algo: Algo, window: Span) -> Self {
        Self { algo, window, phase: 0 }
    }

    #[inline]
    pub fn check(self) -> Result<(), Invalid> {
        let has_phase = self.phase == 0 || self.algo == Algo::Fixed;
        require(
            has_phase && Span(self.phase.into()) < self.window && self.window <= Span::MAX,
            "a window is out of range",
        )
    }

    /// When the fixed window that `now` is in began.
    #[inline]
    pub fn window_start(self, now: Time) -> Time {
        now - Span((now - Span(self.phase.into())).0 % self.window.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    Length(Span),
    /// From Monday.
    Week,
    Month,
}

impl Window {
    /// For a week or a month, its usual or longest length.
    #[inline]
    pub fn length(self) -> Span {
        match self {
            Self::Length(length) => length,
            Self::Week => DAY * 7,
            Self::Month => DAY * 31,
        }
    }

    /// Whether it starts at midnight, so that a zone moves it.
    #[inline]
    pub fn follows_zone(self, algo: Algo) -> bool {
        algo == Algo::Fixed && matches!(self, Self::Length(DAY) | Self::Week | Self::Month)
    }

    /// The count that a call at `now` is charged to.
    #[inline(always)]
    pub fn count(self, algo: Algo, zone: Option<&TimeZone>, now: Time) -> CountId {
        let plain = CountId::plain(algo, self.length());
        if (zone.is_none() && matches!(self, Self::Length(_))) || !self.follows_zone(algo) {
            return plain;
        }
        // Only a time past the year 9999 has no date.
        self.period(zone.unwrap_or(&TimeZone::UTC), now).unwrap_or(plain)
    }

    #[inline(never)]
    fn period(self, zone: &TimeZone, now: Time) -> Option<CountId> {
        let today = zone.to_datetime(Timestamp::from_millisecond(now.0.try_into().ok()?).ok()?).date();
        let (first, next) = match self {
            Self::Length(_) => (today, today.tomorrow().ok()?),
            Self::Week => {
                let monday = today.checked_sub(today.weekday().to_monday_zero_offset().days()).ok()?;
                (monday, monday.checked_add(7.days()).ok()?)
            }
            Self::Month => (today.first_of_month(), today.last_of_month().tomorrow().ok()?),
        };
        // Where the clocks skip midnight this is the end of the gap, and where they repeat it, the first time.
        let begins = |day: Date| u64::try_from(zone.to_timestamp(day.into()).ok()?.as_millisecond()).ok();
        let start = begins(first)?;
        let length = begins(next)?.checked_sub(start)?;
        Some(CountId { algo: Algo::Fixed, window: Span(length), phase: start.checked_rem(length)?.try_into().ok()? })
    }
}
