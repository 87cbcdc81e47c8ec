//! Passes each of the server's events to whatever depends on it.

use crate::executor::waiters;
use crate::host::{self, Ctx, Event};
use crate::patterns::state::Waiters;
use crate::upkeep::lines::{self, Line, SCHEDULER};
use crate::upkeep::policy::{Eviction, Policy};
use crate::upkeep::{evictor, expiry, fence, survey};

/// Runs while the module loads.
pub fn start() {
    lines::SERVING.define(waiters::serve);
    evictor::EVICTING.define(evictor::evict);
    expiry::REAPING.define(expiry::reap);
    survey::SURVEYING.define(survey::step);
}

pub fn handle(ctx: &Ctx, event: Event) {
    match event {
        Event::TurnEnded => {
            SCHEDULER.with(ctx, |scheduler| scheduler.end_turn());
            evictor::watch(ctx);
        }
        Event::Tick => {
            waiters::tick(ctx);
            expiry::tick(ctx);
            evictor::tick(ctx);
        }
        Event::MemorySettingsChanged => policy_changed(ctx),
        Event::Loaded => survey::start_over(ctx),
        Event::Flushing(is_flushed) => {
            lines::databases_emptied(ctx, is_flushed);
            expiry::forget_databases(ctx, is_flushed);
        }
        Event::Swapped(one, other) => {
            lines::databases_emptied(ctx, &|db| db == one || db == other);
            survey::request(ctx);
        }
        Event::Leaving { db, key, kind, expiry } => {
            lines::key_removed(ctx, db, key, kind);
            expiry::forget(ctx, || db, key, kind, expiry);
        }
        // Only these types can have a TTL that is put off or left out, or a place in the evictor's rosters.
        Event::Renamed(kind) if kind.profile().waiters == Waiters::NeedTheKey => survey::request(ctx),
        Event::Renamed(kind) => lines::wake_lines_of(ctx, kind),
        Event::Arriving { db, key, kind } => {
            survey::key_arriving(ctx, db, key);
            lines::wake_lines_under(ctx, &Line::of(kind, key).name(db));
        }
        Event::StreamChanged(key) => lines::wake_lines_under(ctx, &Line::of_group(key, b"").name(ctx.db())),
        Event::FenceRead(fence) => fence::saw(fence),
        Event::ClientSignalled(ticket) => lines::change(ctx, |scheduler| scheduler.wake_if_first(ticket)),
        Event::ClientUnblocked(ticket) => waiters::client_left(ctx, ticket, true),
        Event::ClientGone(ticket) => waiters::client_left(ctx, ticket, false),
    }
}

fn policy_changed(ctx: &Ctx) {
    let (old, new) = (Policy::current(ctx), Policy::reread(ctx));
    if (old.eviction, old.module_evicts()) != (new.eviction, new.module_evicts()) {
        survey::start_over(ctx);
    }
    // In a cluster, a transaction can reach the keys of its own slot only.
    if !(ctx.is_cluster() && ctx.is_in_transaction()) {
        survey::finish_if_urgent(ctx);
    }
    if new.eviction == Eviction::AnyKey {
        host::log_warning(
            "eviction is on for all keys: the server may now evict held locks, idempotency records and queues. New \
             ones are refused unless pattern.allow-eviction is yes. Set maxmemory-policy to volatile-lfu to keep them safe",
        );
    }
}
