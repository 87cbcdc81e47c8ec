//! Reads arguments one at a time. Errors name the argument, what was given and what is expected.

use std::fmt::Display;
use std::ops::RangeInclusive;

use crate::error::{Error, Result};
use crate::host::{Argument, Str};

/// A kind of argument: how it is read, and how the server describes it.
pub trait Syntax {
    type Value<'a>;
    /// What the number before a counted list of these is called.
    const COUNT_NAME: &'static str = "n";

    /// `name` is for errors.
    fn parse<'a>(args: &mut Args<'a>, name: &'static str) -> Result<Self::Value<'a>>;
    fn describe(name: &'static str) -> Vec<Argument>;
}

/// Up to 19 digits and nothing else, which can't overflow.
#[inline(always)]
pub(super) fn whole_number(text: &[u8]) -> Option<u64> {
    let digit = |number: u64, byte: &u8| {
        byte.is_ascii_digit().then(|| number.wrapping_mul(10).wrapping_add(u64::from(byte & 0xf)))
    };
    if (1..=19).contains(&text.len()) { text.iter().try_fold(0, digit) } else { None }
}

/// Whether `text` is `keyword` in any case. That must be capital letters alone, so that clearing one bit is exact.
#[inline(always)]
pub fn is_keyword(text: &[u8], keyword: &str) -> bool {
    text.len() == keyword.len() && text.iter().zip(keyword.bytes()).all(|(typed, letter)| typed & !0x20 == letter)
}

/// The arguments that have not been read yet.
pub struct Args<'a>(pub &'a [Str]);

impl<'a> Args<'a> {
    #[inline(always)]
    pub fn string(&mut self, name: &str) -> Result<&'a Str> {
        self.0.split_off_first().ok_or_else(|| missing(name))
    }

    #[inline(always)]
    pub fn bytes(&mut self, name: &str) -> Result<&'a [u8]> {
        self.string(name).map(Str::bytes)
    }

    /// Parses the next argument with `parse`, whose `None` means that it is not `expected`.
    #[inline(always)]
    pub fn parsed<T>(
        &mut self,
        name: &str,
        expected: impl Display,
        parse: impl FnOnce(&'a [u8]) -> Option<T>,
    ) -> Result<T> {
        let text = self.bytes(name)?;
        parse(text).ok_or_else(|| Error::invalid(name, text, expected))
    }

    #[inline(always)]
    pub fn within(&mut self, name: &str, range: RangeInclusive<u64>) -> Result<u64> {
        let text = self.bytes(name)?;
        whole_number(text).filter(|number| range.contains(number)).ok_or_else(|| out_of_range(name, text, range))
    }

    /// The error for a word that is none of `choices`.
    #[cold]
    pub fn not_among(name: &str, text: &[u8], choices: &[&str]) -> Error {
        match choices {
            [] => Error::invalid(name, text, "no more arguments"),
            [only] => Error::invalid(name, text, only),
            [others @ .., last] => Error::invalid(name, text, format_args!("{} or {last}", others.join(", "))),
        }
    }
}

#[cold]
fn missing(name: &str) -> Error {
    Error::new(format_args!("ERR missing value for {name}"))
}

#[cold]
fn out_of_range(name: &str, text: &[u8], range: RangeInclusive<u64>) -> Error {
    Error::invalid(name, text, format_args!("an integer from {} to {}", range.start(), range.end()))
}
