//! A key in its full form, and what each effect does to it.

use smallvec::SmallVec;

use super::count::{Count, Meter, Source};
use super::effect::Effect;
use super::log::Log;
use super::simple::SimpleCharge;
use super::tally::Tally;
use super::view::{MAX_COUNTS, View};
use super::window::{Algo, CountId};
use crate::patterns::state::{Invalid, require};
use crate::patterns::time::{MAX_INTEGER, Stamp, Time};

/// [`View`] explains the fields.
#[derive(Clone, Default)]
pub struct Ledger {
    clock: Stamp,
    booked: Stamp,
    shut_until: Time,
    pub counts: SmallVec<[Count; 1]>,
}

impl Ledger {
    pub fn of(clock: Stamp, count: Count) -> Self {
        Self { clock, booked: Stamp(0), shut_until: Time::ZERO, counts: SmallVec::from_buf([count]) }
    }

    #[inline(always)]
    pub fn view(&self) -> View<'_> {
        View { clock: self.clock, booked: self.booked, shut_until: self.shut_until, counts: &self.counts }
    }

    /// Makes the charge if it is to the only count, and nothing else needs to change.
    #[inline(always)]
    pub fn take_simply(&mut self, charge: &SimpleCharge) -> bool {
        let [count] = &mut self.counts[..] else { return false };
        let is_taken = self.shut_until == Time::ZERO && self.booked <= charge.at && charge.spend(count, self.clock);
        if is_taken {
            (self.clock, self.booked) = (charge.now, booking(charge.now, charge.at));
        }
        is_taken
    }

    pub fn apply(&mut self, effect: &Effect) -> Result<(), Invalid> {
        match *effect {
            Effect::Spend { at, cost, algo, ref rates } => {
                let counts = rates.iter().map(|rate| (CountId::plain(algo, rate.window), rate.limit));
                self.charge(at.max(self.clock), self.view().time(at), cost, counts)?;
            }
            Effect::Charge { now, at, cost, ref counts } => {
                let at = if now < self.clock { at.max(now) } else { at.max(self.view().time(now)) };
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

    fn charge(
        &mut self,
        now: Stamp,
        at: Stamp,
        cost: u64,
        counts: impl ExactSizeIterator<Item = (CountId, u64)> + Clone,
    ) -> Result<(), Invalid> {
        let ids = counts.clone().map(|(id, _)| id);
        require((1..=MAX_INTEGER).contains(&cost), "a cost is out of range")?;
        require(counts.len() <= MAX_COUNTS && self.view().has_room(ids.clone(), now, at), "it has too many counts")?;
        ids.clone().try_for_each(CountId::check)?;
        self.counts.iter().filter_map(Count::log).try_for_each(|log| log.check_spend(cost, at.time()))?;

        if now < self.clock {
            self.set_back(now);
        }
        if self.shut_until.stamp() <= now {
            self.shut_until = Time::ZERO;
        }
        (self.clock, self.booked) = (now, booking(now, at));
        self.drop_lapsed(at);
        for (id, limit) in counts {
            self.count_mut(id).spend(cost, at, limit);
        }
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
        let times = View { clock: self.clock, booked: self.booked, shut_until: self.shut_until, counts: &[] };
        self.counts.retain(|count| !times.is_astray(count.id.window, now));
        (self.clock, self.booked, self.shut_until) = (now, Stamp(0), times.penalty_from(now));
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
}

#[inline(always)]
fn booking(now: Stamp, at: Stamp) -> Stamp {
    if at > now { at } else { Stamp(0) }
}
