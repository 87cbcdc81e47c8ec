//! The token bucket behind `GCRA`.
//!
//! The debt is kept in units times the window's microseconds, so that it falls by exactly `limit`
//! each microsecond. Nothing is ever rounded into the state, so no rate drifts.

use serde::{Deserialize, Serialize};

use crate::patterns::time::{Span, Stamp, Time};

/// Packed, since the alignment of a `u128` would pad every count.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[repr(C, packed(8))]
pub struct Bucket {
    pub debt: u128,
    pub at: Stamp,
    /// The rate of the last spending, which decides when the count lapses.
    pub limit: u64,
}

/// `units` as debt.
#[inline]
pub fn debt(units: u64, window: Span) -> u128 {
    u128::from(units) * u128::from(window.micros())
}

/// Saturates. Nearly every debt fits 64 bits, where division is one instruction.
#[inline]
fn divide_up(debt: u128, by: u64) -> u64 {
    match u64::try_from(debt) {
        Ok(debt) => debt.div_ceil(by),
        Err(_) => debt.div_ceil(by.into()).try_into().unwrap_or(u64::MAX),
    }
}

impl Bucket {
    /// The bucket at `now` for a caller whose rate is `limit`.
    #[inline]
    pub fn at(self, now: Stamp, limit: u64) -> Self {
        let at = now.max(self.at);
        let repaid = u128::from(at.0 - self.at.0) * u128::from(limit);
        Self { debt: self.debt.saturating_sub(repaid), at, limit }
    }

    #[inline]
    pub fn plus(self, debt: u128) -> Self {
        Self { debt: self.debt.saturating_add(debt), ..self }
    }

    pub fn minus(self, debt: u128) -> Self {
        Self { debt: self.debt.saturating_sub(debt), ..self }
    }

    /// Whole units owed, rounded up.
    #[inline]
    pub fn used(self, window: Span) -> u64 {
        divide_up(self.debt, window.micros())
    }

    /// When the debt will be at most `allowed`.
    #[inline]
    pub fn falls_to(self, allowed: u128) -> Stamp {
        Stamp(self.at.0.saturating_add(divide_up(self.debt.saturating_sub(allowed), self.limit.max(1))))
    }

    #[inline]
    pub fn lapses(self) -> Time {
        if self.debt == 0 { Time::ZERO } else { Time(self.falls_to(0).0.div_ceil(1000)) }
    }

    /// What is left at `now` of a debt that was added at `added`.
    ///
    /// It is taken to have drained at the full rate from the start, as it would have alone. The bucket
    /// doesn't know who else owed what, and any more could be another caller's.
    pub fn remainder(self, debt: u128, added: Stamp, now: Stamp) -> Self {
        let alone = Self { debt, at: added, ..self }.at(now, self.limit);
        Self { debt: self.at(now, self.limit).debt.min(alone.debt), ..alone }
    }
}
