//! The token bucket behind `GCRA`.
//!
//! The debt is kept in units times the window's microseconds, so that it falls by exactly `limit`
//! each microsecond. Nothing is ever rounded into the state, so no rate drifts.

use serde::{Deserialize, Serialize};

use crate::patterns::untyped::{Micros, Millis, micros};

/// Packed, since the alignment of a `u128` would pad every key.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[repr(C, packed(8))]
pub struct Bucket {
    pub debt: u128,
    pub at: Micros,
    /// The rate of the last spending, which decides when the count lapses.
    pub limit: u64,
}

/// `units` as debt.
pub fn debt(units: u64, window: Millis) -> u128 {
    u128::from(units) * u128::from(micros(window))
}

impl Bucket {
    /// The bucket at `now` for a caller whose rate is `limit`.
    pub fn at(self, now: Micros, limit: u64) -> Self {
        let repaid = u128::from(now.saturating_sub(self.at)) * u128::from(limit);
        Self { debt: self.debt.saturating_sub(repaid), at: now, limit }
    }

    /// Whole units owed, rounded up.
    pub fn used(self, window: Millis) -> u64 {
        self.debt.div_ceil(debt(1, window)).try_into().unwrap_or(u64::MAX)
    }

    /// When the debt will be at most `allowed`.
    pub fn falls_to(self, allowed: u128) -> Micros {
        let wait = self.debt.saturating_sub(allowed).div_ceil(self.limit.max(1).into());
        self.at.saturating_add(wait.try_into().unwrap_or(u64::MAX))
    }

    pub fn lapses(self) -> Millis {
        if self.debt == 0 { 0 } else { self.falls_to(0).div_ceil(1000) }
    }
}
