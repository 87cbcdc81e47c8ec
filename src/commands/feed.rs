//! `FEEDPUSH`, `FEEDFANOUT` and `FEEDREAD`.

use std::collections::HashSet;

use smallvec::SmallVec;

use crate::counter::counters;
use crate::error::{Error, Result};
use crate::executor::{Call, Outcome, Request, command};
use crate::grammar::{Count, Flag, KeyName, KeyNames, Member, Period, Positive, READS, UPDATES, grammar, value};
use crate::host::{Ctx, End, Row, SortedSet, Str};
use crate::patterns::feed::{Cursor, MIN_STAMP, latest_stamp, score_on_top};
use crate::patterns::time::{Span, Stamp};
use crate::upkeep::room::Tab;

counters! { PUSHES "feed_pushes" }

static FEEDS: Tab = Tab::new("feed");

const MAX_FEEDS: u64 = 10_000;
/// Past this many members that tie with a cursor, a search by rank is cheaper than walking.
const TIES_WALKED: usize = 128;
const CONVERSION: &str = "multiply seconds by 1000000 and milliseconds by 1000";

struct Push<'a> {
    cap: u64,
    member: &'a Str,
    ttl: Option<Span>,
    /// From `MAXAGE`: the oldest stamp that stays.
    oldest: Option<f64>,
    at: Option<f64>,
    only_new: bool,
    only_existing: bool,
    now: Stamp,
}

value! {
    /// Checked by [`stamp`], which needs the time.
    StampText: &'a [u8], Integer, |args, name| args.bytes(name)
}

value! {
    CursorText: Cursor, String, |args, name| args.parsed(name, "a cursor from an earlier FEEDREAD", Cursor::decode)
}

fn stamp(text: &[u8], name: &str, now: Stamp) -> Result<f64> {
    let stamp = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    let stamp = stamp.filter(|stamp| (MIN_STAMP..=latest_stamp(now.0)).contains(stamp));
    let expected = format_args!("Unix microseconds, at most a minute ahead: {CONVERSION}");
    stamp.map(|stamp| stamp as f64).ok_or_else(|| Error::invalid(name, text, expected))
}

grammar! {
    struct Item {
        cap: Positive,
        member: Member,
        [TTL ttl as duration: Period]
        [MAXAGE max_age as duration: Period]
        [AT at as stamp: StampText]
        [NX only_new: Flag]
        [XX only_existing: Flag]
    }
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
    fn new(item: &Item<'a>, now: Stamp) -> Result<Self> {
        let &Item { cap, member, ttl, only_new, only_existing, .. } = item;
        let (oldest, at) = (item.max_age.map(|age| (now - age).0 as f64), item.at.map(|at| stamp(at, "AT", now)));
        Ok(Self { cap, member, ttl, oldest, at: at.transpose()?, only_new, only_existing, now })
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
            None => score_on_top(feed.end(End::High).map(|top| top.score), self.now.0)
                .ok_or_else(|| Error::new("ERR nothing can go on top of this set: its highest score is infinite"))?,
        };
        if feed.score(self.member).is_none() {
            FEEDS.admit(ctx, key, self.member.bytes().len() + 100)?;
        }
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
            PUSHES.add(1);
        }
        let aged = self.oldest.map_or(Ok(false), |oldest| feed.trim_below(oldest))?;
        let capped = feed.trim(End::Low, self.cap)?;
        let renewed = self.ttl.is_some_and(|ttl| feed.expire_at(self.now.time() + ttl));
        Ok(score.is_some() || aged || capped || renewed)
    }
}

command! {
    /// Puts a member on top of a capped feed.
    FEEDPUSH since "0.1.0", "write fast @sortedset", "O(log N + M) for N members, of which M are dropped";
    struct PushOne {
        key: KeyName<UPDATES>,
        item: Item<'static>,
    }
}

impl Request for PushOne<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        self.run(call).map(|()| Outcome::Answered)
    }
}

impl PushOne<'_> {
    fn run(&self, call: &Call) -> Result {
        let (ctx, key, push) = (call.ctx, self.key, Push::new(&self.item, call.stamp)?);
        let mut feed = SortedSet::write(ctx, key)?;
        let score = push.plan(ctx, key, &mut feed)?;
        push.perform(&mut feed, score)?;
        ctx.reply().number(feed.len());
        Ok(())
    }
}

command! {
    /// Puts a member on top of several capped feeds.
    FEEDFANOUT since "0.1.0", "write @sortedset", "That of FEEDPUSH for each key";
    struct FanOut {
        keys as key: KeyNames<UPDATES, MAX_FEEDS>,
        item: Item<'static>,
    }
}

impl Request for FanOut<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        self.run(call).map(|()| Outcome::Answered)
    }
}

impl FanOut<'_> {
    fn run(&self, call: &Call) -> Result {
        let (ctx, keys, push) = (call.ctx, self.keys, Push::new(&self.item, call.stamp)?);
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
}

command! {
    /// Returns a page of a feed, newest first, and a cursor for the next.
    FEEDREAD since "0.1.0", "readonly @sortedset", "O(log N + M) for N members and a page of M";
    struct Read {
        key: KeyName<READS>,
        count: Count,
        [CURSOR cursor: CursorText]
        [SINCE since as stamp: StampText]
        [MAXAGE max_age as duration: Period]
    }
}

impl Request for Read<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        self.run(call).map(|()| Outcome::Answered)
    }
}

impl Read<'_> {
    fn run(&self, call: &Call) -> Result {
        let (ctx, key, count, cursor) = (call.ctx, self.key, self.count as usize, &self.cursor);
        let since = self.since.map(|since| stamp(since, "SINCE", call.stamp)).transpose()?.map(f64::next_up);
        let oldest = since
            .into_iter()
            .chain(self.max_age.map(|age| (call.stamp - age).0 as f64))
            .fold(f64::NEG_INFINITY, f64::max);
        let mut feed = SortedSet::read(ctx, key)?;
        if oldest.is_finite() {
            require_stamps(&mut feed)?;
        }
        // One row more than the page tells whether there is another.
        let mut rows = match cursor {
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
