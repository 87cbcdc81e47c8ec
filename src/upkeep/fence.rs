//! One rising series for the whole server, which follows the clock. It gives the locks their fences,
//! and orders cache loads, invalidations and waiters within a millisecond and across a step of the clock.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::patterns::time::Stamp;

/// The highest fence that this server has granted, replicated or loaded. The server's lock orders its writers.
static HIGHEST: AtomicU64 = AtomicU64::new(0);

pub fn saw(fence: u64) {
    HIGHEST.store(HIGHEST.load(Relaxed).max(fence), Relaxed);
}

/// Draws the next number.
pub fn next(now: Stamp) -> Result<u64> {
    now.serial_after(HIGHEST.load(Relaxed))
        .inspect(|&fence| saw(fence))
        .ok_or_else(|| Error::new("ERR no fence is left below 2^53"))
}
