//! Whether there is memory for a write that adds something.
//!
//! The cache counts as free memory, since it gives way. Any other pattern may grow while it holds
//! less than [`SHARE`] times what is free. So the pattern that holds the most is refused first, and
//! it leaves room for the others. The next largest in turn leaves a part of that.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::expiry;
use super::policy::{ALLOW_EVICTION, Eviction, Policy};
use crate::error::{Error, Result};
use crate::host::{self, Ctx, Str};
use crate::patterns::state::Loss;
use crate::patterns::stored::Kind;

/// One pattern alone can fill 16/17 of the memory.
const SHARE: f64 = 16.0;

/// What a pattern on one of the server's own types holds, which the module can only estimate.
pub struct Tab {
    name: &'static str,
    /// Bytes added since the server started. No removal is seen, so this is an upper bound.
    added: AtomicU64,
}

impl Tab {
    pub const fn new(name: &'static str) -> Self {
        Self { name, added: AtomicU64::new(0) }
    }

    /// Admits a write that adds about `bytes`, with the server's own overhead.
    pub fn admit(&self, ctx: &Ctx, key: &Str, bytes: usize) -> Result {
        let policy = Policy::current(ctx);
        if policy.module_evicts() {
            let used = policy.used(ctx);
            let not_ours = used - Kind::ALL.into_iter().map(bytes_of).sum::<f64>();
            check_share(self.name, not_ours.min(self.added.load(Relaxed) as f64), free(policy, used), policy)?;
        } else {
            ask_the_server(ctx, key, policy)?;
        }
        self.added.store(self.added.load(Relaxed).saturating_add(bytes as u64), Relaxed);
        Ok(())
    }
}

fn bytes_of(kind: Kind) -> f64 {
    host::bytes_of(kind) as f64
}

pub fn giving_way() -> impl Iterator<Item = Kind> {
    Kind::ALL.into_iter().filter(|kind| kind.profile().loss == Loss::GivesWay)
}

/// What is free once the cache has given way.
pub fn free(policy: Policy, used: f64) -> f64 {
    policy.limit - used + giving_way().map(bytes_of).sum::<f64>()
}

/// Admits a write that adds a key, or adds to one.
#[inline(always)]
pub fn admit(ctx: &Ctx, key: &Str, kind: Kind) -> Result {
    let policy = Policy::current(ctx);
    if policy.limit == 0.0 { Ok(()) } else { admit_within_limit(ctx, key, kind, policy) }
}

fn admit_within_limit(ctx: &Ctx, key: &Str, kind: Kind, policy: Policy) -> Result {
    let name = kind.profile().name;
    match policy.eviction {
        Eviction::None if kind.profile().loss == Loss::GivesWay => {
            check_share(name, 0.0, cache_room(ctx, policy), policy)
        }
        Eviction::None => check_share(name, bytes_of(kind), free(policy, policy.used(ctx)), policy),
        Eviction::KeysWithTtl if is_precious(kind) => {
            let held = |kind| bytes_of(kind) + expiry::index_bytes(kind);
            let kept: f64 = Kind::ALL.into_iter().filter(|&kind| is_precious(kind)).map(held).sum();
            check_share(name, held(kind), policy.limit - policy.headroom() - kept, policy)?;
            ask_the_server(ctx, key, policy)
        }
        Eviction::KeysWithTtl | Eviction::AnyKey => ask_the_server(ctx, key, policy),
    }
}

/// Refuses a new key that the server could evict, if that would break a promise.
#[inline(always)]
pub fn check_safe_from_eviction(ctx: &Ctx, kind: Kind) -> Result {
    if is_precious(kind) && Policy::current(ctx).eviction == Eviction::AnyKey && !ALLOW_EVICTION.load(Relaxed) {
        return Err(Error::new(format_args!(
            "ERR the server's maxmemory-policy could evict this {} key: set it to volatile-lfu, which evicts only keys \
             that have a TTL, or accept the risk with CONFIG SET pattern.allow-eviction yes",
            kind.profile().name
        )));
    }
    Ok(())
}

/// Whether a cached value of this size can be kept, once other entries have given way to it.
pub fn fits_in_cache(ctx: &Ctx, key: &Str, bytes: usize) -> bool {
    let policy = Policy::current(ctx);
    if policy.module_evicts() {
        cache_room(ctx, policy) > bytes as f64
    } else {
        ask_the_server(ctx, key, policy).is_ok()
    }
}

/// The cache gives way between commands, so within one long script it can overdraw, by an eighth at most.
fn cache_room(ctx: &Ctx, policy: Policy) -> f64 {
    let used = policy.used(ctx);
    if used > policy.limit * 1.125 { 0.0 } else { free(policy, used) }
}

fn is_precious(kind: Kind) -> bool {
    kind.profile().loss == Loss::BreaksPromise
}

/// An evicting server is often just over its limit, and only it knows whether it can still make room.
fn ask_the_server(ctx: &Ctx, key: &Str, policy: Policy) -> Result {
    if policy.limit > 0.0 && host::memory_ratio(ctx) > 1.0 { ctx.check_not_out_of_memory(key) } else { Ok(()) }
}

fn check_share(name: &str, held: f64, free: f64, policy: Policy) -> Result {
    if held < SHARE * free && free > 0.0 {
        return Ok(());
    }
    Err(Error::new(format_args!(
        "OOM no more {name} data is taken: it holds {:.0}% of maxmemory, and {:.1}% is left for all patterns",
        (100.0 * held / policy.limit).min(100.0),
        100.0 * free.max(0.0) / policy.limit
    )))
}
