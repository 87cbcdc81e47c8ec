//! Durations: seconds, or a number with a unit.

use super::args::{Args, Syntax, whole_number};
use crate::error::{Error, Result};
use crate::host::{Argument, ArgumentKind};
use crate::patterns::time::{DAY, HOUR, MINUTE, SECOND, Span};

/// `LARGE_BARE` is false where other libraries take milliseconds, so that a large bare number is likely those.
pub struct Duration<const ZERO: bool, const LARGE_BARE: bool>;

/// A window, a time to live, a retention.
pub type Period = Duration<false, true>;
pub type PeriodOrZero = Duration<true, true>;
pub type LeaseTime = Duration<false, false>;
/// A wait, a delay, a backoff.
pub type Pause = Duration<true, false>;

impl<const ZERO: bool, const LARGE_BARE: bool> Duration<ZERO, LARGE_BARE> {
    /// The error is what was expected.
    #[inline(always)]
    pub fn read(text: &[u8]) -> std::result::Result<Span, &'static str> {
        let (number, scale) = match text {
            [number @ .., b's'] => (number, SECOND),
            [number @ .., b'm'] => (number, MINUTE),
            [number @ .., b'h'] => (number, HOUR),
            number => (number, SECOND),
        };
        // The commonest forms are valid for every kind of duration, and need no floating point.
        whole_number(number)
            .filter(|count| (1..1000).contains(count))
            .map_or_else(|| Self::read_any(text), |count| Ok(scale * count))
    }

    fn read_any(text: &[u8]) -> std::result::Result<Span, &'static str> {
        const FORM: &str = "seconds, or a number with ms, s, m, h or d";
        let (number, unit) =
            text.split_at(text.iter().rposition(|byte| !byte.is_ascii_alphabetic()).map_or(0, |at| at + 1));
        let scale = match unit {
            [] | [b's' | b'S'] => SECOND,
            [b'm' | b'M', b's' | b'S'] => Span(1),
            [b'm'] => MINUTE,
            [b'M'] => return Err("m for minutes, or d for days, since M is typed for both minutes and months"),
            [b'h' | b'H'] => HOUR,
            [b'd' | b'D'] => DAY,
            _ => return Err(FORM),
        };
        let exact = match whole_number(number) {
            Some(whole) => whole as f64,
            None => str::from_utf8(number).ok().and_then(|number| number.parse().ok()).ok_or(FORM)?,
        } * scale.0 as f64;
        if !(if ZERO { 0.0 } else { 1.0 }..=Span::MAX.0 as f64).contains(&exact) {
            return Err(if ZERO { "from 0 to 10 years" } else { "from 1 ms to 10 years" });
        }
        if unit.is_empty() && !LARGE_BARE && exact >= (SECOND * 1000).0 as f64 {
            return Err("a unit, such as ms or s, since a bare number of 1000 or more is ambiguous");
        }
        // What is left of a deadline can be any fraction, and must not turn into "don't wait".
        Ok(Span(((exact + 0.5) as u64).max((exact > 0.0).into())))
    }
}

impl<const ZERO: bool, const LARGE_BARE: bool> Syntax for Duration<ZERO, LARGE_BARE> {
    type Value<'a> = Span;

    #[inline(always)]
    fn parse(args: &mut Args, name: &'static str) -> Result<Span> {
        let text = args.bytes(name)?;
        Self::read(text).map_err(|expected| Error::invalid(name, text, expected))
    }

    fn describe(name: &'static str) -> Vec<Argument> {
        vec![Argument::new(name, ArgumentKind::String)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_seconds_or_carry_a_unit() {
        for (text, millis) in [
            ("30", 30_000),
            ("0.5", 500),
            ("30.0", 30_000),
            ("0.001", 1),
            ("0.30000000000000004", 300),
            ("1.001", 1001),
            ("1e3", 1_000_000),
            ("250ms", 250),
            ("250MS", 250),
            ("30s", 30_000),
            ("1.5m", 90_000),
            ("1h", HOUR.0),
            ("3650d", Span::MAX.0),
        ] {
            assert_eq!(Period::read(text.as_bytes()), Ok(Span(millis)), "{text}");
        }
        for text in "|0|-1|0.0004|0.5ms|3651d|1x|1M|s|1 s| 1|nan|inf|1e999|9223372036854775807|1\0".split('|') {
            assert!(Period::read(text.as_bytes()).is_err(), "{text}");
        }
    }

    #[test]
    fn only_some_durations_take_zero_a_sliver_or_a_large_bare_number() {
        for (read, millis) in [
            (LeaseTime::read(b"999.9"), Some(999_900)),
            (LeaseTime::read(b"1000"), None),
            (LeaseTime::read(b"1000s"), Some(1_000_000)),
            (LeaseTime::read(b"0"), None),
            (Pause::read(b"0"), Some(0)),
            (Pause::read(b"0ms"), Some(0)),
            (Pause::read(b"0.0004"), Some(1)),
            (Pause::read(b"4e-05"), Some(1)),
            (Pause::read(b"30000"), None),
            (PeriodOrZero::read(b"86400"), Some(86_400_000)),
        ] {
            assert_eq!(read.ok(), millis.map(Span));
        }
    }
}
