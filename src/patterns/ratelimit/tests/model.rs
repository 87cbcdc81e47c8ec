//! Every algorithm against a list of all charges, kept for ever.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;
use crate::patterns::testing::{saved, seeded};

struct Model {
    algo: Algo,
    limit: u64,
    window: u64,
    charges: Vec<(u64, u64)>,
}

impl Model {
    fn sum(&self, from: u64, to: u64) -> u64 {
        self.charges.iter().filter(|(at, _)| (from..to).contains(at)).map(|(_, units)| units).sum()
    }

    fn oldest_counted(&self, now: u64) -> u64 {
        match self.algo {
            Algo::Sliding => now + 1 - self.window,
            Algo::Fixed => now - now % self.window,
            _ => now - now % self.window - self.window,
        }
    }

    fn used(&self, now: u64) -> u64 {
        let (window, start) = (self.window, now - now % self.window);
        match self.algo {
            Algo::Approx => {
                self.sum(start, now + 1) + (self.sum(start - window, start) * (start + window - now)).div_ceil(window)
            }
            // The most by which any stretch of time up to now has outrun the rate.
            Algo::Gcra => {
                let mut units = 0;
                let excess = self.charges.iter().rev().map(|&(at, cost)| {
                    units += cost;
                    (units * window).saturating_sub((now - at) * self.limit)
                });
                excess.max().unwrap_or(0).div_ceil(window)
            }
            _ => self.sum(self.oldest_counted(now), now + 1),
        }
    }

    /// Takes from the newest of `charges`, as far as they still count.
    fn refund(&mut self, units: u64, charges: std::ops::Range<usize>, now: u64) -> u64 {
        let (from, mut left) = (self.oldest_counted(now), units);
        for (_, spent) in self.charges[charges].iter_mut().rev().filter(|(at, _)| *at >= from) {
            let taken = left.min(*spent);
            (*spent, left) = (*spent - taken, left - taken);
        }
        units - left
    }
}

#[derive(Clone, Debug)]
enum Step {
    Call(Mode, u64),
    Refund(u64),
    Settle(Index, u64),
    Reload,
}

/// Each step follows a pause, in hundredths of the window.
fn steps() -> impl Strategy<Value = Vec<(u64, Step)>> {
    let modes = select(vec![Mode::Spend, Mode::Spend, Mode::Spend, Mode::Spend, Mode::Peek, Mode::Force]);
    let step = prop_oneof![
        12 => (modes, select(vec![0, 1, 1, 1, 2, 5, 40])).prop_map(|(mode, cost)| Step::Call(mode, cost)),
        1 => (1..9_u64).prop_map(Step::Refund),
        3 => (any::<Index>(), 1..9_u64).prop_map(|(charge, units)| Step::Settle(charge, units)),
        1 => Just(Step::Reload),
    ];
    vec((prop_oneof![3 => Just(0), 12 => 0..10_u64, 1 => 0..250_u64], step), 1..100)
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn every_algorithm_agrees_with_the_list(
        algo in select(&Algo::ALL[..]),
        units in select(vec![1, 7, 50]),
        window in select(vec![1, 13, 1000, 20_000]),
        steps in steps(),
    ) {
        let (mut key, mut now, mut receipts) = (Key::default(), START.0, Vec::new());
        let mut model = Model { algo, limit: units, window, charges: Vec::new() };
        for (pause, step) in steps {
            now += (window * pause).div_ceil(100);
            match step {
                Step::Call(mode, cost) => {
                    let call = [limit(algo, units, Span(window)).costing(cost)];
                    let (verdict, receipt) = key.try_call(mode, &call, Time(now).stamp()).unwrap();
                    let fits = |at| model.used(at) + cost <= units;
                    prop_assert_eq!(verdict.allowed, fits(now) || mode == Mode::Force);
                    match verdict.wait {
                        Some(Span(0)) => prop_assert!(verdict.allowed),
                        Some(Span(wait)) => prop_assert!(fits(now + wait) && !fits(now + wait - 1)),
                        None => prop_assert!(cost > units),
                    }
                    prop_assert_eq!(receipt.is_some(), verdict.allowed && mode != Mode::Peek && cost > 0);
                    if receipt.is_some() {
                        model.charges.push((now, cost));
                        receipts.push(receipt);
                    }
                    prop_assert_eq!(verdict.remaining, units.saturating_sub(model.used(now)));
                    let whole = now + verdict.reset_after.0;
                    prop_assert!(model.used(whole) == 0 && (whole == now || model.used(whole - 1) > 0));
                }
                // A bucket keeps no charges apart, so the next test has its refunds.
                Step::Refund(_) | Step::Settle(..) if algo == Algo::Gcra || receipts.is_empty() => {}
                Step::Refund(units) => {
                    prop_assert_eq!(key.refund(units, None, Time(now)), model.refund(units, 0..receipts.len(), now));
                    // Those callers have had their units back.
                    receipts.fill(None);
                }
                Step::Settle(charge, units) => {
                    let charge = charge.index(receipts.len());
                    let Some(receipt) = receipts[charge].take() else { continue };
                    prop_assert_eq!(key.refund(units, Some(&receipt), Time(now)), model.refund(units, charge..charge + 1, now));
                }
                Step::Reload => key.check_and_reload(),
            }
        }
    }

    #[test]
    fn a_receipt_leaves_a_bucket_no_emptier_than_if_the_units_had_never_been_charged(steps in steps()) {
        let (mut key, mut now, mut receipts) = (Key::default(), START.0, Vec::new());
        let bucket = limit(Algo::Gcra, 13, SECOND);
        let mut model = Model { algo: Algo::Gcra, limit: 13, window: 1000, charges: Vec::new() };
        for (pause, step) in steps {
            now += pause * 10;
            match step {
                Step::Call(mode, cost) => {
                    if let (_, Some(receipt)) = key.try_call(mode, &[bucket.costing(cost)], Time(now).stamp()).unwrap() {
                        model.charges.push((now, cost));
                        receipts.push(Some(receipt));
                    }
                }
                Step::Settle(charge, units) if !receipts.is_empty() => {
                    let charge = charge.index(receipts.len());
                    let Some(receipt) = receipts[charge].take() else { continue };
                    let given = key.refund(units, Some(&receipt), Time(now));
                    prop_assert!(given <= units.min(model.charges[charge].1));
                    model.charges[charge].1 -= given;
                }
                _ => key.check_and_reload(),
            }
            prop_assert!(key.remaining(bucket, Time(now)) <= 13_u64.saturating_sub(model.used(now)));
        }
    }

    #[test]
    fn the_advertised_wait_is_exact_under_any_mix(calls in mixed_calls(&[0, 1, 1, 2, 3, 5, 5, 9], &[Span(7), Span(50), Span(333)])) {
        run_mixed(calls);
    }

    #[test]
    fn no_extreme_overflows(
        calls in mixed_calls(&[0, 1, 2, MAX_INTEGER / 2, MAX_INTEGER - 1, MAX_INTEGER], &[Span(1), Span(2), DAY, Span::MAX]),
    ) {
        run_mixed(calls);
    }
}

/// A step of the clock in microseconds, a call, and the units to refund after it with or without its receipt.
pub type MixedCall = (i64, Mode, Vec<Limit>, Option<(u64, bool)>);

/// Calls with every option, on numbers from `sizes`.
pub fn mixed_calls(sizes: &'static [u64], windows: &'static [Span]) -> impl Strategy<Value = Vec<MixedCall>> {
    let window = prop_oneof![20 => select(windows).prop_map(Window::Length), 1 => Just(Window::Week)];
    let penalty = prop_oneof![9 => Just(Span::ZERO), 1 => select(windows)];
    let limits = (select(&Algo::ALL[..]), select(sizes), window, select(sizes), penalty).prop_map(
        |(algo, limit, window, burst, penalty)| {
            let algo = if window == Window::Week { Algo::Fixed } else { algo };
            Limit { key: 0, limit, window, algo, burst: if algo == Algo::Gcra { burst } else { 0 }, cost: 0, penalty }
        },
    );
    let modes = prop_oneof![5 => Just(Mode::Spend), 1 => Just(Mode::Peek), 1 => Just(Mode::Force), 1 => select(windows).prop_map(Mode::Reserve)];
    let pauses = prop_oneof![30 => 0..9000_i64, 1 => Just(-20_000)];
    let refunds = prop::option::weighted(0.2, (select(sizes), any::<bool>()));
    let call = (pauses, modes, vec(limits, 1..3), select(sizes), select(sizes), refunds);
    let call = call.prop_map(|(pause, mode, mut limits, cost, other_cost, refund)| {
        limits.dedup_by_key(|limit| (limit.algo, limit.window));
        limits.iter_mut().for_each(|limit| limit.cost = cost.min(other_cost));
        let is_bookable =
            limits.iter().all(|limit| matches!(limit.algo, Algo::Sliding | Algo::Gcra) && limit.penalty.0 == 0);
        (pause, if matches!(mode, Mode::Reserve(_)) && !is_bookable { Mode::Spend } else { mode }, limits, refund)
    });
    vec(call, 1..40)
}

pub fn run_mixed(calls: Vec<MixedCall>) -> Key {
    let (mut key, mut now, mut latest) = (Key::default(), START.stamp(), START.stamp());
    for (pause, mode, limits, refund) in calls {
        now.0 = now.0.checked_add_signed(pause).unwrap();
        latest = latest.max(now);
        key.tick(now.time());
        let before = saved(&key.state);
        let Ok((verdict, receipt)) = key.try_call(mode, &limits, now) else { continue };
        assert!(verdict.remaining.max(verdict.reset_after.0).max(verdict.wait.unwrap_or_default().0) <= MAX_INTEGER);
        if !verdict.allowed {
            assert!(now < latest || limits.iter().any(|limit| limit.penalty.0 > 0) || saved(&key.state) == before);
            let passes = |wait: Span| {
                let mut open = Open { values: &[&key.state], staged: Vec::new() };
                Judge { mode: Mode::Peek, zone: None, now: now + wait }
                    .decide(&limits, &mut open, None)
                    .ok()
                    .is_none_or(|verdict| verdict.allowed)
            };
            match verdict.wait {
                // A count that is astray now can come back as the clock catches up.
                Some(wait) if wait.0 == MAX_INTEGER || now < latest => {}
                Some(wait) => assert!(!passes(wait - Span(1)) && passes(wait), "{verdict:?}"),
                None => assert!(!passes(Span::MAX * 100)),
            }
        }
        if let Some((units, by_receipt)) = refund {
            assert!(key.refund_as(NAMES[0], units, receipt.as_ref().filter(|_| by_receipt), now) <= units);
            key.check_and_reload();
        }
    }
    key.check_and_reload();
    key
}
