//! `CACHEGET`, `CACHESET` and `CACHEDEL`.

use std::ffi::CStr;

use crate::counter::{Counter, counters};
use crate::error::Result;
use crate::executor::{Blocked, Call, Decision, Names, One, Rule, command};
use crate::grammar::{
    Bytes, DELETES, KeyName, Label, LeaseTime, Pause, Period, PeriodOrZero, READS_AND_UPDATES, UPDATES, Within,
};
use crate::patterns::cache::{Cache, Fill, Status, jittered};
use crate::patterns::lease::{Lease, Token, TokenId};
use crate::patterns::time::{SECOND, Span};
use crate::upkeep::room;

counters! {
    HITS "cache_hits"
    REFRESHES "cache_refreshes"
    STALE "cache_stale"
    MISSES "cache_misses"
    BUSY "cache_busy"
    FILLS "cache_fills"
    FILLS_VOID "cache_fills_void"
    FILLS_DROPPED "cache_fills_dropped"
    INVALIDATIONS "cache_invalidations"
}

command! {
    /// Returns a cached value, and picks one caller to load or refresh it.
    CACHEGET since "0.1.0", "write fast blocking", "O(1)";
    struct Get {
        key: KeyName<READS_AND_UPDATES>,
        [LEASE lease as duration: LeaseTime]
        [WAIT wait as duration: Pause]
    }
}

impl<'c> Rule<'c> for Get<'_> {
    type Keys = One<'c, Cache>;
    type Answer = (Status, Option<Token>);
    const EVENT: &'static CStr = c"pattern.cacheget";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, entry: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Self::Answer>> {
        if call.handed(self.key).is_some() {
            return Ok(Decision::Answer((Status::Hit, None)));
        }
        // A waiter was promised the value as a hit.
        let draw = || call.waiting_since().is_none().then(rand::random);
        let status = entry.get(|| call.has_turn(entry.line()), call.now, draw);
        Ok(match status {
            Status::Hit | Status::Stale => Decision::Answer((status, None)),
            Status::Refresh | Status::Miss => {
                let token = Token::new(rand::random());
                let lease = Lease { until: call.now + self.lease.unwrap_or(SECOND * 10), token: token.id() };
                entry.stage(Cache::grant(lease, call.now));
                Decision::Answer((status, Some(token)))
            }
            Status::Busy => {
                let lease = entry.lease(call.now).filter(|_| call.has_turn(entry.line()));
                Decision::Blocked(Blocked::on([entry.line()], self.wait, lease.map(|lease| lease.until)))
            }
        })
    }

    fn reply(&'c self, (status, token): Self::Answer, entry: &Self::Keys, call: &Call) {
        answer(call, status, call.handed(self.key).or(entry.value(call.now)), token.as_ref().map(Token::text));
    }

    fn give_up(&'c self, call: &Call) -> Result {
        answer(call, Status::Busy, None, None);
        Ok(())
    }
}

fn answer(call: &Call, status: Status, value: Option<&[u8]>, token: Option<&[u8]>) {
    let (word, counter) = match status {
        Status::Hit => ("hit", &HITS),
        Status::Refresh => ("refresh", &REFRESHES),
        Status::Stale => ("stale", &STALE),
        Status::Miss => ("miss", &MISSES),
        Status::Busy => ("busy", &BUSY),
    };
    counter.add(1);
    call.reply().status_value_token(word, value, token);
}

command! {
    /// Stores a cached value, unless it was invalidated since the token was granted.
    CACHESET since "0.1.0", "write fast", "O(1)";
    struct Set {
        key: KeyName<UPDATES>,
        value: Bytes,
        ttl: Period,
        [TOKEN token: Label]
        [STALE stale as duration: PeriodOrZero]
        [JITTER jitter as percent: Within<0, 100>]
    }
}

impl<'c> Rule<'c> for Set<'_> {
    type Keys = One<'c, Cache>;
    type Answer = &'static Counter;
    const EVENT: &'static CStr = c"pattern.cacheset";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, entry: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Self::Answer>> {
        let (ttl, token) = (jittered(self.ttl, self.jitter.unwrap_or(10), rand::random()), self.token.map(TokenId::of));
        let fill = Fill { value: self.value, ttl, stale: self.stale.unwrap_or_default(), token };
        Ok(Decision::Answer(match entry.fill(&fill, call.now) {
            None => &FILLS_VOID,
            Some(store) if room::fits_in_cache(call.ctx, self.key, self.value.len()) => {
                entry.stage_regardless(store);
                &FILLS
            }
            // The old value must go, since the caller has just said that it is out of date.
            Some(_) => {
                if let Some(invalidate) = entry.invalidate(Span::ZERO, call.now) {
                    entry.stage(invalidate);
                }
                &FILLS_DROPPED
            }
        }))
    }

    fn reply(&'c self, counter: Self::Answer, entry: &Self::Keys, call: &Call) {
        if std::ptr::eq(counter, &FILLS_DROPPED) {
            entry.line().hand_out(call.ctx, self.value, u64::MAX);
        }
        counter.add(1);
        call.reply().flag(std::ptr::eq(counter, &FILLS));
    }
}

command! {
    /// Invalidates a cached value and voids the loads in progress.
    CACHEDEL since "0.1.0", "write fast", "O(1)";
    struct Del {
        key: KeyName<DELETES>,
        [STALE stale as duration: PeriodOrZero]
    }
}

impl<'c> Rule<'c> for Del<'_> {
    type Keys = One<'c, Cache>;
    type Answer = bool;
    const EVENT: &'static CStr = c"pattern.cachedel";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, entry: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, bool>> {
        let effect = entry.invalidate(self.stale.unwrap_or_default(), call.now);
        Ok(Decision::Answer(effect.map(|effect| entry.stage(effect)).is_some()))
    }

    fn reply(&'c self, was_there: bool, _: &Self::Keys, call: &Call) {
        INVALIDATIONS.add(was_there.into());
        call.reply().flag(was_there);
    }
}
