//! Locks. One rule covers the mutex, the semaphore and the read-write lock: a request is granted
//! when it and every present holder tolerate the new number of holders.

mod holders;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use self::holders::{Holder, Holders};
use super::lease::{Lease, Leased, MAX_LABEL, TokenId};
use super::state::{Expiry, Field, Fields, Invalid, Kind, Mover, State, require};
use super::time::{MAX_INTEGER, Micros, Millis, millis};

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
        now: Millis,
        lease: Lease,
        fence: u64,
        tolerates: u64,
        #[serde(borrow)]
        owner: &'a Bytes,
    },
    Extend(Lease),
    Release {
        now: Millis,
        token: TokenId,
    },
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    Grant,
    /// The token holds the lock already, with this fence.
    Renew {
        fence: u64,
    },
    /// Nothing changes before `retry_at`, unless the lock does.
    Held {
        retry_at: Option<Millis>,
    },
}

impl Lock {
    fn holder(&self, token: TokenId, now: Millis) -> Option<&Holder> {
        self.holders.get(token).filter(|holder| holder.lease.is_live(now))
    }

    /// `has_turn` is false when others are waiting ahead of the caller.
    pub fn acquire(&self, token: TokenId, tolerates: u64, has_turn: bool, now: Millis) -> Decision {
        if let Some(holder) = self.holder(token, now) {
            return Decision::Renew { fence: holder.fence };
        }
        let count = self.holders.count_live(now) + 1;
        if has_turn && count <= tolerates && self.holders.all_tolerate(count, now) {
            return Decision::Grant;
        }
        Decision::Held { retry_at: self.holders.live(now).next().map(|holder| holder.lease.until) }
    }
}

impl Leased for Lock {
    fn extend(&self, token: &[u8], now: Millis, until: Millis) -> Option<Effect<'static>> {
        let token = self.holder(TokenId::of(token), now)?.lease.token;
        Some(Effect::Extend(Lease { until, token }))
    }

    fn release(&self, token: &[u8], now: Millis) -> Option<Effect<'static>> {
        let token = self.holder(TokenId::of(token), now)?.lease.token;
        Some(Effect::Release { now, token })
    }
}

impl State for Lock {
    const KIND: Kind = Kind::Lock;
    type Effect<'a> = Effect<'a>;

    fn apply(&mut self, effect: &Effect<'_>) -> Result<(), Invalid> {
        match *effect {
            Effect::Grant { now, lease, fence, tolerates, owner } => {
                require(lease.is_live(now), "a lease ends before it starts")?;
                require(fence <= MAX_INTEGER && tolerates > 0 && owner.len() <= MAX_LABEL, "a holder is out of range")?;
                self.holders.forget_lapsed(now);
                self.holders.remove(lease.token);
                self.holders.insert(Holder { lease, fence, tolerates, owner: owner[..].into() });
            }
            Effect::Extend(lease) => {
                require(lease.until > 0, "a lease ends before it starts")?;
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
        for &Holder { lease, fence, tolerates, ref owner } in self.holders.live(0) {
            emit(&Effect::Grant { now: 0, lease, fence, tolerates, owner: Bytes::new(owner) });
        }
    }

    fn expiry(&self) -> Expiry {
        self.holders.last_deadline().map_or(Expiry::Empty, Expiry::At)
    }

    fn describe(&self, now: Micros) -> Fields<'_> {
        let now = millis(now);
        let holders = self.holders.live(now).take(HOLDERS_SHOWN).map(|holder| {
            let permits = match holder.tolerates {
                ANY_NUMBER => Field::text("shared"),
                permits => Field::Number(permits),
            };
            vec![
                ("owner", Field::Bytes(&holder.owner)),
                ("fence", Field::Number(holder.fence)),
                ("ttl_ms", Field::Number(holder.lease.left(now))),
                ("permits", permits),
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
