//! The holders of one lock: one in place, or a crowd with indexes.

use crate::patterns::lease::{Lease, TokenId};
use crate::patterns::sorted::{Keyed, Sorted};
use crate::patterns::state::Mover;
use crate::patterns::time::Time;

#[derive(Clone)]
pub struct Holder {
    pub lease: Lease,
    pub fence: u64,
    /// The most holders, itself included, that this one shares the lock with.
    pub tolerates: u64,
    pub owner: Box<[u8]>,
}

impl Keyed for Holder {
    type Key = TokenId;
    fn key(&self) -> TokenId {
        self.lease.token
    }
}

#[derive(Clone, Default)]
pub struct Crowd {
    by_token: Sorted<Holder>,
    by_deadline: Sorted<(Time, TokenId)>,
    by_tolerance: Sorted<(u64, Lease)>,
    /// Holders whose leases end by this time are forgotten. Nothing shows them, and they are freed
    /// a few at a time, so that no call stalls when very many lapse together.
    forgotten: Time,
}

#[derive(Clone, Default)]
pub enum Holders {
    #[default]
    None,
    One(Holder),
    Many(Box<Crowd>),
}

const LAST_TOKEN: TokenId = TokenId(u64::MAX);
/// How many forgotten holders one change frees.
pub const FREED_AT_ONCE: usize = 64;

impl Crowd {
    fn remove(&mut self, token: TokenId) -> Option<Holder> {
        let holder = self.by_token.remove(token)?;
        self.by_deadline.remove((holder.lease.until, token));
        self.by_tolerance.remove((holder.tolerates, holder.lease));
        Some(holder)
    }

    fn free_forgotten(&mut self, at_most: usize) {
        for _ in 0..at_most {
            match self.by_deadline.first() {
                Some(&(until, token)) if until <= self.forgotten => self.remove(token),
                _ => break,
            };
        }
    }
}

impl Holders {
    pub fn get(&self, token: TokenId) -> Option<&Holder> {
        match self {
            Self::None => None,
            Self::One(holder) => Some(holder).filter(|holder| holder.lease.token == token),
            Self::Many(crowd) => crowd.by_token.get(token).filter(|holder| holder.lease.is_live(crowd.forgotten)),
        }
    }

    /// The holders that are live at `now`, the soonest to lapse first.
    pub fn live(&self, now: Time) -> impl Iterator<Item = &Holder> {
        let (one, crowd, now) = match self {
            Self::None => (None, None, now),
            Self::One(holder) => (Some(holder), None, now),
            Self::Many(crowd) => (None, Some(crowd), now.max(crowd.forgotten)),
        };
        let many = crowd.into_iter().flat_map(move |crowd| {
            crowd.by_deadline.iter_from((now, LAST_TOKEN)).filter_map(|&(_, token)| crowd.by_token.get(token))
        });
        one.into_iter().chain(many).filter(move |holder| holder.lease.is_live(now))
    }

    pub fn last_deadline(&self) -> Option<Time> {
        match self {
            Self::None => None,
            Self::One(holder) => Some(holder.lease.until),
            Self::Many(crowd) => {
                crowd.by_deadline.last().map(|&(until, _)| until).filter(|&until| until > crowd.forgotten)
            }
        }
    }

    pub fn count_live(&self, now: Time) -> u64 {
        match self {
            Self::None => 0,
            Self::One(holder) => holder.lease.is_live(now).into(),
            Self::Many(crowd) => {
                let lapsed = crowd.by_deadline.count_through((now.max(crowd.forgotten), LAST_TOKEN));
                (crowd.by_deadline.len() - lapsed) as u64
            }
        }
    }

    /// Whether every live holder tolerates `count` holders.
    pub fn all_tolerate(&self, count: u64, now: Time) -> bool {
        match self {
            Self::None => true,
            Self::One(holder) => holder.tolerates >= count || !holder.lease.is_live(now),
            Self::Many(crowd) => {
                let mut stricter = crowd.by_tolerance.iter().take_while(|&&(tolerates, _)| tolerates < count);
                stricter.all(|(_, lease)| !lease.is_live(now.max(crowd.forgotten)))
            }
        }
    }

    /// The token must have been removed.
    pub fn insert(&mut self, holder: Holder) {
        match self {
            Self::None => *self = Self::One(holder),
            Self::One(_) => {
                if let Self::One(first) = std::mem::replace(self, Self::Many(Box::default())) {
                    self.insert(first);
                }
                self.insert(holder);
            }
            Self::Many(crowd) => {
                // Only after the clock has stepped back: the newcomer must not pass for forgotten.
                if !holder.lease.is_live(crowd.forgotten) {
                    crowd.free_forgotten(usize::MAX);
                    crowd.forgotten = Time::ZERO;
                }
                crowd.by_deadline.insert((holder.lease.until, holder.lease.token));
                crowd.by_tolerance.insert((holder.tolerates, holder.lease));
                crowd.by_token.insert(holder);
            }
        }
    }

    pub fn remove(&mut self, token: TokenId) -> Option<Holder> {
        if let Self::Many(crowd) = self {
            return crowd.remove(token).filter(|holder| holder.lease.is_live(crowd.forgotten));
        }
        self.get(token)?;
        if let Self::One(holder) = std::mem::take(self) { Some(holder) } else { None }
    }

    pub fn forget_lapsed(&mut self, now: Time) {
        let is_empty = match self {
            Self::None => return,
            Self::One(holder) => !holder.lease.is_live(now),
            Self::Many(crowd) => {
                crowd.forgotten = crowd.forgotten.max(now);
                crowd.free_forgotten(FREED_AT_ONCE);
                crowd.by_token.len() == 0
            }
        };
        if is_empty {
            *self = Self::None;
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::None => 0,
            Self::One(holder) => holder.owner.len(),
            Self::Many(crowd) => {
                let owners: usize = crowd.by_token.iter().map(|holder| holder.owner.len()).sum();
                let indexes = crowd.by_deadline.heap_bytes() + crowd.by_tolerance.heap_bytes();
                size_of::<Crowd>() + crowd.by_token.heap_bytes() + indexes + owners
            }
        }
    }

    /// Counts the forgotten too.
    pub fn len(&self) -> usize {
        match self {
            Self::None => 0,
            Self::One(_) => 1,
            Self::Many(crowd) => crowd.by_token.len(),
        }
    }

    pub fn relocate(&mut self, mover: &mut impl Mover, from: usize) -> Option<usize> {
        *self = match std::mem::take(self) {
            Self::Many(crowd) => Self::Many(mover.boxed(crowd)),
            other => other,
        };
        match self {
            Self::None => None,
            Self::One(holder) => {
                mover.bytes(&mut holder.owner);
                None
            }
            Self::Many(crowd) => {
                let runs = crowd.by_token.runs().max(crowd.by_deadline.runs()).max(crowd.by_tolerance.runs());
                mover.in_steps(from..runs, |mover, run| {
                    crowd.by_token.relocate_run(mover, run, |mover, holder| mover.bytes(&mut holder.owner));
                    crowd.by_deadline.relocate_run(mover, run, |_, _| ());
                    crowd.by_tolerance.relocate_run(mover, run, |_, _| ());
                })
            }
        }
    }
}
