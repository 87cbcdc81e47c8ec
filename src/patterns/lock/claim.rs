//! What a request for one or several locks comes to.

use std::borrow::Cow;

use super::holders::Holder;
use super::{Effect, Lock};
use crate::patterns::lease::Lease;
use crate::patterns::time::Time;

/// What a caller asks of each lock.
pub struct Claim<'a> {
    pub lease: Lease,
    /// The most holders, itself included, that it shares a lock with.
    pub tolerates: u64,
    /// `None` leaves a holder's label as it is.
    pub owner: Option<&'a [u8]>,
}

/// How a claim stands with one lock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// The token holds the lock, and may have the mode that it asks for.
    Holds { fence: u64, becomes_exclusive: bool },
    /// The token holds the lock, and the other holders rule that mode out.
    HoldsOtherMode,
    /// It can have the lock: beside other holders, or alone.
    Free { is_shared: bool },
    /// It can't, and nothing changes before `retry_at` unless the lock or its line does.
    Taken { retry_at: Option<Time> },
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// It gets every lock, with a new fence.
    Grant,
    /// It holds every lock already, and keeps this fence.
    Renew {
        fence: u64,
    },
    Refuse,
    /// It may wait, and then holds back later callers on this many of the locks, from the first.
    Wait {
        holds_back: usize,
        retry_at: Option<Time>,
    },
}

/// Judges a claim on locks that are in byte order of their names.
///
/// A waiter holds back others only up to the first lock that it can't have, just as if it had
/// taken the locks one by one in that order. So no waits form a circle, and it can't starve.
/// A token that holds any of the locks never waits, since two such callers could wait for each other.
#[inline(always)]
pub fn judge(standings: &[Standing]) -> Verdict {
    let (mut held_fence, mut needs_new_fence, mut wait) = (None, false, None);
    for (index, &standing) in standings.iter().enumerate() {
        match standing {
            Standing::Holds { fence, becomes_exclusive } => {
                (held_fence, needs_new_fence) = (held_fence.max(Some(fence)), needs_new_fence || becomes_exclusive);
            }
            Standing::HoldsOtherMode => return Verdict::Refuse,
            Standing::Free { .. } => needs_new_fence = true,
            Standing::Taken { retry_at } => _ = wait.get_or_insert(Verdict::Wait { holds_back: index + 1, retry_at }),
        }
    }
    match (wait, held_fence) {
        (Some(_), Some(_)) => Verdict::Refuse,
        (Some(wait), None) => wait,
        (None, Some(fence)) if !needs_new_fence => Verdict::Renew { fence },
        (None, _) => Verdict::Grant,
    }
}

impl Lock {
    /// `has_turn` is false when others are waiting ahead of the caller.
    #[inline(always)]
    pub fn standing(&self, claim: &Claim, has_turn: impl FnOnce() -> bool, now: Time) -> Standing {
        let others = self.holders.count_live(now);
        match self.holder(claim.lease.token, now) {
            // The other holders accept their present number already.
            Some(&Holder { fence, tolerates, .. }) if others <= claim.tolerates => {
                Standing::Holds { fence, becomes_exclusive: claim.tolerates == 1 && tolerates > 1 }
            }
            Some(_) => Standing::HoldsOtherMode,
            None if others >= claim.tolerates || !self.holders.all_tolerate(others + 1, now) => {
                Standing::Taken { retry_at: self.holders.live(now).next().map(|holder| holder.lease.until) }
            }
            None if has_turn() => Standing::Free { is_shared: others > 0 },
            None => Standing::Taken { retry_at: None },
        }
    }

    /// The effect that gives the claim this lock, unless it has all that it asks for. A lease is never shortened.
    #[inline(always)]
    pub fn grant<'a>(&self, claim: &Claim<'a>, fence: u64, now: Time) -> Option<Effect<'a>> {
        let &Claim { mut lease, tolerates, owner } = claim;
        let Some(holder) = self.holder(lease.token, now) else {
            return Some(Effect::Grant { now, lease, fence, tolerates, owner: owner.unwrap_or_default().into() });
        };
        lease.until = lease.until.max(holder.lease.until);
        if (fence, tolerates) == (holder.fence, holder.tolerates) && owner.is_none_or(|owner| *owner == *holder.owner) {
            return (lease != holder.lease).then_some(Effect::Extend(lease));
        }
        let owner = owner.map_or_else(|| Cow::Owned(holder.owner.to_vec()), Cow::Borrowed);
        Some(Effect::Grant { now, lease, fence, tolerates, owner })
    }
}
