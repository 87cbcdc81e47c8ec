//! Locks. One rule covers the mutex, the semaphore and the read-write lock: a request is granted
//! when it and every present holder tolerate the new number of holders.

mod claim;
mod holders;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

pub use self::claim::{Claim, Standing, Verdict, judge};
use self::holders::{Holder, Holders};
use super::lease::{Lease, MAX_LABEL, Release, TokenId};
use super::state::{Expiry, Field, Fields, Invalid, Leases, Loss, Mover, Profile, State, Waiters, require};
use super::time::{MAX_INTEGER, Stamp, Time};

/// What a `SHARED` holder tolerates.
pub const ANY_NUMBER: u64 = u64::MAX;
/// How many holders `INSPECT` lists.
const HOLDERS_SHOWN: usize = 1000;

#[derive(Clone, Default)]
pub struct Lock {
    holders: Holders,
}

/// `Grant` and `Release` also forget the leases that had ended by `now`, so that a clock that
/// steps back can't revive a holder whose place was given away.
#[derive(Serialize, Deserialize)]
pub enum Effect<'a> {
    Grant {
        now: Time,
        lease: Lease,
        fence: u64,
        tolerates: u64,
        #[serde(borrow, with = "serde_bytes")]
        owner: Cow<'a, [u8]>,
    },
    Extend(Lease),
    Release {
        now: Time,
        token: TokenId,
    },
}

impl Lock {
    fn holder(&self, token: TokenId, now: Time) -> Option<&Holder> {
        self.holders.get(token).filter(|holder| holder.lease.is_live(now))
    }

    fn deadline(&self, token: &[u8], now: Time) -> Option<Time> {
        Some(self.holder(TokenId::of(token), now)?.lease.until)
    }

    pub fn extend<'a>(&self, token: &'a [u8], now: Time, until: Time) -> Option<Effect<'a>> {
        let token = self.holder(TokenId::of(token), now)?.lease.token;
        Some(Effect::Extend(Lease { until, token }))
    }

    pub fn release<'a>(&self, token: &[u8], _: &Release<'a>, now: Time) -> Option<Effect<'a>> {
        let token = self.holder(TokenId::of(token), now)?.lease.token;
        Some(Effect::Release { now, token })
    }
}

impl State for Lock {
    const PROFILE: Profile = Profile {
        number: 2,
        type_name: c"pat-locks",
        name: "lock",
        loss: Loss::BreaksPromise,
        waiters: Waiters::NeedTheKey,
    };
    const LEASES: Option<Leases<Self>> =
        Some(Leases { deadline: Self::deadline, extend: Self::extend, release: Self::release });
    type Effect<'a> = Effect<'a>;

    fn version(_: &Effect<'_>) -> u8 {
        1
    }

    fn apply(&mut self, effect: &Effect<'_>) -> Result<(), Invalid> {
        match *effect {
            Effect::Grant { now, lease, fence, tolerates, ref owner } => {
                require(lease.is_live(now), "a lease ends before it starts")?;
                require(fence <= MAX_INTEGER && tolerates > 0 && owner.len() <= MAX_LABEL, "a holder is out of range")?;
                self.holders.forget_lapsed(now);
                self.holders.remove(lease.token);
                self.holders.insert(Holder { lease, fence, tolerates, owner: owner[..].into() });
            }
            Effect::Extend(lease) => {
                require(lease.until > Time::ZERO, "a lease ends before it starts")?;
                if let Some(holder) = self.holders.remove(lease.token) {
                    self.holders.insert(Holder { lease, ..holder });
                }
            }
            Effect::Release { now, token } => {
                self.holders.remove(token);
                self.holders.forget_lapsed(now);
            }
        }
        Ok(())
    }

    fn snapshot(&self, emit: &mut dyn FnMut(&Effect<'_>)) {
        for &Holder { lease, fence, tolerates, ref owner } in self.holders.live(Time::ZERO) {
            emit(&Effect::Grant { now: Time::ZERO, lease, fence, tolerates, owner: owner[..].into() });
        }
    }

    fn expiry(&self) -> Expiry {
        self.holders.last_deadline().map_or(Expiry::Empty, Expiry::At)
    }

    fn describe(&self, now: Stamp) -> Fields<'_> {
        let now = now.time();
        let holders = self.holders.live(now).take(HOLDERS_SHOWN).map(|holder| {
            let permits = match holder.tolerates {
                ANY_NUMBER => Field::text("shared"),
                permits => Field::Number(permits),
            };
            vec![
                ("owner", Field::Bytes(&holder.owner)),
                ("fence", Field::Number(holder.fence)),
                ("ttl_ms", Field::span(holder.lease.left(now))),
                ("permits", permits),
                // A fence is the time of its grant.
                ("held_ms", Field::span(now.since(Stamp(holder.fence).time()))),
            ]
        });
        vec![("held", Field::Number(self.holders.count_live(now))), ("holders", Field::List(holders.collect()))]
    }

    fn fence(effect: &Effect<'_>) -> Option<u64> {
        match *effect {
            Effect::Grant { fence, .. } => Some(fence),
            _ => None,
        }
    }

    fn heap_bytes(&self) -> usize {
        self.holders.heap_bytes()
    }

    fn allocations(&self) -> usize {
        1 + self.holders.len()
    }

    fn relocate(&mut self, mover: &mut impl Mover, from: usize) -> Option<usize> {
        self.holders.relocate(mover, from)
    }
}
