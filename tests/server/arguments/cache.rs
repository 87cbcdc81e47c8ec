//! Bad calls to the cache.

use super::BadCalls;

pub const CALLS: BadCalls = BadCalls {
    numbers: &["CACHEGET cache LEASE # WAIT ~", "CACHESET cache v # STALE ~ JITTER ~", "CACHEDEL cache STALE ~"],
    errors: &[("CACHESET k v 60 JITTER 101", "from 0 to 100")],
    wrong_type: &["CACHEGET @", "CACHESET @ v 60", "CACHEDEL @"],
};
