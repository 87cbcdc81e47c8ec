use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::patterns::testing::seeded;

#[test]
fn forty_workers_get_their_times_in_order_of_arrival() {
    for (algo, burst, at_once, pace) in [(Algo::Sliding, 0, 5, SECOND), (Algo::Gcra, 1, 1, Span(200))] {
        let (mut key, five) = (Key::default(), Limit { burst, ..limit(algo, 5, SECOND) });
        for worker in 0..40 {
            let verdict = key.call(Mode::Reserve(MINUTE), &[five], START);
            assert_eq!((verdict.allowed, verdict.wait), (true, Some(pace * (worker / at_once))));
            key.check_and_reload();
        }
        assert_eq!(key.state.refused(), 0);
        let refusal = key.call(Mode::Reserve(SECOND * 8 - Span(1)), &[five], START);
        assert_eq!((refusal.allowed, refusal.wait), (false, Some(SECOND * 8)));
        assert_eq!(refusal, key.spend(five, START));
        assert!(key.call(Mode::Reserve(SECOND * 8), &[five], START).allowed);
    }
}

#[test]
fn later_callers_go_behind_a_booking_and_refunds_wait_for_it() {
    let (mut key, ten) = (Key::default(), limit(Algo::Sliding, 10, MINUTE));
    let receipt = key.receipt(ten.costing(6), START);
    let (booked, booking) = key.try_call(Mode::Reserve(HOUR), &[ten.costing(5)], START.stamp()).unwrap();
    assert_eq!((booked.remaining, booked.wait, booked.reset_after), (0, Some(MINUTE), MINUTE * 2));
    assert_eq!(key.inspect("booked_ms", START), MINUTE.0);
    for small in [ten, ten.costing(0), limit(Algo::Fixed, 99, DAY)] {
        assert!(matches!(key.spend(small, START), Verdict { allowed: false, remaining: 0, wait: Some(MINUTE), .. }));
    }
    let early = START + MINUTE - Span(1);
    assert_eq!([None, Some(&receipt), booking.as_ref()].map(|receipt| key.refund(1, receipt, early)), [0; 3]);
    assert_eq!(key.refund(9, booking.as_ref(), START + MINUTE), 5);
}

#[test]
fn a_shut_key_and_an_impossible_cost_get_no_booking() {
    let (mut key, one) = (Key::default(), limit(Algo::Sliding, 1, SECOND));
    assert!(matches!(
        key.call(Mode::Reserve(DAY), &[one.costing(2)], START),
        Verdict { allowed: false, wait: None, .. }
    ));
    (0..2).for_each(|_| _ = key.spend(Limit { penalty: MINUTE, ..one }, START));
    assert!(matches!(key.call(Mode::Reserve(DAY), &[one], START), Verdict { allowed: false, wait: Some(MINUTE), .. }));
}

#[test]
fn bookings_take_no_more_room_than_one_window() {
    let (mut key, five) = (Key::default(), limit(Algo::Sliding, 5, SECOND));
    assert!((0..5000).all(|step| key.call(Mode::Reserve(DAY), &[five], START + Span(step)).allowed));
    assert!(key.state.heap_bytes() < 300, "{}", key.state.heap_bytes());
}

#[derive(Clone, Debug)]
enum Step {
    Call {
        mode: Mode,
        cost: u64,
    },
    /// A caller used less than it asked for.
    Settle {
        caller: prop::sample::Index,
        unused: u64,
    },
    /// The latest caller used less, and has no receipt.
    Undo,
}

fn steps() -> impl Strategy<Value = (u64, Step)> {
    let modes = prop_oneof![1 => Just(Mode::Spend), 2 => (0..150_u64).prop_map(|wait| Mode::Reserve(Span(wait)))];
    let step = prop_oneof![
        4 => (modes, 1..=4_u64).prop_map(|(mode, cost)| Step::Call { mode, cost }),
        2 => (any::<prop::sample::Index>(), 1..=4_u64).prop_map(|(caller, unused)| Step::Settle { caller, unused }),
        1 => Just(Step::Undo),
    ];
    (prop_oneof![Just(0), 0..8_u64, 0..60_u64], step)
}

/// Whether the acts, which are in order of time, keep to a limit.
fn keeps(limit: &Limit, acts: &[(Time, u64)]) -> bool {
    let window = limit.window.length();
    (0..acts.len()).all(|from| {
        let mut units = 0;
        acts[from..].iter().all(|&(at, cost)| {
            let elapsed = at.since(acts[from].0);
            units += cost;
            match limit.algo {
                Algo::Sliding => elapsed >= window || units <= limit.limit,
                _ => units * window.0 <= limit.burst * window.0 + limit.limit * elapsed.0,
            }
        })
    })
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn callers_who_act_at_their_times_keep_every_limit_whatever_is_refunded(
        // Each bucket refills a unit in a whole number of milliseconds, so that the times are exact.
        limits in prop::sample::subsequence(vec![
            limit(Algo::Sliding, 5, Span(20)),
            limit(Algo::Sliding, 12, Span(90)),
            Limit { burst: 4, ..limit(Algo::Gcra, 5, Span(20)) },
            Limit { burst: 9, ..limit(Algo::Gcra, 10, Span(70)) },
        ], 1..=3),
        steps in vec(steps(), 1..60),
    ) {
        let (mut key, mut now) = (Key::default(), START);
        let (mut acts, mut receipts) = (Vec::<(Time, u64)>::new(), Vec::new());
        let mut is_refunded = false;
        for (pause, step) in steps {
            now += Span(pause);
            let is_booked = acts.last().is_some_and(|act| act.0 > now);
            match step {
                Step::Call { mode, cost } => {
                    let limits: Vec<_> = limits.iter().map(|limit| limit.costing(cost)).collect();
                    let (verdict, receipt) = key.try_call(mode, &limits, now.stamp()).unwrap();
                    let (wait, longest) = (verdict.wait.unwrap(), if let Mode::Reserve(wait) = mode { wait } else { Span::ZERO });
                    prop_assert_eq!(verdict.allowed, wait <= longest);
                    let behind = acts.last().map_or(now, |act| act.0.max(now));
                    prop_assert!(now + wait >= behind);
                    if !is_refunded && now + wait > behind {
                        let sooner = [&acts[..], &[(now + wait - Span(1), cost)]].concat();
                        prop_assert!(!limits.iter().all(|limit| keeps(limit, &sooner)), "it could have gone sooner");
                    }
                    if verdict.allowed {
                        acts.push((now + wait, cost));
                        receipts.push(receipt);
                    }
                }
                Step::Settle { caller, unused } if !acts.is_empty() => {
                    let caller = caller.index(acts.len());
                    // Each caller settles once.
                    let Some(receipt) = receipts[caller].take() else { continue };
                    let given = key.refund(unused.min(acts[caller].1), Some(&receipt), now);
                    prop_assert!(given <= unused && !(is_booked && given > 0));
                    acts[caller].1 = acts[caller].1.saturating_sub(unused);
                    is_refunded = true;
                }
                Step::Undo if acts.last().is_some_and(|act| act.0 >= now && act.1 > 0) => {
                    prop_assert_eq!(key.refund(1, None, now), u64::from(!is_booked));
                    acts.last_mut().unwrap().1 -= 1;
                    is_refunded = true;
                }
                _ => {}
            }
        }
        prop_assert!(limits.iter().all(|limit| keeps(limit, &acts)), "{acts:?}");
        key.check_and_reload();
    }
}
