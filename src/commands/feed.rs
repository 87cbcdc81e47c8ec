//! `FEEDPUSH`, `FEEDFANOUT`, `FEEDREAD` and `FEEDMERGE`.

use std::collections::HashSet;

use crate::counter::counters;
use crate::error::{Error, Result};
use crate::executor::{Call, Outcome, Request, command};
use crate::grammar::{Count, Flag, KeyName, KeyNames, Member, Period, Positive, READS, UPDATES, grammar, value};
use crate::host::{Ctx, OwnedStr, ROW_OVERHEAD, SortedSet, Str};
use crate::patterns::feed::{self, Cursor, Feeds, MIN_STAMP, Page, Push, Query, Refusal};
use crate::patterns::scored::{End, Scored};
use crate::patterns::time::Stamp;
use crate::upkeep::room::Tab;

counters! { PUSHES "feed_pushes" }

static FEEDS: Tab = Tab::new("feed");

const MAX_FANNED_OUT: u64 = 10_000;
const MAX_MERGED: u64 = 100;
const CONVERSION: &str = "multiply seconds by 1000000 and milliseconds by 1000";
const STAMP_FORM: &str = "Unix microseconds, at most a minute ahead";

value! {
    Moment: Stamp, Integer, |args, name| {
        args.parsed(name, format_args!("{STAMP_FORM}: {CONVERSION}"), |text| {
            str::from_utf8(text).ok()?.parse().ok().map(Stamp).filter(|&stamp| stamp >= MIN_STAMP)
        })
    }
}

value! {
    CursorText: Cursor, String, |args, name| args.parsed(name, "a cursor from an earlier page", Cursor::decode)
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotStamps(score) => Self::new(format_args!(
                "ERR AT, SINCE and MAXAGE need scores in microseconds, but this set has the score {score:?}: {CONVERSION}"
            )),
            Refusal::Ahead(option, Stamp(stamp)) => {
                Self::invalid(option, stamp.to_string().as_bytes(), format_args!("{STAMP_FORM}: {CONVERSION}"))
            }
            Refusal::NothingAbove => Self::new("ERR nothing can go on top of this set: its highest score is infinite"),
        }
    }
}

grammar! {
    struct Item {
        cap: Positive,
        member: Member,
        [TTL ttl as duration: Period]
        [MAXAGE max_age as duration: Period]
        [AT at as stamp: Moment]
        [NX only_new: Flag]
        [XX only_existing: Flag]
    }
}

impl Item<'_> {
    fn push(&self, call: &Call) -> Result<Push<'_, Str>> {
        let &Self { member, cap, ttl, max_age, at, only_new, only_existing } = self;
        call.ctx.require_commands(&[c"ZADD", c"ZREM", c"ZREMRANGEBYRANK"])?;
        max_age.map_or(Ok(()), |_| call.ctx.require_commands(&[c"ZREMRANGEBYSCORE"]))?;
        ttl.map_or(Ok(()), |_| call.ctx.require_commands(&[c"PEXPIREAT"]))?;
        Ok(Push { member, cap, max_age, at, only_new, only_existing, now: call.stamp })
    }

    /// The score to give the member, if any. Everything that can refuse a push is here.
    fn plan(&self, push: &Push<Str>, feed: &mut SortedSet, call: &Call) -> Result<Option<f64>> {
        let Some(score) = push.plan(feed)? else { return Ok(None) };
        let growth = if feed.len() < self.cap { self.member.bytes().len() + ROW_OVERHEAD } else { 0 };
        match FEEDS.admit(call.ctx, feed.name(), growth) {
            Err(full) if feed.score(self.member).is_none() && !feed.shrinks(End::Low, self.cap, self.member) => {
                Err(full)
            }
            _ => Ok(Some(score)),
        }
    }

    /// True if the feed changed.
    fn perform(&self, push: &Push<Str>, feed: &mut SortedSet, score: Option<f64>) -> Result<bool> {
        if let Some(score) = score {
            feed.add(self.member, score)?;
            PUSHES.add(1);
        }
        let aged = push.oldest().map_or(Ok(false), |oldest| feed.trim_below(oldest))?;
        let capped = feed.trim(End::Low, self.cap)?;
        let renewed = self.ttl.is_some_and(|ttl| feed.expire_at(push.now.time() + ttl));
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
        let (push, mut feed) = (self.item.push(call)?, SortedSet::write(call.ctx, self.key)?);
        let score = self.item.plan(&push, &mut feed, call)?;
        self.item.perform(&push, &mut feed, score)?;
        call.reply().number(feed.len());
        Ok(Outcome::Answered)
    }
}

command! {
    /// Puts a member on top of several capped feeds.
    FEEDFANOUT since "0.1.0", "write @sortedset", "That of FEEDPUSH for each key";
    struct FanOut {
        keys as key: KeyNames<UPDATES, MAX_FANNED_OUT>,
        item: Item<'static>,
    }
}

impl Request for FanOut<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        let (ctx, keys, push) = (call.ctx, self.keys, self.item.push(call)?);
        ctx.require_one_slot(&keys[0], &keys[1..])?;
        // Every feed is planned before any is written, so that an error changes nothing.
        let mut seen = HashSet::with_capacity(keys.len());
        let mut plans = Vec::with_capacity(keys.len());
        for key in keys.iter().filter(|key| seen.insert(key.bytes())) {
            plans.push((key, self.item.plan(&push, &mut SortedSet::write(ctx, key)?, call)?));
        }
        let mut written = 0;
        for (key, score) in plans {
            written += u64::from(self.item.perform(&push, &mut SortedSet::write(ctx, key)?, score)?);
        }
        call.reply().number(written);
        Ok(Outcome::Answered)
    }
}

grammar! {
    struct Paging {
        count: Count,
        [CURSOR cursor: CursorText]
        [SINCE since as stamp: Moment]
        [MAXAGE max_age as duration: Period]
        [OLDEST oldest: Flag]
    }
}

impl Paging<'_> {
    fn query(&self, now: Stamp) -> Query<'_> {
        let (&Self { count, since, max_age, .. }, from) = (self, if self.oldest { End::Low } else { End::High });
        Query { count: count as usize, from, cursor: self.cursor.as_ref(), since, max_age, now }
    }
}

fn answer<'c>(page: &Page<OwnedStr>, call: &Call) -> Outcome<'c> {
    let reply = call.reply();
    reply.array(2);
    reply.bytes_or_nil(page.next.as_deref());
    reply.array(page.rows.len());
    for row in &page.rows {
        reply.array(2);
        reply.bytes(row.name());
        reply.integer(row.score as i64);
    }
    Outcome::Answered
}

command! {
    /// Returns a page of a feed, and a cursor for the next.
    FEEDREAD since "0.1.0", "readonly @sortedset", "O(log N + M) for N members and a page of M";
    struct Read {
        key: KeyName<READS>,
        paging: Paging<'static>,
    }
}

impl Request for Read<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        let mut feed = SortedSet::read(call.ctx, self.key)?;
        feed::page(&mut feed, &self.paging.query(call.stamp)).map(|page| answer(&page, call))
    }
}

command! {
    /// Returns a page of several feeds read as one, and a cursor for the next.
    FEEDMERGE since "0.2.0", "readonly @sortedset", "O(K (log N + M)) for K feeds of N and a page of M, up to 20,000 lookups";
    struct Merge {
        keys as key: KeyNames<READS, MAX_MERGED>,
        paging: Paging<'static>,
    }
}

struct Named<'c>(&'c Ctx<'c>, &'c [Str]);

impl<'c> Feeds for Named<'c> {
    type Set = SortedSet<'c>;
    type Error = Error;

    fn count(&self) -> usize {
        self.1.len()
    }

    fn with<R>(&mut self, feed: usize, read: impl FnOnce(&mut SortedSet<'c>) -> R) -> Result<R> {
        SortedSet::read(self.0, &self.1[feed]).map(|mut set| read(&mut set))
    }
}

impl Request for Merge<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        call.ctx.require_one_slot(&self.keys[0], &self.keys[1..])?;
        feed::merge(&mut Named(call.ctx, self.keys), &self.paging.query(call.stamp)).map(|page| answer(&page, call))
    }
}
