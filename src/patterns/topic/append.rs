//! Gives a new message its id.

use super::{Id, Topic};
use crate::patterns::time::Time;

/// Offers ids to `add` until the stream takes one. `None` if it takes none.
///
/// An id follows the last that was added, which may have been deleted since. Asking for that is slow, so
/// `noted` is the id that the last call here gave, or zero if a later one has been delivered since. It is
/// trusted while it is the top entry. A message that `XADD` added and `XDEL` took in between, unseen, then
/// leaves no gap.
pub fn append<T: Topic>(
    topic: &mut T,
    noted: Id,
    now: Time,
    mut add: impl FnMut(&mut T, Id) -> bool,
) -> Result<Option<Id>, T::Error> {
    let mut add_after = |topic: &mut T, last: Id| last.successor(now).filter(|&id| add(topic, id));
    if !topic.exists() {
        return Ok(add_after(topic, Id::ZERO));
    }
    // Within one millisecond the stream itself refuses the id, if anything was added since.
    if (noted.ms == now.0 || topic.before(Id::MAX) == Some(noted))
        && let Some(id) = add_after(topic, noted)
    {
        return Ok(Some(id));
    }
    let last = topic.history()?.last;
    Ok(add_after(topic, last))
}
