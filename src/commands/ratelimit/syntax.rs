//! The arguments that rate limits have of their own.

use std::marker::PhantomData;

use crate::error::{Error, Result};
use crate::grammar::{Args, Period, PeriodOrZero, Syntax, Within, choice, describe_list, value};
use crate::host::{Argument, ArgumentKind, Str};
use crate::patterns::ratelimit::{Algo, Receipt, Window};
use crate::patterns::time::MAX_INTEGER;

pub type Units = Within<0, MAX_INTEGER>;

choice! {
    pub AlgoName: Algo { SLIDING => Algo::Sliding, FIXED => Algo::Fixed, APPROX => Algo::Approx, GCRA => Algo::Gcra }
}

value! {
    pub ReceiptText: Receipt, String, |args, name| {
        args.parsed(name, "the sixth field of a reply to RECEIPT, where that is not nil", Receipt::parse)
    }
}

/// `limit window`.
pub struct Quota;

impl Syntax for Quota {
    type Value<'a> = (u64, Window);

    #[inline(always)]
    fn parse(args: &mut Args, _: &'static str) -> Result<(u64, Window)> {
        let (limit, text) = (Units::parse(args, "limit")?, args.bytes("window")?);
        match Period::read(text) {
            Ok(length) => Ok((limit, Window::Length(length))),
            Err(_) if text.eq_ignore_ascii_case(b"1w") => Ok((limit, Window::Week)),
            Err(_) if text.eq_ignore_ascii_case(b"1mo") => Ok((limit, Window::Month)),
            Err(expected) => {
                Err(Error::invalid("window", text, format_args!("{expected}; or 1w or 1mo with ALGO FIXED")))
            }
        }
    }

    fn describe(_: &'static str) -> Vec<Argument> {
        vec![Argument::new("limit", ArgumentKind::Integer), Argument::new("window", ArgumentKind::String)]
    }
}

/// What a list with no count is made of. The list ends at the next option.
pub trait Item: Syntax {
    const WORDS: usize = 1;

    /// An option starts with a letter, and a number doesn't.
    #[inline(always)]
    fn belongs(word: &[u8]) -> bool {
        !word.first().is_some_and(u8::is_ascii_alphabetic)
    }
}

impl Item for Units {}
impl Item for PeriodOrZero {}

impl Item for Quota {
    const WORDS: usize = 2;
}

impl Item for AlgoName {
    #[inline]
    fn belongs(word: &[u8]) -> bool {
        Algo::ALL.iter().any(|algo| word.eq_ignore_ascii_case(algo.name().as_bytes()))
    }
}

/// A `T` for each limit, or one for all.
pub struct PerLimit<T>(PhantomData<T>);

/// The words of a list, which are read on demand so that no list allocates.
pub struct Items<'a, T>(&'a [Str], PhantomData<T>);

impl<T: Item> Syntax for PerLimit<T> {
    type Value<'a> = Items<'a, T>;

    #[inline(always)]
    fn parse<'a>(args: &mut Args<'a>, name: &'static str) -> Result<Items<'a, T>> {
        let all = args.0;
        args.string(name)?;
        let mut len = T::WORDS;
        while len < all.len() && T::belongs(all[len].bytes()) {
            len += T::WORDS;
        }
        let words;
        (words, args.0) = all.split_at(len.min(all.len()));
        Ok(Items(words, PhantomData))
    }

    fn describe(name: &'static str) -> Vec<Argument> {
        vec![describe_list::<T>(name)]
    }
}

impl<'a, T: Item> Items<'a, T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.0.len().div_ceil(T::WORDS)
    }

    /// The value for the limit at `index`. `name` is for errors.
    #[inline(always)]
    pub fn get(&self, index: usize, name: &'static str) -> Result<T::Value<'a>> {
        let start = if self.len() == 1 { 0 } else { index * T::WORDS };
        T::parse(&mut Args(self.0.get(start..).unwrap_or_default()), name)
    }
}
