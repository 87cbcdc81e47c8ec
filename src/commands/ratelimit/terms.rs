//! Turns a call's arguments into its limits, and refuses those that don't go together.

use smallvec::SmallVec;

use super::syntax::{AlgoName, Item, Items, PerLimit, Quota, Units};
use crate::error::{Error, Quoted, Result};
use crate::grammar::{Flag, PeriodOrZero, ZoneName, grammar};
use crate::patterns::ratelimit::{Algo, Keys, Limit, MAX_LOG_ENTRIES, Mode, Window};
use crate::patterns::time::Span;

grammar! {
    pub struct Terms {
        [ALGO algo: PerLimit<AlgoName>]
        [BURST burst: PerLimit<Units>]
        [COST cost: PerLimit<Units>]
        [PENALTY penalty as duration: PerLimit<PeriodOrZero>]
        [ZONE zone as name: ZoneName]
        [RECEIPT receipt: Flag]
    }
}

impl Terms<'_> {
    /// Checks that the options suit a call with `limits` limits.
    #[inline(always)]
    pub fn check_lengths(&self, limits: usize) -> Result {
        check_shared("ALGO", length(&self.algo), limits)?;
        check_shared("COST", length(&self.cost), limits)?;
        check_shared("PENALTY", length(&self.penalty), limits)?;
        match length(&self.burst) {
            given if given > 0 && given != limits => {
                Err(wrong_length("BURST", "one value for each limit", given, limits))
            }
            _ => Ok(()),
        }
    }

    /// The limit at `index`, which is on the call's key number `key`.
    #[inline(always)]
    pub fn limit(&self, quotas: &Items<Quota>, index: usize, key: usize, mode: Mode) -> Result<Limit> {
        let (limit, window) = quotas.get(index, "limit")?;
        let algo = value_at(&self.algo, index, "ALGO", Algo::Sliding)?;
        let (burst, cost) = (value_at(&self.burst, index, "BURST", 0)?, value_at(&self.cost, index, "COST", 1)?);
        let penalty = value_at(&self.penalty, index, "PENALTY", Span::ZERO)?;
        let is_booking = matches!(mode, Mode::Reserve(_));
        let fault = match (algo, window) {
            _ if burst > 0 && algo != Algo::Gcra => {
                "ERR BURST needs ALGO GCRA: give 0 for a limit with another algorithm"
            }
            _ if is_booking && penalty > Span::ZERO => "ERR RESERVE and PENALTY can't be given together",
            (Algo::Fixed | Algo::Approx, _) if is_booking => "ERR RESERVE needs ALGO SLIDING or GCRA",
            (Algo::Sliding, Window::Length(length)) if limit.min(length.0) > MAX_LOG_ENTRIES => {
                return Err(log_too_long());
            }
            (Algo::Fixed, _) | (_, Window::Length(_)) => {
                return Ok(Limit { key, limit, window, algo, burst, cost, penalty });
            }
            _ => {
                "ERR the windows 1w and 1mo follow the calendar and need ALGO FIXED: for a rolling window, give days, such as 7d"
            }
        };
        Err(Error::new(fault))
    }

    /// All the limits of a call. `key_of` gives the number of each one's key.
    #[inline(never)]
    pub fn limits(
        &self,
        quotas: &Items<Quota>,
        keys: &(impl Keys + ?Sized),
        key_of: impl Fn(usize) -> usize,
        mode: Mode,
    ) -> Result<SmallVec<[Limit; 4]>> {
        let mut limits = SmallVec::<[Limit; 4]>::new();
        for index in 0..quotas.len() {
            let limit = self.limit(quotas, index, key_of(index), mode)?;
            for other in limits.iter().filter(|other| other.key == limit.key) {
                let fault = if (other.algo, other.window) == (limit.algo, limit.window) {
                    "a window is given twice: expected one limit per algorithm and window"
                } else if other.cost != limit.cost {
                    "its limits differ in COST, but a refund acts on the whole key: count each kind of unit on a key of its own"
                } else {
                    continue;
                };
                return Err(Error::new(format_args!("ERR for the key {}, {fault}", Quoted(keys.name(limit.key)))));
            }
            limits.push(limit);
        }
        Ok(limits)
    }

    /// A zone that moved no window would be ignored, and the caller's quota would end at the wrong hour.
    #[inline(always)]
    pub fn check_zone(&self, limits: &[Limit]) -> Result {
        if self.zone.is_some() && !limits.iter().any(|limit| limit.window.follows_zone(limit.algo)) {
            return Err(Error::new("ERR ZONE needs ALGO FIXED and a window of 1d, 1w or 1mo"));
        }
        Ok(())
    }
}

#[inline(always)]
fn length<T: Item>(option: &Option<Items<T>>) -> usize {
    option.as_ref().map_or(0, Items::len)
}

#[inline(always)]
fn check_shared(option: &str, given: usize, limits: usize) -> Result {
    if given > 1 && given != limits {
        return Err(wrong_length(option, "one value for all limits, or one for each", given, limits));
    }
    Ok(())
}

#[inline(always)]
fn value_at<'a, T: Item>(
    option: &Option<Items<'a, T>>,
    index: usize,
    name: &'static str,
    default: T::Value<'a>,
) -> Result<T::Value<'a>> {
    match option {
        Some(items) => items.get(index, name),
        None => Ok(default),
    }
}

#[cold]
fn wrong_length(option: &str, expected: &str, given: usize, limits: usize) -> Error {
    Error::new(format_args!("ERR {option} takes {expected}: it was given {given}, and the call has {limits}"))
}

#[cold]
fn log_too_long() -> Error {
    Error::new(format_args!(
        "ERR SLIDING can't log a limit above {MAX_LOG_ENTRIES} over a window above {MAX_LOG_ENTRIES} ms: use ALGO APPROX or ALGO GCRA"
    ))
}
