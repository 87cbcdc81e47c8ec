//! Puts arguments and options together into a struct.

use super::args::{Args, Syntax};
use crate::error::{Error, Quoted, Result};
use crate::host::{Argument, ArgumentKind};

/// Declares a struct and its syntax. For example:
///
/// ```text
/// grammar! {
///     struct Terms {
///         ttl: LeaseTime,                                      // in this position
///         [WAIT wait as duration: Pause]                       // an option; the docs call its value `duration`
///         [SHARED shared: Flag | PERMITS permits: Positive]    // at most one of these
///         [TRIES tries: Positive, DEAD dead: KeyName<INSERTS>] // both or neither
///         ..common: Common                                     // the options of another such struct
///     }
/// }
/// ```
///
/// An option's field is an `Option`, or a `bool` for a [`Flag`]. A field that no rule reads is a
/// compiler warning. The struct is itself a [`Syntax`], so it can be the last argument of
/// another, written `terms: Terms<'static>,`.
macro_rules! grammar {
    (
        $(#[$meta:meta])*
        $visibility:vis struct $name:ident {
            $($field:ident $(as $shown:ident)?: $syntax:ty,)*
            $([$($($word:ident $option:ident $(as $option_shown:ident)?: $option_syntax:ty),+)|+])*
            $(..$more:ident: $more_syntax:ident)?
        }
    ) => {
        $(#[$meta])*
        $visibility struct $name<'a> {
            $($visibility $field: <$syntax as $crate::grammar::Syntax>::Value<'a>,)*
            $($($($visibility $option: <$option_syntax as $crate::grammar::OptionSyntax>::Field<'a>,)+)+)*
            $($visibility $more: $more_syntax<'a>,)?
        }

        #[allow(unused_variables, unused_imports, reason = "a struct may have no options")]
        const _: () = {
            use $crate::error::Result;
            use $crate::grammar::{Args, OptionSyntax, Options, Syntax, check_group, describe_group};

            impl<'a> Options<'a> for $name<'a> {
                #[inline(always)]
                fn begin(args: &mut Args<'a>) -> Result<Self> {
                    Ok(Self {
                        $($field: <$syntax as Syntax>::parse(args, [$(stringify!($shown),)? stringify!($field)][0])?,)*
                        $($($($option: Default::default(),)+)+)*
                        $($more: Options::begin(args)?,)?
                    })
                }

                #[inline(always)]
                fn take(&mut self, word: &[u8], args: &mut Args<'a>) -> Result<bool> {
                    $($($(if $crate::grammar::is_keyword(word, stringify!($word)) {
                        return <$option_syntax>::take(&mut self.$option, word, stringify!($word), args).map(|()| true);
                    })+)+)*
                    Ok(false $(|| self.$more.take(word, args)?)?)
                }

                #[inline(always)]
                fn check(&self) -> Result {
                    $(check_group(&[$(&[$((stringify!($word), <$option_syntax>::is_given(&self.$option))),+]),+])?;)*
                    $(Options::check(&self.$more)?;)?
                    Ok(())
                }

                fn words() -> Vec<&'static str> {
                    [&[$($($(stringify!($word),)+)+)*][..], $(&$more_syntax::words())?].concat()
                }
            }

            impl Syntax for $name<'_> {
                type Value<'a> = $name<'a>;

                #[inline(always)]
                fn parse<'a>(args: &mut Args<'a>, _: &'static str) -> Result<$name<'a>> {
                    Options::parse(args)
                }

                fn describe(_: &'static str) -> Vec<$crate::host::Argument> {
                    let parts = [
                        $(<$syntax as Syntax>::describe([$(stringify!($shown),)? stringify!($field)][0]),)*
                        $(describe_group(vec![$(vec![$(<$option_syntax>::describe_option(
                            stringify!($word),
                            [$(stringify!($option_shown),)? stringify!($option)][0],
                        )),+]),+]),)*
                        $(<$more_syntax as Syntax>::describe(""),)?
                    ];
                    parts.into_iter().flatten().collect()
                }
            }
        };
    };
}
pub(crate) use grammar;

/// What [`grammar`] implements for a struct.
pub trait Options<'a>: Sized {
    /// Reads the positional arguments.
    fn begin(args: &mut Args<'a>) -> Result<Self>;
    /// Reads the option `word`. False if there is none by that name.
    fn take(&mut self, word: &[u8], args: &mut Args<'a>) -> Result<bool>;
    /// Checks which options were given together.
    fn check(&self) -> Result;
    fn words() -> Vec<&'static str>;

    /// Reads all the remaining arguments.
    #[inline(always)]
    fn parse(args: &mut Args<'a>) -> Result<Self> {
        let mut parsed = Self::begin(args)?;
        while let Some(word) = args.0.split_off_first().map(crate::host::Str::bytes) {
            if !parsed.take(word, args)? {
                return Err(Args::not_among("option", word, &Self::words()));
            }
        }
        parsed.check()?;
        Ok(parsed)
    }
}

/// What can follow an option's keyword: any [`Syntax`], or nothing for a [`Flag`].
pub trait OptionSyntax {
    type Field<'a>: Default;

    fn read<'a>(args: &mut Args<'a>, word: &'static str) -> Result<Self::Field<'a>>;
    fn is_given(field: &Self::Field<'_>) -> bool;
    fn describe_option(word: &'static str, name: &'static str) -> Argument;

    #[inline(always)]
    fn take<'a>(field: &mut Self::Field<'a>, typed: &[u8], word: &'static str, args: &mut Args<'a>) -> Result {
        if Self::is_given(field) {
            return Err(Error::new(format_args!("ERR the option {} is given twice", Quoted(typed))));
        }
        Self::read(args, word).map(|value| *field = value)
    }
}

impl<S: Syntax> OptionSyntax for S {
    type Field<'a> = Option<S::Value<'a>>;

    #[inline(always)]
    fn read<'a>(args: &mut Args<'a>, word: &'static str) -> Result<Self::Field<'a>> {
        S::parse(args, word).map(Some)
    }

    fn is_given(field: &Self::Field<'_>) -> bool {
        field.is_some()
    }

    fn describe_option(word: &'static str, name: &'static str) -> Argument {
        Argument { token: Some(word), ..Argument::group(word, ArgumentKind::Block, S::describe(name)) }
    }
}

/// An option with no value.
pub struct Flag;

impl OptionSyntax for Flag {
    type Field<'a> = bool;

    fn read(_: &mut Args, _: &'static str) -> Result<bool> {
        Ok(true)
    }

    fn is_given(field: &bool) -> bool {
        *field
    }

    fn describe_option(word: &'static str, _: &'static str) -> Argument {
        Argument::word(word)
    }
}

/// One pair of brackets: its alternatives, each a list of keywords with whether they were given.
type Group<'g> = &'g [&'g [(&'static str, bool)]];

#[inline(always)]
pub fn check_group(group: Group) -> Result {
    let mut used = group.iter().filter(|options| options.iter().any(|&(_, is_given)| is_given));
    match (used.next(), used.next()) {
        (Some(first), Some(second)) => Err(clash(first[0].0, second[0].0, "can't")),
        (Some(&&[(first, has_first), .., (last, has_last)]), None) if has_first != has_last => {
            Err(clash(first, last, "must"))
        }
        _ => Ok(()),
    }
}

#[cold]
fn clash(first: &str, second: &str, verb: &str) -> Error {
    Error::new(format_args!("ERR {first} and {second} {verb} be given together"))
}

pub fn describe_group(alternatives: Vec<Vec<Argument>>) -> Vec<Argument> {
    let joined = |kind, parts: Vec<Argument>| {
        Argument::group(&parts.iter().map(|part| &part.name[..]).collect::<Vec<_>>().join("-"), kind, parts)
    };
    let alternatives = alternatives.into_iter().map(|options| joined(ArgumentKind::Block, options)).collect();
    vec![Argument { is_optional: true, ..joined(ArgumentKind::OneOf, alternatives) }]
}
