//! What one server knows about the use of a cache entry. Neither saved nor replicated.

use std::cell::Cell;

/// An entry outlasts this many looks by the evictor without a read.
const MAX_HEAT: u8 = 7;

/// What keeps a value from being evicted.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    Nothing,
    /// Evicting it would void a load in progress, which only a flood of such loads justifies.
    Load,
    /// It must stay for now.
    Promise,
}

/// Three bytes, which fit in the padding of an entry.
#[derive(Clone, Default)]
pub struct Usage {
    heat: Cell<u8>,
    /// Tells the entry's own listing in the eviction order from those of earlier entries with its name.
    listing: Cell<[u8; 2]>,
}

impl Usage {
    /// Counts a read that got the value.
    pub fn touch(&self) {
        self.heat.set(MAX_HEAT.min(self.heat.get() + 1));
    }

    /// Forgets one read. False if there was none left.
    pub fn cool(&self) -> bool {
        self.heat.replace(self.heat.get().saturating_sub(1)) > 0
    }

    pub fn listing(&self) -> u16 {
        u16::from_le_bytes(self.listing.get())
    }

    pub fn set_listing(&self, listing: u16) {
        self.listing.set(listing.to_le_bytes());
    }
}
