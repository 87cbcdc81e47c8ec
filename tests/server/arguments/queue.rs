//! Bad calls to queues.

use super::BadCalls;

pub const CALLS: BadCalls = BadCalls {
    numbers: &[
        "QUEUEPUSH queue p PRIORITY ± DELAY ~ TRIES # BACKOFF ~ MAXLEN #",
        "QUEUEPOP queue LEASE # COUNT # WAIT ~",
        "QUEUEDEAD queue LIST COUNT #",
    ],
    errors: &[("QUEUEPUSH k p ID \"\"", "invalid ID"), ("QUEUEACK k a \"\"", "invalid token")],
    wrong_type: &["QUEUEPUSH @ p", "QUEUEPOP @ WAIT 1h", "QUEUEACK @ t", "QUEUEDEAD @ LIST"],
};
