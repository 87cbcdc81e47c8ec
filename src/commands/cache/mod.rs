//! The cache's commands.

mod lookup;
mod read;
mod write;

use crate::executor::Call;
use crate::host::{Key, OwnedStr};
use crate::patterns::cache::{Cache, Reading, Tag};

/// Checks an entry against its tags, which are not among the call's keys, but are in their slot.
#[inline(always)]
pub fn check_tags<'e>(entry: &'e Cache, call: &Call) -> Reading<'e> {
    entry.read(call.now, |link| {
        // Opened for writing, which counts as a use for the server's eviction, and not as a keyspace hit.
        let name = OwnedStr::new(link.name);
        Key::write(call.ctx, &name).is_ok_and(|key| key.value::<Tag>().is_some_and(|tag| tag.confirms(link.generation)))
    })
}
