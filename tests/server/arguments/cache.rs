//! Bad calls to the cache.

use super::BadCalls;

pub const CALLS: BadCalls = BadCalls {
    numbers: &[
        "CACHEGET cache LEASE # WAIT ~",
        "CACHEMGET 1 cache LEASE # WAIT ~",
        "CACHESET cache v # STALE ~ JITTER ~ FALLBACK ~",
        "CACHEDEL cache STALE ~",
    ],
    errors: &[
        ("CACHESET k v 60 JITTER 101", "from 0 to 100"),
        ("CACHESET k v 60 TAGS shoes sale", "from 1 to 32"),
        ("CACHESET k v 60 TAGS 1 k", "two roles"),
        ("CACHEMGET a b", "from 1 to 1000"),
        ("CACHEPEEK 3 a b", "the arguments that follow"),
    ],
    wrong_type: &[
        "CACHEGET @",
        "CACHEMGET 1 @",
        "CACHEPEEK 1 @",
        "CACHESET @ v 60",
        "CACHESET k v 60 TAGS 1 @",
        "CACHEDEL @",
        "CACHEDELTAG @",
    ],
};
