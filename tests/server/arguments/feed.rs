//! Bad calls to feeds.

use super::BadCalls;

pub const CALLS: BadCalls = BadCalls {
    numbers: &[
        "FEEDPUSH feed # m TTL # MAXAGE #",
        "FEEDFANOUT # feed # m",
        "FEEDREAD feed # MAXAGE #",
        "FEEDMERGE # feed # OLDEST",
    ],
    errors: &[
        ("FEEDREAD k 10001", "from 1 to 10000"),
        ("FEEDREAD k 10 CURSOR 0", "invalid CURSOR"),
        ("FEEDMERGE 101 k 5", "from 1 to 100"),
        ("FEEDFANOUT 10001 k 5 m", "from 1 to 10000"),
    ],
    wrong_type: &["FEEDPUSH @ 5 m", "FEEDREAD @ 5", "FEEDMERGE 2 missing @ 5"],
};
