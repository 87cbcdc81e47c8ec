//! Rate limits: the counts under one key, and the effects that change them.

mod bucket;
mod count;
mod decide;
mod log;
mod tally;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use self::bucket::Bucket;
pub use self::count::{Algo, Limit};
use self::count::{Count, Meter};
pub use self::decide::{Judgement, Request, TooManyCounts};
use self::tally::Tally;
use super::state::{
    Expiry, Field, Fields, Invalid, Leases, Loss, Mover, Profile, State, Waiters, require, spilled_bytes,
};
use super::time::{Stamp, Time};
use super::untyped::{MAX_INTEGER, MAX_SPAN, MINUTE, Micros, Millis, micros, millis};

pub const MAX_COUNTS: usize = 8;
/// A sliding window has at most one entry per unit and per millisecond. This bounds the lesser.
pub const MAX_LOG_ENTRIES: u64 = 1_000_000;
/// Far above anything a limit admits, and low enough that sums in a log can't overflow.
const MAX_LOG_VALUE: u64 = 1 << 61;
const ENTRIES_PER_EFFECT: usize = 4096;

pub type Limits = SmallVec<[Limit; 3]>;

#[derive(Clone, Default)]
pub struct RateLimit {
    counts: SmallVec<[Count; 1]>,
    /// The time of the latest spending or refund. The key's time never falls behind it, so a
    /// clock that steps back frees nothing.
    clock: Micros,
    shut_until: Millis,
}

#[derive(Serialize, Deserialize)]
pub enum Effect {
    Spend {
        at: Micros,
        cost: u64,
        algo: Algo,
        limits: Limits,
    },
    Refund {
        at: Micros,
        units: u64,
    },
    Shut {
        until: Millis,
    },
    // The rest rebuild a saved value.
    Clock {
        at: Micros,
    },
    Tally {
        weighted: bool,
        window: Millis,
        tally: Tally,
    },
    Bucket {
        window: Millis,
        bucket: Bucket,
    },
    /// Appends to a sliding window: each entry's gap from the one before (from 0 for the first), and its units.
    Entries {
        window: Millis,
        entries: Vec<(Millis, u64)>,
    },
}

impl RateLimit {
    fn time(&self, now: Micros) -> Micros {
        now.max(self.clock)
    }

    fn live_counts(&self, now: Micros) -> impl Iterator<Item = &Count> {
        self.counts.iter().filter(move |count| count.is_live(now))
    }

    fn count(&self, algo: Algo, window: Millis, now: Micros) -> Option<&Count> {
        self.live_counts(now).find(|count| count.algo == algo && count.window == window)
    }

    fn has_room(&self, algo: Algo, limits: &[Limit], now: Micros) -> bool {
        self.counts.len() + limits.len() <= MAX_COUNTS || {
            let new = limits.iter().filter(|limit| self.count(algo, limit.window, now).is_none());
            self.live_counts(now).count() + new.count() <= MAX_COUNTS
        }
    }

    fn count_mut(&mut self, algo: Algo, window: Millis) -> &mut Count {
        let found = self.counts.iter().position(|count| count.algo == algo && count.window == window);
        let index = found.unwrap_or_else(|| {
            self.counts.reserve_exact(1);
            self.counts.push(Count::new(algo, window));
            self.counts.len() - 1
        });
        &mut self.counts[index]
    }

    fn drop_lapsed(&mut self) {
        let now = self.clock;
        if self.counts.iter().any(|count| !count.is_live(now)) {
            self.counts.retain(|count| count.is_live(now));
        }
    }

    /// The units that a refund of `units` gives back, with its effect unless that is none.
    pub fn refund(&self, units: u64, now: Micros) -> Option<(u64, Effect)> {
        let at = self.time(now);
        let given = self.live_counts(at).map(|count| count.spent(at)).max()?.min(units);
        (given > 0).then_some((given, Effect::Refund { at, units }))
    }

    fn spend(&mut self, at: Micros, cost: u64, algo: Algo, limits: &[Limit]) -> Result<(), Invalid> {
        let at = self.time(at);
        require((1..=MAX_INTEGER).contains(&cost), "a cost is out of range")?;
        require(self.has_room(algo, limits, at) && limits.len() <= MAX_COUNTS, "it has too many counts")?;
        limits.iter().try_for_each(|limit| check_window(limit.window))?;
        let mut logs = self.counts.iter().filter_map(Count::log);
        require(logs.all(|log| log.units() <= MAX_LOG_VALUE), "a window holds too many units")?;
        self.clock = at;
        self.drop_lapsed();
        for limit in limits {
            self.count_mut(algo, limit.window).spend(cost, at, limit.limit);
        }
        Ok(())
    }

    fn restore(&mut self, algo: Algo, window: Millis, fill: impl FnOnce(&mut Meter)) -> Result<(), Invalid> {
        check_window(window)?;
        let exists = self.counts.iter().any(|count| count.algo == algo && count.window == window);
        require(exists || self.counts.len() < MAX_COUNTS, "it has too many counts")?;
        let count = self.count_mut(algo, window);
        fill(&mut count.meter);
        count.settle();
        Ok(())
    }

    fn restore_entries(&mut self, window: Millis, entries: &[(Millis, u64)]) -> Result<(), Invalid> {
        let log = self.counts.iter().filter(|count| count.window == window).find_map(Count::log);
        let (mut at, mut total) = (0_u64, log.map_or(0, log::Log::units));
        let mut newest = log.and_then(log::Log::newest);
        for &(gap, units) in entries {
            (at, total) = (at.saturating_add(gap), total.saturating_add(units));
            require(units > 0 && newest < Some(at), "a window's entries are out of order")?;
            newest = Some(at);
        }
        require(total > 0 && total <= 2 * MAX_LOG_VALUE && at <= MAX_LOG_VALUE, "a window is out of range")?;
        self.restore(Algo::Sliding, window, |meter| {
            let Meter::Log(log) = meter else { return };
            entries.iter().fold(0, |at, &(gap, units)| {
                log.push(at + gap, units);
                at + gap
            });
        })
    }
}

fn check_window(window: Millis) -> Result<(), Invalid> {
    require((1..=MAX_SPAN).contains(&window), "a window is out of range")
}

impl State for RateLimit {
    const PROFILE: Profile = Profile {
        number: 1,
        type_name: c"pat-limit",
        name: "ratelimit",
        loss: Loss::Tolerable,
        waiters: Waiters::Never,
    };
    const LEASES: Option<Leases<Self>> = None;
    type Effect<'a> = Effect;

    fn version(_: &Effect) -> u8 {
        1
    }

    fn apply(&mut self, effect: &Effect) -> Result<(), Invalid> {
        match *effect {
            Effect::Spend { at, cost, algo, ref limits } => self.spend(at, cost, algo, limits)?,
            Effect::Refund { at, units } => {
                self.clock = self.time(at);
                self.drop_lapsed();
                let at = self.clock;
                self.counts.iter_mut().for_each(|count| count.refund(units, at));
                self.drop_lapsed();
            }
            Effect::Shut { until } => self.shut_until = until,
            Effect::Clock { at } => self.clock = self.time(at),
            Effect::Tally { weighted, window, tally } => {
                let algo = if weighted { Algo::Approx } else { Algo::Fixed };
                require(weighted || tally.previous == 0, "a fixed window has a previous count")?;
                self.restore(algo, window, |meter| *meter = Meter::Tally(tally))?;
            }
            Effect::Bucket { window, bucket } => {
                self.restore(Algo::Gcra, window, |meter| *meter = Meter::Bucket(bucket))?
            }
            Effect::Entries { window, ref entries } => self.restore_entries(window, entries)?,
        }
        Ok(())
    }

    fn snapshot(&self, emit: &mut dyn FnMut(&Effect)) {
        if self.shut_until > 0 {
            emit(&Effect::Shut { until: self.shut_until });
        }
        for &Count { algo, window, ref meter, .. } in &self.counts {
            match *meter {
                Meter::Tally(tally) => emit(&Effect::Tally { weighted: algo == Algo::Approx, window, tally }),
                Meter::Bucket(bucket) => emit(&Effect::Bucket { window, bucket }),
                Meter::Log(ref log) => {
                    let mut rest = log.entries().peekable();
                    while rest.peek().is_some() {
                        let gaps = rest
                            .by_ref()
                            .take(ENTRIES_PER_EFFECT)
                            .scan(0, |before, (at, units)| Some((at - std::mem::replace(before, at), units)));
                        emit(&Effect::Entries { window, entries: gaps.collect() });
                    }
                }
            }
        }
        // Last, since alone it would leave the value empty.
        if self.expiry() != Expiry::Empty {
            emit(&Effect::Clock { at: self.clock });
        }
    }

    /// Rounded up to a step of about an eighth of the window, so that few calls move it.
    fn expiry(&self) -> Expiry {
        let ends = self.counts.iter().map(|count| {
            let step = (count.window / 8).clamp(64, MINUTE).next_power_of_two();
            count.lapses | (step - 1)
        });
        let penalty = (micros(self.shut_until) > self.clock).then_some(self.shut_until);
        ends.max().max(penalty).map(Time).map_or(Expiry::Empty, Expiry::At)
    }

    fn describe(&self, Stamp(now): Stamp) -> Fields<'_> {
        let counts = self.live_counts(self.time(now)).map(|count| {
            vec![
                ("algo", Field::text(count.algo.name())),
                ("window_ms", Field::Number(count.window)),
                ("used", Field::Number(count.spent(self.time(now)))),
                ("reset_after_ms", Field::Number(count.lapses.saturating_sub(millis(now)))),
            ]
        });
        vec![
            ("counts", Field::List(counts.collect())),
            ("penalty_ms", Field::Number(self.shut_until.saturating_sub(millis(now)))),
        ]
    }

    fn heap_bytes(&self) -> usize {
        spilled_bytes(&self.counts) + self.counts.iter().filter_map(Count::log).map(log::Log::heap_bytes).sum::<usize>()
    }

    fn allocations(&self) -> usize {
        1 + self.counts.iter().filter_map(Count::log).map(log::Log::pages).sum::<usize>()
    }

    fn relocate(&mut self, mover: &mut impl Mover, from: usize) -> Option<usize> {
        mover.small(&mut self.counts);
        let pages = self.counts.iter().filter_map(Count::log).map(log::Log::pages).max()?;
        mover.in_steps(from..pages, |mover, page| {
            for count in &mut self.counts {
                if let Meter::Log(log) = &mut count.meter {
                    log.relocate_page(mover, page);
                }
            }
        })
    }
}
