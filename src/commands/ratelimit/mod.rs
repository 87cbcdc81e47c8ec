//! `RATELIMIT`, `RATELIMITALL` and `REFUND`.

mod syntax;
mod terms;

use std::ffi::CStr;
use std::slice;

use self::syntax::{PerLimit, Quota, ReceiptText, Units};
use self::terms::Terms;
use crate::counter::counters;
use crate::error::{Error, Result};
use crate::executor::{Call, Decision, Many, Names, One, Rule, command};
use crate::grammar::{Flag, KeyName, KeyNames, Pause, READS_AND_UPDATES};
use crate::patterns::ratelimit::{Effect, Judge, Keys, Limit, MAX_COUNTS, Mode, Overflow, RateLimit, Receipt, Verdict};
use crate::patterns::time::Span;

const MAX_KEYS: u64 = 64;

counters! {
    ALLOWED "ratelimit_allowed"
    REFUSED "ratelimit_refused"
}

command! {
    /// Spends from one or more rate limits on a key, all or nothing.
    RATELIMIT since "0.1.0", "write fast", "O(L) for L limits";
    struct SpendOne {
        key: KeyName<READS_AND_UPDATES>,
        limits: PerLimit<Quota>,
        [PEEK peek: Flag | FORCE force: Flag | RESERVE reserve as duration: Pause]
        ..terms: Terms
    }
}

impl<'c> Rule<'c> for SpendOne<'_> {
    type Keys = One<'c, RateLimit>;
    type Answer = Ruling;
    const EVENT: &'static CStr = c"pattern.ratelimit";

    #[inline(always)]
    fn check(&self) -> Result {
        if self.limits.len() > MAX_COUNTS {
            return Err(overflow(Overflow::Counts));
        }
        self.terms.check_lengths(self.limits.len())
    }

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    #[inline(always)]
    fn decide(&'c self, key: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Ruling>> {
        let (mode, keys) = (mode(self.peek, self.force, self.reserve), slice::from_mut(key));
        if self.limits.len() == 1 {
            return rule(&[self.terms.limit(&self.limits, 0, 0, mode)?], &self.terms, mode, keys, call);
        }
        let limits = self.terms.limits(&self.limits, keys, |_| 0, mode)?;
        rule_on_several(&limits, &self.terms, mode, keys, call)
    }

    #[inline(always)]
    fn reply(&'c self, ruling: Ruling, _: &Self::Keys, call: &Call) {
        ruling.reply(self.peek, call);
    }
}

command! {
    /// Spends from one rate limit on each of several keys, all or nothing.
    RATELIMITALL since "0.1.0", "write fast", "O(N) for N keys";
    struct SpendAll {
        keys as key: KeyNames<READS_AND_UPDATES, MAX_KEYS>,
        limits: PerLimit<Quota>,
        [PEEK peek: Flag | FORCE force: Flag]
        ..terms: Terms
    }
}

impl<'c> Rule<'c> for SpendAll<'_> {
    type Keys = Many<'c, RateLimit>;
    type Answer = Ruling;
    const EVENT: &'static CStr = c"pattern.ratelimit";

    fn check(&self) -> Result {
        if self.limits.len() != self.keys.len() {
            return Err(Error::new("ERR expected one limit and window for each key"));
        }
        self.terms.check_lengths(self.limits.len())
    }

    fn names(&'c self) -> Names<'c> {
        self.keys.into()
    }

    fn decide(&'c self, keys: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Ruling>> {
        let mode = mode(self.peek, self.force, None);
        let limits = self.terms.limits(&self.limits, &keys[..], |index| keys.indexes()[index], mode)?;
        rule_on_several(&limits, &self.terms, mode, keys, call)
    }

    fn reply(&'c self, ruling: Ruling, _: &Self::Keys, call: &Call) {
        ruling.reply(self.peek, call);
    }
}

#[inline(always)]
fn mode(peek: bool, force: bool, reserve: Option<Span>) -> Mode {
    match reserve {
        Some(longest) => Mode::Reserve(longest),
        None if peek => Mode::Peek,
        None if force => Mode::Force,
        None => Mode::Spend,
    }
}

impl Keys for [One<'_, RateLimit>] {
    #[inline(always)]
    fn value(&self, key: usize) -> &RateLimit {
        &self[key]
    }

    fn name(&self, key: usize) -> &[u8] {
        self[key].name().bytes()
    }

    #[inline(always)]
    fn stage(&mut self, key: usize, effect: Effect) {
        self[key].stage(effect);
    }
}

struct Ruling {
    verdict: Verdict,
    /// `None` unless the caller asked for one.
    receipt: Option<Receipt>,
}

/// Inlined into the call with one limit, where the compiler then drops every loop.
#[inline(always)]
fn rule<'c>(
    limits: &[Limit],
    terms: &Terms,
    mode: Mode,
    keys: &mut [One<RateLimit>],
    call: &Call,
) -> Result<Decision<'c, Ruling>> {
    terms.check_zone(limits)?;
    let (judge, mut receipt) =
        (Judge { mode, zone: terms.zone.as_ref(), now: call.stamp }, terms.receipt.then(Receipt::default));
    let verdict = judge.decide(limits, keys, receipt.as_mut()).map_err(overflow)?;
    Ok(Decision::Answer(Ruling { verdict, receipt }))
}

#[inline(never)]
fn rule_on_several<'c>(
    limits: &[Limit],
    terms: &Terms,
    mode: Mode,
    keys: &mut [One<RateLimit>],
    call: &Call,
) -> Result<Decision<'c, Ruling>> {
    rule(limits, terms, mode, keys, call)
}

#[cold]
fn overflow(overflow: Overflow) -> Error {
    Error::new(format_args!("ERR {overflow}"))
}

impl Ruling {
    #[inline(always)]
    fn reply(&self, is_peek: bool, call: &Call) {
        let (reply, verdict) = (call.reply(), &self.verdict);
        if !is_peek {
            if verdict.allowed { &ALLOWED } else { &REFUSED }.add(1);
        }
        reply.array(5 + usize::from(self.receipt.is_some()));
        reply.flag(verdict.allowed);
        reply.number(verdict.remaining);
        reply.integer(verdict.wait.map_or(-1, |wait| wait.0.cast_signed()));
        reply.number(verdict.reset_after.0);
        reply.number(verdict.index as u64);
        if let Some(receipt) = &self.receipt {
            reply.bytes_or_nil(receipt.text().as_deref());
        }
    }
}

command! {
    /// Gives back the newest spending on a rate-limit key, or part of the charge that a receipt names.
    REFUND since "0.1.0", "write fast", "O(log N) for N logged requests, plus a step per few hundred requests since a receipt's charge";
    struct Refund {
        key: KeyName<READS_AND_UPDATES>,
        units: Units,
        [RECEIPT receipt: ReceiptText]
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
        let refund = match &self.receipt {
            Some(receipt) => key.refund_charge(self.units, receipt, self.key.bytes(), call.stamp),
            None => key.refund(self.units, call.stamp),
        };
        let Some((given, effect)) = refund else { return Ok(Decision::Answer(0)) };
        key.stage(effect);
        Ok(Decision::Answer(given))
    }

    fn reply(&'c self, given: u64, _: &Self::Keys, call: &Call) {
        call.reply().number(given);
    }
}
