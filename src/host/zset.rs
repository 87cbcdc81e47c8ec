//! Ordinary sorted sets. Each change replicates as the native command that makes it.

use std::ffi::CStr;
use std::ptr;

use redis_module::raw;

use super::call::{Arg, OwnedAnswer};
use super::context::Ctx;
use super::key::{Key, KeyType};
use super::string::{OwnedStr, Str};
use crate::error::Result;
use crate::patterns::time::Time;

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Low,
    High,
}

impl End {
    pub fn opposite(self) -> Self {
        if self == Self::Low { Self::High } else { Self::Low }
    }

    /// The score that nothing is beyond at this end.
    pub fn limit(self) -> f64 {
        if self == Self::Low { f64::NEG_INFINITY } else { f64::INFINITY }
    }

    fn pick<T>(self, low: T, high: T) -> T {
        if self == Self::Low { low } else { high }
    }
}

pub struct Row {
    pub member: OwnedStr,
    pub score: f64,
}

pub struct SortedSet<'a>(Key<'a>);

/// A walk over a set. It borrows the set, since a change under it would be a use after free.
pub struct Walk<'s, 'a> {
    set: &'s mut SortedSet<'a>,
    from: End,
    /// Whether the server's iterator is on a row that has been yielded.
    started: bool,
}

/// Text that reads back as exactly `score`.
fn with_score_text<R>(score: f64, action: impl FnOnce(&str) -> R) -> R {
    let whole = score as i64;
    if whole as f64 == score {
        action(itoa::Buffer::new().format(whole))
    } else {
        action(ryu::Buffer::new().format(score))
    }
}

fn exclusive(score: f64) -> String {
    with_score_text(score, |text| ["(", text].concat())
}

impl<'a> SortedSet<'a> {
    pub fn read(ctx: &'a Ctx<'a>, name: &'a Str) -> Result<Self> {
        Key::read(ctx, name)?.expect(KeyType::SortedSet).map(Self)
    }

    pub fn write(ctx: &'a Ctx<'a>, name: &'a Str) -> Result<Self> {
        Key::write(ctx, name)?.expect(KeyType::SortedSet).map(Self)
    }

    pub fn len(&self) -> u64 {
        self.0.len()
    }

    pub fn score(&self, member: &Str) -> Option<f64> {
        let mut score = 0.0;
        // SAFETY: a set with members has an open handle.
        (self.len() > 0 && unsafe { api!(RedisModule_ZsetScore(self.0.raw, member.raw(), &mut score)) } == super::OK)
            .then_some(score)
    }

    /// The rows from one end, starting with the first whose score is `start` or further in.
    pub fn walk(&mut self, from: End, start: f64) -> Walk<'_, 'a> {
        let (key, end) = (self.0.raw, from.opposite().limit());
        if self.len() > 0 {
            // SAFETY: a set with members has an open handle.
            unsafe {
                match from {
                    End::Low => api!(RedisModule_ZsetFirstInScoreRange(key, start, end, 0, 0)),
                    End::High => api!(RedisModule_ZsetLastInScoreRange(key, end, start, 0, 0)),
                }
            };
        }
        Walk { set: self, from, started: false }
    }

    pub fn end(&mut self, end: End) -> Option<Row> {
        self.walk(end, end.limit()).next()
    }

    /// Sets the member's score, which must be a number.
    pub fn add(&mut self, member: &Str, score: f64) -> Result {
        // Redis 8.8's `ZsetAdd` counts an update as growth in `INFO keysizes`, whose bins are powers of two.
        if self.len().is_power_of_two() && self.score(member).is_some() {
            return with_score_text(score, |text| self.change(c"ZADD", [text.into(), member.into()]));
        }
        let (ctx, name) = (self.0.ctx.raw, self.0.name.raw());
        // SAFETY: the handle is open for writing with no walk under way. `s` takes a live string,
        // and `b` a pointer and a length.
        with_score_text(score, |text| unsafe {
            api!(RedisModule_ZsetAdd(self.0.raw, score, member.raw(), ptr::null_mut()));
            api!(RedisModule_Replicate(
                ctx,
                c"ZADD".as_ptr(),
                c"sbs".as_ptr(),
                name,
                text.as_ptr(),
                text.len(),
                member.raw()
            ));
        });
        self.0.note(raw::REDISMODULE_NOTIFY_ZSET, c"zadd");
        Ok(())
    }

    /// Removes what is beyond `cap` from one end. True if there was any.
    pub fn trim(&mut self, end: End, cap: u64) -> Result<bool> {
        let excess = self.len().saturating_sub(cap);
        if excess > 1 {
            let (first, last) = end.pick((0, excess - 1), (cap, cap + excess - 1));
            self.change(c"ZREMRANGEBYRANK", [first.into(), last.into()])?;
        } else if excess == 1
            && let Some(Row { member, .. }) = self.end(end)
        {
            let (ctx, name) = (self.0.ctx.raw, self.0.name.raw());
            // SAFETY: the handle is open for writing with no walk under way. `s` takes a live string.
            unsafe {
                api!(RedisModule_ZsetRem(self.0.raw, member.raw(), ptr::null_mut()));
                api!(RedisModule_Replicate(ctx, c"ZREM".as_ptr(), c"ss".as_ptr(), name, member.raw()));
            }
            self.0.note(raw::REDISMODULE_NOTIFY_ZSET, c"zrem");
        }
        Ok(excess > 0)
    }

    /// Removes the members that score below `score`. True if there were any.
    pub fn trim_below(&mut self, score: f64) -> Result<bool> {
        let any = self.end(End::Low).is_some_and(|row| row.score < score);
        if any {
            self.change(c"ZREMRANGEBYSCORE", ["-inf".into(), exclusive(score).as_str().into()])?;
        }
        Ok(any)
    }

    /// False if the set is missing.
    pub fn expire_at(&mut self, at: Time) -> bool {
        let exists = self.len() > 0;
        if exists {
            self.0.set_expiry(Some(at));
            let (ctx, name) = (self.0.ctx.raw, self.0.name.raw());
            // SAFETY: `s` takes a live string, and `l` a long long.
            unsafe {
                api!(RedisModule_Replicate(ctx, c"PEXPIREAT".as_ptr(), c"sl".as_ptr(), name, at.0.cast_signed()))
            };
            self.0.note(raw::REDISMODULE_NOTIFY_GENERIC, c"expire");
        }
        exists
    }

    fn change(&mut self, command: &CStr, [a, b]: [Arg<'_>; 2]) -> Result {
        self.0.closed(|ctx, name| ctx.write(command, &[name.into(), a, b]).map(drop))
    }

    fn ask(&mut self, command: &CStr, args: &[Arg<'_>]) -> Result<OwnedAnswer<'a>> {
        self.0.closed(|ctx, name| {
            let args: smallvec::SmallVec<[Arg<'_>; 4]> =
                [name.into()].into_iter().chain(args.iter().copied()).collect();
            ctx.call(command, &args)
        })
    }

    /// How many members score strictly nearer to `end` than `score`.
    pub fn count_beyond(&mut self, end: End, score: f64) -> Result<u64> {
        let bound = exclusive(score);
        let (min, max) = end.pick(("-inf", &*bound), (&*bound, "+inf"));
        Ok(self.ask(c"ZCOUNT", &[min.into(), max.into()])?.get().number().unwrap_or(0))
    }

    /// The member's position from one end, counting from 0.
    pub fn position(&mut self, from: End, member: &Str) -> Result<Option<u64>> {
        Ok(self.ask(from.pick(c"ZRANK", c"ZREVRANK"), &[member.into()])?.get().number())
    }

    /// Up to `count` rows from position `offset`.
    pub fn rows_at(&mut self, from: End, offset: u64, count: u64) -> Result<Vec<Row>> {
        let args = [offset.into(), (offset + count - 1).into(), "WITHSCORES".into()];
        let answer = self.ask(from.pick(c"ZRANGE", c"ZREVRANGE"), &args)?;
        let mut items = answer.get().items();
        let rows = std::iter::from_fn(|| {
            let (member, score) = (items.next()?.bytes(), items.next()?.bytes());
            Some(Row { member: OwnedStr::new(member), score: str::from_utf8(score).ok()?.parse().ok()? })
        });
        Ok(rows.collect())
    }
}

impl Walk<'_, '_> {
    /// Moves to the next row without copying it. False at the end.
    fn step(&mut self) -> bool {
        let key = self.set.0.raw;
        // SAFETY: an open handle has the iterator that `walk` started, or none, which the server checks.
        unsafe {
            match (std::mem::replace(&mut self.started, true), self.from) {
                _ if key.is_null() => false,
                (false, _) => true,
                (true, End::Low) => api!(RedisModule_ZsetRangeNext(key)) != 0,
                (true, End::High) => api!(RedisModule_ZsetRangePrev(key)) != 0,
            }
        }
    }
}

impl Iterator for Walk<'_, '_> {
    type Item = Row;

    #[inline]
    fn next(&mut self) -> Option<Row> {
        let mut score = 0.0;
        // SAFETY: after a step the handle is open. The borrow keeps the set unchanged, and the member is a new string.
        unsafe {
            let member = self.step().then(|| api!(RedisModule_ZsetRangeCurrentElement(self.set.0.raw, &mut score)))?;
            (!member.is_null()).then(|| Row { member: OwnedStr::adopt(member), score })
        }
    }

    fn nth(&mut self, skipped: usize) -> Option<Row> {
        (0..skipped).all(|_| self.step()).then(|| self.next())?
    }
}
