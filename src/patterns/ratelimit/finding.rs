//! Weighs a call against one of its limits.

use super::call::{Judge, Limit, Mode};
use super::count::Count;
use super::view::{MAX_COUNTS, View};
use super::window::CountId;
use crate::patterns::time::{Span, Stamp, Time};

/// What one limit says to a call.
#[derive(Clone, Copy)]
pub struct Finding<'a> {
    pub limit: &'a Limit,
    pub id: CountId,
    /// The key's clock once this limit is charged, and the moment of that charge.
    pub clock: Stamp,
    pub at: Stamp,
    pub used: u64,
    pub remaining: u64,
    pub whole_at: Stamp,
    /// From when the limit lets the call through, leaving penalties aside: 0 for now, and `None` for never.
    pub fits_at: Option<Stamp>,
    /// When the key's penalty ends.
    pub opens_at: Option<Time>,
    pub starts_penalty: bool,
    pub passes: bool,
    pub is_astray: bool,
    /// Whether the key may have no room for even one more count.
    pub is_crowded: bool,
    /// Whether an earlier limit has the same count. In some years a month is also a window of `30d`.
    pub is_repeat: bool,
}

impl Judge<'_> {
    /// A call that can never pass starts no penalty. `may_pass` is false if another of its limits says so.
    #[inline(always)]
    pub(super) fn weigh<'a>(self, limit: &'a Limit, key: View, may_pass: bool) -> Finding<'a> {
        let now = self.now;
        let is_astray = key.is_astray(limit.window.length(), now);
        let (clock, at) = if is_astray { (now, now) } else { (now.max(key.clock), key.time(now)) };
        let id = limit.window.count(limit.algo, self.zone, at.time());
        let count = if is_astray { None } else { key.count(id, at) };
        let used = if let Some(count) = count { count.used(at, limit.limit) } else { 0 };
        let fits_at = match (limit.capacity().checked_sub(limit.cost), count) {
            (None, _) => None,
            (Some(allowed), Some(count)) if used > allowed => Some(count.falls_to(allowed, at, limit.limit)),
            _ if at > clock => Some(at),
            _ => Some(Stamp(0)),
        };
        let mut opens_at = key.penalty(now);
        let passes = (fits_at == Some(Stamp(0)) && opens_at.is_none()) || self.mode == Mode::Force;
        let is_punished = !passes && self.mode == Mode::Spend && may_pass && fits_at.is_some();
        let starts_penalty = is_punished && opens_at.is_none() && limit.penalty > Span::ZERO;
        if starts_penalty {
            opens_at = Some(clock.time() + limit.penalty);
        }
        let spent = if passes && self.mode != Mode::Peek { limit.cost } else { 0 };
        let is_open = opens_at.is_none() && at == clock;
        Finding {
            limit,
            id,
            clock,
            at,
            used,
            remaining: if is_open { limit.capacity().saturating_sub(used).saturating_sub(spent) } else { 0 },
            whole_at: whole_at(count, id, spent, at, limit.limit),
            fits_at,
            opens_at,
            starts_penalty,
            passes,
            is_astray,
            is_crowded: key.counts.len() >= MAX_COUNTS,
            is_repeat: false,
        }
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
