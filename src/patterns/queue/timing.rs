//! When a schedule ticks. Only decisions call this: effects carry its results.

use std::fmt::Display;

use croner::Cron;
use croner::parser::{CronParser, Seconds};
use jiff::Timestamp;
use jiff::civil::{DateTime, date};
use jiff::tz::{AmbiguousOffset, TimeZone};

use super::effect::Timing;
use crate::patterns::time::Time;
use crate::patterns::zone;

/// Room to list every minute and every hour.
pub const MAX_CRON: usize = 512;

/// The crate searches up to the year 5000. The years from here on hold every kind of year, so a
/// search from here tells quickly whether an expression ever matches.
const LAST_YEARS: DateTime = date(4960, 1, 1).at(0, 0, 0, 0);

fn parse(expression: &str) -> Result<Cron, impl Display> {
    CronParser::builder().seconds(Seconds::Disallowed).sloppy_ranges(true).build().parse(expression)
}

/// Why an expression was refused.
#[derive(Debug, PartialEq)]
pub enum BadCron {
    Malformed,
    NeverMatches,
}

impl Timing {
    /// Spells the expression and the zone in one way, so that equal schedules compare equal.
    pub fn cron(expression: &[u8], zone: &TimeZone) -> Result<Self, BadCron> {
        let text = str::from_utf8(expression).ok().filter(|text| text.len() <= MAX_CRON && text.is_ascii());
        let expression = text.ok_or(BadCron::Malformed)?.split_ascii_whitespace().collect::<Vec<_>>().join(" ");
        let cron = parse(&expression).map_err(|_| BadCron::Malformed)?;
        cron.find_next_occurrence(&LAST_YEARS, true).map_err(|_| BadCron::NeverMatches)?;
        let zone = zone.iana_name().unwrap_or("UTC").into();
        Ok(Self::Cron { expression: expression.to_ascii_uppercase().into(), zone })
    }

    /// The first tick after `now`, for a schedule that had one at `earlier`. One that can't be
    /// worked out, which only a forged value has, never comes.
    pub(super) fn after(&self, earlier: Time, now: Time) -> Time {
        let next = match self {
            Self::Every(period) => {
                now.since(earlier).0.checked_div(period.0).map(|missed| earlier + *period * missed + *period)
            }
            Self::Cron { expression, zone } => next_match(expression, zone, now),
        };
        next.unwrap_or(Time(u64::MAX))
    }
}

/// Matches local times, and then places them: a skipped one at the end of the gap, and a repeated
/// one at its first occurrence.
fn next_match(expression: &str, zone: &str, now: Time) -> Option<Time> {
    let (cron, zone) = (parse(expression).ok()?, zone::find(zone.as_bytes())?);
    let now = Timestamp::from_second((now.0 / 1000).try_into().ok()?).ok()?;
    let mut local = zone.to_datetime(now);
    loop {
        local = cron.find_next_occurrence(&local, false).ok()?;
        let placed = zone.to_ambiguous_timestamp(local);
        let mut tick = placed.earlier().ok()?;
        if let AmbiguousOffset::Gap { .. } = placed.offset() {
            tick = zone.following(tick).next()?.timestamp();
        }
        if tick > now {
            return tick.as_millisecond().try_into().ok().map(Time);
        }
    }
}
