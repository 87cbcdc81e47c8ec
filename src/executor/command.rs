//! Declares a command to the server, and takes a call of it from its arguments to its first try.

use std::marker::PhantomData;

use linkme::distributed_slice;

use super::call::Call;
use super::request::{Outcome, Request};
use super::waiters;
use crate::error::{Error, Result};
use crate::grammar::{Args, Syntax, lay_out};
use crate::host::{self, Ctx, Declaration, EntryPoint, Handler, Str};

/// Every command that [`command`] has declared.
#[allow(unsafe_code, reason = "the linker gathers the list")]
#[distributed_slice]
pub static COMMANDS: [fn() -> Declaration];

/// Declares a command and its struct, which must implement [`super::Rule`] or [`Request`].
///
/// The doc comment is its summary in `COMMAND DOCS`, and the body is as for [`crate::grammar::grammar`].
macro_rules! command {
    (
        $(#[doc = $summary:literal])+
        $word:ident since $since:literal, $traits:literal, $complexity:literal;
        $(#[$meta:meta])*
        $visibility:vis struct $name:ident { $($grammar:tt)* }
    ) => {
        $crate::grammar::grammar! { $(#[doc = $summary])+ $(#[$meta])* $visibility struct $name { $($grammar)* } }

        impl $crate::executor::Command for $name<'static> {
            const WORD: &'static str = stringify!($word);
            const SUMMARY: &'static str = concat!($($summary),+);
            const SINCE: &'static str = $since;
            const TRAITS: &'static str = $traits;
            const COMPLEXITY: &'static str = $complexity;
        }

        const _: () = {
            #[allow(unsafe_code, reason = "the linker gathers the list")]
            #[linkme::distributed_slice($crate::executor::COMMANDS)]
            static LISTED: fn() -> $crate::host::Declaration = $crate::executor::declare::<$name<'static>>;
        };
    };
}
pub(crate) use command;

pub trait Command: for<'a> Syntax<Value<'a>: Request> + 'static {
    /// The name, after `PATTERN.`.
    const WORD: &'static str;
    const SUMMARY: &'static str;
    const SINCE: &'static str;
    /// Words with spaces between. The first is `write`, `readonly`, or `may-replicate` for a write
    /// that the server should let through while it refuses others. Then come the module API's other
    /// flags, ACL categories that start with `@`, and `nondeterministic_output`.
    const TRAITS: &'static str;
    const COMPLEXITY: &'static str;
}

pub fn declare<C: Command>() -> Declaration {
    const TIP: &str = "nondeterministic_output";
    let words = || C::TRAITS.split(' ');
    let has = |wanted| words().any(|word| word == wanted);
    let categories = [if has("readonly") { "read" } else { "write" }, if has("fast") { "fast" } else { "slow" }]
        .into_iter()
        .chain(has("blocking").then_some("blocking"))
        .chain(words().filter_map(|word| word.strip_prefix('@')));
    let mut arguments = C::describe("");
    let (arity, key_specs) = lay_out(&mut arguments);
    Declaration {
        name: format!("PATTERN.{}", C::WORD),
        entry_point: EntryPoint::of::<Arrival<C>>(),
        summary: C::SUMMARY.trim_start(),
        complexity: C::COMPLEXITY,
        since: C::SINCE,
        arity,
        flags: words().filter(|&word| !word.starts_with('@') && word != TIP).collect::<Vec<_>>().join(" "),
        categories: categories.collect::<Vec<_>>().join(" "),
        tips: if has(TIP) { TIP } else { "" },
        key_specs,
        arguments,
    }
}

struct Arrival<C>(PhantomData<C>);

impl<C: Command> Handler for Arrival<C> {
    #[inline(always)]
    fn handle(ctx: &Ctx, argv: &[Str]) -> Result {
        let (is_write, is_read_only) = const { (C::TRAITS.as_bytes()[0] == b'w', C::TRAITS.as_bytes()[0] == b'r') };
        // Also with `replica-read-only no`: a grant there would be one more holder, unknown to the primary.
        if !is_read_only && host::is_replica() && !ctx.is_replaying() {
            return Err(Error::new("READONLY You can't write against a read only replica."));
        }
        let (request, call) = (parse::<C>(argv)?, Call::on_arrival(ctx, is_write));
        request.arrive(&call)?;
        match request.attempt(&call)? {
            Outcome::Answered => Ok(()),
            Outcome::Blocked(blocked) if waiters::park(&call, argv, &blocked, parse_to_keep::<C>) => Ok(()),
            Outcome::Blocked(_) => request.give_up(&call),
        }
    }
}

#[inline(always)]
fn parse<C: Command>(argv: &[Str]) -> Result<C::Value<'_>> {
    C::parse(&mut Args(argv.get(1..).unwrap_or_default()), "")
}

fn parse_to_keep<C: Command>(argv: &[Str]) -> Result<Box<dyn Request + '_>> {
    Ok(Box::new(parse::<C>(argv)?))
}
