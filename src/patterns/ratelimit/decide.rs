//! Judges one call against all of its limits.

use super::count::{Algo, Count, Limit};
use super::{Effect, Limits, RateLimit};
use crate::patterns::untyped::{MAX_INTEGER, Micros, Millis, micros, millis};

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub algo: Algo,
    pub burst: Option<u64>,
    pub cost: u64,
    pub penalty: Option<Millis>,
    pub peek: bool,
}

#[derive(Debug, PartialEq)]
pub struct TooManyCounts;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub allowed: bool,
    pub remaining: u64,
    /// `None` if the call can never pass.
    pub retry_after: Option<Millis>,
    pub reset_after: Millis,
    pub index: usize,
}

/// One limit of a call, and the key that it is on.
#[derive(Clone, Copy)]
struct Check<'a> {
    key: &'a RateLimit,
    limit: Limit,
}

/// What a call does to the keys of its limits.
#[derive(Clone, Copy)]
pub struct Judgement {
    pub verdict: Verdict,
    request: Request,
    now: Micros,
    /// A bit for each limit, by position, whose key this call shuts.
    shuts: u64,
}

impl Request {
    /// Judges up to 64 limits, which differ in key or window, and at least one.
    pub fn judge<'a>(self, checks: impl Iterator<Item = (&'a RateLimit, Limit)> + Clone, now: Micros) -> Judgement {
        let checks = checks.map(|(key, limit)| Check { key, limit });
        let may_shut = !self.peek && checks.clone().all(|check| self.allowance(check.limit).is_some());
        let mut shuts = 0;
        let mut chosen: Option<(Check, Verdict)> = None;
        for (index, check) in checks.enumerate() {
            let (verdict, shut) = self.judge_one(check, index, may_shut, now);
            shuts |= u64::from(shut) << index;
            if chosen.is_none_or(|(_, chosen)| severity(verdict) > severity(chosen)) {
                chosen = Some((check, verdict));
            }
        }
        let (check, mut verdict) = chosen.expect("a call has a limit");
        let whole_at = self.whole_at(check, verdict.allowed && !self.peek, now);
        verdict.reset_after = verdict.reset_after.max(wait(now, whole_at));
        Judgement { verdict, request: self, now, shuts }
    }

    fn capacity(self, limit: Limit) -> u64 {
        if limit.limit == 0 { 0 } else { self.burst.unwrap_or(limit.limit) }
    }

    /// The most that may be in use for the call to fit; `None` if it never can.
    fn allowance(self, limit: Limit) -> Option<u64> {
        self.capacity(limit).checked_sub(self.cost)
    }

    /// The verdict, with a reset time that covers only the penalty, and whether a penalty starts.
    fn judge_one(self, Check { key, limit }: Check, index: usize, may_shut: bool, now: Micros) -> (Verdict, bool) {
        let at = key.time(now);
        let count = key.count(self.algo, limit.window, at);
        let used = count.map_or(0, |count| count.used(at, limit.limit));
        let fits_at = self.allowance(limit).map(|allowed| match count {
            Some(count) if used > allowed => count.falls_to(allowed, at, limit.limit),
            _ => 0,
        });
        let is_shut = millis(at) < key.shut_until;
        let penalty = self.penalty.filter(|_| may_shut && !is_shut && fits_at != Some(0));
        let opens_at = micros(match penalty {
            Some(penalty) => millis(at) + penalty,
            None if is_shut => key.shut_until,
            None => 0,
        });
        let allowed = fits_at == Some(0) && !is_shut;
        let spent = if allowed && !self.peek { self.cost } else { 0 };
        let verdict = Verdict {
            allowed,
            remaining: if opens_at > 0 { 0 } else { self.capacity(limit).saturating_sub(used) - spent },
            retry_after: fits_at.map(|fits_at| wait(now, fits_at.max(opens_at))),
            reset_after: wait(now, opens_at),
            index,
        };
        (verdict, penalty.is_some())
    }

    fn whole_at(self, Check { key, limit }: Check, charged: bool, now: Micros) -> Micros {
        let at = key.time(now);
        match (key.count(self.algo, limit.window, at), charged) {
            (Some(count), true) => count.whole_after(self.cost, at, limit.limit),
            (None, true) => Count::new(self.algo, limit.window).whole_after(self.cost, at, limit.limit),
            (Some(count), false) => count.whole_at(at, limit.limit),
            (None, false) => 0,
        }
    }
}

/// Orders refusals by their wait, above admissions, which order by how little remains.
fn severity(verdict: Verdict) -> (bool, u64) {
    match verdict.allowed {
        true => (false, u64::MAX - verdict.remaining),
        false => (true, verdict.retry_after.unwrap_or(u64::MAX)),
    }
}

fn wait(now: Micros, until: Micros) -> Millis {
    until.saturating_sub(now).div_ceil(1000).min(MAX_INTEGER)
}

impl Judgement {
    /// The effect on one key, given its limits with their positions in the call.
    pub fn effect(
        &self,
        key: &RateLimit,
        mut limits: impl Iterator<Item = (usize, Limit)>,
    ) -> Result<Option<Effect>, TooManyCounts> {
        let Request { algo, cost, penalty, peek, .. } = self.request;
        let at = key.time(self.now);
        if !self.verdict.allowed {
            let shuts = self.shuts != 0 && limits.any(|(index, _)| self.shuts >> index & 1 == 1);
            return Ok(penalty.filter(|_| shuts).map(|penalty| Effect::Shut { until: millis(at) + penalty }));
        }
        let limits: Limits = limits.map(|(_, limit)| limit).collect();
        if !key.has_room(algo, &limits, at) {
            return Err(TooManyCounts);
        }
        Ok((!peek).then_some(Effect::Spend { at, cost, algo, limits }))
    }
}
