//! Weighs a call against one of its limits.

use super::call::{Judge, Limit, Mode, Overflow};
use super::count::Count;
use super::ledger::MAX_COUNTS;
use super::value::RateLimit;
use super::window::CountId;
use crate::patterns::time::{MAX_INTEGER, Span, Stamp, Time};

/// 16 MB, which no limit that `SLIDING` takes can fill. Only forced charges get there.
const MAX_FORCED_PAGES: usize = 32_768;

/// What one limit says to a call.
#[derive(Clone, Copy)]
pub struct Finding<'a> {
    pub limit: &'a Limit,
    pub id: CountId,
    /// The key's clock once this limit is charged, and the moment of that charge.
    pub clock: Stamp,
    pub at: Stamp,
    /// From when the limit lets the call through, leaving penalties aside: 0 for now, and `None` for never.
    pub fits_at: Option<Stamp>,
    /// When the key's penalty ends.
    pub opens_at: Option<Time>,
    pub starts_penalty: bool,
    pub passes: bool,
    pub remaining: u64,
    pub whole_at: Stamp,
    /// Whether the key is so nearly out of room for counts that a charge must check.
    pub is_crowded: bool,
    pub is_astray: bool,
}

impl Judge<'_> {
    /// A call that can never pass starts no penalty. `may_pass` is false if another of its limits says so.
    #[inline(always)]
    pub(super) fn weigh<'a>(self, limit: &'a Limit, key: &RateLimit, may_pass: bool) -> Result<Finding<'a>, Overflow> {
        key.read(
            #[inline(always)]
            |ledger| {
                let (now, length) = (self.now, limit.window.length());
                let is_astray = ledger.is_astray(length, now);
                let (clock, at) = if is_astray { (now, now) } else { (now.max(ledger.clock), ledger.time(now)) };
                let id = limit.window.count(limit.algo, self.zone, at.time());
                let count = ledger.count(id, at).filter(|_| !is_astray);
                let used = count.map_or(0, |count| count.used(at, limit.limit));
                let fits_at = limit.capacity().checked_sub(limit.cost).map(|allowed| match count {
                    Some(count) if used > allowed => count.falls_to(allowed, at, limit.limit),
                    _ if at > clock => at,
                    _ => Stamp(0),
                });
                let mut opens_at = ledger.penalty(now);
                let is_free = fits_at == Some(Stamp(0)) && opens_at.is_none();
                let passes =
                    is_free || (self.mode == Mode::Force && check_force(count, used, limit.cost).map(|()| true)?);
                let is_punished = !passes && self.mode == Mode::Spend && may_pass && fits_at.is_some();
                let starts_penalty = is_punished && opens_at.is_none() && limit.penalty > Span::ZERO;
                if starts_penalty {
                    opens_at = Some(clock.time() + limit.penalty);
                }
                let spent = if passes && self.mode != Mode::Peek { limit.cost } else { 0 };
                let is_open = opens_at.is_none() && at == clock;
                Ok(Finding {
                    limit,
                    id,
                    clock,
                    at,
                    fits_at,
                    opens_at,
                    starts_penalty,
                    passes,
                    remaining: if is_open { limit.capacity().saturating_sub(used).saturating_sub(spent) } else { 0 },
                    whole_at: whole_at(count, id, spent, at, limit.limit),
                    is_crowded: ledger.counts.len() >= MAX_COUNTS,
                    is_astray,
                })
            },
        )
    }
}

#[inline(always)]
pub fn whole_at(count: Option<&Count>, id: CountId, cost: u64, at: Stamp, limit: u64) -> Stamp {
    match count {
        Some(count) => count.whole_at(cost, at, limit),
        None if cost == 0 => Stamp(0),
        None => Count::empty(id).whole_at(cost, at, limit),
    }
}

/// A limit bounds every other charge. These bounds stand in for it.
fn check_force(count: Option<&Count>, used: u64, cost: u64) -> Result<(), Overflow> {
    match count.and_then(Count::log) {
        _ if cost == 0 => Ok(()),
        _ if used.saturating_add(cost) > MAX_INTEGER => Err(Overflow::Units),
        Some(log) if log.pages() > MAX_FORCED_PAGES => Err(Overflow::Log),
        _ => Ok(()),
    }
}
