//! A load in progress, and the token that says when it began.

use serde::{Deserialize, Serialize};

use crate::patterns::lease::{Lease, Token};
use crate::patterns::time::{MAX_INTEGER, MINUTE, Span, Stamp, Time};

/// How long after its lease a fill is still stored, so that a slow loader can't starve the cache.
const LATE_FILL: Span = MINUTE;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Load {
    pub lease: Lease,
    pub since: Time,
}

impl Load {
    /// From this moment on, its token is void.
    pub fn fill_deadline(&self) -> Time {
        self.lease.until + LATE_FILL
    }

    /// The highest serial that its token can hold, unless the server's serials were ahead of its clock.
    pub fn last_serial(&self) -> Option<u64> {
        self.since.stamp().0.checked_add(999).filter(|&serial| serial <= MAX_INTEGER)
    }
}

/// A load's token is 64 random bits and the server's serial, which orders the load against the
/// invalidations of tags, even within one millisecond. The entry keeps a hash of the whole token,
/// so a caller can't alter the serial.
pub fn token_for(serial: Stamp, random: u64) -> Token {
    Token::new(u128::from(random) << 64 | u128::from(serial.0))
}

/// The serial in `token`. One that is not before `current` comes from a server whose series this
/// one does not continue, so that load counts as older than everything.
pub fn serial_of(token: &[u8], current: Stamp) -> Stamp {
    Token::bits(token).map(|bits| Stamp(bits as u64)).filter(|&serial| serial < current).unwrap_or_default()
}
