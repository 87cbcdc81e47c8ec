//! `RATELIMIT`, `RATELIMITALL` and `REFUND`.

use std::ffi::CStr;

use smallvec::SmallVec;

use crate::counter::counters;
use crate::error::{Error, Quoted, Result};
use crate::executor::{Call, Decision, Many, Names, One, Rule, command};
use crate::grammar::{Args, Flag, KeyName, KeyNames, Period, Positive, READS_AND_UPDATES, Syntax, choice, grammar};
use crate::host::{Argument, ArgumentKind, Str};
use crate::patterns::ratelimit::{
    Algo, Judgement, Limit, Limits, MAX_COUNTS, MAX_LOG_ENTRIES, RateLimit, Request, TooManyCounts,
};
use crate::patterns::time::MAX_INTEGER;

const MAX_KEYS: u64 = 64;

counters! {
    ALLOWED "ratelimit_allowed"
    REFUSED "ratelimit_refused"
}

choice! {
    AlgoName: Algo { SLIDING => Algo::Sliding, FIXED => Algo::Fixed, APPROX => Algo::Approx, GCRA => Algo::Gcra }
}

/// `limit window [limit window ...]`.
struct LimitList;

impl Syntax for LimitList {
    type Value<'a> = Limits;

    fn parse(args: &mut Args, _: &'static str) -> Result<Limits> {
        let mut limits = Limits::new();
        // An option starts with a letter, and a limit doesn't.
        while limits.is_empty()
            || args.0.first().is_some_and(|next| !next.bytes().first().is_some_and(u8::is_ascii_alphabetic))
        {
            if limits.len() as u64 == MAX_KEYS {
                return Err(too_many_counts(TooManyCounts));
            }
            limits.push(Limit {
                limit: args.within("limit", 0..=MAX_INTEGER)?,
                window: Period::parse(args, "window")?.0,
            });
        }
        Ok(limits)
    }

    fn describe(name: &'static str) -> Vec<Argument> {
        let parts = vec![Argument::new("limit", ArgumentKind::Integer), Argument::new("window", ArgumentKind::String)];
        vec![Argument { is_multiple: true, ..Argument::group(name, ArgumentKind::Block, parts) }]
    }
}

grammar! {
    struct Spending {
        limits: LimitList,
        [ALGO algo: AlgoName]
        [BURST burst: Positive]
        [COST cost: Positive]
        [PENALTY penalty as duration: Period]
        [PEEK peek: Flag]
    }
}

impl Spending<'_> {
    fn request(&self) -> Request {
        let (algo, penalty) = (self.algo.unwrap_or(Algo::Sliding), self.penalty.map(|penalty| penalty.0));
        Request { algo, burst: self.burst, cost: self.cost.unwrap_or(1), penalty, peek: self.peek }
    }

    fn check<'k>(&self, key_at: impl Fn(usize) -> &'k Str) -> Result {
        let (request, limits) = (self.request(), &self.limits);
        for (index, &limit) in limits.iter().enumerate() {
            let repeats =
                |other: usize| limits[other].window == limit.window && key_at(other).bytes() == key_at(index).bytes();
            if (0..index).any(repeats) {
                return Err(repeated_window(key_at(index), limit));
            }
        }
        if request.burst.is_some() && (request.algo != Algo::Gcra || limits.len() > 1) {
            return Err(Error::new("ERR BURST needs ALGO GCRA and exactly one limit and window"));
        }
        if request.algo == Algo::Sliding && limits.iter().any(|limit| limit.limit.min(limit.window) > MAX_LOG_ENTRIES) {
            return Err(Error::new(format_args!(
                "ERR SLIDING can't log a limit above {MAX_LOG_ENTRIES} over a window above {MAX_LOG_ENTRIES} ms: use ALGO APPROX or ALGO GCRA"
            )));
        }
        Ok(())
    }

    /// `key_of` gives the index in `keys` for each limit.
    fn decide<'c>(
        &self,
        keys: &mut [One<'c, RateLimit>],
        key_of: impl Fn(usize) -> usize,
        call: &Call,
    ) -> Result<Decision<'c, Judgement>> {
        let limits = self.limits.iter().copied().enumerate();
        let checks = limits.clone().map(|(index, limit)| (&*keys[key_of(index)], limit));
        let judgement = self.request().judge(checks, call.stamp.0);
        for (index, key) in keys.iter_mut().enumerate() {
            let own = limits.clone().filter(|&(position, _)| key_of(position) == index);
            if let Some(effect) = judgement.effect(key, own).map_err(too_many_counts)? {
                key.stage(effect);
            }
        }
        Ok(Decision::Answer(judgement))
    }
}

command! {
    /// Spends from one or more rate limits on a key, all or nothing.
    RATELIMIT since "0.1.0", "write fast", "O(L) for L limits";
    struct SpendOne {
        key: KeyName<READS_AND_UPDATES>,
        spending: Spending<'static>,
    }
}

impl<'c> Rule<'c> for SpendOne<'_> {
    type Keys = One<'c, RateLimit>;
    type Answer = Judgement;
    const EVENT: &'static CStr = c"pattern.ratelimit";

    fn check(&self) -> Result {
        if self.spending.limits.len() > MAX_COUNTS {
            return Err(too_many_counts(TooManyCounts));
        }
        self.spending.check(|_| self.key)
    }

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, key: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Judgement>> {
        self.spending.decide(std::slice::from_mut(key), |_| 0, call)
    }

    fn reply(&'c self, judgement: Judgement, _: &Self::Keys, call: &Call) {
        reply(call, &judgement, self.spending.request());
    }
}

command! {
    /// Spends from one rate limit on each of several keys, all or nothing.
    RATELIMITALL since "0.1.0", "write fast", "O(N) for N keys";
    struct SpendAll {
        keys as key: KeyNames<READS_AND_UPDATES, MAX_KEYS>,
        spending: Spending<'static>,
    }
}

impl<'c> Rule<'c> for SpendAll<'_> {
    type Keys = Many<'c, RateLimit>;
    type Answer = Judgement;
    const EVENT: &'static CStr = c"pattern.ratelimit";

    fn check(&self) -> Result {
        if self.spending.limits.len() != self.keys.len() {
            return Err(Error::new("ERR expected one limit and window for each key"));
        }
        self.spending.check(|index| &self.keys[index])
    }

    fn names(&'c self) -> Names<'c> {
        self.keys.into()
    }

    fn decide(&'c self, keys: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Judgement>> {
        let indexes = SmallVec::<[usize; 8]>::from_slice(keys.indexes());
        self.spending.decide(keys, |limit| indexes[limit], call)
    }

    fn reply(&'c self, judgement: Judgement, _: &Self::Keys, call: &Call) {
        reply(call, &judgement, self.spending.request());
    }
}

command! {
    /// Gives back spending that a rate-limit key still counts.
    REFUND since "0.1.0", "write fast", "O(log N) for N logged requests";
    struct Refund {
        key: KeyName<READS_AND_UPDATES>,
        units: Positive,
    }
}

impl<'c> Rule<'c> for Refund<'_> {
    type Keys = One<'c, RateLimit>;
    type Answer = u64;
    const EVENT: &'static CStr = c"pattern.refund";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, key: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, u64>> {
        let Some((given, effect)) = key.refund(self.units, call.stamp.0) else { return Ok(Decision::Answer(0)) };
        key.stage(effect);
        Ok(Decision::Answer(given))
    }

    fn reply(&'c self, given: u64, _: &Self::Keys, call: &Call) {
        call.reply().number(given);
    }
}

fn repeated_window(key: &Str, limit: Limit) -> Error {
    let (window, key) = (limit.window, Quoted(key.bytes()));
    Error::new(format_args!(
        "ERR the window of {window} ms is given twice for the key {key}: expected one limit per window"
    ))
}

fn too_many_counts(_: TooManyCounts) -> Error {
    Error::new(format_args!(
        "ERR too many windows: a key keeps at most {MAX_COUNTS} live counts, one per algorithm and window"
    ))
}

fn reply(ctx: &Call, judgement: &Judgement, request: Request) {
    let (reply, verdict) = (ctx.reply(), judgement.verdict);
    if !request.peek {
        if verdict.allowed { &ALLOWED } else { &REFUSED }.add(1);
    }
    reply.array(5);
    reply.flag(verdict.allowed);
    reply.number(verdict.remaining);
    reply.integer(verdict.retry_after.map_or(-1, u64::cast_signed));
    reply.number(verdict.reset_after);
    reply.number(verdict.index as u64);
}
