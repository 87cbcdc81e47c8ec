//! What the tests share: a key with its replica, and short ways to call it.

mod booking;
mod calendar;
mod clock;
mod limits;
mod model;
mod refunds;
mod stored;

use jiff::tz::TimeZone;

use super::*;
use crate::patterns::state::{Field, State};
use crate::patterns::testing::{Replicated, START};
use crate::patterns::time::{DAY, HOUR, MAX_INTEGER, MINUTE, SECOND, Span, Stamp, Time};

const NAMES: [&[u8]; 2] = [b"first", b"second"];

type Key = Replicated<RateLimit>;

fn limit(algo: Algo, limit: u64, window: Span) -> Limit {
    Limit { key: 0, limit, window: Window::Length(window), algo, burst: 0, cost: 1, penalty: Span::ZERO }
}

impl Limit {
    fn costing(self, cost: u64) -> Self {
        Self { cost, ..self }
    }
}

struct Open<'a> {
    values: &'a [&'a RateLimit],
    staged: Vec<(usize, Effect)>,
}

impl Keys for Open<'_> {
    fn value(&self, key: usize) -> &RateLimit {
        self.values[key]
    }

    fn name(&self, key: usize) -> &[u8] {
        NAMES[key]
    }

    fn stage(&mut self, key: usize, effect: Effect) {
        assert!(self.staged.iter().all(|(other, _)| *other != key));
        self.staged.push((key, effect));
    }
}

/// The verdict, with the receipt as a client would send it back.
type Outcome = (Verdict, Option<Receipt>);

fn perform(keys: &mut [Key], call: Judge, limits: &[Limit]) -> Result<Outcome, Overflow> {
    keys.iter_mut().for_each(|key| key.tick(call.now.time()));
    let values: Vec<_> = keys.iter().map(|key| &key.state).collect();
    let (mut open, mut receipt) = (Open { values: &values, staged: Vec::new() }, Receipt::default());
    let verdict = call.decide(limits, &mut open, Some(&mut receipt))?;
    assert!(open.staged.is_empty() || call.mode != Mode::Peek);
    open.staged.into_iter().for_each(|(key, effect)| keys[key].commit(&effect));
    Ok((verdict, receipt.text().map(|text| Receipt::parse(&text).unwrap())))
}

impl Key {
    fn try_call(&mut self, mode: Mode, limits: &[Limit], now: Stamp) -> Result<Outcome, Overflow> {
        perform(std::slice::from_mut(self), Judge { mode, zone: None, now }, limits)
    }

    fn call(&mut self, mode: Mode, limits: &[Limit], now: Time) -> Verdict {
        self.try_call(mode, limits, now.stamp()).unwrap().0
    }

    fn spend(&mut self, limit: Limit, now: Time) -> Verdict {
        self.call(Mode::Spend, &[limit], now)
    }

    fn spend_in(&mut self, zone: &TimeZone, limits: &[Limit], now: Time) -> Outcome {
        perform(std::slice::from_mut(self), Judge { mode: Mode::Spend, zone: Some(zone), now: now.stamp() }, limits)
            .unwrap()
    }

    fn remaining(&mut self, limit: Limit, now: Time) -> u64 {
        self.call(Mode::Peek, &[limit], now).remaining
    }

    fn receipt(&mut self, limit: Limit, now: Time) -> Receipt {
        self.try_call(Mode::Spend, &[limit], now.stamp()).unwrap().1.unwrap()
    }

    fn refund_as(&mut self, name: &[u8], units: u64, receipt: Option<&Receipt>, now: Stamp) -> u64 {
        self.tick(now.time());
        let refund = match receipt {
            Some(receipt) => self.state.refund_charge(units, receipt, name, now),
            None => self.state.refund(units, now),
        };
        refund.inspect(|(_, effect)| self.commit(effect)).map_or(0, |(given, _)| given)
    }

    fn refund(&mut self, units: u64, receipt: Option<&Receipt>, now: Time) -> u64 {
        self.refund_as(NAMES[0], units, receipt, now.stamp())
    }

    /// A number from `INSPECT`, of the key or of its first count.
    fn inspect(&self, name: &str, now: Time) -> u64 {
        let fields = self.state.describe(now.stamp());
        let Field::List(counts) = &fields[0].1 else { panic!("no counts") };
        match fields.iter().chain(counts.iter().flatten()).find(|field| field.0 == name) {
            Some((_, Field::Number(number))) => *number,
            other => panic!("{name}: {other:?}"),
        }
    }
}
