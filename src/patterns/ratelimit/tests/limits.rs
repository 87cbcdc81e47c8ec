//! Single calls: costs, several limits, penalties and `FORCE`.

use super::*;

#[test]
fn refusals_cost_nothing_and_are_counted() {
    let (mut key, two) = (Key::default(), limit(Algo::Sliding, 2, SECOND * 4));
    assert_eq!((0..40).filter(|&second| key.spend(two, START + SECOND * second).allowed).count(), 20);
    assert!(!key.call(Mode::Peek, &[two], START + SECOND * 39).allowed);
    assert_eq!((key.log.len(), key.state.refused()), (20, 20));
    key.check_and_reload();
    assert_eq!(key.state.refused(), 0);
}

#[test]
fn a_cost_that_does_not_fit_leaves_room_for_one_that_does() {
    for algo in Algo::ALL {
        let mut key = Key::default();
        let mut call = |cost| key.spend(limit(algo, 10, MINUTE).costing(cost), START);
        assert!(call(8).allowed);
        assert!(matches!(call(5), Verdict { allowed: false, remaining: 2, wait: Some(Span(1..)), .. }));
        assert!(matches!(call(2), Verdict { allowed: true, remaining: 0, wait: Some(Span(0)), .. }));
        assert!(matches!(call(11), Verdict { allowed: false, wait: None, .. }));
    }
}

#[test]
fn a_refusal_by_one_limit_charges_none() {
    for (short, long) in Algo::ALL.into_iter().flat_map(|short| Algo::ALL.map(|long| (short, long))) {
        let (short, long) = (limit(short, 10, MINUTE), limit(long, 30, MINUTE * 30));
        for (limits, index) in [([short, long], 0), ([long, short], 1)] {
            let mut key = Key::default();
            let verdicts: Vec<_> = (0..31).map(|_| key.call(Mode::Spend, &limits, START)).collect();
            assert_eq!(verdicts.iter().filter(|verdict| verdict.allowed).count(), 10);
            assert!(verdicts.iter().all(|verdict| verdict.index == index));
            assert_eq!(key.remaining(long, START), 20);
            key.check_and_reload();
        }
    }
}

#[test]
fn each_key_has_its_own_cost_penalty_and_refusals() {
    let user = Limit { penalty: HOUR, ..limit(Algo::Sliding, 2, MINUTE) };
    let tenant = Limit { key: 1, ..limit(Algo::Gcra, 3000, MINUTE).costing(1500) };
    let mut keys = [Key::default(), Key::default()];
    let mut call = |limits: &[Limit]| {
        let verdict =
            perform(&mut keys, Judge { mode: Mode::Spend, zone: None, now: START.stamp() }, limits).unwrap().0;
        (verdict.allowed, verdict.index, verdict.wait.unwrap())
    };
    assert_eq!([call(&[user, tenant]), call(&[user, tenant])], [(true, 0, Span::ZERO); 2]);
    assert_eq!(call(&[Limit { limit: 9, ..user }, tenant]), (false, 1, SECOND * 30));
    assert_eq!(call(&[user, tenant]), (false, 0, HOUR));
    assert_eq!(keys.each_ref().map(|key| key.inspect("penalty_ms", START)), [HOUR.0, 0]);
    assert_eq!(keys.each_ref().map(|key| key.state.refused()), [1, 2]);
}

#[test]
fn gcra_neither_gains_nor_loses_at_rates_that_divide_no_clock_tick() {
    for (rate, burst) in [(6000, 6000), (6000, 2), (7, 3), (999_983, 100)] {
        let (mut key, mut admitted) = (Key::default(), 0);
        let bucket = [Limit { burst, ..limit(Algo::Gcra, rate, SECOND) }];
        for elapsed in (0..=if rate < 10_000 { 1_000_000 } else { 50_000 }).step_by(50) {
            while key.try_call(Mode::Spend, &bucket, Stamp(START.stamp().0 + elapsed)).unwrap().0.allowed {
                admitted += 1;
            }
            assert_eq!(admitted, burst + rate * elapsed / 1_000_000, "{rate} a second after {elapsed} us");
        }
    }
}

#[test]
fn worst_case_bursts_are_as_documented() {
    let most_in_one_window = |algo| {
        let (mut key, mut times) = (Key::default(), Vec::new());
        for now in 999..3000 {
            while key.spend(limit(algo, 100, SECOND), START + Span(now)).allowed {
                times.push(now);
            }
        }
        times.iter().map(|&from| times.iter().filter(|&&at| (from..from + 1000).contains(&at)).count()).max().unwrap()
    };
    assert_eq!(Algo::ALL.map(most_in_one_window), [100, 200, 199, 199]);
}

#[test]
fn a_penalty_shuts_the_key_once_and_for_everyone() {
    let (mut key, plain) = (Key::default(), limit(Algo::Sliding, 1, SECOND));
    let strict = Limit { penalty: MINUTE, ..plain };
    assert!(key.spend(strict, START).allowed);
    assert_eq!(key.call(Mode::Peek, &[strict], START).wait, Some(SECOND));
    assert_eq!(key.spend(strict.costing(2), START).wait, None);
    assert_eq!(key.call(Mode::Spend, &[strict, limit(Algo::Sliding, 0, HOUR)], START).wait, None);
    assert_eq!(key.log.len(), 1);

    assert_eq!(key.spend(strict, START).wait, Some(MINUTE));
    assert_eq!(key.spend(strict, START + Span(500)).wait, Some(MINUTE - Span(500)));
    let other = key.spend(limit(Algo::Gcra, 100, HOUR), START + SECOND * 2);
    assert_eq!(
        (other.allowed, other.remaining, other.wait, other.reset_after),
        (false, 0, Some(SECOND * 58), SECOND * 58)
    );
    assert_eq!(key.log.len(), 2);
    assert!(key.spend(plain, START + MINUTE).allowed);
}

#[test]
fn the_longest_penalty_of_the_limits_that_refused_applies() {
    let strict = |units, window, penalty| Limit { penalty, ..limit(Algo::Sliding, units, window) };
    let limits = [strict(1, SECOND, MINUTE), strict(1, SECOND * 2, HOUR), strict(9, MINUTE, DAY)];
    let mut key = Key::default();
    key.call(Mode::Spend, &limits, START);
    assert!(matches!(key.call(Mode::Spend, &limits, START), Verdict { wait: Some(HOUR), index: 1, .. }));
    assert_eq!(key.inspect("penalty_ms", START), HOUR.0);
}

#[test]
fn a_key_has_room_for_eight_live_counts() {
    let mut key = Key::default();
    (1..=8).for_each(|window| _ = key.spend(limit(Algo::Sliding, 5, SECOND * window), START));
    let mut ninth = |now: Time| key.try_call(Mode::Spend, &[limit(Algo::Fixed, 5, SECOND)], now.stamp()).err();
    assert_eq!((ninth(START), ninth(START + SECOND)), (Some(Overflow::Counts), None));
}

#[test]
fn a_changed_limit_applies_to_what_is_spent() {
    for algo in Algo::ALL {
        let mut key = Key::default();
        key.spend(limit(algo, 10, MINUTE).costing(6), START);
        assert!(!key.spend(limit(algo, 5, MINUTE), START).allowed);
        assert_eq!(key.spend(limit(algo, 20, MINUTE), START).remaining, 13);
    }
}

#[test]
fn a_free_call_passes_unless_the_key_is_over_its_limit_or_shut() {
    for algo in Algo::ALL {
        let (mut key, ten) = (Key::default(), limit(algo, 10, MINUTE));
        let (verdict, receipt) = key.try_call(Mode::Spend, &[ten.costing(0)], START.stamp()).unwrap();
        assert!(verdict.allowed && verdict.remaining == 10 && receipt.is_none() && key.log.is_empty());
        key.spend(ten.costing(10), START);
        assert!(key.spend(ten.costing(0), START).allowed);
        key.call(Mode::Force, &[ten], START);
        assert!(!key.spend(Limit { penalty: HOUR, ..ten.costing(0) }, START).allowed);
        assert!(!key.spend(ten.costing(0), START + MINUTE * 59).allowed);
    }
}

#[test]
fn a_forced_charge_passes_and_later_calls_wait_for_the_excess() {
    // 25 units on a limit of 10 a minute, and then room for one more.
    for (algo, wait) in Algo::ALL.into_iter().zip([60_000, 60_000, 98_400, 96_000]) {
        let (mut key, ten) = (Key::default(), limit(algo, 10, MINUTE));
        let forced = key.call(Mode::Force, &[Limit { penalty: HOUR, ..ten.costing(25) }], START);
        assert_eq!((forced.allowed, forced.remaining, forced.wait), (true, 0, Some(Span::ZERO)));
        assert_eq!(key.spend(ten, START).wait, Some(Span(wait)), "{algo:?}");
        key.spend(Limit { penalty: HOUR, ..ten }, START);
        assert!(key.call(Mode::Force, &[ten], START).allowed);
        assert_eq!((key.inspect("used", START), key.inspect("penalty_ms", START)), (26, HOUR.0));
    }
}

#[test]
fn forced_charges_are_bounded() {
    for algo in Algo::ALL {
        let (mut key, huge) = (Key::default(), limit(algo, 1, DAY).costing(MAX_INTEGER));
        assert!(key.call(Mode::Force, &[huge], START).allowed);
        assert_eq!(key.try_call(Mode::Force, &[huge.costing(1)], START.stamp()).err(), Some(Overflow::Units));
    }
    let mut key = Key::default();
    let entries = vec![(1 << 13, 1 << 28); 2_100_000];
    key.state.apply(&Effect::Entries { window: Span::MAX, entries }).unwrap();
    let refused = key.try_call(Mode::Force, &[limit(Algo::Sliding, 1, Span::MAX)], Time(1 << 35).stamp());
    assert_eq!(refused.err(), Some(Overflow::Log));
}

#[test]
fn inspect_shows_the_previous_window_and_the_age_of_a_count() {
    let (first, second, now) = (START + SECOND * 50, START + SECOND * 65, START + SECOND * 70);
    for (algo, shown) in Algo::ALL.into_iter().zip([[5, 0, 20_000], [2, 0, 10_000], [5, 3, 10_000], [2, 0, 0]]) {
        let (mut key, ten) = (Key::default(), limit(algo, 10, MINUTE));
        key.spend(ten.costing(3), first);
        key.spend(ten.costing(2), second);
        assert_eq!(["used", "previous", "age_ms"].map(|name| key.inspect(name, now)), shown, "{algo:?}");
    }
}
