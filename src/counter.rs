//! The counters in `INFO pattern`. They count what this server decided, not what it replicated.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use linkme::distributed_slice;

/// Every counter that [`counters`] has declared.
#[allow(unsafe_code, reason = "the linker gathers the list")]
#[distributed_slice]
pub static COUNTERS: [&'static Counter];

pub struct Counter {
    pub name: &'static str,
    count: AtomicU64,
}

impl Counter {
    pub const fn new(name: &'static str) -> Self {
        Self { name, count: AtomicU64::new(0) }
    }

    /// A load and a store, not a locked add: the server's lock already orders the writers.
    #[inline(always)]
    pub fn add(&self, amount: u64) {
        self.count.store(self.get().wrapping_add(amount), Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.count.load(Relaxed)
    }
}

/// Declares counters as statics, each with its field in `INFO`.
macro_rules! counters {
    ($($visibility:vis $static:ident $name:literal)*) => {$(
        $visibility static $static: $crate::counter::Counter = $crate::counter::Counter::new($name);
        const _: () = {
            #[allow(unsafe_code, reason = "the linker gathers the list")]
            #[linkme::distributed_slice($crate::counter::COUNTERS)]
            static LISTED: &$crate::counter::Counter = &$static;
        };
    )*};
}
pub(crate) use counters;
