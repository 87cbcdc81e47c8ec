use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::patterns::testing::{START, seeded};

#[derive(Clone, Debug)]
enum Step {
    /// Enough entries to fill pages.
    Spend {
        times: u64,
        gap: u64,
        units: u64,
    },
    DropOldest(u64),
    DropNewest(u64),
    /// Takes units from a run of neighbouring entries, which can empty whole pages.
    DropAt {
        from: prop::sample::Index,
        entries: usize,
        units: u64,
    },
    Reload,
}

fn steps() -> impl Strategy<Value = Step> {
    let units = || prop::sample::select(vec![1, 1, 2, 300, 1 << 40]);
    let gaps = prop::sample::select(vec![0, 1, 3, 70, 9000]);
    prop_oneof![
        4 => (prop_oneof![1..4_u64, 1..300_u64], gaps, units()).prop_map(|(times, gap, units)| Step::Spend { times, gap, units }),
        1 => units().prop_map(Step::DropOldest),
        2 => units().prop_map(Step::DropNewest),
        4 => (any::<prop::sample::Index>(), prop_oneof![1..3_usize, 1..200_usize], units())
            .prop_map(|(from, entries, units)| Step::DropAt { from, entries, units }),
        1 => Just(Step::Reload),
    ]
}

fn take<'a>(mut units: u64, entries: impl Iterator<Item = &'a mut u64>) {
    for held in entries {
        let taken = units.min(*held);
        (*held, units) = (*held - taken, units - taken);
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn a_log_is_a_map_from_times_to_units(steps in vec(steps(), 1..40), window in prop::sample::select(vec![50, 20_000, 1 << 30])) {
        let (mut log, mut model, mut now, window) = (Log::default(), BTreeMap::<Time, u64>::new(), START, Span(window));
        for step in steps {
            match step {
                Step::Spend { times, gap, units } => {
                    for _ in 0..times {
                        now += Span(gap);
                        log.spend(units, window, now);
                        *model.entry(now).or_default() += units;
                    }
                }
                Step::DropOldest(units) => {
                    log.drop_oldest(units);
                    take(units, model.values_mut());
                }
                Step::DropNewest(units) => {
                    log.drop_newest(units);
                    take(units, model.values_mut().rev());
                }
                Step::DropAt { from, entries, units } => {
                    let from = from.index(model.len() + 1);
                    for (&at, held) in model.iter_mut().skip(from).take(entries) {
                        prop_assert_eq!(log.units_at(at), *held);
                        log.drop_at(at, units);
                        *held = held.saturating_sub(units);
                    }
                }
                Step::Reload => {
                    let saved = mem::take(&mut log);
                    saved.chunks().for_each(|chunk| log.append(&chunk).unwrap());
                }
            }
            model.retain(|&at, &mut units| units > 0 && at + window > now);
            prop_assert_eq!(log.entries().collect::<Vec<_>>(), Vec::from_iter(model.clone()));
            prop_assert_eq!(log.only_entry().is_some(), model.len() == 1);
            let mut left = model.values().sum::<u64>();
            for (index, (&at, &units)) in model.iter().enumerate() {
                if index % 17 == 0 {
                    prop_assert_eq!(log.used(window, at + window - Span(1)), left);
                    prop_assert_eq!(log.used(window, at + window), left - units);
                    prop_assert_eq!(log.falls_to(left - 1, window), at + window);
                }
                left -= units;
            }
        }
    }
}

#[test]
fn charges_that_are_refunded_leave_nothing_behind() {
    let (mut log, window) = (Log::of(START, 1), Span::MAX);
    for step in 1..20_000 {
        log.spend(1, window, START + Span(step));
        if step > 5 {
            log.drop_at(START + Span(step - 5), 1);
        }
    }
    assert_eq!(log.used(window, START + Span(20_000)), 6);
    assert!(log.heap_bytes() < 100, "{}", log.heap_bytes());
}
