//! The cache gives way: near `maxmemory` under `noeviction`, idle cache entries are removed.
//!
//! The sweep is a clock hand over the keyspace. Each read heats an entry and each pass cools it,
//! and a pass removes the entries that it finds cold.

use std::time::{Duration, Instant};

use redis_module::Context;
use redis_module_macros::cron_event_handler;

use super::Counter;
use crate::host::{self, Ctx, Eviction, Global, Key, OwnedStr, Scan, Str, Timer};
use crate::patterns::cache::Cache;
use crate::patterns::state::Kind;
use crate::patterns::time::{Millis, SECOND};

/// Shares of `maxmemory`. The sweep runs above the first, and the cache stores nothing above the second.
const SWEEP_ABOVE: f32 = 0.85;
const REFUSE_ABOVE: f32 = 0.90;
/// A slice scans for this long at most, and picks this many entries at most.
const SLICE: Duration = Duration::from_micros(500);
const VICTIMS: usize = 256;
/// The pause after a whole pass that could do nothing.
const REST: Millis = SECOND;

struct Hand {
    is_scheduled: bool,
    db: i32,
    scan: Option<Scan>,
    /// Whether this pass has cooled or removed anything.
    progressed: bool,
}

static HAND: Global<Hand> = Global::new(Hand { is_scheduled: false, db: 0, scan: None, progressed: false });

/// The share of `maxmemory` in use, or 0 where the server makes room by itself.
fn pressure() -> f32 {
    let ratio = host::memory_ratio();
    if ratio > SWEEP_ABOVE && Eviction::current() == Eviction::None { ratio } else { 0.0 }
}

/// Also starts the sweep, since a burst of fills can use the headroom between two ticks.
pub fn has_room_for_cache() -> bool {
    let pressure = pressure();
    if pressure > SWEEP_ABOVE {
        schedule(0);
    }
    pressure <= REFUSE_ABOVE
}

#[cron_event_handler]
fn tick(_: &Context, _: u64) {
    host::guarded(has_room_for_cache);
}

fn schedule(delay: Millis) {
    if host::values_of(Kind::Cache) > 0 && !HAND.with(|hand| std::mem::replace(&mut hand.is_scheduled, true)) {
        Timer::spawn(delay, slice);
    }
}

fn may_remove(ctx: &Ctx) -> bool {
    pressure() > SWEEP_ABOVE && ctx.is_primary() && !host::writes_paused()
}

fn slice(ctx: &Ctx) {
    HAND.with(|hand| hand.is_scheduled = false);
    if !may_remove(ctx) {
        return;
    }
    Counter::SweepSlices.add(1);
    let (start, now) = (Instant::now(), host::now_ms());
    let mut victims = Vec::new();
    let delay = HAND.with(|hand| {
        while victims.len() < VICTIMS && start.elapsed() < SLICE {
            if !ctx.select(hand.db) {
                // The end of a pass. Stopping here lets a small cache be read between two passes.
                hand.db = 0;
                return if std::mem::take(&mut hand.progressed) || !victims.is_empty() { 0 } else { REST };
            }
            let more = hand.scan.get_or_insert_with(Scan::new).step(ctx, |key| match key.value::<Cache>() {
                Some(entry) if entry.is_idle(now) => victims.push((hand.db, OwnedStr::new(key.name().bytes()))),
                Some(entry) => hand.progressed |= entry.cool(),
                None => {}
            });
            if !more {
                (hand.db, hand.scan) = (hand.db + 1, None);
            }
        }
        0
    });
    // A timer each, or the deletes would replicate as one transaction across cluster slots.
    for (db, key) in victims {
        Timer::spawn(0, move |ctx| remove(ctx, db, &key));
    }
    schedule(delay);
}

fn remove(ctx: &Ctx, db: i32, key: &Str) {
    let is_idle = || Key::peek(ctx, key).value::<Cache>().is_some_and(|entry| entry.is_idle(host::now_ms()));
    if may_remove(ctx) && ctx.select(db) && is_idle() && host::waiters_on(ctx, key) == 0 && ctx.delete(key).is_ok() {
        HAND.with(|hand| hand.progressed = true);
        Counter::CacheSwept.add(1);
    }
}
