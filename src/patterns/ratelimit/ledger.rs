//! All that a key holds, and what each effect does to it.
//!
//! A key's time never runs backward, so a clock that steps back frees nothing: the key's time stands
//! until the clock has caught up. But a key that is further ahead than a count's window was written
//! under a wrong clock, and waiting for that could take days. Such a count is *astray*. It is read as
//! empty, and the next charge drops it and sets the key's time back. A penalty is never forgiven: it
//! moves back with the key's time, which a shut key sets back at its next refusal.
//!
//! A booking moves the key's time forward to the booked moment. Nobody passes before then, so the
//! counts need to know nothing about the time in between.

use smallvec::SmallVec;

use super::count::{Count, Meter, Source};
use super::effect::Effect;
use super::log::Log;
use super::tally::Tally;
use super::window::{Algo, CountId};
use crate::patterns::state::{Expiry, Field, Fields, Invalid, require};
use crate::patterns::time::{MAX_INTEGER, Span, Stamp, Time};

pub const MAX_COUNTS: usize = 8;

#[derive(Clone, Default)]
pub struct Ledger {
    /// When the latest charge or refund was made.
    pub clock: Stamp,
    /// The latest booked moment, or 0 if the latest charge was not a booking.
    pub booked: Stamp,
    pub shut_until: Time,
    pub counts: SmallVec<[Count; 1]>,
}

impl Ledger {
    #[inline]
    pub fn is_astray(&self, window: Span, now: Stamp) -> bool {
        self.clock > now && self.clock > now + window
    }

    /// The moment at which the counts stand.
    #[inline]
    pub fn time(&self, now: Stamp) -> Stamp {
        now.max(self.clock).max(self.booked)
    }

    /// When the penalty ends, if the key is shut.
    #[inline]
    pub fn penalty(&self, now: Stamp) -> Option<Time> {
        (self.shut_until.stamp() > now.max(self.clock))
            .then(|| if self.has_strayed(now) { self.penalty_from(now) } else { self.shut_until })
    }

    /// When the penalty would end if the key's time were set back to `now`.
    fn penalty_from(&self, now: Stamp) -> Time {
        now.time() + self.shut_until.since(self.clock.time())
    }

    /// Whether the key is further ahead than its shortest window.
    pub fn has_strayed(&self, now: Stamp) -> bool {
        self.is_astray(self.counts.iter().map(|count| count.id.window).min().unwrap_or_default(), now)
    }

    #[inline]
    pub fn count(&self, id: CountId, at: Stamp) -> Option<&Count> {
        self.counts.iter().find(|count| count.id == id && count.is_live(at))
    }

    /// The counts that hold something at `at`, for a caller whose clock shows `now`.
    pub fn live_counts(&self, now: Stamp, at: Stamp) -> impl Iterator<Item = &Count> + Clone {
        self.counts.iter().filter(move |count| count.is_live(at) && !self.is_astray(count.id.window, now))
    }

    #[inline]
    pub fn has_room(&self, ids: impl Iterator<Item = CountId> + Clone, now: Stamp, at: Stamp) -> bool {
        self.counts.len() + ids.clone().count() <= MAX_COUNTS || {
            let live = self.live_counts(now, at);
            let new = ids.filter(|&id| live.clone().all(|count| count.id != id));
            new.count() + live.count() <= MAX_COUNTS
        }
    }

    #[inline(always)]
    pub fn apply(&mut self, effect: &Effect) -> Result<(), Invalid> {
        match *effect {
            Effect::Spend { at, cost, algo, ref rates } => {
                let counts = rates.iter().map(|rate| (CountId::plain(algo, rate.window), rate.limit));
                self.charge(at.max(self.clock), self.time(at), cost, counts)
            }
            _ => self.apply_rare(effect),
        }
    }

    fn apply_rare(&mut self, effect: &Effect) -> Result<(), Invalid> {
        match *effect {
            Effect::Spend { .. } => self.apply(effect)?,
            Effect::Charge { now, at, cost, ref counts } => {
                let at = if now < self.clock { at.max(now) } else { at.max(self.time(now)) };
                self.charge(now, at, cost, counts.iter().copied())?;
            }
            Effect::Refund { at, units } => self.refund(at, units, Source::Oldest, |_| true),
            Effect::RefundNewest { at, units } => self.refund(at, units, Source::Newest, |_| true),
            Effect::RefundCharge { at, units, charged, cost, ref counts } => {
                self.refund(at, units, Source::Charge { at: charged, cost }, |id| counts.contains(&id));
            }
            Effect::Shut { until } => self.shut_until = until,
            Effect::SetBack { now } => self.set_back(now),
            Effect::Clock { at } => self.clock = at.max(self.clock),
            Effect::Booked { until } => self.booked = until,
            Effect::Tally { weighted, window, tally } => {
                let algo = if weighted { Algo::Approx } else { Algo::Fixed };
                require(weighted || tally.previous == 0, "a fixed window has a previous count")?;
                self.restore(CountId::plain(algo, window), Meter::Tally(tally))?;
            }
            Effect::Period { id, start, used } => {
                require(id.algo == Algo::Fixed, "a period is not a fixed window")?;
                self.restore(id, Meter::Tally(Tally { start, current: used, previous: 0 }))?;
            }
            Effect::Bucket { window, bucket } => {
                self.restore(CountId::plain(Algo::Gcra, window), Meter::Bucket(bucket))?
            }
            Effect::Entries { window, ref entries } => self.append(CountId::plain(Algo::Sliding, window), entries)?,
        }
        Ok(())
    }

    #[inline(always)]
    fn charge(
        &mut self,
        now: Stamp,
        at: Stamp,
        cost: u64,
        counts: impl ExactSizeIterator<Item = (CountId, u64)> + Clone,
    ) -> Result<(), Invalid> {
        let ids = counts.clone().map(|(id, _)| id);
        require((1..=MAX_INTEGER).contains(&cost), "a cost is out of range")?;
        require(counts.len() <= MAX_COUNTS && self.has_room(ids.clone(), now, at), "it has too many counts")?;
        ids.clone().try_for_each(CountId::check)?;
        self.counts.iter().filter_map(Count::log).try_for_each(|log| log.check_spend(cost, at.time()))?;

        if now < self.clock {
            self.set_back(now);
        }
        if self.shut_until.stamp() <= now {
            self.shut_until = Time::ZERO;
        }
        (self.clock, self.booked) = (now, if at > now { at } else { Stamp(0) });
        self.drop_lapsed(at);
        counts.for_each(|(id, limit)| self.count_mut(id).spend(cost, at, limit));
        Ok(())
    }

    fn refund(&mut self, at: Stamp, units: u64, source: Source, is_named: impl Fn(CountId) -> bool) {
        let at = at.max(self.clock);
        self.clock = at;
        self.drop_lapsed(at);
        self.counts.iter_mut().filter(|count| is_named(count.id)).for_each(|count| count.refund(units, source, at));
        self.drop_lapsed(at);
    }

    #[inline(always)]
    fn count_mut(&mut self, id: CountId) -> &mut Count {
        let index = self.counts.iter().position(|count| count.id == id).unwrap_or_else(|| {
            self.counts.reserve_exact(1);
            self.counts.push(Count::empty(id));
            self.counts.len() - 1
        });
        &mut self.counts[index]
    }

    #[inline]
    fn drop_lapsed(&mut self, at: Stamp) {
        if self.counts.iter().any(|count| !count.is_live(at)) {
            self.counts.retain(|count| count.is_live(at));
        }
    }

    #[cold]
    fn set_back(&mut self, now: Stamp) {
        let mut counts = std::mem::take(&mut self.counts);
        counts.retain(|count| !self.is_astray(count.id.window, now));
        *self = Self { clock: now, booked: Stamp(0), shut_until: self.penalty_from(now), counts };
    }

    fn restore(&mut self, id: CountId, meter: Meter) -> Result<(), Invalid> {
        id.check()?;
        let exists = self.counts.iter().any(|count| count.id == id);
        require(exists || self.counts.len() < MAX_COUNTS, "it has too many counts")?;
        *self.count_mut(id) = Count::of(id, meter);
        Ok(())
    }

    fn append(&mut self, id: CountId, entries: &[(u64, u64)]) -> Result<(), Invalid> {
        let Some(count) = self.counts.iter_mut().find(|count| count.id == id) else {
            let mut log = Log::default();
            log.append(entries)?;
            return self.restore(id, Meter::Log(log));
        };
        count.log_mut().map_or(Ok(()), |log| log.append(entries))?;
        count.settle();
        Ok(())
    }

    pub fn snapshot(&self, emit: &mut dyn FnMut(&Effect)) {
        if self.shut_until > Time::ZERO {
            emit(&Effect::Shut { until: self.shut_until });
        }
        for &Count { id, ref meter, .. } in &self.counts {
            let window = id.window;
            match *meter {
                Meter::Tally(tally) if id.phase > 0 => {
                    emit(&Effect::Period { id, start: tally.start, used: tally.current })
                }
                Meter::Tally(tally) => emit(&Effect::Tally { weighted: id.algo == Algo::Approx, window, tally }),
                Meter::Bucket(bucket) => emit(&Effect::Bucket { window, bucket }),
                Meter::Log(ref log) => log.chunks().for_each(|entries| emit(&Effect::Entries { window, entries })),
            }
        }
        // Last, since alone they would leave the value empty.
        if self.expiry() != Expiry::Empty {
            emit(&Effect::Clock { at: self.clock });
            if self.booked > self.clock {
                emit(&Effect::Booked { until: self.booked });
            }
        }
    }

    #[inline(always)]
    pub fn expiry(&self) -> Expiry {
        let penalty = (self.shut_until.stamp() > self.clock).then_some(self.shut_until);
        self.counts.iter().map(Count::expires).max().max(penalty).map_or(Expiry::Empty, Expiry::At)
    }

    /// Shows what is stored, even if it is astray.
    pub fn describe(&self, now: Stamp) -> Fields<'static> {
        let at = self.time(now);
        let counts = self.live_counts(at, at).map(|count| {
            let (previous, began) = count.history(at.time());
            vec![
                ("algo", Field::text(count.id.algo.name())),
                ("window_ms", Field::span(count.id.window)),
                ("used", Field::Number(count.spent(at))),
                ("reset_after_ms", Field::span(count.lapses.since(now.time()))),
                ("previous", Field::Number(previous)),
                ("age_ms", Field::span(began.map_or(Span::ZERO, |began| now.time().since(began)))),
            ]
        });
        vec![
            ("counts", Field::List(counts.collect())),
            ("penalty_ms", Field::span(self.penalty(now).unwrap_or_default().since(now.time()))),
            ("booked_ms", Field::span(self.booked.time().since(now.time()))),
        ]
    }
}
