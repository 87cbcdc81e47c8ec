//! This server's series of job numbers.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::executor::Call;
use crate::patterns::queue::Numbering;

/// Lets a decision draw numbers. Those of a call that then fails stay unused.
#[inline(always)]
pub fn numbered<R>(call: &Call, decide: impl FnOnce(&mut Numbering) -> R) -> R {
    static HIGHEST: AtomicU64 = AtomicU64::new(0);
    let mut numbers = Numbering { highest: HIGHEST.load(Relaxed), now: call.stamp };
    let decision = decide(&mut numbers);
    HIGHEST.store(numbers.highest, Relaxed);
    decision
}
