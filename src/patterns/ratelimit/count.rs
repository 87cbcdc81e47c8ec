//! One algorithm's count over one window.

use super::bucket::{self, Bucket};
use super::log::Log;
use super::tally::Tally;
use super::window::{Algo, CountId};
use crate::patterns::time::{MINUTE, Stamp, Time};

#[derive(Clone)]
pub enum Meter {
    Log(Log),
    Tally(Tally),
    Bucket(Bucket),
}

/// Which units a refund takes.
#[derive(Clone, Copy)]
pub enum Source {
    /// Only for replaying format version 1.
    Oldest,
    Newest,
    Charge {
        at: Stamp,
        cost: u64,
    },
}

#[derive(Clone)]
pub struct Count {
    pub id: CountId,
    /// From this time on the count holds nothing.
    pub lapses: Time,
    pub meter: Meter,
}

impl Count {
    #[inline]
    pub fn empty(id: CountId) -> Self {
        let meter = match id.algo {
            Algo::Sliding => Meter::Log(Log::default()),
            Algo::Fixed | Algo::Approx => Meter::Tally(Tally::default()),
            Algo::Gcra => Meter::Bucket(Bucket::default()),
        };
        Self { id, lapses: Time::ZERO, meter }
    }

    #[inline(always)]
    pub fn of(id: CountId, meter: Meter) -> Self {
        let mut count = Self { id, lapses: Time::ZERO, meter };
        count.settle();
        count
    }

    /// Brings `lapses` in line with the meter.
    #[inline(always)]
    pub fn settle(&mut self) {
        self.lapses = match &self.meter {
            Meter::Log(log) => log.newest().map_or(Time::ZERO, |at| at + self.id.window),
            Meter::Tally(tally) => tally.lapses(self.id),
            Meter::Bucket(bucket) => bucket.lapses(),
        };
    }

    #[inline]
    pub fn is_live(&self, now: Stamp) -> bool {
        now.time() < self.lapses
    }

    /// `lapses`, rounded up to a step of about an eighth of the window, so that few calls move the key's TTL.
    #[inline(always)]
    pub fn expires(&self) -> Time {
        let step = (self.id.window.0 / 8).clamp(64, MINUTE.0);
        Time(self.lapses.0 | u64::MAX >> (step - 1).leading_zeros())
    }

    /// Units in use at `now`, for a caller whose rate is `limit`.
    #[inline(always)]
    pub fn used(&self, now: Stamp, limit: u64) -> u64 {
        match &self.meter {
            Meter::Log(log) => log.used(self.id.window, now.time()),
            Meter::Tally(tally) => tally.at(now.time(), self.id).used(now.time(), self.id.window),
            Meter::Bucket(bucket) => bucket.at(now, limit).used(self.id.window),
        }
    }

    /// When at most `allowed` units will be in use, given that more are now.
    pub fn falls_to(&self, allowed: u64, now: Stamp, limit: u64) -> Stamp {
        let time = match &self.meter {
            Meter::Log(log) => log.falls_to(allowed, self.id.window).stamp(),
            Meter::Tally(tally) => tally.at(now.time(), self.id).falls_to(allowed, self.id).stamp(),
            Meter::Bucket(bucket) => bucket.at(now, limit).falls_to(bucket::debt(allowed, self.id.window)),
        };
        time.min(self.lapses.stamp())
    }

    /// When the count would be empty if `cost`, which may be 0, were spent now.
    #[inline(always)]
    pub fn whole_at(&self, cost: u64, now: Stamp, limit: u64) -> Stamp {
        match &self.meter {
            Meter::Bucket(bucket) if cost > 0 => {
                bucket.at(now, limit).plus(bucket::debt(cost, self.id.window)).falls_to(0)
            }
            Meter::Bucket(_) if limit > 0 => self.falls_to(0, now, limit),
            Meter::Log(_) if cost > 0 => (now.time() + self.id.window).max(self.lapses).stamp(),
            Meter::Tally(tally) if cost > 0 => {
                Tally { current: cost, ..tally.at(now.time(), self.id) }.lapses(self.id).stamp()
            }
            _ => self.lapses.stamp(),
        }
    }

    #[inline(always)]
    pub fn spend(&mut self, cost: u64, now: Stamp, limit: u64) {
        match &mut self.meter {
            Meter::Log(log) => log.spend(cost, self.id.window, now.time()),
            Meter::Tally(tally) => {
                *tally = tally.at(now.time(), self.id);
                tally.current = tally.current.saturating_add(cost);
            }
            Meter::Bucket(bucket) => *bucket = bucket.at(now, limit).plus(bucket::debt(cost, self.id.window)),
        }
        self.settle();
    }

    /// Units spent and still counted, even in part.
    pub fn spent(&self, now: Stamp) -> u64 {
        match &self.meter {
            Meter::Log(_) => self.used(now, 0),
            Meter::Tally(tally) => {
                let tally = tally.at(now.time(), self.id);
                tally.current.saturating_add(tally.previous)
            }
            Meter::Bucket(bucket) => self.used(now, bucket.limit),
        }
    }

    /// The most that a refund from `source` can take.
    pub fn refundable(&self, source: Source, now: Stamp) -> u64 {
        let Source::Charge { at, cost } = source else { return self.spent(now) };
        let window = self.id.window;
        cost.min(match &self.meter {
            Meter::Log(_) if at.time() + window <= now.time() => 0,
            Meter::Log(log) => log.units_at(at.time()),
            Meter::Tally(tally) => tally.at(now.time(), self.id).count_at(at.time(), window).map_or(0, |count| *count),
            Meter::Bucket(bucket) => bucket.remainder(bucket::debt(cost, window), at, now).used(window),
        })
    }

    /// Whether it can matter if a refund of `units` takes the oldest or the newest.
    pub fn has_order(&self, units: u64, now: Stamp) -> bool {
        units < self.spent(now)
            && match &self.meter {
                Meter::Log(log) => log.only_entry().is_none(),
                Meter::Tally(tally) => tally.at(now.time(), self.id).previous > 0,
                Meter::Bucket(_) => false,
            }
    }

    pub fn refund(&mut self, units: u64, source: Source, now: Stamp) {
        let (window, units) = (self.id.window, units.min(self.refundable(source, now)));
        match &mut self.meter {
            Meter::Log(log) => {
                log.drop_lapsed(window, now.time());
                match source {
                    Source::Oldest => log.drop_oldest(units),
                    Source::Newest => log.drop_newest(units),
                    Source::Charge { at, .. } => log.drop_at(at.time(), units),
                }
            }
            Meter::Tally(tally) => {
                *tally = tally.at(now.time(), self.id);
                match source {
                    Source::Oldest => take_in_turn(units, [&mut tally.previous, &mut tally.current]),
                    Source::Newest => take_in_turn(units, [&mut tally.current, &mut tally.previous]),
                    Source::Charge { at, .. } => take_in_turn(units, tally.count_at(at.time(), window)),
                }
            }
            Meter::Bucket(bucket) => {
                let mut debt = bucket::debt(units, window);
                if let Source::Charge { at, cost } = source {
                    debt = debt.min(bucket.remainder(bucket::debt(cost, window), at, now).debt);
                }
                *bucket = bucket.at(now, bucket.limit).minus(debt);
            }
        }
        self.settle();
    }

    /// For `INSPECT`: the previous window's count, and the time of the oldest entry or the start of this window.
    pub fn history(&self, now: Time) -> (u64, Option<Time>) {
        match &self.meter {
            Meter::Log(log) => (0, log.oldest_in(self.id.window, now)),
            Meter::Tally(tally) => {
                let tally = tally.at(now, self.id);
                (tally.previous, Some(tally.start))
            }
            Meter::Bucket(_) => (0, None),
        }
    }

    #[inline]
    pub fn log(&self) -> Option<&Log> {
        match &self.meter {
            Meter::Log(log) => Some(log),
            _ => None,
        }
    }

    pub fn log_mut(&mut self) -> Option<&mut Log> {
        match &mut self.meter {
            Meter::Log(log) => Some(log),
            _ => None,
        }
    }
}

fn take_in_turn<'a>(mut units: u64, counts: impl IntoIterator<Item = &'a mut u64>) {
    for count in counts {
        let taken = units.min(*count);
        (*count, units) = (*count - taken, units - taken);
    }
}
