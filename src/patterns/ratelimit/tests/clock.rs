//! Clocks that step.

use super::*;

#[test]
fn a_step_back_of_up_to_a_window_grants_nothing_extra() {
    for algo in Algo::ALL {
        let (mut key, five) = (Key::default(), limit(algo, 5, SECOND * 10));
        assert!((0..5).all(|_| key.spend(five, START).allowed));
        let wait = key.spend(five, START).wait.unwrap();
        assert_eq!(key.spend(five, START - SECOND * 10).wait, Some(wait + SECOND * 10));
        assert!((0..=10).rev().all(|seconds| !key.spend(five, START - SECOND * seconds).allowed));
    }
}

#[test]
fn a_limit_works_again_once_a_clock_that_was_a_day_ahead_is_corrected() {
    for (algo, mode) in
        Algo::ALL.into_iter().map(|algo| (algo, Mode::Spend)).chain([(Algo::Sliding, Mode::Reserve(HOUR))])
    {
        let (mut key, five) = (Key::default(), limit(algo, 5, MINUTE));
        (0..12).for_each(|_| _ = key.call(mode, &[five], START + DAY));
        for now in [START, START + MINUTE * 2] {
            assert_eq!((0..9).filter(|_| key.spend(five, now).allowed).count(), 5, "{algo:?}");
            assert!(key.state.expiry().has_passed(now + MINUTE * 3));
            key.check_and_reload();
        }
    }
}

#[test]
fn a_correction_keeps_the_counts_that_are_longer_than_it() {
    for algo in Algo::ALL {
        let (mut key, short, long) = (Key::default(), limit(algo, 2, SECOND), limit(algo, 5, DAY * 100));
        assert!((0..2).all(|_| key.call(Mode::Spend, &[short, long], START + DAY).allowed));
        let mut passed = |now| (0..9).filter(|_| key.call(Mode::Spend, &[short, long], now).allowed).count();
        assert_eq!([passed(START), passed(START + SECOND * 2)], [2, 1], "{algo:?}");
        key.check_and_reload();
    }
}

#[test]
fn a_penalty_runs_for_its_own_length_from_the_first_call_after_a_correction() {
    for (algo, mode) in Algo::ALL.into_iter().flat_map(|algo| [(algo, Mode::Spend), (algo, Mode::Force)]) {
        let (mut key, one) = (Key::default(), Limit { penalty: HOUR, ..limit(algo, 1, MINUTE) });
        let limits = [one, limit(algo, 9, DAY * 100)];
        (0..2).for_each(|_| _ = key.call(Mode::Spend, &limits, START + DAY));
        assert_eq!(key.call(Mode::Peek, &limits, START).wait, Some(HOUR));
        key.call(mode, &limits, START);
        key.check_and_reload();
        assert_eq!(key.call(Mode::Spend, &limits, START + MINUTE).wait, Some(MINUTE * 59));
        assert!(key.call(Mode::Spend, &limits, START + HOUR).allowed);
        assert_eq!(key.log.len(), 4);
    }
}

#[test]
fn a_short_penalty_holds_while_the_keys_time_stands() {
    let (mut key, one) = (Key::default(), Limit { penalty: SECOND, ..limit(Algo::Sliding, 1, MINUTE) });
    key.spend(one, START);
    (0..3).for_each(|_| _ = key.spend(one, START - SECOND * 30));
    assert!(!key.spend(Limit { limit: 9, ..one }, START - SECOND * 30).allowed);
    assert_eq!(key.log.len(), 2);
}
