//! One algorithm's count over one window.

use serde::{Deserialize, Serialize};

use super::bucket::{self, Bucket};
use super::log::Log;
use super::tally::Tally;
use crate::patterns::untyped::{Micros, Millis, micros, millis};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Algo {
    Sliding,
    Fixed,
    Approx,
    Gcra,
}

impl Algo {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sliding => "sliding",
            Self::Fixed => "fixed",
            Self::Approx => "approx",
            Self::Gcra => "gcra",
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limit {
    pub limit: u64,
    pub window: Millis,
}

#[derive(Clone)]
pub enum Meter {
    Log(Log),
    Tally(Tally),
    Bucket(Bucket),
}

#[derive(Clone)]
pub struct Count {
    pub algo: Algo,
    /// From 1 ms to ten years.
    pub window: Millis,
    pub meter: Meter,
    /// From this time on the count holds nothing.
    pub lapses: Millis,
}

impl Count {
    pub fn new(algo: Algo, window: Millis) -> Self {
        let meter = match algo {
            Algo::Sliding => Meter::Log(Log::default()),
            Algo::Fixed | Algo::Approx => Meter::Tally(Tally::default()),
            Algo::Gcra => Meter::Bucket(Bucket::default()),
        };
        Self { algo, window, meter, lapses: 0 }
    }

    pub fn is_live(&self, now: Micros) -> bool {
        millis(now) < self.lapses
    }

    fn weighted(&self) -> bool {
        self.algo == Algo::Approx
    }

    /// The oldest millisecond that a sliding window covers at `now`.
    fn window_start(&self, now: Micros) -> Millis {
        (millis(now) + 1).saturating_sub(self.window)
    }

    /// Units in use at `now`, for a caller whose rate is `limit`.
    pub fn used(&self, now: Micros, limit: u64) -> u64 {
        match &self.meter {
            Meter::Log(log) => log.units_since(self.window_start(now)),
            Meter::Tally(tally) => tally.at(millis(now), self.window, self.weighted()).used(millis(now), self.window),
            Meter::Bucket(bucket) => bucket.at(now, limit).used(self.window),
        }
    }

    /// When at most `allowed` units will be in use, given that more are now.
    pub fn falls_to(&self, allowed: u64, now: Micros, limit: u64) -> Micros {
        let (window, weighted) = (self.window, self.weighted());
        let time = match &self.meter {
            Meter::Log(log) => micros(log.lapse_that_leaves(allowed).map_or(0, |at| at + window)),
            Meter::Tally(tally) => micros(tally.at(millis(now), window, weighted).falls_to(allowed, window, weighted)),
            Meter::Bucket(bucket) => bucket.at(now, limit).falls_to(bucket::debt(allowed, window)),
        };
        time.min(micros(self.lapses))
    }

    /// When the count will be empty, for a caller whose rate is `limit`.
    pub fn whole_at(&self, now: Micros, limit: u64) -> Micros {
        match self.meter {
            Meter::Bucket(_) if limit > 0 => self.falls_to(0, now, limit),
            _ => micros(self.lapses),
        }
    }

    /// When the count would be empty if `cost` were spent now.
    pub fn whole_after(&self, cost: u64, now: Micros, limit: u64) -> Micros {
        let (window, weighted) = (self.window, self.weighted());
        match &self.meter {
            Meter::Log(_) => micros(millis(now) + window),
            Meter::Tally(tally) => {
                micros(Tally { current: cost, ..tally.at(millis(now), window, weighted) }.lapses(window, weighted))
            }
            Meter::Bucket(bucket) => self.charged(*bucket, cost, now, limit).falls_to(0),
        }
    }

    fn charged(&self, bucket: Bucket, cost: u64, now: Micros, limit: u64) -> Bucket {
        let bucket = bucket.at(now, limit);
        Bucket { debt: bucket.debt.saturating_add(bucket::debt(cost, self.window)), ..bucket }
    }

    pub fn spend(&mut self, cost: u64, now: Micros, limit: u64) {
        let (window, weighted, start) = (self.window, self.weighted(), self.window_start(now));
        match &mut self.meter {
            Meter::Log(log) => {
                log.drop_before(start);
                log.push(millis(now), cost);
            }
            Meter::Tally(tally) => {
                *tally = tally.at(millis(now), window, weighted);
                tally.current = tally.current.saturating_add(cost);
            }
            &mut Meter::Bucket(bucket) => self.meter = Meter::Bucket(self.charged(bucket, cost, now, limit)),
        }
        self.settle();
    }

    /// Units spent and still counted: the most that a refund can take back.
    pub fn spent(&self, now: Micros) -> u64 {
        match &self.meter {
            Meter::Log(_) => self.used(now, 0),
            Meter::Tally(tally) => {
                let tally = tally.at(millis(now), self.window, self.weighted());
                tally.current.saturating_add(tally.previous)
            }
            Meter::Bucket(bucket) => self.used(now, bucket.limit),
        }
    }

    pub fn refund(&mut self, units: u64, now: Micros) {
        let (window, weighted, start) = (self.window, self.weighted(), self.window_start(now));
        match &mut self.meter {
            Meter::Log(log) => {
                log.drop_before(start);
                log.drop_oldest(units);
            }
            Meter::Tally(tally) => {
                *tally = tally.at(millis(now), window, weighted);
                tally.refund(units);
            }
            Meter::Bucket(bucket) => {
                *bucket = bucket.at(now, bucket.limit);
                bucket.debt = bucket.debt.saturating_sub(bucket::debt(units, window));
            }
        }
        self.settle();
    }

    /// Brings `lapses` in line with the meter.
    pub fn settle(&mut self) {
        self.lapses = match &self.meter {
            Meter::Log(log) => log.newest().map_or(0, |at| at + self.window),
            Meter::Tally(tally) => tally.lapses(self.window, self.weighted()),
            Meter::Bucket(bucket) => bucket.lapses(),
        };
    }

    pub fn log(&self) -> Option<&Log> {
        match &self.meter {
            Meter::Log(log) => Some(log),
            _ => None,
        }
    }
}
