//! A cache entry: a value with two deadlines, and the callers who were told to load it.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::lease::{Lease, Release, TokenId};
use super::state::{Expiry, Field, Fields, Invalid, Leases, Loss, Mover, Profile, State, Waiters, require};
use super::time::{MINUTE, Span, Stamp, Time};
use super::usage::{Hold, Usage};

/// How long after its lease a fill is still stored, so that a slow loader can't starve the cache.
const LATE_FILL: Span = MINUTE;
/// The most load times ahead that a refresh can start; the odds of more are below one in 10^9.
const MAX_REACH: u8 = 21;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Loader {
    lease: Lease,
    since: Time,
}

/// The tokens granted since the last store or invalidation, oldest first. Only the last can be
/// live. Not empty.
#[derive(Clone, Default)]
struct Loaders(VecDeque<Loader>);

/// 48 bytes: the next size class of the allocator would cost 16 more per entry.
#[derive(Clone, Default)]
pub struct Cache {
    value: Option<Box<[u8]>>,
    fresh_until: Time,
    usable_until: Time,
    loaders: Option<Box<Loaders>>,
    /// How long the last load took; 0 if none was timed.
    load_time: u32,
    /// How many load times before `fresh_until` a refresh may start.
    reach: u8,
    usage: Usage,
}

#[derive(Serialize, Deserialize)]
pub enum Effect<'a> {
    /// Also forgets what had lapsed by `now`.
    Grant {
        now: Time,
        loader: Loader,
    },
    Extend(Lease),
    Release(TokenId),
    /// Also voids every token.
    Store {
        #[serde(borrow)]
        value: &'a Bytes,
        fresh_until: Time,
        usable_until: Time,
        load_time: u32,
        reach: u8,
    },
    /// Voids every token, and leaves the value stale until this time, or drops it for `None`.
    Invalidate(Option<Time>),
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
    pub ttl: Span,
    pub stale: Span,
    pub token: Option<TokenId>,
}

/// `ttl` less a share of up to `percent` of it, where `draw` is uniform in [0, 1).
pub fn jittered(ttl: Span, percent: u64, draw: f64) -> Span {
    (ttl - Span((ttl.0 as f64 * percent as f64 / 100.0 * draw) as u64)).max(Span(1))
}

impl Cache {
    /// The value, if it may be served.
    pub fn value(&self, now: Time) -> Option<&[u8]> {
        self.value.as_deref().filter(|_| now < self.usable_until)
    }

    fn loaders(&self) -> impl DoubleEndedIterator<Item = &Loader> {
        self.loaders.iter().flat_map(|loaders| &loaders.0)
    }

    /// The lease of the caller who is loading now.
    pub fn lease(&self, now: Time) -> Option<Lease> {
        Some(self.loaders.as_ref()?.0.back()?.lease).filter(|lease| lease.is_live(now))
    }

    /// `has_turn` is false when others wait ahead of the caller. `draw` gives a number uniform in
    /// [0, 1), or `None` for a caller who shouldn't refresh a fresh value.
    pub fn get(&self, has_turn: impl Fn() -> bool, now: Time, draw: impl FnOnce() -> Option<f64>) -> Status {
        let may_load = || self.lease(now).is_none() && has_turn();
        if self.value(now).is_none() {
            return if may_load() { Status::Miss } else { Status::Busy };
        }
        self.usage.touch();
        let (left, load_time) = (self.fresh_until.since(now).0, u64::from(self.load_time));
        if left == 0 {
            return if may_load() { Status::Refresh } else { Status::Stale };
        }
        // XFetch: refresh with a probability of e^(-time left / load time).
        let is_due = left <= load_time * u64::from(self.reach)
            && may_load()
            && draw().is_some_and(|draw| draw < (-(left as f64) / load_time as f64).exp());
        if is_due { Status::Refresh } else { Status::Hit }
    }

    pub fn grant(lease: Lease, now: Time) -> Effect<'static> {
        Effect::Grant { now, loader: Loader { lease, since: now } }
    }

    /// `None` if the fill's token is void.
    pub fn fill<'a>(&self, fill: &Fill<'a>, now: Time) -> Option<Effect<'a>> {
        let load_time = match fill.token {
            Some(token) => {
                let loader = self.loaders().rfind(|loader| loader.lease.token == token && loader.may_fill(now))?;
                now.since(loader.since).0.max(1).try_into().unwrap_or(u32::MAX)
            }
            None => self.load_time,
        };
        // The first half of a value's life is left alone, unless loading needs more time than that.
        let reach =
            (fill.ttl / 2).0.checked_div(load_time.into()).map_or(0, |reach| reach.clamp(2, MAX_REACH.into()) as u8);
        let fresh_until = now + fill.ttl;
        let value = Bytes::new(fill.value);
        Some(Effect::Store { value, fresh_until, usable_until: fresh_until + fill.stale, load_time, reach })
    }

    /// `None` if there is neither a value nor a token to void.
    pub fn invalidate(&self, stale: Span, now: Time) -> Option<Effect<'static>> {
        let has_value = self.value(now).is_some();
        let until = (has_value && stale > Span::ZERO).then(|| self.usable_until.min(now + stale));
        (has_value || self.loaders().any(|loader| loader.may_fill(now))).then_some(Effect::Invalidate(until))
    }

    fn drop_value(&mut self) {
        (self.value, self.fresh_until, self.usable_until, self.load_time, self.reach) =
            (None, Time::ZERO, Time::ZERO, 0, 0);
    }
}

impl Loader {
    fn may_fill(&self, now: Time) -> bool {
        now < self.lease.until + LATE_FILL
    }
}

impl Cache {
    fn deadline(&self, token: &[u8], now: Time) -> Option<Time> {
        self.lease(now).filter(|lease| lease.token == TokenId::of(token)).map(|lease| lease.until)
    }

    fn extend<'a>(&self, token: &'a [u8], now: Time, until: Time) -> Option<Effect<'a>> {
        let token = TokenId::of(token);
        (self.lease(now)?.token == token).then_some(Effect::Extend(Lease { until, token }))
    }

    fn release<'a>(&self, token: &[u8], _: &Release<'a>, now: Time) -> Option<Effect<'a>> {
        let token = TokenId::of(token);
        (self.lease(now)?.token == token).then_some(Effect::Release(token))
    }
}

impl State for Cache {
    const PROFILE: Profile = Profile {
        number: 3,
        type_name: c"pat-cache",
        name: "cache",
        loss: Loss::GivesWay,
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
                require(
                    fresh_until <= usable_until && usable_until > Time::ZERO,
                    "a value's deadlines are out of order",
                )?;
                let usage = self.usage.clone();
                *self = Self {
                    value: Some(value[..].into()),
                    fresh_until,
                    usable_until,
                    loaders: None,
                    load_time,
                    reach,
                    usage,
                };
            }
            Effect::Invalidate(until) => {
                self.loaders = None;
                // Not "now": a clock that steps back must not make the value fresh again.
                self.fresh_until = Time::ZERO;
                self.usable_until = self.usable_until.min(until.unwrap_or_default());
                if self.usable_until == Time::ZERO {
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
        self.loaders().for_each(|&loader| emit(&Effect::Grant { now: Time::ZERO, loader }));
    }

    fn expiry(&self) -> Expiry {
        let last_fill = self.loaders().next_back().map(|loader| loader.lease.until + LATE_FILL);
        self.value.as_ref().map(|_| self.usable_until).max(last_fill).map_or(Expiry::Empty, Expiry::At)
    }

    fn describe(&self, now: Stamp) -> Fields<'_> {
        let now = now.time();
        let state = match self.value(now) {
            Some(_) if now < self.fresh_until => "fresh",
            Some(_) => "stale",
            None => "empty",
        };
        vec![
            ("state", Field::text(state)),
            ("bytes", Field::Number(self.value(now).map_or(0, <[u8]>::len) as u64)),
            ("fresh_ms", Field::span(self.fresh_until.since(now))),
            ("usable_ms", Field::span(self.usable_until.since(now))),
            ("load_ms", Field::Number(self.load_time.into())),
            ("lease_ms", Field::span(self.lease(now).map_or(Span::ZERO, |lease| lease.left(now)))),
        ]
    }

    fn usage(&self, now: Time) -> Option<(&Usage, Hold)> {
        Some((&self.usage, if self.lease(now).is_some() { Hold::Load } else { Hold::Nothing }))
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
