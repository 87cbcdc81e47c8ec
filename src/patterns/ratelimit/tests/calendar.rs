use proptest::prelude::*;

use super::*;
use crate::patterns::testing::seeded;
use crate::patterns::zone;

const ONE_DAY: Window = Window::Length(DAY);

fn at(text: &str) -> Time {
    Time(text.parse::<jiff::Timestamp>().unwrap().as_millisecond().cast_unsigned())
}

fn quota(units: u64, window: Window) -> Limit {
    Limit { window, ..limit(Algo::Fixed, units, DAY) }
}

#[test]
fn a_period_runs_from_local_midnight_to_local_midnight() {
    for (name, window, start, end) in [
        ("UTC", Window::Month, "2027-01-01T00:00Z", "2027-02-01T00:00Z"),
        ("UTC", Window::Month, "2027-02-01T00:00Z", "2027-03-01T00:00Z"),
        ("UTC", Window::Month, "2028-02-01T00:00Z", "2028-03-01T00:00Z"),
        ("UTC", Window::Month, "2100-02-01T00:00Z", "2100-03-01T00:00Z"),
        ("UTC", Window::Month, "2027-12-01T00:00Z", "2028-01-01T00:00Z"),
        ("UTC", Window::Week, "2026-12-28T00:00Z", "2027-01-04T00:00Z"),
        ("UTC", ONE_DAY, "2028-02-29T00:00Z", "2028-03-01T00:00Z"),
        ("Asia/Kathmandu", ONE_DAY, "2027-05-05T00:00+05:45", "2027-05-06T00:00+05:45"),
        ("Pacific/Kiritimati", Window::Month, "2027-04-01T00:00+14", "2027-05-01T00:00+14"),
        // Days of 23, 25 and 24.5 hours, and a week and a month that hold one.
        ("America/New_York", ONE_DAY, "2027-03-14T00:00-05", "2027-03-15T00:00-04"),
        ("America/New_York", ONE_DAY, "2027-11-07T00:00-04", "2027-11-08T00:00-05"),
        ("Australia/Lord_Howe", ONE_DAY, "2027-04-04T00:00+11", "2027-04-05T00:00+10:30"),
        ("Europe/Berlin", Window::Week, "2027-03-22T00:00+01", "2027-03-29T00:00+02"),
        ("Europe/Berlin", Window::Month, "2027-10-01T00:00+02", "2027-11-01T00:00+01"),
        // Midnight is skipped, and then it comes twice.
        ("America/Havana", ONE_DAY, "2024-03-10T01:00-04", "2024-03-11T00:00-04"),
        ("America/Havana", ONE_DAY, "2024-11-03T00:00-04", "2024-11-04T00:00-05"),
    ] {
        let (zone, start, end) = (zone::find(name.as_bytes()).unwrap(), at(start), at(end));
        let mut key = Key::default();
        let mut spend = |now| {
            let verdict = key.spend_in(&zone, &[quota(3, window)], now).0;
            key.check_and_reload();
            (verdict.allowed, verdict.remaining, now + verdict.reset_after)
        };
        assert_eq!(spend(start - Span(1)), (true, 2, start), "{name} {window:?}");
        assert_eq!(spend(start), (true, 2, end), "{name} {window:?}");
        assert_eq!(spend(start + HOUR * 12), (true, 1, end));
        assert_eq!([spend(end - Span(1)), spend(end - Span(1))], [(true, 0, end), (false, 0, end)]);
        assert_eq!(spend(end).1, 2);
    }
}

#[test]
fn a_day_in_utc_is_the_plain_day() {
    let mut key = Key::default();
    key.spend(quota(5, ONE_DAY), START);
    assert_eq!(key.spend_in(&TimeZone::UTC, &[quota(5, ONE_DAY)], START).0.remaining, 3);
}

#[test]
fn last_months_receipt_frees_nothing_of_this_month() {
    // July and August have one length, so they share a count.
    let (mut key, monthly) = (Key::default(), quota(5, Window::Month));
    let [july, august] = ["2027-07-31T23:59Z", "2027-08-01T00:00Z"].map(|time| key.receipt(monthly, at(time)));
    assert_eq!([july, august].map(|receipt| key.refund(1, Some(&receipt), at("2027-08-01T00:01Z"))), [0, 1]);
}

#[test]
fn a_month_that_coincides_with_thirty_days_is_charged_once() {
    let limits = [quota(5, Window::Month), quota(9, Window::Length(DAY * 30))];
    let mut starts = (0..999).map(|months| START - Span(START.0 % (DAY * 30).0) + DAY * 30 * months);
    let id = |limit: Limit, now| limit.window.count(Algo::Fixed, None, now);
    let now = starts.find(|&now| id(limits[0], now) == id(limits[1], now)).unwrap();
    let mut key = Key::default();
    assert_eq!([0; 2].map(|_| key.call(Mode::Spend, &limits, now).remaining), [4, 3]);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn two_calls_share_a_quota_exactly_when_they_share_a_period(
        name in prop::sample::select(vec!["America/Santiago", "America/Havana", "Europe/London", "Asia/Beirut", "America/Nuuk"]),
        (window, format) in prop::sample::select(vec![(ONE_DAY, "%F"), (Window::Week, "%G-%V"), (Window::Month, "%Y-%m")]),
        first in 0..(DAY * 3000).0,
        gap in 0..1500_u64,
    ) {
        let zone = zone::find(name.as_bytes()).unwrap();
        let label = |time: Time| {
            zone.to_datetime(jiff::Timestamp::from_millisecond(time.0.cast_signed()).unwrap()).strftime(format).to_string()
        };
        let (mut key, first) = (Key::default(), START + Span(first));
        let second = first + window.length() * gap / 1000;
        let end = first + key.spend_in(&zone, &[quota(1, window)], first).0.reset_after;
        prop_assert!(label(end - Span(1)) == label(first) && label(end) != label(first));
        prop_assert_eq!(key.spend_in(&zone, &[quota(1, window)], second).0.allowed, label(first) != label(second));
    }
}
