//! Bad calls to locks and leases.

use super::BadCalls;

pub const CALLS: BadCalls = BadCalls {
    numbers: &[
        "LOCK lock # WAIT ~ PERMITS #",
        "EXTEND lock a #",
        "LOCKALL # lock #",
        "EXTENDALL # lock a #",
        "RELEASE lock a RETRYAFTER ~",
    ],
    errors: &[
        ("LOCK k 30000", "ambiguous"),
        ("LOCK k 30 WAIT 5000", "ambiguous"),
        ("LOCK k 30 TOKEN \"\"", "ERR invalid TOKEN '': expected 1 to 1024 bytes"),
        ("LOCK k 30 PERMITS 2 SHARED", "together"),
        ("LOCK k 30 NX", "ERR invalid option 'NX': expected WAIT, TOKEN, OWNER, SHARED or PERMITS"),
        ("RELEASE k \"\"", "invalid token"),
        ("LOCKALL 65 k 30", "an integer from 1 to 64"),
        ("LOCKALL 2 k 30", "missing value for ttl"),
        ("RELEASEALL 1 k t u", "expected no more arguments"),
        ("RELEASE k t UNTRIED FINAL", "together"),
        ("LOCK k 1M", "m for minutes, or d for days"),
        ("RELEASE k a b", "invalid option 'b'"),
        ("LOCK k 30 OWNER $long", "xxx...': expected at most 1024 bytes"),
    ],
    wrong_type: &[
        "LOCK @ 30",
        "EXTEND @ t 30",
        "RELEASE @ t",
        "LEASETTL @ t",
        "LOCKALL 1 @ 30",
        "EXTENDALL 1 @ t 30",
        "RELEASEALL 1 @ t",
    ],
};
