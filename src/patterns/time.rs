//! Moments, lengths of time, and the bounds on numbers.
//!
//! Sums saturate, since a stored value may hold any number. All three types are stored as plain integers.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

use serde::{Deserialize, Serialize};

/// The largest integer that every client can hold exactly.
pub const MAX_INTEGER: u64 = (1 << 53) - 1;

/// A moment, in milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

/// A moment, in microseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp(pub u64);

/// A length of time, in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span(pub u64);

pub const SECOND: Span = Span(1000);
pub const MINUTE: Span = Span(60 * SECOND.0);
pub const HOUR: Span = Span(60 * MINUTE.0);
pub const DAY: Span = Span(24 * HOUR.0);

impl Span {
    pub const ZERO: Self = Self(0);
    /// The longest duration that a command takes: ten years.
    pub const MAX: Self = Self(3650 * DAY.0);

    pub fn micros(self) -> u64 {
        self.0.saturating_mul(1000)
    }
}

impl Time {
    /// Before every deadline.
    pub const ZERO: Self = Self(0);

    /// Zero if `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }

    /// The start of this millisecond.
    pub fn stamp(self) -> Stamp {
        Stamp(self.0.saturating_mul(1000))
    }
}

impl Stamp {
    /// The millisecond that this falls in.
    pub fn time(self) -> Time {
        Time(self.0 / 1000)
    }

    /// The next number of a rising series that follows the clock, or `None` if there is none left.
    ///
    /// Following the clock lets the series go on rising after everything that recorded it is gone.
    pub fn serial_after(self, highest: u64) -> Option<u64> {
        Some(self.0.max(highest.checked_add(1)?)).filter(|&serial| serial <= MAX_INTEGER)
    }
}

/// Defines `+`, `+=` and `-` with a span, which `$in_units` turns into the type's own unit.
macro_rules! moves_by_spans {
    ($type:ident, $in_units:expr) => {
        impl Add<Span> for $type {
            type Output = Self;
            fn add(self, span: Span) -> Self {
                Self(self.0.saturating_add($in_units(span)))
            }
        }

        impl AddAssign<Span> for $type {
            fn add_assign(&mut self, span: Span) {
                *self = *self + span;
            }
        }

        impl Sub<Span> for $type {
            type Output = Self;
            fn sub(self, span: Span) -> Self {
                Self(self.0.saturating_sub($in_units(span)))
            }
        }
    };
}
moves_by_spans!(Time, |Span(millis)| millis);
moves_by_spans!(Span, |Span(millis)| millis);
moves_by_spans!(Stamp, Span::micros);

impl Mul<u64> for Span {
    type Output = Self;
    fn mul(self, times: u64) -> Self {
        Self(self.0.saturating_mul(times))
    }
}

impl Div<u64> for Span {
    type Output = Self;
    fn div(self, parts: u64) -> Self {
        Self(self.0 / parts)
    }
}

/// A span in five bytes, for structs that are stored by the million.
#[derive(Clone, Copy, Debug, Default)]
pub struct PackedSpan([u8; 5]);

impl PackedSpan {
    pub fn new(span: Span) -> Self {
        let [a, b, c, d, e, ..] = span.min(Span::MAX).0.to_le_bytes();
        Self([a, b, c, d, e])
    }

    pub fn get(self) -> Span {
        let [a, b, c, d, e] = self.0;
        Span(u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn serials_follow_the_clock_and_never_repeat() {
        for (now, highest, next) in [
            (100, 0, Some(100)),
            (100, 100, Some(101)),
            (50, 100, Some(101)),
            (100, MAX_INTEGER, None),
            (100, u64::MAX, None),
        ] {
            assert_eq!(Stamp(now).serial_after(highest), next);
        }
    }

    #[test]
    fn every_duration_survives_packing() {
        for span in [Span::ZERO, Span(1), DAY, Span::MAX] {
            assert_eq!(PackedSpan::new(span).get(), span);
        }
    }
}
