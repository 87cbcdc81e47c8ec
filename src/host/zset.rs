//! Ordinary sorted sets. Each change replicates as the native command that makes it.

use std::ffi::CStr;
use std::ptr;

use redis_module::raw;
use smallvec::SmallVec;

use super::call::Arg;
use super::context::Ctx;
use super::key::{Key, KeyType};
use super::string::{OwnedStr, Str};
use crate::error::{Error, Result};
use crate::patterns::scored::{Counts, End, Row, Rows, Scored};
use crate::patterns::time::Time;

/// About what the server adds to a member's bytes.
pub const ROW_OVERHEAD: usize = 100;
/// From this many members on, removing them is a stall that is worth avoiding.
const LARGE_CUT: u64 = 50_000;

pub struct SortedSet<'a>(Key<'a>);

/// A walk over a set. It borrows the set, since a change under it would be a use after free.
struct Walk<'s, 'a> {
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

fn exclusive(score: f64) -> SmallVec<[u8; 32]> {
    let mut bound = SmallVec::from_slice(b"(");
    with_score_text(score, |text| bound.extend_from_slice(text.as_bytes()));
    bound
}

impl<'a> SortedSet<'a> {
    pub fn read(ctx: &'a Ctx<'a>, name: &'a Str) -> Result<Self> {
        Key::read(ctx, name)?.expect(KeyType::SortedSet).map(Self)
    }

    pub fn write(ctx: &'a Ctx<'a>, name: &'a Str) -> Result<Self> {
        Key::write(ctx, name)?.expect(KeyType::SortedSet).map(Self)
    }

    pub fn name(&self) -> &'a Str {
        self.0.name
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
            if excess >= LARGE_CUT && cap <= excess / 8 {
                self.keep_only(end.opposite(), cap, [first, last]);
            } else {
                self.change(c"ZREMRANGEBYRANK", [first.into(), last.into()])?;
            }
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

    /// Does what removing the ranks `cut` would, by making a new set of the `count` members at one end. The
    /// server then frees the old set in the background.
    fn keep_only(&mut self, end: End, count: u64, cut: [u64; 2]) {
        let (kept, expiry): (Vec<_>, _) = (self.walk(end, end.limit()).take(count as usize).collect(), self.0.expiry());
        let (ctx, name, [first, last]) = (self.0.ctx.raw, self.0.name.raw(), cut.map(u64::cast_signed));
        // SAFETY: the handle is open for writing, and its walk is stopped before its set goes. `s` takes
        // a live string, and `l` a long long.
        unsafe {
            api!(RedisModule_ZsetRangeStop(self.0.raw));
            self.0.unlink();
            for row in &kept {
                api!(RedisModule_ZsetAdd(self.0.raw, row.score, row.member.raw(), ptr::null_mut()));
            }
            api!(RedisModule_Replicate(ctx, c"ZREMRANGEBYRANK".as_ptr(), c"sll".as_ptr(), name, first, last));
        }
        self.0.set_expiry(expiry);
        self.0.note(raw::REDISMODULE_NOTIFY_ZSET, c"zremrangebyrank");
    }

    /// Removes the members that score below `score`. True if there were any.
    pub fn trim_below(&mut self, score: f64) -> Result<bool> {
        let any = self.end(End::Low).is_some_and(|row| row.score < score);
        if any {
            self.change(c"ZREMRANGEBYSCORE", ["-inf".into(), Arg::Bytes(&exclusive(score))])?;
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
}

impl AsRef<[u8]> for Str {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

impl Scored for SortedSet<'_> {
    type Name = Str;
    type Member = OwnedStr;
    type Error = Error;

    fn len(&self) -> u64 {
        self.0.len()
    }

    fn score(&self, member: &Str) -> Option<f64> {
        let mut score = 0.0;
        // SAFETY: a set with members has an open handle.
        (self.len() > 0 && unsafe { api!(RedisModule_ZsetScore(self.0.raw, member.raw(), &mut score)) } == super::OK)
            .then_some(score)
    }

    fn walk(&mut self, from: End, start: f64) -> impl Iterator<Item = Row<OwnedStr>> {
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

    fn counts_beyond(&mut self, end: End, scores: &[f64]) -> Result<Counts> {
        let limit = OwnedStr::new(end.pick(b"-inf", b"+inf"));
        self.0.closed(|ctx, name| {
            let count = |&score: &f64| {
                let bound = exclusive(score);
                let (min, max) =
                    end.pick((Arg::Str(&limit), Arg::Bytes(&bound)), (Arg::Bytes(&bound), Arg::Str(&limit)));
                Ok(ctx.call(c"ZCOUNT", &[name.into(), min, max])?.get().number().unwrap_or(0))
            };
            scores.iter().map(count).collect()
        })
    }

    fn offsets(&mut self, end: End, members: &[&Str]) -> Result<Counts> {
        let command = end.pick(c"ZRANK", c"ZREVRANK");
        self.0.closed(|ctx, name| {
            let offset =
                |&member: &&Str| Ok(ctx.call(command, &[name.into(), member.into()])?.get().number().unwrap_or(0));
            members.iter().map(offset).collect()
        })
    }

    fn rows_at(&mut self, from: End, offset: u64, count: u64) -> Result<Rows<OwnedStr>> {
        let (command, first, last) = (from.pick(c"ZRANGE", c"ZREVRANGE"), offset.into(), (offset + count - 1).into());
        let answer = self.0.closed(|ctx, name| ctx.call(command, &[name.into(), first, last, "WITHSCORES".into()]))?;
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
    type Item = Row<OwnedStr>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let mut score = 0.0;
        // SAFETY: after a step the handle is open. The borrow keeps the set unchanged, and the member is a new string.
        unsafe {
            let member = self.step().then(|| api!(RedisModule_ZsetRangeCurrentElement(self.set.0.raw, &mut score)))?;
            (!member.is_null()).then(|| Row { member: OwnedStr::adopt(member), score })
        }
    }

    fn nth(&mut self, skipped: usize) -> Option<Self::Item> {
        (0..skipped).all(|_| self.step()).then(|| self.next())?
    }
}
