//! What a caller gets from an entry at one moment.

use super::effect::Effect;
use super::entry::Cache;
use super::links::Link;
use super::load::{Load, token_for};
use crate::patterns::lease::{Lease, Token};
use crate::patterns::state::{Field, Fields};
use crate::patterns::time::{SECOND, Span, Stamp, Time};

/// The longest that a client may keep a tagged value, since nothing tells it of a change to the tags.
const TAGGED_FRESHNESS: Span = SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Hit,
    Refresh,
    Stale,
    Miss,
    Busy,
    Failed,
}

impl Status {
    /// Whether the caller is to load the value.
    pub fn needs_token(self) -> bool {
        matches!(self, Self::Refresh | Self::Miss)
    }
}

/// An entry whose tags have been checked.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    entry: &'a Cache,
    now: Time,
    /// One of its tags was invalidated or lost, which ends the value and any pause.
    is_revoked: bool,
}

impl Cache {
    /// `is_current` says whether the tag that a link names still has its generation.
    #[inline(always)]
    pub fn read(&self, now: Time, is_current: impl FnMut(Link<'_>) -> bool) -> Reading<'_> {
        // Tags may expire with the value, and that is no invalidation.
        let is_revoked = self.is_tagged() && self.held(now).is_some() && !self.links().all(is_current);
        Reading { entry: self, now, is_revoked }
    }
}

impl<'a> Reading<'a> {
    /// The value, even if it is a fallback that no failure has opened yet.
    #[inline]
    pub fn last_resort(&self) -> Option<&'a [u8]> {
        self.entry.held(self.now).filter(|_| !self.is_revoked)
    }

    /// The value, if it may be served.
    #[inline]
    pub fn value(&self) -> Option<&'a [u8]> {
        let Self { entry, now, .. } = *self;
        self.last_resort().filter(|_| now < entry.usable_until || entry.has_failed(now) || self.is_paused())
    }

    fn pause_left(&self) -> Span {
        self.left(self.entry.paused_until())
    }

    fn is_paused(&self) -> bool {
        self.pause_left() > Span::ZERO
    }

    /// The time to one of the deadlines that a tag can cut short.
    fn left(&self, deadline: Time) -> Span {
        if self.is_revoked { Span::ZERO } else { deadline.since(self.now) }
    }

    /// Whether the value is fresh, and too far from its end for an early refresh.
    #[inline]
    pub fn is_sure_hit(&self) -> bool {
        self.left(self.entry.fresh_until).0 > u64::from(self.entry.load_time) * u64::from(self.entry.reach)
    }

    /// `has_turn` is false for a caller who may not be given the token. `draw` gives a number
    /// uniform in [0, 1), or `None` for a caller who shouldn't refresh a fresh value.
    #[inline]
    pub fn get(&self, has_turn: impl FnOnce() -> bool, draw: impl FnOnce() -> Option<f64>) -> Status {
        let entry = self.entry;
        let is_free = || !self.is_paused() && entry.lease(self.now).is_none();
        if self.value().is_none() {
            let refusal = if self.is_paused() { Status::Failed } else { Status::Busy };
            return if is_free() && has_turn() { Status::Miss } else { refusal };
        }
        entry.usage.touch();
        let (left, load_time) = (self.left(entry.fresh_until).0, u64::from(entry.load_time));
        if left == 0 {
            return if is_free() && has_turn() { Status::Refresh } else { Status::Stale };
        }
        // XFetch: refresh with a probability of e^(-time left / load time).
        let is_due = !self.is_sure_hit()
            && is_free()
            && draw().is_some_and(|draw| draw < (-(left as f64) / load_time as f64).exp())
            && has_turn();
        if is_due { Status::Refresh } else { Status::Hit }
    }

    /// The value, and how long a client may keep it as fresh.
    #[inline]
    pub fn peek(&self) -> Option<(&'a [u8], Span)> {
        let (value, fresh) = (self.value()?, self.left(self.entry.fresh_until));
        self.entry.usage.touch();
        Some((value, if self.entry.is_tagged() { fresh.min(TAGGED_FRESHNESS) } else { fresh }))
    }

    /// Starts a load. `serial` is the next of the server's rising series.
    pub fn grant<'e>(&self, lease: Span, serial: Stamp, random: u64) -> (Token, Effect<'e>) {
        let (token, now) = (token_for(serial, random), self.now);
        let load = Load { lease: Lease { until: now + lease, token: token.id() }, since: now };
        (token, if self.is_revoked { Effect::Restart(load) } else { Effect::Grant { now, load } })
    }

    /// Whether there is a value, a token or a pause for an invalidation to end.
    pub fn is_in_use(&self) -> bool {
        self.last_resort().is_some() || self.entry.loads(self.now).next().is_some() || self.is_paused()
    }

    /// Also removes a revoked value, whose tag may only be away while a slot moves.
    pub fn invalidate<'e>(&self, stale: Span) -> Option<Effect<'e>> {
        let grace = self.left(self.entry.usable_until).min(stale);
        let until = (grace > Span::ZERO).then(|| self.now + grace);
        (self.is_in_use() || self.is_revoked).then_some(Effect::Invalidate(until))
    }

    pub fn describe(&self) -> Fields<'a> {
        let Self { entry, now, .. } = *self;
        let (fresh, usable, held) =
            (self.left(entry.fresh_until), self.left(entry.usable_until), self.left(entry.held_until()));
        let states = [(fresh, "fresh"), (usable, "stale"), (held, "fallback")];
        let state = states.into_iter().find(|&(left, _)| left > Span::ZERO).map_or("empty", |(_, state)| state);
        vec![
            ("state", Field::text(state)),
            ("bytes", Field::Number(self.last_resort().map_or(0, <[u8]>::len) as u64)),
            ("fresh_ms", Field::span(fresh)),
            ("usable_ms", Field::span(usable)),
            ("load_ms", Field::Number(entry.load_time.into())),
            ("lease_ms", Field::span(entry.lease(now).map_or(Span::ZERO, |lease| lease.left(now)))),
            ("fallback_ms", Field::span(if entry.has_fallback() { held } else { Span::ZERO })),
            ("pause_ms", Field::span(self.pause_left())),
            ("tags", Field::Number(entry.links().count() as u64)),
        ]
    }
}
