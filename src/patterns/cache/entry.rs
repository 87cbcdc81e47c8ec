//! A cache entry as it is stored, and what each effect does to it.

use std::collections::VecDeque;

use serde_bytes::Bytes;

use super::effect::{Effect, Value};
use super::links::{Link, Links};
use super::load::Load;
use crate::patterns::lease::{Lease, TokenId};
use crate::patterns::state::{Expiry, Fields, Invalid, Leases, Loss, Mover, Profile, State, Waiters, require};
use crate::patterns::time::{Stamp, Time};
use crate::patterns::usage::{Hold, Usage};

/// 48 bytes: the next size class of the allocator would cost 16 more per entry.
#[derive(Clone, Default)]
pub struct Cache {
    value: Option<Box<[u8]>>,
    pub(super) fresh_until: Time,
    pub(super) usable_until: Time,
    /// `None` rather than blank.
    extras: Option<Box<Extras>>,
    /// How long the last load took, in milliseconds; 0 if none was timed.
    pub(super) load_time: u32,
    /// How many load times before `fresh_until` a refresh may start.
    pub(super) reach: u8,
    pub(super) usage: Usage,
}

/// What a plain entry at rest does without.
#[derive(Clone, Default)]
struct Extras {
    /// Those granted since the last store or invalidation, oldest first. Only the last can be live.
    loads: VecDeque<Load>,
    links: Links,
    /// After `usable_until`, or zero.
    fallback_until: Time,
    /// Whether a load has failed since the fallback was stored.
    has_failed: bool,
    paused_until: Time,
}

static NO_EXTRAS: Extras = Extras {
    loads: VecDeque::new(),
    links: Links::NONE,
    fallback_until: Time::ZERO,
    has_failed: false,
    paused_until: Time::ZERO,
};

impl Cache {
    fn extras(&self) -> &Extras {
        self.extras.as_deref().unwrap_or(&NO_EXTRAS)
    }

    /// When the value is of no more use, even as a fallback. Zero if there is none.
    pub(super) fn held_until(&self) -> Time {
        self.usable_until.max(self.extras().fallback_until)
    }

    /// The value, whatever its tags say, and even if it is only a fallback.
    pub fn held(&self, now: Time) -> Option<&[u8]> {
        self.value.as_deref().filter(|_| now < self.held_until())
    }

    pub(super) fn has_fallback(&self) -> bool {
        self.extras().fallback_until > Time::ZERO
    }

    /// Whether a load was released or ran out of time since the fallback was stored.
    pub(super) fn has_failed(&self, now: Time) -> bool {
        let Extras { has_failed, loads, .. } = self.extras();
        *has_failed || loads.back().is_some_and(|load| !load.lease.is_live(now))
    }

    pub(super) fn paused_until(&self) -> Time {
        self.extras().paused_until
    }

    pub(super) fn is_tagged(&self) -> bool {
        !self.extras().links.is_empty()
    }

    pub(super) fn links(&self) -> impl Iterator<Item = Link<'_>> {
        self.extras().links.iter()
    }

    /// The loads whose tokens are not void, newest first.
    pub(super) fn loads(&self, now: Time) -> impl Iterator<Item = &Load> {
        self.extras().loads.iter().rev().filter(move |load| now < load.fill_deadline())
    }

    /// The lease of the caller who is loading now.
    pub fn lease(&self, now: Time) -> Option<Lease> {
        Some(self.extras().loads.back()?.lease).filter(|lease| lease.is_live(now))
    }

    fn clear(&mut self) {
        *self = Self { usage: self.usage.clone(), ..Self::default() };
    }

    fn begin_load(&mut self, load: Load, now: Time) {
        let mut extras = self.extras.take().unwrap_or_default();
        if now >= self.usable_until.max(extras.fallback_until) {
            self.clear();
            (extras.links, extras.fallback_until, extras.has_failed) = Default::default();
        }
        // A load that is still listed was neither stored nor released: its lease ran out.
        extras.has_failed |= !extras.loads.is_empty() && extras.fallback_until > Time::ZERO;
        extras.paused_until = Time::ZERO;
        while extras.loads.front().is_some_and(|oldest| now >= oldest.fill_deadline()) {
            extras.loads.pop_front();
        }
        if extras.loads.is_empty() {
            extras.loads.reserve_exact(1);
        }
        extras.loads.push_back(load);
        self.extras = Some(extras);
    }

    fn store(&mut self, value: &Value<'_>) -> Result<(), Invalid> {
        let &Value { bytes, fresh_until, usable_until, load_time, reach } = value;
        require(fresh_until <= usable_until && usable_until > Time::ZERO, "a value's deadlines are out of order")?;
        let (value, usage) = (Some(bytes[..].into()), self.usage.clone());
        *self = Self { value, fresh_until, usable_until, extras: None, load_time, reach, usage };
        Ok(())
    }

    fn leave_stale(&mut self, until: Time) {
        // Not "now": a clock that steps back must not make the value fresh again.
        (self.fresh_until, self.usable_until) = (Time::ZERO, self.usable_until.min(until));
        if self.usable_until == Time::ZERO {
            self.clear();
        }
        self.change_extras(|extras| *extras = Extras { links: std::mem::take(&mut extras.links), ..Extras::default() });
    }

    fn change_extras(&mut self, change: impl FnOnce(&mut Extras)) {
        match &mut self.extras {
            Some(extras) => change(extras),
            None => {
                let mut extras = Extras::default();
                change(&mut extras);
                self.extras = (!extras.is_blank()).then(|| Box::new(extras));
            }
        }
        self.extras.take_if(|extras| extras.is_blank());
    }
}

impl Extras {
    fn is_blank(&self) -> bool {
        self.loads.is_empty() && self.links.is_empty() && self.fallback_until.max(self.paused_until) == Time::ZERO
    }

    fn end_load(&mut self, token: Option<TokenId>) {
        if self.loads.back().is_some_and(|last| Some(last.lease.token) == token) {
            self.loads.pop_back();
        }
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

    fn version(effect: &Effect<'_>) -> u8 {
        match effect {
            Effect::Grant { .. } | Effect::Extend(_) | Effect::Release(_) => 1,
            Effect::Store(_) | Effect::Invalidate(_) => 1,
            Effect::StoreWith { .. } | Effect::Pause { .. } | Effect::Restart(_) => 2,
        }
    }

    fn apply(&mut self, effect: &Effect<'_>) -> Result<(), Invalid> {
        match *effect {
            Effect::Grant { now, load } => self.begin_load(load, now),
            Effect::Restart(load) => {
                self.clear();
                self.begin_load(load, load.since);
            }
            Effect::Extend(lease) => self.change_extras(|extras| {
                if let Some(load) = extras.loads.back_mut().filter(|load| load.lease.token == lease.token) {
                    load.lease = lease;
                }
            }),
            Effect::Release(token) => self.change_extras(|extras| extras.end_load(Some(token))),
            Effect::Pause { token, until, has_failed } => self.change_extras(|extras| {
                extras.end_load(token);
                extras.paused_until = until;
                extras.has_failed |= has_failed && extras.fallback_until > Time::ZERO;
            }),
            Effect::Store(ref value) => self.store(value)?,
            Effect::StoreWith { ref value, ref links, fallback_until } => {
                require(links.is_well_formed(), "an entry's tags are malformed")?;
                self.store(value)?;
                let fallback_until = if fallback_until > value.usable_until { fallback_until } else { Time::ZERO };
                self.change_extras(|extras| (extras.links, extras.fallback_until) = (links.clone(), fallback_until));
            }
            Effect::Invalidate(until) => self.leave_stale(until.unwrap_or_default()),
        }
        Ok(())
    }

    fn snapshot(&self, emit: &mut dyn FnMut(&Effect<'_>)) {
        let &Self { fresh_until, usable_until, load_time, reach, .. } = self;
        let &Extras { ref loads, ref links, fallback_until, has_failed, paused_until } = self.extras();
        if let Some(bytes) = &self.value {
            let value = Value { bytes: Bytes::new(bytes), fresh_until, usable_until, load_time, reach };
            emit(&Effect::store(value, links.clone(), fallback_until));
        }
        loads.iter().for_each(|&load| emit(&Effect::Grant { now: Time::ZERO, load }));
        if has_failed || paused_until > Time::ZERO {
            emit(&Effect::Pause { token: None, until: paused_until, has_failed });
        }
    }

    fn expiry(&self) -> Expiry {
        let last_fill = self.extras().loads.back().map_or(Time::ZERO, Load::fill_deadline);
        match self.held_until().max(last_fill).max(self.paused_until()) {
            Time::ZERO => Expiry::Empty,
            end => Expiry::At(end),
        }
    }

    /// As if its tags were unchanged, since they are other keys.
    fn describe(&self, now: Stamp) -> Fields<'_> {
        self.read(now.time(), |_| true).describe()
    }

    /// A server that takes over must order its invalidations after the loads that it inherits.
    fn fence(effect: &Effect<'_>) -> Option<u64> {
        let (Effect::Grant { load, .. } | Effect::Restart(load)) = effect else { return None };
        load.last_serial()
    }

    fn usage(&self, now: Time) -> Option<(&Usage, Hold)> {
        Some((&self.usage, if self.lease(now).is_some() { Hold::Load } else { Hold::Nothing }))
    }

    fn heap_bytes(&self) -> usize {
        let of_extras = |extras: &Extras| {
            size_of::<Extras>() + extras.loads.capacity() * size_of::<Load>() + extras.links.heap_bytes()
        };
        self.value.as_ref().map_or(0, |value| value.len()) + self.extras.as_deref().map_or(0, of_extras)
    }

    fn allocations(&self) -> usize {
        2
    }

    fn relocate(&mut self, mover: &mut impl Mover, _: usize) -> Option<usize> {
        if let Some(value) = &mut self.value {
            mover.bytes(value);
        }
        let extras = mover.boxed(self.extras.take()?);
        let extras = self.extras.insert(extras);
        mover.deque(&mut extras.loads);
        extras.links.relocate(mover);
        None
    }
}
