use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::*;
use crate::patterns::time::{DAY, HOUR, MINUTE};
use crate::patterns::zone;

const REPORT: JobOptions = JobOptions { id: b"report", ..JOB };

fn time(text: &str) -> Time {
    Time(format!("{text}Z").parse::<Timestamp>().unwrap().as_millisecond() as u64)
}

#[test]
fn cron_ticks_follow_the_zone() {
    for (expression, zone, now, ticks) in [
        ("*/15 * * * *", "UTC", "2027-01-01T00:14:59.999", ["2027-01-01T00:15", "2027-01-01T00:30"]),
        ("5/30 * * * *", "UTC", "2027-01-01T00:05", ["2027-01-01T00:35", "2027-01-01T01:05"]),
        ("0 9 * * mon-fri", "Asia/Kolkata", "2027-01-01T04:00", ["2027-01-04T03:30", "2027-01-05T03:30"]),
        ("0 0 * * 7", "UTC", "2027-01-01T00:00", ["2027-01-03T00:00", "2027-01-10T00:00"]),
        // A day of the month and a day of the week match separately.
        ("0 0 2 * 1", "UTC", "2027-01-01T00:00", ["2027-01-02T00:00", "2027-01-04T00:00"]),
        ("0 0 29 2 *", "UTC", "2093-01-01T00:00", ["2096-02-29T00:00", "2104-02-29T00:00"]),
        ("@daily", "UTC", "2027-01-01T00:00", ["2027-01-02T00:00", "2027-01-03T00:00"]),
        // The clocks skip from 2:00 to 3:00, and later go back from 2:00 to 1:00.
        ("30 2 * * *", "America/New_York", "2027-03-14T00:00", ["2027-03-14T07:00", "2027-03-15T06:30"]),
        ("10,20 2 * * *", "America/New_York", "2027-03-14T00:00", ["2027-03-14T07:00", "2027-03-15T06:10"]),
        ("30 1 * * *", "America/New_York", "2027-11-07T00:00", ["2027-11-07T05:30", "2027-11-08T06:30"]),
        ("30 1 * * *", "America/New_York", "2027-11-07T06:10", ["2027-11-08T06:30", "2027-11-09T06:30"]),
    ] {
        let timing = Timing::cron(expression.as_bytes(), &zone::find(zone.as_bytes()).unwrap()).unwrap();
        let first = timing.after(Time::ZERO, time(now));
        assert_eq!([first, timing.after(first, first)], ticks.map(time), "{expression} from {now}");
    }
}

#[test]
fn a_bad_expression_is_refused_and_spelling_makes_no_difference() {
    let cron = |text: &str| Timing::cron(text.as_bytes(), &TimeZone::UTC);
    let long = format!("{}0 * * * *", "0,".repeat(MAX_CRON));
    for text in
        ["", "* * * *", "0 * * * * *", "60 * * * *", "*/0 * * * *", "* * * * é", "@reboot", "5-1 * * * *", &long]
    {
        assert_eq!(cron(text), Err(BadCron::Malformed), "{text}");
    }
    for text in ["0 0 30 2 *", "* * 31 4,6 *"] {
        assert_eq!(cron(text), Err(BadCron::NeverMatches), "{text}");
    }
    assert_eq!(cron(" 0  9\t* * mon\n"), Timing::cron(b"0 9 * * MON", &zone::find(b"utc").unwrap()));
}

#[test]
fn only_a_new_timing_moves_the_next_run() {
    let mut shop = Shop::new();
    shop.repeat("a", REPORT, Timing::Every(HOUR));
    shop.now += MINUTE;
    assert_eq!((shop.repeat("a", REPORT, Timing::Every(HOUR)), shop.queue.log.len()), (START + HOUR, 1));
    assert_eq!((shop.repeat("b", REPORT, Timing::Every(HOUR)), shop.queue.log.len()), (START + HOUR, 2));
    assert_eq!(shop.repeat("b", REPORT, Timing::Every(DAY)), shop.now + DAY);
    shop.now = START - DAY;
    assert_eq!(shop.repeat("b", REPORT, Timing::Every(DAY)), START, "a tick that a wrong clock set");
}

#[test]
fn a_run_whose_lease_lapses_is_retried_by_the_next_tick() {
    let mut shop = Shop::new();
    shop.now = shop.repeat("a", JobOptions { backoff: DAY, ..REPORT }, Timing::Every(HOUR));
    let first = shop.pop(1, HOUR + MINUTE).remove(0);
    assert_eq!(first.id, format!("report:{}", shop.now.0));
    for wake_at in [START + HOUR * 2 + MINUTE, START + HOUR * 3] {
        assert_eq!(shop.try_pop(1, HOUR).err(), Some(Some(wake_at)));
        shop.now = wake_at;
    }
    assert_eq!(Vec::from_iter(shop.pop(9, HOUR).into_iter().map(|run| run.id)), [first.id]);
}
