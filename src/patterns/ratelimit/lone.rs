//! A ledger with one small count, packed so that it needs no allocation.
//!
//! Limits by address are mostly keys with one request, and every algorithm but `SLIDING` stays this small.

use std::cell::Cell;

use super::bucket::Bucket;
use super::count::{Count, Meter};
use super::log::Log;
use super::tally::Tally;
use super::view::View;
use super::window::{Algo, CountId};
use crate::patterns::time::{PackedSpan, Span, Stamp, Time};

#[derive(Clone)]
pub struct Lone {
    pub clock: Stamp,
    /// The units of the one entry or of the window that `clock` is in, or the bucket's debt at `clock`.
    amount: u64,
    /// For `SLIDING`, how long before `clock` the entry was made. For `FIXED`, the phase. For `APPROX`, the
    /// previous window's count. For `GCRA`, the rate.
    detail: u32,
    window: PackedSpan,
    algo: Algo,
    pub refused: Cell<u32>,
}

impl Lone {
    /// `None` unless nothing would be lost.
    #[inline(always)]
    pub fn pack(view: View, refused: u32) -> Option<Self> {
        let (&[Count { id, ref meter, .. }], clock) = (view.counts, view.clock) else { return None };
        if view.booked > clock || view.shut_until > Time::ZERO {
            return None;
        }
        let (amount, detail) = match *meter {
            Meter::Log(ref log) => {
                log.only_entry().and_then(|(at, units)| Some((units, clock.time().0.checked_sub(at.0)?)))?
            }
            Meter::Tally(tally) if tally.start != id.window_start(clock.time()) => return None,
            Meter::Tally(tally) => {
                (tally.current, if id.algo == Algo::Fixed { id.phase.into() } else { tally.previous })
            }
            Meter::Bucket(Bucket { at, .. }) if at != clock => return None,
            Meter::Bucket(Bucket { debt, limit, .. }) => (debt.try_into().ok()?, limit),
        };
        let (detail, window) = (detail.try_into().ok()?, PackedSpan::new(id.window));
        Some(Self { clock, amount, detail, window, algo: id.algo, refused: Cell::new(refused) })
    }

    #[inline(always)]
    pub fn count(&self) -> Count {
        let (now, amount, detail) = (self.clock.time(), self.amount, u64::from(self.detail));
        let id = CountId::plain(self.algo, self.window.get());
        let tally =
            |id: CountId, previous| Meter::Tally(Tally { start: id.window_start(now), current: amount, previous });
        match self.algo {
            Algo::Sliding => Count::of(id, Meter::Log(Log::of(now - Span(detail), amount))),
            Algo::Fixed => {
                let id = CountId { phase: self.detail, ..id };
                Count::of(id, tally(id, 0))
            }
            Algo::Approx => Count::of(id, tally(id, detail)),
            Algo::Gcra => Count::of(id, Meter::Bucket(Bucket { debt: amount.into(), at: self.clock, limit: detail })),
        }
    }
}
