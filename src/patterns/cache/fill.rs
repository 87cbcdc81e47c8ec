//! Storing a value.

use serde_bytes::Bytes;

use super::effect::{Effect, Value};
use super::entry::Cache;
use super::links::{Link, Links};
use super::load::{Load, serial_of};
use super::tag::{REMEMBERED, Tag, TagEffect};
use crate::patterns::lease::TokenId;
use crate::patterns::time::{Span, Stamp, Time};

/// The most load times ahead that a refresh can start; the odds of more are below one in 10^9.
const MAX_REACH: u64 = 21;

/// A `CACHESET`, with any jitter already taken off its `ttl`.
#[derive(Clone, Copy, Default)]
pub struct Fill<'a> {
    pub value: &'a [u8],
    pub ttl: Span,
    pub stale: Span,
    pub fallback: Span,
    pub token: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Stored,
    /// The token is void.
    Void,
    /// A tag was invalidated during the load. The value is still right for those who began to wait before this serial.
    Overtaken(Stamp),
    /// There is no room. The value is right for all who wait for it.
    Dropped,
}

/// What a fill comes to.
pub struct Filling<'a> {
    pub outcome: Outcome,
    pub entry: Option<Effect<'a>>,
    /// In the order of the fill's tags, or empty if none changes.
    pub tags: Vec<Option<TagEffect>>,
}

/// What a fill needs to know of the server.
pub struct Occasion {
    pub now: Time,
    /// The next of the server's rising series.
    pub serial: Stamp,
    /// The generation for any tag that has to be made.
    pub random: u64,
    pub has_room: bool,
}

/// `ttl` less a share of up to `percent` of it, where `draw` is uniform in [0, 1).
pub fn jittered(ttl: Span, percent: u64, draw: f64) -> Span {
    (ttl - Span((ttl.0 as f64 * percent as f64 / 100.0 * draw) as u64)).max(Span(1))
}

/// Makes each tag last for `life`.
fn link(tags: &[(&[u8], &Tag)], life: Span, at: &Occasion) -> (Links, Vec<Option<TagEffect>>) {
    let mut effects = Vec::with_capacity(tags.len());
    let links = tags.iter().map(|&(name, tag)| {
        let (generation, effect) = tag.keep(life, at.now, at.serial, at.random);
        effects.push(effect);
        Link { generation, name }
    });
    (links.collect(), effects)
}

impl Cache {
    /// `tags` has each tag once, with its name.
    pub fn fill<'a>(&self, fill: &Fill<'a>, tags: &[(&[u8], &Tag)], at: &Occasion) -> Filling<'a> {
        let (now, mut load_time) = (at.now, self.load_time);
        if let Some(token) = fill.token {
            let id = TokenId::of(token);
            let Some(load) = self.loads(now).find(|load| load.lease.token == id) else {
                return Filling { outcome: Outcome::Void, entry: None, tags: Vec::new() };
            };
            if let Some(refusal) = overtaken(load, token, tags, at) {
                return refusal;
            }
            load_time = now.since(load.since).0.max(1).try_into().unwrap_or(u32::MAX);
        }
        if !at.has_room {
            // The old value must go, since the caller has just said that it is out of date.
            let entry = self.read(now, |_| true).invalidate(Span::ZERO);
            return Filling { outcome: Outcome::Dropped, entry, tags: Vec::new() };
        }
        // The first half of a value's life is left alone, unless loading needs more time than that.
        let reach = (fill.ttl / 2).0.checked_div(load_time.into()).map_or(0, |reach| reach.clamp(2, MAX_REACH) as u8);
        let (fresh_until, life) = (now + fill.ttl, fill.ttl + fill.stale + fill.fallback);
        let usable_until = fresh_until + fill.stale;
        let value = Value { bytes: Bytes::new(fill.value), fresh_until, usable_until, load_time, reach };
        let (links, tags) = link(tags, life, at);
        Filling { outcome: Outcome::Stored, entry: Some(Effect::store(value, links, now + life)), tags }
    }
}

/// The refusal of a load that may have read its source before one of its tags was invalidated.
fn overtaken<'a>(load: &Load, token: &[u8], tags: &[(&[u8], &Tag)], at: &Occasion) -> Option<Filling<'a>> {
    let age = at.now.since(load.since);
    let safe_before = tags.iter().filter_map(|(_, tag)| tag.overtook(serial_of(token, at.serial), age)).min()?;
    // A load this slow is stored only if its tags were there throughout, so they are kept for the next try.
    let tags = if age >= REMEMBERED && at.has_room { link(tags, age * 2, at).1 } else { Vec::new() };
    let entry = load.lease.is_live(at.now).then_some(Effect::Release(load.lease.token));
    Some(Filling { outcome: Outcome::Overtaken(safe_before), entry, tags })
}
