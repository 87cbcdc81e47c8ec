//! The routing checks that the server can't make for us.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crc16::XMODEM;
use smallvec::SmallVec;

use super::call::Arg;
use super::context::Ctx;
use super::string::{OwnedStr, Str};
use crate::error::{Error, Result};

const SLOTS: u16 = 16_384;

/// Fixed when the server starts.
pub(super) static IS_CLUSTER: AtomicBool = AtomicBool::new(false);

/// Only the text in the first pair of braces counts, if there is any.
fn slot_of(key: &[u8]) -> u16 {
    let after_brace = key.iter().position(|&byte| byte == b'{').map(|open| &key[open + 1..]);
    let tag = after_brace.and_then(|rest| Some(&rest[..rest.iter().position(|&byte| byte == b'}')?]));
    crc16::State::<XMODEM>::calculate(tag.filter(|tag| !tag.is_empty()).unwrap_or(key)) % SLOTS
}

/// A name that no application would use, in the same slot as `key`.
pub(super) fn decoy_for(key: &Str) -> OwnedStr {
    fn name(ending: u16) -> Vec<u8> {
        [&b"\0the pattern module waits\0"[..], &ending.to_be_bytes()].concat()
    }
    // The last two bytes of a name can give it any checksum.
    static ENDINGS: LazyLock<Vec<u16>> = LazyLock::new(|| {
        let mut endings = vec![0; SLOTS.into()];
        (0..=u16::MAX).for_each(|ending| endings[usize::from(slot_of(&name(ending)))] = ending);
        endings
    });
    OwnedStr::new(&name(if IS_CLUSTER.load(Relaxed) { ENDINGS[usize::from(slot_of(key.bytes()))] } else { 0 }))
}

impl Ctx<'_> {
    pub fn is_cluster(&self) -> bool {
        IS_CLUSTER.load(Relaxed)
    }

    /// In a cluster, fails unless this node may use all of `keys` in one call. None may be open.
    ///
    /// Most servers route a module's command by its first key alone, unless it has a callback to
    /// list them. Valkey runs that callback on its I/O threads with no lock, and crashes.
    #[inline(always)]
    pub fn require_one_slot(&self, first: &Str, others: &[Str]) -> Result {
        if others.is_empty() || !self.is_cluster() { Ok(()) } else { self.check_slots(first, others) }
    }

    fn check_slots(&self, first: &Str, others: &[Str]) -> Result {
        // Not left to the call below: after one call across slots, Valkey 9.1 refuses all later calls.
        let slot = slot_of(first.bytes());
        if others.iter().any(|key| slot_of(key.bytes()) != slot) {
            return Err(Error::new("CROSSSLOT Keys in request don't hash to the same slot"));
        }
        // The server refuses this if some of the keys may be on the other side of a slot move.
        let keys: SmallVec<[Arg<'_>; 4]> = [first].into_iter().chain(others).map(Arg::from).collect();
        let moving = |_| Error::new("TRYAGAIN the slot is moving, and this node may not have all of the keys");
        self.call(c"EXISTS", &keys).map(drop).map_err(moving)
    }
}
