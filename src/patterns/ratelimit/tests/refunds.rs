use super::*;
use crate::patterns::state::Expiry;

#[test]
fn a_refund_never_gives_more_than_was_spent() {
    for algo in Algo::ALL {
        let mut key = Key::default();
        key.spend(limit(algo, 10, MINUTE).costing(7), START);
        assert_eq!([0, 3, 100, 1].map(|units| key.refund(units, None, START)), [0, 3, 4, 0]);
        assert_eq!(key.state.expiry(), Expiry::Empty);
    }
}

#[test]
fn good_logins_do_not_keep_old_failures_alive() {
    for (algo, by_receipt) in Algo::ALL.into_iter().flat_map(|algo| [(algo, false), (algo, true)]) {
        let (mut key, login) = (Key::default(), Limit { penalty: HOUR, ..limit(algo, 5, SECOND) });
        assert!((0..4).all(|_| key.spend(login, START).allowed));
        for now in (1..=15).map(|step| START + Span(200) * step) {
            let receipt = key.receipt(login, now);
            assert_eq!(key.refund(1, Some(&receipt).filter(|_| by_receipt), now), 1);
        }
        assert_eq!(key.spend(login, START + SECOND * 3).remaining, 4, "{algo:?}");
    }
}

#[test]
fn a_late_receipt_frees_nobody_elses_request() {
    for (algo, late) in Algo::ALL.into_iter().zip([MINUTE, MINUTE, MINUTE * 2, SECOND * 24]) {
        let (mut key, ten) = (Key::default(), limit(algo, 10, MINUTE));
        let receipt = key.receipt(ten.costing(4), START);
        key.spend(ten.costing(3), START + late - Span(1));
        assert!(key.state.refund_charge(4, &receipt, NAMES[0], (START + late - Span(1)).stamp()).is_some());
        key.spend(ten.costing(3), START + late);
        assert_eq!(key.refund(4, Some(&receipt), START + late), 0, "{algo:?}");
    }
}

#[test]
fn a_receipt_serves_each_key_up_to_its_own_cost_and_no_other_count() {
    for algo in Algo::ALL {
        let (requests, tokens) = (limit(algo, 10, MINUTE), Limit { key: 1, ..limit(algo, 9000, MINUTE).costing(1500) });
        let (mut keys, other) = ([Key::default(), Key::default()], limit(algo, 10, HOUR));
        let mut call =
            || perform(&mut keys, Judge { mode: Mode::Spend, zone: None, now: START.stamp() }, &[requests, tokens]);
        let receipt = call().and(call()).unwrap().1;
        keys[0].spend(other, START);
        let mut refund = |key: usize, name| keys[key].refund_as(name, 5000, receipt.as_ref(), START.stamp());
        assert_eq!([refund(0, b"third"), refund(0, NAMES[0]), refund(1, NAMES[1])], [0, 1, 1500]);
        assert_eq!([requests, other].map(|limit| keys[0].remaining(limit, START)), [9, 9]);
        assert_eq!(keys[1].remaining(Limit { key: 0, ..tokens }, START), 7500);
        keys.iter_mut().for_each(Key::check_and_reload);
    }
}

#[test]
fn a_receipt_serves_the_long_window_after_the_short_one_has_passed() {
    let (mut key, limits) = (Key::default(), [SECOND, HOUR].map(|window| limit(Algo::Sliding, 10, window).costing(4)));
    let receipt = key.try_call(Mode::Spend, &limits, START.stamp()).unwrap().1;
    key.call(Mode::Spend, &limits, START + MINUTE);
    assert_eq!(key.refund(3, receipt.as_ref(), START + MINUTE), 3);
    assert_eq!(limits.map(|limit| key.remaining(limit, START + MINUTE)), [6, 5]);
}

#[test]
fn only_a_whole_receipt_is_read() {
    let text = Key::default().receipt(limit(Algo::Sliding, 1, SECOND), START).text().unwrap();
    assert!((0..text.len()).all(|end| Receipt::parse(&text[..end]).is_none()));
    for bad in [&[&text[..], b"00"].concat()[..], b"00", b"nil", b"ffffffffffffffffff01", &[b'1'; 100_000]] {
        assert!(Receipt::parse(bad).is_none());
    }
}
