//! Sizes, format versions and the decoder.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use super::model::{mixed_calls, run_mixed};
use super::*;
use crate::patterns::testing::{fuzz, saved, seeded};

#[test]
fn a_key_with_one_request_is_32_bytes_and_no_more() {
    assert_eq!(size_of::<RateLimit>(), 32);
    let plain =
        Algo::ALL.into_iter().flat_map(|algo| [SECOND, DAY, Span::MAX].map(|window| limit(algo, 1_000_000, window)));
    for limit in plain.chain([Limit { window: Window::Month, ..limit(Algo::Fixed, 5000, DAY) }]) {
        let mut key = Key::default();
        key.spend(limit.costing(1500), START + Span(12_345));
        assert_eq!(key.state.heap_bytes(), 0, "{limit:?}");
        key.check_and_reload();
        assert_eq!(key.state.heap_bytes(), 0, "{limit:?}");
    }
}

#[test]
fn a_key_keeps_its_refusals_as_it_grows_and_shrinks() {
    let (mut key, two) = (Key::default(), limit(Algo::Sliding, 2, SECOND));
    for (step, (now, is_small)) in [(0, true), (1, false), (1001, true)].into_iter().enumerate() {
        assert!(key.spend(two, START + Span(now)).allowed && !key.spend(two.costing(2), START + Span(now)).allowed);
        assert_eq!((key.state.heap_bytes() == 0, key.state.refused()), (is_small, step as u64 + 1));
    }
}

#[test]
fn a_window_needs_under_four_bytes_a_request_at_any_pace() {
    for gap in [1, 60, 3600, 86_400].map(Span) {
        let mut key = Key::default();
        for request in 0..3000 {
            assert!(key.spend(limit(Algo::Sliding, 1000, gap * 1000), START + gap * request).allowed);
            let bytes = size_of::<RateLimit>() + key.state.heap_bytes();
            assert!(bytes < if request == 999 { 3900 } else { 4800 }, "{bytes} bytes at a gap of {gap:?}");
        }
    }
}

#[test]
fn running_totals_may_wrap() {
    let (mut key, third) = (Key::default(), limit(Algo::Sliding, MAX_INTEGER, Span(3)).costing(MAX_INTEGER / 3));
    for step in 0..10_000 {
        let verdict = key.spend(third, START + Span(step));
        assert!(verdict.allowed && (step < 2 || verdict.remaining == MAX_INTEGER % 3));
    }
    key.check_and_reload();
}

#[test]
fn a_version_1_refund_still_takes_the_oldest() {
    // The first charge has lapsed at `later`. Had the refund taken the newest, nothing would be left then.
    for (algo, later) in [(Algo::Sliding, MINUTE + SECOND * 30), (Algo::Approx, MINUTE * 2)] {
        let (mut key, ten) = (Key::default(), limit(algo, 10, MINUTE));
        key.spend(ten.costing(3), START + SECOND * 30);
        key.spend(ten.costing(2), START + MINUTE);
        key.commit(&Effect::Refund { at: (START + MINUTE).stamp(), units: 4 });
        assert_eq!(key.remaining(ten, START + later), 9, "{algo:?}");
    }
}

#[test]
fn what_uses_no_new_feature_is_written_as_version_1() {
    for algo in Algo::ALL {
        let (mut key, ten) = (Key::default(), Limit { penalty: HOUR, ..limit(algo, 10, MINUTE).costing(6) });
        key.receipt(ten, START);
        key.refund(1, None, START + SECOND);
        key.call(Mode::Force, &[ten, limit(algo, 99, DAY).costing(6)], START + SECOND);
        key.spend(ten, START + SECOND);
        assert_eq!(key.log.len(), 4);
        assert!(key.log.iter().chain(&saved(&key.state)).all(|payload| payload[0] == 1), "{algo:?}");
    }
}

#[test]
fn the_decoder_survives_fuzzing() {
    const WINDOWS: [Span; 3] = [Span(7), Span(50), Span(333)];
    let (mut runner, calls) = (TestRunner::new(seeded(1)), mixed_calls(&[1, 2, 9], &WINDOWS));
    let keys = (0..40).map(|_| run_mixed(calls.new_tree(&mut runner).unwrap().current()));
    let corpus: Vec<_> = keys.flat_map(|key| [saved(&key.state), key.log].concat()).collect();
    let receipt = Key::default().receipt(limit(Algo::Sliding, 1, WINDOWS[2]), START);
    fuzz::<RateLimit>(&corpus, |state, now| {
        let plain = Algo::ALL.into_iter().flat_map(|algo| WINDOWS.map(|window| limit(algo, 1, window)));
        for one in plain.chain([Limit { window: Window::Week, ..limit(Algo::Fixed, 1, DAY) }]) {
            for (mode, limit) in [
                (Mode::Reserve(Span::MAX), one),
                (Mode::Spend, Limit { limit: MAX_INTEGER, penalty: Span::MAX, ..one }),
            ] {
                let mut open = Open { values: &[state], staged: Vec::new() };
                _ = Judge { mode, zone: None, now: now.stamp() }.decide(&[limit], &mut open, None);
            }
        }
        state.refund(1, now.stamp());
        state.refund_charge(MAX_INTEGER, &receipt, NAMES[0], now.stamp());
    });
}
