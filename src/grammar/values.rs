//! The kinds of argument that many commands share.

use std::marker::PhantomData;

use jiff::tz::TimeZone;
use redis_module::raw;

use super::args::{Args, Syntax, whole_number};
use crate::error::{Error, Result};
use crate::host::{Argument, ArgumentKind, Str};
use crate::patterns::lease::MAX_LABEL;
use crate::patterns::time::MAX_INTEGER;
use crate::patterns::zone;

/// The most rows, jobs, tokens or members in one call.
pub const MAX_PAGE: u64 = 10_000;

/// Declares a kind of argument that is one word: its value, its [`ArgumentKind`], and its parser.
macro_rules! value {
    ($(#[$meta:meta])* $visibility:vis $name:ident: $value:ty, $kind:ident, |$args:ident, $label:ident| $parse:expr) => {
        $(#[$meta])*
        $visibility struct $name;

        impl $crate::grammar::Syntax for $name {
            type Value<'a> = $value;

            #[inline(always)]
            fn parse<'a>(
                $args: &mut $crate::grammar::Args<'a>,
                $label: &'static str,
            ) -> $crate::error::Result<Self::Value<'a>> {
                $parse
            }

            fn describe(name: &'static str) -> Vec<$crate::host::Argument> {
                vec![$crate::host::Argument::new(name, $crate::host::ArgumentKind::$kind)]
            }
        }
    };
}
pub(crate) use value;

/// Declares a kind of argument that is one of some keywords, in any case.
macro_rules! choice {
    ($(#[$meta:meta])* $visibility:vis $name:ident: $value:ty { $($word:ident => $meaning:expr),+ $(,)? }) => {
        $(#[$meta])*
        $visibility struct $name;

        impl $crate::grammar::Syntax for $name {
            type Value<'a> = $value;

            #[inline]
            fn parse(args: &mut $crate::grammar::Args, name: &'static str) -> $crate::error::Result<$value> {
                let text = args.bytes(name)?;
                $(if $crate::grammar::is_keyword(text, stringify!($word)) {
                    return Ok($meaning);
                })+
                Err($crate::grammar::Args::not_among(name, text, &[$(stringify!($word)),+]))
            }

            fn describe(name: &'static str) -> Vec<$crate::host::Argument> {
                use $crate::host::{Argument, ArgumentKind};
                vec![Argument::group(name, ArgumentKind::OneOf, vec![$(Argument::word(stringify!($word))),+])]
            }
        }
    };
}
pub(crate) use choice;

value! {
    /// Any bytes.
    pub Bytes: &'a [u8], String, |args, name| args.bytes(name)
}

value! {
    /// Any bytes, as the server's string, for passing back to it.
    pub Member: &'a Str, String, |args, name| args.string(name)
}

value! {
    /// A token, a job id or a fingerprint. Empty is refused, since clients send null as "".
    pub Label: &'a [u8], String, |args, name| {
        let text = args.bytes(name)?;
        if (1..=MAX_LABEL).contains(&text.len()) {
            return Ok(text);
        }
        Err(Error::invalid(name, text, format_args!("1 to {MAX_LABEL} bytes")))
    }
}

value! {
    pub Signed: i64, Integer, |args, name| {
        args.parsed(name, format_args!("an integer from -{MAX_INTEGER} to {MAX_INTEGER}"), |text| {
            let (sign, digits) = text.strip_prefix(b"-").map_or((1, text), |digits| (-1, digits));
            Some(sign * whole_number(digits).filter(|&number| number <= MAX_INTEGER)?.cast_signed())
        })
    }
}

value! {
    pub ZoneName: TimeZone, String, |args, name| args.parsed(name, "an IANA name, such as Europe/Paris", zone::find)
}

pub struct Within<const MIN: u64, const MAX: u64>;
pub type Positive = Within<1, MAX_INTEGER>;
/// A page size or a `COUNT`.
pub type Count = Within<1, MAX_PAGE>;

impl<const MIN: u64, const MAX: u64> Syntax for Within<MIN, MAX> {
    type Value<'a> = u64;

    #[inline(always)]
    fn parse(args: &mut Args, name: &'static str) -> Result<u64> {
        args.within(name, MIN..=MAX)
    }

    fn describe(name: &'static str) -> Vec<Argument> {
        vec![Argument::new(name, ArgumentKind::Integer)]
    }
}

/// What a command does with a key, which ACL rules such as `%R~` go by.
pub const READS: u32 = raw::REDISMODULE_CMD_KEY_RO | raw::REDISMODULE_CMD_KEY_ACCESS;
pub const UPDATES: u32 = raw::REDISMODULE_CMD_KEY_RW | raw::REDISMODULE_CMD_KEY_UPDATE;
pub const READS_AND_UPDATES: u32 = UPDATES | raw::REDISMODULE_CMD_KEY_ACCESS;
pub const INSERTS: u32 = raw::REDISMODULE_CMD_KEY_RW | raw::REDISMODULE_CMD_KEY_INSERT;
pub const DELETES: u32 = raw::REDISMODULE_CMD_KEY_RW | raw::REDISMODULE_CMD_KEY_DELETE;

pub struct KeyName<const USE: u32>;

impl<const USE: u32> Syntax for KeyName<USE> {
    type Value<'a> = &'a Str;
    const COUNT_NAME: &'static str = "numkeys";

    #[inline(always)]
    fn parse<'a>(args: &mut Args<'a>, name: &'static str) -> Result<&'a Str> {
        args.string(name)
    }

    fn describe(name: &'static str) -> Vec<Argument> {
        vec![Argument { key_flags: USE, ..Argument::new(name, ArgumentKind::Key) }]
    }
}

/// `numkeys` and that many keys.
pub type KeyNames<const USE: u32, const MAX: u64> = Counted<KeyName<USE>, 1, MAX>;

/// Checks that each of `items` is a `T`, which must be one word.
fn check_each<'a, T: Syntax>(items: &'a [Str], name: &'static str) -> Result<&'a [Str]> {
    items.chunks(1).try_for_each(|item| T::parse(&mut Args(item), name).map(drop)).map(|()| items)
}

pub fn describe_list<T: Syntax>(name: &'static str) -> Argument {
    Argument { is_multiple: true, ..Argument::group(name, ArgumentKind::Block, T::describe(name)) }
}

/// A number, and that many of `T`.
pub struct Counted<T, const MIN: u64, const MAX: u64>(PhantomData<T>);

impl<T: Syntax, const MIN: u64, const MAX: u64> Syntax for Counted<T, MIN, MAX> {
    type Value<'a> = &'a [Str];

    fn parse<'a>(args: &mut Args<'a>, name: &'static str) -> Result<&'a [Str]> {
        let text = args.0.first().map(Str::bytes).unwrap_or_default();
        // An option is named by its keyword, which is in capitals.
        let count_name = if name.starts_with(char::is_uppercase) { name } else { T::COUNT_NAME };
        let count = args.within(count_name, MIN..=MAX)? as usize;
        let too_few = || Error::invalid(count_name, text, "no more than the arguments that follow");
        check_each::<T>(args.0.split_off(..count).ok_or_else(too_few)?, name)
    }

    fn describe(name: &'static str) -> Vec<Argument> {
        vec![Argument::new(T::COUNT_NAME, ArgumentKind::Integer), describe_list::<T>(name)]
    }
}

/// All the remaining arguments, each a `T`: at least one, and at most [`MAX_PAGE`].
pub struct Rest<T>(PhantomData<T>);

impl<T: Syntax> Syntax for Rest<T> {
    type Value<'a> = &'a [Str];

    fn parse<'a>(args: &mut Args<'a>, name: &'static str) -> Result<&'a [Str]> {
        if !(1..=MAX_PAGE).contains(&(args.0.len() as u64)) {
            return Err(Error::new(format_args!("ERR a call takes from 1 to {MAX_PAGE} values for {name}")));
        }
        check_each::<T>(std::mem::take(&mut args.0), name)
    }

    fn describe(name: &'static str) -> Vec<Argument> {
        vec![describe_list::<T>(name)]
    }
}
