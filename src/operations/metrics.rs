//! The counters in `INFO pattern`. They count what this server decided, not what it replicated.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use redis_module::{InfoContext, RedisResult};
use redis_module_macros::info_command_handler;

use crate::host;
use crate::patterns::state::Kind;

macro_rules! counters {
    ($($variant:ident $name:literal)*) => {
        #[derive(Clone, Copy, PartialEq)]
        pub enum Counter { $($variant),* }
        const NAMES: &[&str] = &[$($name),*];
    };
}

counters! {
    RatelimitAllowed "ratelimit_allowed"
    RatelimitRefused "ratelimit_refused"
    LocksGranted "locks_granted"
    LocksRefused "locks_refused"
    LeasesExtended "leases_extended"
    LeasesReleased "leases_released"
    LeasesLost "leases_lost"
    CacheHits "cache_hits"
    CacheRefreshes "cache_refreshes"
    CacheStale "cache_stale"
    CacheMisses "cache_misses"
    CacheBusy "cache_busy"
    CacheFills "cache_fills"
    CacheFillsVoid "cache_fills_void"
    CacheFillsDropped "cache_fills_dropped"
    CacheInvalidations "cache_invalidations"
    CacheSwept "cache_swept"
    SweepSlices "sweep_slices"
    IdempotencyNew "idempotency_new"
    IdempotencyTakeovers "idempotency_takeovers"
    IdempotencyBusy "idempotency_busy"
    IdempotencyDone "idempotency_done"
    IdempotencyMismatches "idempotency_mismatches"
    IdempotencyCommits "idempotency_commits"
    IdempotencyCommitsRefused "idempotency_commits_refused"
    FeedPushes "feed_pushes"
    BoardUpdates "board_updates"
    JobsPushed "jobs_pushed"
    JobsDelivered "jobs_delivered"
    JobsAcknowledged "jobs_acknowledged"
    DeadLettersRetried "dead_letters_retried"
    DeadLettersPurged "dead_letters_purged"
    MessagesPublished "messages_published"
    MessagesDelivered "messages_delivered"
    MessagesRedelivered "messages_redelivered"
    MessagesDead "messages_dead"
    TopicGaps "topic_gaps"
}

static COUNTS: [AtomicU64; NAMES.len()] = [const { AtomicU64::new(0) }; NAMES.len()];

impl Counter {
    /// A load and a store, not a locked add: the server's lock already orders the writers.
    pub fn add(self, amount: u64) {
        let count = &COUNTS[self as usize];
        count.store(count.load(Relaxed).wrapping_add(amount), Relaxed);
    }
}

#[info_command_handler]
fn info(ctx: &InfoContext, _for_crash_report: bool) -> RedisResult<()> {
    let section = || {
        let mut section = ctx.builder().add_section("");
        for (name, count) in NAMES.iter().zip(&COUNTS) {
            section = section.field(name, count.load(Relaxed))?;
        }
        for kind in Kind::ALL {
            section = section.field(&format!("{}_keys", kind.name()), host::values_of(kind) as u64)?;
        }
        section = section.field("waiters", host::waiters_total() as u64)?.field("panics", host::panics())?;
        section.build_section()?.build_info().map(drop)
    };
    host::guarded(section).unwrap_or(Ok(()))
}
