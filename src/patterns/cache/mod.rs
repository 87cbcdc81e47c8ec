//! A cache entry: a value with two deadlines, and the callers who were told to load it.

#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::lease::{Lease, Leased, TokenId};
use super::state::{Expiry, Field, Fields, Invalid, Kind, Mover, State, require};
use super::time::{MINUTE, Micros, Millis, millis};

/// How long after its lease a fill is still stored, so that a slow loader can't starve the cache.
const LATE_FILL: Millis = MINUTE;
/// The most load times ahead that a refresh can start; the odds of more are below one in 10^9.
const MAX_REACH: u8 = 21;
/// How many passes of the sweep an entry can outlast without a read.
pub const MAX_HEAT: u8 = 7;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Loader {
    lease: Lease,
    since: Millis,
}

/// The tokens granted since the last store or invalidation, oldest first. Only the last can be
/// live. Not empty.
#[derive(Clone, Default)]
struct Loaders(VecDeque<Loader>);

/// 48 bytes: the next size class of the allocator would cost 16 more per entry.
#[derive(Clone, Default)]
pub struct Cache {
    value: Option<Box<[u8]>>,
    fresh_until: Millis,
    usable_until: Millis,
    loaders: Option<Box<Loaders>>,
    /// How long the last load took; 0 if none was timed.
    load_time: u32,
    /// How many load times before `fresh_until` a refresh may start.
    reach: u8,
    /// Recent reads, for the sweep. Local to this server: neither saved nor replicated.
    heat: Cell<u8>,
}

#[derive(Serialize, Deserialize)]
pub enum Effect<'a> {
    /// Also forgets what had lapsed by `now`.
    Grant {
        now: Millis,
        loader: Loader,
    },
    Extend(Lease),
    Release(TokenId),
    /// Also voids every token.
    Store {
        #[serde(borrow)]
        value: &'a Bytes,
        fresh_until: Millis,
        usable_until: Millis,
        load_time: u32,
        reach: u8,
    },
    /// Voids every token, and leaves the value stale until this time, or drops it for `None`.
    Invalidate(Option<Millis>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Hit,
    Refresh,
    Stale,
    Miss,
    Busy,
}

/// A `CACHESET`, with any jitter already taken off its `ttl`.
pub struct Fill<'a> {
    pub value: &'a [u8],
    pub ttl: Millis,
    pub stale: Millis,
    pub token: Option<TokenId>,
}

/// `ttl` less a share of up to `percent` of it, where `draw` is uniform in [0, 1).
pub fn jittered(ttl: Millis, percent: u64, draw: f64) -> Millis {
    ttl.saturating_sub((ttl as f64 * percent as f64 / 100.0 * draw) as Millis).max(1)
}

impl Cache {
    /// The value, if it may be served.
    pub fn value(&self, now: Millis) -> Option<&[u8]> {
        self.value.as_deref().filter(|_| now < self.usable_until)
    }

    fn loaders(&self) -> impl DoubleEndedIterator<Item = &Loader> {
        self.loaders.iter().flat_map(|loaders| &loaders.0)
    }

    /// The lease of the caller who is loading now.
    pub fn lease(&self, now: Millis) -> Option<Lease> {
        Some(self.loaders.as_ref()?.0.back()?.lease).filter(|lease| lease.is_live(now))
    }

    /// `has_turn` is false when others wait ahead of the caller. `draw` gives a number uniform in
    /// [0, 1), or `None` for a caller who shouldn't refresh a fresh value.
    pub fn get(&self, has_turn: impl Fn() -> bool, now: Millis, draw: impl FnOnce() -> Option<f64>) -> Status {
        let may_load = || self.lease(now).is_none() && has_turn();
        if self.value(now).is_none() {
            return if may_load() { Status::Miss } else { Status::Busy };
        }
        self.heat.set(MAX_HEAT.min(self.heat.get() + 1));
        let (left, load_time) = (self.fresh_until.saturating_sub(now), Millis::from(self.load_time));
        if left == 0 {
            return if may_load() { Status::Refresh } else { Status::Stale };
        }
        // XFetch: refresh with a probability of e^(-time left / load time).
        let is_due = left <= load_time * Millis::from(self.reach)
            && may_load()
            && draw().is_some_and(|draw| draw < (-(left as f64) / load_time as f64).exp());
        if is_due { Status::Refresh } else { Status::Hit }
    }

    pub fn grant(lease: Lease, now: Millis) -> Effect<'static> {
        Effect::Grant { now, loader: Loader { lease, since: now } }
    }

    /// `None` if the fill's token is void.
    pub fn fill<'a>(&self, fill: &Fill<'a>, now: Millis) -> Option<Effect<'a>> {
        let load_time = match fill.token {
            Some(token) => {
                let loader = self.loaders().rfind(|loader| loader.lease.token == token && loader.may_fill(now))?;
                now.saturating_sub(loader.since).max(1).try_into().unwrap_or(u32::MAX)
            }
            None => self.load_time,
        };
        // The first half of a value's life is left alone, unless loading needs more time than that.
        let reach =
            (fill.ttl / 2).checked_div(load_time.into()).map_or(0, |reach| reach.clamp(2, MAX_REACH.into()) as u8);
        let fresh_until = now + fill.ttl;
        let value = Bytes::new(fill.value);
        Some(Effect::Store { value, fresh_until, usable_until: fresh_until + fill.stale, load_time, reach })
    }

    /// `None` if there is neither a value nor a token to void.
    pub fn invalidate(&self, stale: Millis, now: Millis) -> Option<Effect<'static>> {
        let has_value = self.value(now).is_some();
        let until = (has_value && stale > 0).then(|| self.usable_until.min(now + stale));
        (has_value || self.loaders().any(|loader| loader.may_fill(now))).then_some(Effect::Invalidate(until))
    }

    /// Whether the sweep may remove the entry: nobody is loading it, and its reads have faded.
    pub fn is_idle(&self, now: Millis) -> bool {
        self.heat.get() == 0 && self.lease(now).is_none()
    }

    /// Fades the entry's reads by one pass of the sweep.
    pub fn cool(&self) {
        self.heat.set(self.heat.get().saturating_sub(1));
    }

    fn drop_value(&mut self) {
        (self.value, self.fresh_until, self.usable_until, self.load_time, self.reach) = (None, 0, 0, 0, 0);
    }
}

impl Loader {
    fn may_fill(&self, now: Millis) -> bool {
        now < self.lease.until.saturating_add(LATE_FILL)
    }
}

impl Leased for Cache {
    fn extend(&self, token: &[u8], now: Millis, until: Millis) -> Option<Effect<'static>> {
        let token = TokenId::of(token);
        (self.lease(now)?.token == token).then_some(Effect::Extend(Lease { until, token }))
    }

    fn release(&self, token: &[u8], now: Millis) -> Option<Effect<'static>> {
        let token = TokenId::of(token);
        (self.lease(now)?.token == token).then_some(Effect::Release(token))
    }
}

impl State for Cache {
    const KIND: Kind = Kind::Cache;
    type Effect<'a> = Effect<'a>;

    fn apply(&mut self, effect: &Effect<'_>) -> Result<(), Invalid> {
        match *effect {
            Effect::Grant { now, loader } => {
                if self.value(now).is_none() {
                    self.drop_value();
                }
                let Loaders(loaders) = &mut **self.loaders.get_or_insert_default();
                while loaders.front().is_some_and(|oldest| !oldest.may_fill(now)) {
                    loaders.pop_front();
                }
                if loaders.is_empty() {
                    loaders.reserve_exact(1);
                }
                loaders.push_back(loader);
            }
            Effect::Extend(lease) => {
                let last = self.loaders.as_mut().and_then(|loaders| loaders.0.back_mut());
                if let Some(loader) = last.filter(|loader| loader.lease.token == lease.token) {
                    loader.lease = lease;
                }
            }
            Effect::Release(token) => {
                if let Some(loaders) = &mut self.loaders
                    && loaders.0.back().is_some_and(|last| last.lease.token == token)
                {
                    loaders.0.pop_back();
                }
                self.loaders.take_if(|loaders| loaders.0.is_empty());
            }
            Effect::Store { value, fresh_until, usable_until, load_time, reach } => {
                require(fresh_until <= usable_until && usable_until > 0, "a value's deadlines are out of order")?;
                let heat = Cell::new(self.heat.get().max(1));
                *self = Self {
                    value: Some(value[..].into()),
                    fresh_until,
                    usable_until,
                    loaders: None,
                    load_time,
                    reach,
                    heat,
                };
            }
            Effect::Invalidate(until) => {
                self.loaders = None;
                // Not "now": a clock that steps back must not make the value fresh again.
                self.fresh_until = 0;
                self.usable_until = self.usable_until.min(until.unwrap_or(0));
                if self.usable_until == 0 {
                    self.drop_value();
                }
            }
        }
        Ok(())
    }

    fn snapshot(&self, emit: &mut dyn FnMut(&Effect<'_>)) {
        let &Self { fresh_until, usable_until, load_time, reach, .. } = self;
        if let Some(value) = &self.value {
            emit(&Effect::Store { value: Bytes::new(value), fresh_until, usable_until, load_time, reach });
        }
        self.loaders().for_each(|&loader| emit(&Effect::Grant { now: 0, loader }));
    }

    fn expiry(&self) -> Expiry {
        let last_fill = self.loaders().next_back().map(|loader| loader.lease.until.saturating_add(LATE_FILL));
        self.value.as_ref().map(|_| self.usable_until).max(last_fill).map_or(Expiry::Empty, Expiry::At)
    }

    fn describe(&self, now: Micros) -> Fields<'_> {
        let now = millis(now);
        let state = match self.value(now) {
            Some(_) if now < self.fresh_until => "fresh",
            Some(_) => "stale",
            None => "empty",
        };
        vec![
            ("state", Field::text(state)),
            ("bytes", Field::Number(self.value(now).map_or(0, <[u8]>::len) as u64)),
            ("fresh_ms", Field::Number(self.fresh_until.saturating_sub(now))),
            ("usable_ms", Field::Number(self.usable_until.saturating_sub(now))),
            ("load_ms", Field::Number(self.load_time.into())),
            ("lease_ms", Field::Number(self.lease(now).map_or(0, |lease| lease.left(now)))),
        ]
    }

    fn heap_bytes(&self) -> usize {
        let loaders =
            self.loaders.as_ref().map(|loaders| size_of::<Loaders>() + loaders.0.capacity() * size_of::<Loader>());
        self.value.as_ref().map_or(0, |value| value.len()) + loaders.unwrap_or(0)
    }

    fn allocations(&self) -> usize {
        2
    }

    fn relocate(&mut self, mover: &mut impl Mover, _: usize) -> Option<usize> {
        if let Some(value) = &mut self.value {
            mover.bytes(value);
        }
        let loaders = mover.boxed(self.loaders.take()?);
        mover.deque(&mut self.loaders.insert(loaders).0);
        None
    }
}
