//! Bad calls to idempotency keys.

use super::BadCalls;

pub const CALLS: BadCalls = BadCalls {
    numbers: &["IDEMBEGIN idem LEASE # KEEP # WAIT ~"],
    errors: &[("IDEMBEGIN k FINGERPRINT \"\"", "invalid FINGERPRINT")],
    wrong_type: &["IDEMBEGIN @", "IDEMCOMMIT @ t r"],
};
