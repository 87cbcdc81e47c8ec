//! The server's memory settings. They come from its config alone, so they hold for a replica too.

use std::sync::atomic::AtomicBool;

use crate::host::{self, Ctx, Global};

/// The setting `pattern.allow-eviction`.
pub static ALLOW_EVICTION: AtomicBool = AtomicBool::new(false);

/// Which keys the server may evict.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Eviction {
    None,
    KeysWithTtl,
    AnyKey,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Policy {
    pub eviction: Eviction,
    /// `maxmemory` in bytes, or 0 for none.
    pub limit: f64,
}

/// Unknown until the first use, since a module is loaded before the server can tell.
static POLICY: Global<Option<Policy>> = Global::new(None);

impl Policy {
    #[inline(always)]
    pub fn current(ctx: &Ctx) -> Self {
        POLICY.with(ctx, |known| *known).unwrap_or_else(|| Self::reread(ctx))
    }

    /// Call after every change of settings.
    #[cold]
    pub fn reread(ctx: &Ctx) -> Self {
        let setting = |field| host::info(ctx, c"memory", field).unwrap_or_default();
        let limit = setting(c"maxmemory").parse().unwrap_or(0.0);
        let eviction = match setting(c"maxmemory_policy") {
            policy if policy == "noeviction" || limit == 0.0 => Eviction::None,
            policy if policy.starts_with("volatile") => Eviction::KeysWithTtl,
            _ => Eviction::AnyKey,
        };
        POLICY.with(ctx, |known| *known.insert(Self { eviction, limit }))
    }

    /// Whether it is up to the module to evict cache entries.
    pub fn module_evicts(self) -> bool {
        self.eviction == Eviction::None && self.limit > 0.0
    }

    /// Bytes in use, as the server counts them against the limit.
    pub fn used(self, ctx: &Ctx) -> f64 {
        host::memory_ratio(ctx) * self.limit
    }

    /// What the cache leaves free, for the writes that come before it can next give way.
    pub fn headroom(self) -> f64 {
        (self.limit / 32.0).max(f64::from(1 << 20)).min(self.limit / 8.0)
    }
}
