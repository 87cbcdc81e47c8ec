//! Keeps a panic from reaching the server, where it would end the process.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::log::log_warning;

static PANICS: AtomicU64 = AtomicU64::new(0);

pub(super) fn log_panics() {
    panic::set_hook(Box::new(|panic| {
        PANICS.fetch_add(1, Relaxed);
        log_warning(format_args!("caught a panic, which is a bug in the module: {panic}"));
    }));
}

/// Runs `action`; `None` if it panicked. Every callback from the server goes through this.
#[inline(always)]
pub fn guarded<R>(action: impl FnOnce() -> R) -> Option<R> {
    panic::catch_unwind(AssertUnwindSafe(action)).ok()
}

pub fn panics() -> u64 {
    PANICS.load(Relaxed)
}
