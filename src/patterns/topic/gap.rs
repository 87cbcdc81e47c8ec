//! Whether a reader has missed a message.
//!
//! This goes by ids, since a group's count of entries read is unreliable on replicas of Redis 7.

use super::{Entry, Id, Topic};

/// Whether a message is gone from between `position` and the last of `entries`, which are what the topic
/// has after `position`. Where the ids are not linked, a trim just behind the reader counts too.
pub(super) fn has_gap<T: Topic>(topic: &mut T, position: Id, entries: &[Entry<T::Fields>]) -> Result<bool, T::Error> {
    let ids = || entries.iter().map(|entry| entry.id);
    let mut jumps = [position].into_iter().chain(ids()).zip(ids()).filter(|(a, b)| !a.is_just_before(*b)).peekable();
    if jumps.peek().is_none() {
        return Ok(false);
    }
    let (history, first) = (topic.history()?, topic.first());
    // Only the highest deletion is on record. Among unlinked ids it stands for them all, so that a
    // reader is told once, on passing it.
    let was_deleted =
        |a: Id, b: Id| history.last_deleted > a && (history.last_deleted < b || (a.is_linked() && b.is_linked()));
    Ok(history.has_removed && jumps.any(|(a, b)| Some(b) == first || was_deleted(a, b)))
}

pub struct Replayed<Fields> {
    pub gap: bool,
    pub entries: Vec<Entry<Fields>>,
}

/// The next `count` messages for a reader that last saw `seen`.
pub fn replay<T: Topic>(topic: &mut T, seen: Id, count: usize) -> Result<Replayed<T::Fields>, T::Error> {
    let entries = seen.next().map(|from| topic.entries(from, count)).unwrap_or_default();
    let gap = match entries.first() {
        None if !topic.exists() => seen != Id::ZERO,
        None => {
            let last = topic.history()?.last;
            last > seen || (last < seen && topic.first().is_none())
        }
        // The reader got its id from this key. So if the stream doesn't reach back to it, something is
        // gone, even if that was a whole earlier stream.
        Some(next) if seen != Id::ZERO && !seen.is_just_before(next.id) && topic.first() == Some(next.id) => true,
        Some(_) => has_gap(topic, seen, &entries)?,
    };
    Ok(Replayed { gap, entries })
}
