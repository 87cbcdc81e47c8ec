//! Bad calls to topics.

use super::BadCalls;

pub const CALLS: BadCalls = BadCalls {
    numbers: &["PUBLISH topic # m", "CONSUME topic g c COUNT # WAIT ~ RETRYAFTER # TRIES # DEAD dead"],
    errors: &[
        ("REPLAY k $", "invalid lastid"),
        ("CONSUME k g c ACK 1 x", "a stream id"),
        ("CONSUME k g c ACK 10001 1-1", "from 0 to 10000"),
        ("CONSUME k g c SEEN $", "invalid SEEN"),
        ("CONSUME k g c TRIES 3", "together"),
        ("CONSUME k g c TRIES 3 DEAD k", "other than the topic"),
    ],
    wrong_type: &["PUBLISH @ 5 m", "REPLAY @ 0", "CONSUME @ g c", "CONSUME t g c TRIES 1 DEAD @"],
};
