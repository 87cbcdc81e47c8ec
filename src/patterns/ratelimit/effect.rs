//! The changes to a rate-limit key, as they are replicated and stored.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::bucket::Bucket;
use super::log::Entries;
use super::tally::Tally;
use super::window::{Algo, CountId};
use crate::patterns::time::{Span, Stamp, Time};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Rate {
    pub limit: u64,
    pub window: Span,
}

/// `Clock`, `Tally`, `Bucket`, `Entries`, `Period` and `Booked` only rebuild a saved value.
#[derive(Serialize, Deserialize)]
pub enum Effect {
    Spend {
        at: Stamp,
        cost: u64,
        algo: Algo,
        rates: SmallVec<[Rate; 3]>,
    },
    /// Takes the oldest units. It is written only where that is the same as taking the newest.
    Refund {
        at: Stamp,
        units: u64,
    },
    Shut {
        until: Time,
    },
    Clock {
        at: Stamp,
    },
    Tally {
        weighted: bool,
        window: Span,
        tally: Tally,
    },
    Bucket {
        window: Span,
        bucket: Bucket,
    },
    Entries {
        window: Span,
        entries: Entries,
    },
    // Version 2.
    /// Any spending that `Spend` can't describe, on counts with their limits. An `at` after `now` is a
    /// booking. A `now` before the key's clock sets that clock back.
    Charge {
        now: Stamp,
        at: Stamp,
        cost: u64,
        counts: SmallVec<[(CountId, u64); 2]>,
    },
    RefundNewest {
        at: Stamp,
        units: u64,
    },
    RefundCharge {
        at: Stamp,
        units: u64,
        charged: Stamp,
        cost: u64,
        counts: SmallVec<[CountId; 2]>,
    },
    /// Sets the key's clock back, with no charge.
    SetBack {
        now: Stamp,
    },
    /// A fixed window with a phase.
    Period {
        id: CountId,
        start: Time,
        used: u64,
    },
    Booked {
        until: Stamp,
    },
}

impl Effect {
    #[inline]
    pub fn version(&self) -> u8 {
        match self {
            Self::Spend { .. } | Self::Refund { .. } | Self::Shut { .. } | Self::Clock { .. } => 1,
            Self::Tally { .. } | Self::Bucket { .. } | Self::Entries { .. } => 1,
            Self::Charge { .. } | Self::RefundNewest { .. } | Self::RefundCharge { .. } => 2,
            Self::SetBack { .. } | Self::Period { .. } | Self::Booked { .. } => 2,
        }
    }
}
