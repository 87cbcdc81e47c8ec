//! Bad calls to rate limits.

use super::BadCalls;

pub const CALLS: BadCalls = BadCalls {
    numbers: &[
        "RATELIMIT limit ~ # ALGO GCRA BURST # COST # PENALTY #",
        "RATELIMIT limit 5 1h ~ #",
        "RATELIMITALL # limit ~ #",
        "REFUND limit #",
    ],
    errors: &[
        ("RATELIMIT k 5 1x", "ERR invalid window '1x': expected seconds, or a number with ms, s, m, h or d"),
        ("RATELIMIT k 5 60 9", "ERR missing value for window"),
        ("RATELIMIT k 5 60 9 1m", "given twice"),
        ("RATELIMIT k 5 60 ALGO LEAKY", "ERR invalid ALGO 'LEAKY': expected SLIDING, FIXED, APPROX or GCRA"),
        ("RATELIMIT k 5 60 BURST 2", "BURST needs ALGO GCRA"),
        ("RATELIMIT k 5 60 9 1h ALGO GCRA BURST 2", "exactly one"),
        ("RATELIMIT k 1000001 1000001ms", "use ALGO APPROX or ALGO GCRA"),
        ("RATELIMIT k 5 60 COST 1 cost 1", "ERR the option 'cost' is given twice"),
        ("RATELIMITALL 2 k k 5 60 9 1m", "given twice"),
        ("RATELIMITALL 65 k 5 60", "an integer from 1 to 64"),
        ("RATELIMITALL 9 k 5 60", "numkeys '9'"),
        ("RATELIMIT k 5 1 5 2 5 3 5 4 5 5 5 6 5 7 5 8 5 9", "at most 8 live counts"),
    ],
    wrong_type: &["REFUND @ 1", "RATELIMIT @ 5 60"],
};
