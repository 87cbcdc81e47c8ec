//! `LOCK`, and `LOCKALL`, `EXTENDALL` and `RELEASEALL` for several locks at once.

use std::ffi::CStr;

use smallvec::SmallVec;

use super::lease::{CallerToken, EXTENDED, LOST, RELEASED};
use crate::counter::counters;
use crate::error::Result;
use crate::executor::{Blocked, Call, Decision, Many, Names, One, Opening, Rule, command};
use crate::grammar::{
    Flag, KeyName, KeyNames, Label, LeaseTime, Pause, Positive, READS_AND_UPDATES, UPDATES, grammar, value,
};
use crate::patterns::lease::{Lease, MAX_LABEL, Release, TokenId};
use crate::patterns::lock::{ANY_NUMBER, Claim, Lock, Standing, Verdict, judge};
use crate::upkeep::fence;

const MAX_KEYS: u64 = 64;

counters! {
    GRANTED "locks_granted"
    REFUSED "locks_refused"
}

value! {
    Owner: &'a [u8], String, |args, name| {
        args.parsed(name, format_args!("at most {MAX_LABEL} bytes"), |text| (text.len() <= MAX_LABEL).then_some(text))
    }
}

grammar! {
    struct Terms {
        ttl: LeaseTime,
        [WAIT wait as duration: Pause]
        [TOKEN token: Label]
        [OWNER owner as label: Owner]
        [SHARED shared: Flag | PERMITS permits: Positive]
    }
}

command! {
    /// Acquires a mutex, a semaphore permit or a shared lock, with a fence.
    LOCK since "0.1.0", "write fast blocking", "O(log N) for N holders";
    struct LockOne {
        key: KeyName<READS_AND_UPDATES>,
        terms: Terms<'static>,
    }
}

command! {
    /// Acquires several locks with one token and one fence, all or nothing.
    LOCKALL since "0.2.0", "write fast blocking", "That of LOCK for each key";
    struct LockAll {
        keys as key: KeyNames<READS_AND_UPDATES, MAX_KEYS>,
        terms: Terms<'static>,
    }
}

type Grant<'c> = Option<(CallerToken<'c>, u64)>;

impl<'a> Terms<'a> {
    /// `locks` must be in byte order of their names.
    #[inline(always)]
    fn decide<'c>(&'c self, locks: &mut [One<'c, Lock>], call: &'c Call<'c>) -> Result<Decision<'c, Grant<'c>>> {
        // A string is somebody else's lock, whose release would wake nobody.
        if locks.iter().any(|lock| lock.string().is_some()) {
            return Ok(Decision::Answer(None));
        }
        let token = CallerToken::new(self.token);
        let claim = Claim {
            lease: Lease { until: call.now + self.ttl, token: TokenId::of(token.text()) },
            tolerates: if self.shared { ANY_NUMBER } else { self.permits.unwrap_or(1) },
            owner: self.owner,
        };
        let standing = |lock: &One<Lock>| lock.standing(&claim, || call.has_turn(lock.line()), call.now);
        let standings: SmallVec<[Standing; 4]> = locks.iter().map(standing).collect();
        let fence = match judge(&standings) {
            Verdict::Grant => fence::next(call.stamp)?,
            Verdict::Renew { fence } => fence,
            Verdict::Refuse => return Ok(Decision::Answer(None)),
            Verdict::Wait { holds_back, retry_at } => {
                let blocked = Blocked::on(locks[..holds_back].iter().map(One::line), self.wait, retry_at);
                return Ok(Decision::Blocked(Blocked { token: self.token.map(|_| claim.lease.token), ..blocked }));
            }
        };
        for (lock, standing) in locks.iter_mut().zip(standings) {
            match lock.grant(&claim, fence, call.now) {
                Some(effect) if standing == (Standing::Free { is_shared: true }) => lock.stage_growth(effect),
                Some(effect) => lock.stage(effect),
                None => {}
            }
        }
        Ok(Decision::Answer(Some((token, fence))))
    }
}

#[inline(always)]
fn answer(grant: Grant, call: &Call) {
    let reply = call.reply();
    let Some((token, fence)) = grant else {
        REFUSED.add(1);
        return reply.nil();
    };
    GRANTED.add(1);
    reply.array(2);
    reply.bytes(token.text());
    reply.number(fence);
}

impl<'c> Rule<'c> for LockOne<'_> {
    type Keys = One<'c, Lock>;
    type Answer = Grant<'c>;
    const OPENING: Opening = Opening::WriteOrString;
    const EVENT: &'static CStr = c"pattern.lock";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, lock: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Grant<'c>>> {
        self.terms.decide(std::slice::from_mut(lock), call)
    }

    fn reply(&'c self, grant: Grant, _: &Self::Keys, call: &Call) {
        answer(grant, call);
    }

    fn give_up(&'c self, call: &Call) -> Result {
        answer(None, call);
        Ok(())
    }
}

impl<'c> Rule<'c> for LockAll<'_> {
    type Keys = Many<'c, Lock>;
    type Answer = Grant<'c>;
    const OPENING: Opening = Opening::WriteOrString;
    const EVENT: &'static CStr = c"pattern.lock";

    fn names(&'c self) -> Names<'c> {
        self.keys.into()
    }

    fn decide(&'c self, locks: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Grant<'c>>> {
        locks.sort_unstable_by_key(|lock| lock.name().bytes());
        self.terms.decide(locks, call)
    }

    fn reply(&'c self, grant: Grant, _: &Self::Keys, call: &Call) {
        answer(grant, call);
    }

    fn give_up(&'c self, call: &Call) -> Result {
        answer(None, call);
        Ok(())
    }
}

command! {
    /// Moves the deadline of a token's lease on several locks, all or nothing.
    EXTENDALL since "0.2.0", "write fast", "That of EXTEND for each key";
    struct ExtendAll {
        keys as key: KeyNames<UPDATES, MAX_KEYS>,
        token: Label,
        ttl: LeaseTime,
    }
}

impl<'c> Rule<'c> for ExtendAll<'_> {
    type Keys = Many<'c, Lock>;
    type Answer = bool;
    const OPENING: Opening = Opening::WriteOrString;
    const EVENT: &'static CStr = c"pattern.extend";

    fn names(&'c self) -> Names<'c> {
        self.keys.into()
    }

    fn decide(&'c self, locks: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, bool>> {
        let extend = |lock: &One<Lock>| lock.extend(self.token, call.now, call.now + self.ttl);
        let Some(effects) = locks.iter().map(extend).collect::<Option<SmallVec<[_; 4]>>>() else {
            return Ok(Decision::Answer(false));
        };
        locks.iter_mut().zip(effects).for_each(|(lock, effect)| lock.stage(effect));
        Ok(Decision::Answer(true))
    }

    fn reply(&'c self, is_extended: bool, _: &Self::Keys, call: &Call) {
        if is_extended { &EXTENDED } else { &LOST }.add(1);
        call.reply().flag(is_extended);
    }
}

command! {
    /// Gives up a token's lease on several locks.
    RELEASEALL since "0.2.0", "write fast", "That of RELEASE for each key";
    struct ReleaseAll {
        keys as key: KeyNames<UPDATES, MAX_KEYS>,
        token: Label,
    }
}

impl<'c> Rule<'c> for ReleaseAll<'_> {
    type Keys = Many<'c, Lock>;
    type Answer = u64;
    const OPENING: Opening = Opening::WriteOrString;
    const EVENT: &'static CStr = c"pattern.release";

    fn names(&'c self) -> Names<'c> {
        self.keys.into()
    }

    fn decide(&'c self, locks: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, u64>> {
        let release = |lock: &mut One<'c, Lock>| {
            lock.release(self.token, &Release::default(), call.now).map(|effect| lock.stage(effect))
        };
        Ok(Decision::Answer(locks.iter_mut().filter_map(release).count() as u64))
    }

    fn reply(&'c self, released: u64, locks: &Self::Keys, call: &Call) {
        if released == locks.len() as u64 { &RELEASED } else { &LOST }.add(1);
        call.reply().number(released);
    }
}
