//! The one argument parser. Its errors name the argument, what was given and what is expected.

use std::fmt::Display;
use std::ops::RangeInclusive;

use crate::error::{Error, Quoted, Result};
use crate::host::Str;
use crate::patterns::lease::MAX_LABEL;
use crate::patterns::time::{DAY, HOUR, MAX_INTEGER, MAX_SPAN, MINUTE, Millis, SECOND};

const MAX_PAGE: u64 = 10_000;

/// Which durations an argument takes.
#[derive(Clone, Copy)]
pub struct Span {
    zero: bool,
    /// False where other libraries take milliseconds, so that a large bare number is likely those.
    large_bare: bool,
}

impl Span {
    /// A window, a time to live, a retention.
    pub const PERIOD: Self = Self { zero: false, large_bare: true };
    pub const PERIOD_OR_ZERO: Self = Self { zero: true, large_bare: true };
    pub const LEASE: Self = Self { zero: false, large_bare: false };
    /// A wait, a delay, a backoff.
    pub const PAUSE: Self = Self { zero: true, large_bare: false };

    /// The error is what was expected.
    fn parse(self, text: &[u8]) -> std::result::Result<Millis, &'static str> {
        const FORM: &str = "seconds, or a number with ms, s, m, h or d";
        let (number, unit) =
            text.split_at(text.iter().rposition(|byte| !byte.is_ascii_alphabetic()).map_or(0, |at| at + 1));
        let scale = match unit {
            [] | [b's' | b'S'] => SECOND,
            [b'm' | b'M', b's' | b'S'] => 1,
            [b'm' | b'M'] => MINUTE,
            [b'h' | b'H'] => HOUR,
            [b'd' | b'D'] => DAY,
            _ => return Err(FORM),
        };
        let exact = match whole_number(number) {
            Some(whole) => whole as f64,
            None => str::from_utf8(number).ok().and_then(|number| number.parse().ok()).ok_or(FORM)?,
        } * scale as f64;
        if !((1.0..=MAX_SPAN as f64).contains(&exact) || (self.zero && exact == 0.0)) {
            return Err(if self.zero { "0, or from 1 ms to 10 years" } else { "from 1 ms to 10 years" });
        }
        if unit.is_empty() && !self.large_bare && exact >= (1000 * SECOND) as f64 {
            return Err("a unit, such as ms or s, since a bare number of 1000 or more is ambiguous");
        }
        Ok((exact + 0.5) as Millis)
    }
}

/// Up to 19 digits and nothing else, which can't overflow.
fn whole_number(text: &[u8]) -> Option<u64> {
    let digit = |number: u64, byte: &u8| byte.is_ascii_digit().then(|| number * 10 + u64::from(byte - b'0'));
    if (1..=19).contains(&text.len()) { text.iter().try_fold(0, digit) } else { None }
}

pub struct Args<'a> {
    rest: &'a [Str],
    /// A bit for each option given so far, by its position in the command's list.
    seen: u32,
}

impl<'a> Args<'a> {
    pub fn new(args: &'a [Str]) -> Self {
        Self { rest: args, seen: 0 }
    }

    pub fn rest(&self) -> &'a [Str] {
        self.rest
    }

    pub fn string(&mut self, name: &str) -> Result<&'a Str> {
        self.rest.split_off_first().ok_or_else(|| Error::new(format_args!("ERR missing value for {name}")))
    }

    pub fn bytes(&mut self, name: &str) -> Result<&'a [u8]> {
        self.string(name).map(Str::bytes)
    }

    /// Parses the next argument with `parse`, whose `None` means that it is not `expected`.
    pub fn parsed<T>(
        &mut self,
        name: &str,
        expected: impl Display,
        parse: impl FnOnce(&'a [u8]) -> Option<T>,
    ) -> Result<T> {
        let text = self.bytes(name)?;
        parse(text).ok_or_else(|| Error::invalid(name, text, expected))
    }

    pub fn within(&mut self, name: &str, range: RangeInclusive<u64>) -> Result<u64> {
        let text = self.bytes(name)?;
        let number = whole_number(text).filter(|number| range.contains(number));
        number.ok_or_else(|| {
            Error::invalid(name, text, format_args!("an integer from {} to {}", range.start(), range.end()))
        })
    }

    pub fn positive(&mut self, name: &str) -> Result<u64> {
        self.within(name, 1..=MAX_INTEGER)
    }

    pub fn signed(&mut self, name: &str) -> Result<i64> {
        self.parsed(name, format_args!("an integer from -{MAX_INTEGER} to {MAX_INTEGER}"), |text| {
            let (sign, digits) = text.strip_prefix(b"-").map_or((1, text), |digits| (-1, digits));
            Some(sign * whole_number(digits).filter(|&number| number <= MAX_INTEGER)?.cast_signed())
        })
    }

    /// A page size or a `COUNT`.
    pub fn count(&mut self, name: &str) -> Result<usize> {
        Ok(self.within(name, 1..=MAX_PAGE)? as usize)
    }

    pub fn duration(&mut self, name: &str, span: Span) -> Result<Millis> {
        let text = self.bytes(name)?;
        span.parse(text).map_err(|expected| Error::invalid(name, text, expected))
    }

    /// A token, a job id or a fingerprint. Empty is refused, since clients send null as "".
    pub fn label(&mut self, name: &str) -> Result<&'a [u8]> {
        self.parsed(name, format_args!("1 to {MAX_LABEL} bytes"), |text| {
            Some(text).filter(|text| (1..=MAX_LABEL).contains(&text.len()))
        })
    }

    /// `numkeys` and that many keys.
    pub fn keys(&mut self, most: u64) -> Result<&'a [Str]> {
        let text = self.rest.first().map(Str::bytes).unwrap_or_default();
        let count = self.within("numkeys", 1..=most)? as usize;
        self.rest.split_off(..count).ok_or_else(|| Error::invalid("numkeys", text, "no more than the keys that follow"))
    }

    /// One of the words in `choices`, in any case.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&'static str, T)]) -> Result<T> {
        let text = self.bytes(name)?;
        let chosen = choices.iter().find(|(word, _)| text.eq_ignore_ascii_case(word.as_bytes()));
        chosen
            .map(|&(_, value)| value)
            .ok_or_else(|| Error::invalid(name, text, either(choices.iter().map(|(word, _)| *word))))
    }

    /// The next option, spelled as in `options`; `None` at the end. No option may repeat.
    #[inline]
    pub fn option(&mut self, options: &[&'static str]) -> Result<Option<&'static str>> {
        let Some(text) = self.rest.split_off_first().map(Str::bytes) else { return Ok(None) };
        let Some(index) = options.iter().position(|option| text.eq_ignore_ascii_case(option.as_bytes())) else {
            return Err(Error::invalid("option", text, either(options.iter().copied())));
        };
        if self.seen & 1 << index != 0 {
            return Err(Error::new(format_args!("ERR the option {} is given twice", Quoted(text))));
        }
        self.seen |= 1 << index;
        Ok(Some(options[index]))
    }
}

#[cold]
fn either<'a>(words: impl Iterator<Item = &'a str>) -> String {
    match &words.collect::<Vec<_>>()[..] {
        [others @ .., last] if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        words => words.concat(),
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
            ("1h", HOUR),
            ("3650d", MAX_SPAN),
        ] {
            assert_eq!(Span::PERIOD.parse(text.as_bytes()), Ok(millis), "{text}");
        }
        let bad = [
            "",
            "0",
            "-1",
            "0.0004",
            "0.5ms",
            "3651d",
            "1x",
            "s",
            "1 s",
            " 1",
            "nan",
            "inf",
            "1e999",
            "9223372036854775807",
            "1\0",
        ];
        for text in bad {
            assert!(Span::PERIOD.parse(text.as_bytes()).is_err(), "{text}");
        }
    }

    #[test]
    fn only_some_durations_take_zero_or_a_large_bare_number() {
        for (span, text, is_taken) in [
            (Span::LEASE, "999.9", true),
            (Span::LEASE, "1000", false),
            (Span::LEASE, "1000s", true),
            (Span::LEASE, "0", false),
            (Span::PAUSE, "0", true),
            (Span::PAUSE, "0ms", true),
            (Span::PAUSE, "30000", false),
            (Span::PERIOD_OR_ZERO, "86400", true),
        ] {
            assert_eq!(span.parse(text.as_bytes()).is_ok(), is_taken, "{text}");
        }
    }
}
