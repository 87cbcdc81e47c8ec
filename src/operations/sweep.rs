//! The cache gives way: near `maxmemory` under `noeviction`, idle cache entries are removed.
//!
//! The sweep is a clock hand over the keyspace. Each read heats an entry and each pass cools it,
//! and a pass removes the entries that it finds cold.

use std::time::{Duration, Instant};

use redis_module::Context;
use redis_module_macros::cron_event_handler;

use super::Counter;
use crate::host::{self, Ctx, Eviction, Global, Key, OwnedStr, Scan, Str, Timer};
use crate::patterns::cache::{Cache, MAX_HEAT};
use crate::patterns::state::Kind;
use crate::patterns::time::{MINUTE, Millis, SECOND};

/// Shares of `maxmemory`. The sweep runs above the first, and the cache stores nothing above the second.
const SWEEP_ABOVE: f32 = 0.85;
const REFUSE_ABOVE: f32 = 0.90;
/// Above this share, loads in progress, which the sweep leaves alone, are limited in number.
const LIMIT_LOADS_ABOVE: f32 = 0.95;
const LOADS_ALLOWED: usize = 1000;
/// A slice scans for this long at most, and picks this many entries at most.
const SLICE: Duration = Duration::from_micros(500);
const VICTIMS: usize = 256;
/// The pause after a slice in which few keys were cache entries, since little can be won there.
const SPARSE_PAUSE: Millis = 5;
/// A pass lasts at least this long, so that heat fades with time in a small keyspace too.
const SHORTEST_PASS: Millis = 50;
/// After enough passes with no removal to cool any entry, each further one rests ten times its length.
const PATIENCE: u32 = MAX_HEAT as u32 + 1;

struct Hand {
    is_scheduled: bool,
    db: i32,
    scan: Option<Scan>,
    pass_started: Option<Millis>,
    /// Passes that have ended since an entry was last removed.
    fruitless_passes: u32,
}

static HAND: Global<Hand> =
    Global::new(Hand { is_scheduled: false, db: 0, scan: None, pass_started: None, fruitless_passes: 0 });

impl Hand {
    /// Scans one slice, adds the idle entries to `victims`, and returns the pause before the next.
    fn advance(&mut self, ctx: &Ctx, victims: &mut Vec<(i32, OwnedStr)>) -> Millis {
        let (start, now, mut keys, mut entries) = (Instant::now(), host::now_ms(), 0, 0);
        self.pass_started.get_or_insert(now);
        while victims.len() < VICTIMS && start.elapsed() < SLICE {
            if !ctx.select(self.db) {
                return self.end_pass(now);
            }
            let more = self.scan.get_or_insert_with(Scan::new).step(ctx, |key| {
                keys += 1;
                let Some(entry) = key.value::<Cache>() else { return };
                entries += 1;
                victims.extend(entry.is_idle(now).then(|| (self.db, OwnedStr::new(key.name().bytes()))));
                entry.cool();
            });
            if !more {
                (self.db, self.scan) = (self.db + 1, None);
            }
        }
        if entries * 8 < keys { SPARSE_PAUSE } else { 0 }
    }

    fn end_pass(&mut self, now: Millis) -> Millis {
        let length = self.pass_started.take().map_or(0, |started| now.saturating_sub(started));
        (self.db, self.fruitless_passes) = (0, self.fruitless_passes.saturating_add(1));
        if self.fruitless_passes > PATIENCE {
            (10 * length).clamp(SECOND, MINUTE)
        } else {
            SHORTEST_PASS.saturating_sub(length)
        }
    }
}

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

pub fn has_room_for_load() -> bool {
    host::values_of(Kind::Cache) < LOADS_ALLOWED || pressure() <= LIMIT_LOADS_ABOVE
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
    let mut victims = Vec::new();
    let delay = HAND.with(|hand| hand.advance(ctx, &mut victims));
    // A timer each, or the deletes would replicate as one transaction across cluster slots.
    for (db, key) in victims {
        Timer::spawn(0, move |ctx| remove(ctx, db, &key));
    }
    schedule(delay);
}

fn remove(ctx: &Ctx, db: i32, key: &Str) {
    let is_idle = || Key::peek(ctx, key).value::<Cache>().is_some_and(|entry| entry.is_idle(host::now_ms()));
    if may_remove(ctx) && ctx.select(db) && is_idle() && host::waiters_on(ctx, key) == 0 && ctx.delete(key).is_ok() {
        HAND.with(|hand| hand.fruitless_passes = 0);
        Counter::CacheSwept.add(1);
    }
}
