//! Times and the bounds on numbers.

/// Milliseconds: since the Unix epoch, or as a length of time.
pub type Millis = u64;
/// Microseconds since the Unix epoch.
pub type Micros = u64;

/// The largest integer that every client can hold exactly.
pub const MAX_INTEGER: u64 = (1 << 53) - 1;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;
/// The longest duration: ten years.
pub const MAX_SPAN: Millis = 3650 * DAY;

pub fn millis(time: Micros) -> Millis {
    time / 1000
}

pub fn micros(time: Millis) -> Micros {
    time.saturating_mul(1000)
}

/// A duration in five bytes, for structs that are stored by the million.
#[derive(Clone, Copy, Debug, Default)]
pub struct PackedSpan([u8; 5]);

impl PackedSpan {
    pub fn new(span: Millis) -> Self {
        let [a, b, c, d, e, ..] = span.min(MAX_SPAN).to_le_bytes();
        Self([a, b, c, d, e])
    }

    pub fn get(self) -> Millis {
        let [a, b, c, d, e] = self.0;
        u64::from_le_bytes([a, b, c, d, e, 0, 0, 0])
    }
}

/// The next number of a rising series that follows the clock, or `None` if there is none left.
///
/// Following the clock lets the series go on rising after everything that recorded it is gone.
pub fn next_stamp(now: Micros, highest: u64) -> Option<u64> {
    Some(now.max(highest.checked_add(1)?)).filter(|&stamp| stamp <= MAX_INTEGER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stamps_follow_the_clock_and_never_repeat() {
        for (now, highest, next) in [
            (100, 0, Some(100)),
            (100, 100, Some(101)),
            (50, 100, Some(101)),
            (100, MAX_INTEGER, None),
            (100, u64::MAX, None),
        ] {
            assert_eq!(next_stamp(now, highest), next);
        }
    }

    #[test]
    fn every_duration_survives_packing() {
        for span in [0, 1, DAY, MAX_SPAN] {
            assert_eq!(PackedSpan::new(span).get(), span);
        }
    }
}
