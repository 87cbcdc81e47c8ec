//! `FEEDPUSH`, `FEEDFANOUT` and `FEEDREAD`.

use std::collections::HashSet;

use smallvec::SmallVec;

use super::args::{Args, Span};
use crate::error::{Error, Result};
use crate::host::{self, Ctx, End, Row, SortedSet, Str};
use crate::operations::Counter;
use crate::patterns::feed::{Cursor, MIN_STAMP, latest_stamp, score_on_top};
use crate::patterns::time::{Micros, Millis, micros, millis};

const MAX_FEEDS: u64 = 10_000;
/// Past this many members that tie with a cursor, a search by rank is cheaper than walking.
const TIES_WALKED: usize = 128;
const CONVERSION: &str = "multiply seconds by 1000000 and milliseconds by 1000";

struct Push<'a> {
    cap: u64,
    member: &'a Str,
    ttl: Option<Millis>,
    /// From `MAXAGE`: the oldest stamp that stays.
    oldest: Option<f64>,
    at: Option<f64>,
    only_new: bool,
    only_existing: bool,
    now: Micros,
}

fn stamp(args: &mut Args, name: &str, now: Micros) -> Result<f64> {
    let expected = format_args!("Unix microseconds, at most a minute ahead: {CONVERSION}");
    let parse =
        |text| str::from_utf8(text).ok()?.parse().ok().filter(|stamp| (MIN_STAMP..=latest_stamp(now)).contains(stamp));
    Ok(args.parsed(name, expected, parse)? as f64)
}

fn oldest_stamp(args: &mut Args, now: Micros) -> Result<f64> {
    Ok(now.saturating_sub(micros(args.duration("MAXAGE", Span::PERIOD)?)) as f64)
}

/// Refuses a set scored in another unit, where every member would look ancient.
fn require_stamps(feed: &mut SortedSet) -> Result {
    match feed.end(End::Low) {
        Some(Row { score, .. }) if score < MIN_STAMP as f64 => Err(Error::new(format_args!(
            "ERR AT, SINCE and MAXAGE need scores in microseconds, but this set has the score {score:?}: {CONVERSION}"
        ))),
        _ => Ok(()),
    }
}

impl<'a> Push<'a> {
    fn parse(args: &mut Args<'a>) -> Result<Self> {
        let (cap, member, now) = (args.positive("cap")?, args.string("member")?, host::now());
        let mut push =
            Self { cap, member, ttl: None, oldest: None, at: None, only_new: false, only_existing: false, now };
        while let Some(option) = args.option(&["TTL", "MAXAGE", "AT", "NX", "XX"])? {
            match option {
                "TTL" => push.ttl = Some(args.duration(option, Span::PERIOD)?),
                "MAXAGE" => push.oldest = Some(oldest_stamp(args, now)?),
                "AT" => push.at = Some(stamp(args, option, now)?),
                "NX" => push.only_new = true,
                _ => push.only_existing = true,
            }
        }
        Ok(push)
    }

    /// The score to give the member, if any. Everything that can refuse a push is here.
    fn plan(&self, ctx: &Ctx, key: &Str, feed: &mut SortedSet) -> Result<Option<f64>> {
        if self.at.is_some() || self.oldest.is_some() {
            require_stamps(feed)?;
        }
        if (self.only_existing && feed.len() == 0) || (self.only_new && feed.score(self.member).is_some()) {
            return Ok(None);
        }
        let score = match self.at {
            Some(at) if self.changes_nothing_at(at, feed) => return Ok(None),
            Some(at) => at,
            None => score_on_top(feed.end(End::High).map(|top| top.score), self.now)
                .ok_or_else(|| Error::new("ERR nothing can go on top of this set: its highest score is infinite"))?,
        };
        ctx.check_room(key, || feed.score(self.member).is_none())?;
        Ok(Some(score))
    }

    /// A back-dated push never moves a member down, and skips one that would be dropped at once.
    fn changes_nothing_at(&self, at: f64, feed: &mut SortedSet) -> bool {
        let is_below = |low: Row| (at, self.member.bytes()) < (low.score, low.member.bytes());
        self.oldest.is_some_and(|oldest| at < oldest)
            || feed.score(self.member).is_some_and(|score| score >= at)
            || (feed.len() >= self.cap && feed.end(End::Low).is_some_and(is_below))
    }

    /// True if the feed changed.
    fn perform(&self, feed: &mut SortedSet, score: Option<f64>) -> Result<bool> {
        if let Some(score) = score {
            feed.add(self.member, score)?;
            Counter::FeedPushes.add(1);
        }
        let aged = self.oldest.map_or(Ok(false), |oldest| feed.trim_below(oldest))?;
        let capped = feed.trim(End::Low, self.cap)?;
        let renewed = self.ttl.is_some_and(|ttl| feed.expire_at(millis(self.now) + ttl));
        Ok(score.is_some() || aged || capped || renewed)
    }
}

pub fn push(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let (key, push) = (args.string("key")?, Push::parse(&mut args)?);
    let mut feed = SortedSet::write(ctx, key)?;
    let score = push.plan(ctx, key, &mut feed)?;
    push.perform(&mut feed, score)?;
    ctx.reply().number(feed.len());
    Ok(())
}

pub fn fan_out(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let (keys, push) = (args.keys(MAX_FEEDS)?, Push::parse(&mut args)?);
    ctx.require_one_slot(&keys[0], &keys[1..])?;
    // Every feed is planned before any is written, so that an error changes nothing.
    let mut seen = HashSet::with_capacity(keys.len());
    let mut plans = Vec::with_capacity(keys.len());
    for key in keys.iter().filter(|key| seen.insert(key.bytes())) {
        plans.push((key, push.plan(ctx, key, &mut SortedSet::write(ctx, key)?)?));
    }
    let mut written = 0;
    for (key, score) in plans {
        written += u64::from(push.perform(&mut SortedSet::write(ctx, key)?, score)?);
    }
    ctx.reply().number(written);
    Ok(())
}

pub fn read(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let (key, count) = (args.string("key")?, args.count("count")?);
    let (mut cursor, mut oldest) = (None, f64::NEG_INFINITY);
    while let Some(option) = args.option(&["CURSOR", "SINCE", "MAXAGE"])? {
        match option {
            "CURSOR" => cursor = Some(args.parsed(option, "a cursor from an earlier FEEDREAD", Cursor::decode)?),
            "SINCE" => oldest = oldest.max(stamp(&mut args, option, host::now())?.next_up()),
            _ => oldest = oldest.max(oldest_stamp(&mut args, host::now())?),
        }
    }

    let mut feed = SortedSet::read(ctx, key)?;
    if oldest.is_finite() {
        require_stamps(&mut feed)?;
    }
    // One row more than the page tells whether there is another.
    let mut rows = match &cursor {
        Some(cursor) => rows_after(&mut feed, cursor, count + 1)?,
        None => feed.walk(End::High, f64::INFINITY).take(count + 1).collect(),
    };
    let visible = rows.partition_point(|row| row.score >= oldest);
    rows.truncate(visible.min(count));
    let next = rows.last().filter(|_| visible > count).map(|last| Cursor::encode(last.score, last.member.bytes()));

    let reply = ctx.reply();
    reply.array(2);
    reply.bytes_or_nil(next.as_deref());
    reply.array(rows.len());
    for row in &rows {
        reply.array(2);
        reply.bytes(row.member.bytes());
        reply.integer(row.score as i64);
    }
    Ok(())
}

fn rows_after(feed: &mut SortedSet, cursor: &Cursor, count: usize) -> Result<SmallVec<[Row; 16]>> {
    let is_after = |row: &Row| cursor.precedes(row.score, row.member.bytes());
    let mut walk = feed.walk(End::High, cursor.score);
    for _ in 0..TIES_WALKED {
        match walk.next() {
            Some(row) if !is_after(&row) => {}
            Some(first) => return Ok([first].into_iter().chain(walk).take(count).collect()),
            None => return Ok(SmallVec::new()),
        }
    }
    let (mut low, mut high) = (0, feed.len());
    while low < high {
        let middle = low.midpoint(high);
        if feed.rows_at(End::High, middle, 1)?.iter().any(is_after) { high = middle } else { low = middle + 1 }
    }
    Ok(feed.rows_at(End::High, low, count as u64)?.into())
}
