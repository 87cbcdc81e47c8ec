//! Topics: native streams, whose readers are told of every message that they lose.
//!
//! The stream and its consumer groups are the server's own, so the rules reach them through
//! [`Topic`] and [`Group`].

mod append;
mod consume;
#[cfg(test)]
mod fake;
mod gap;
mod id;
mod notes;
mod overdue;
#[cfg(test)]
mod tests;

pub use self::append::append;
pub use self::consume::{Finding, Visit};
pub use self::gap::{Replayed, replay};
pub use self::id::Id;
pub use self::notes::{Memo, Notebook, digest};
use super::time::Span;

pub struct Entry<Fields> {
    pub id: Id,
    pub fields: Fields,
}

/// What a stream remembers of the entries that it no longer has.
#[derive(Clone, Copy, Debug, Default)]
pub struct History {
    /// The last id that was added.
    pub last: Id,
    /// The highest id that was deleted by name. A trim leaves this alone.
    pub last_deleted: Id,
    /// Whether any entry was ever deleted or trimmed.
    pub has_removed: bool,
}

/// A message that was delivered and is not acknowledged.
#[derive(Clone, Copy, Debug)]
pub struct Pending {
    pub id: Id,
    pub idle: Span,
    pub deliveries: u64,
}

pub struct Consumer {
    pub name: Vec<u8>,
    pub pending: u64,
    pub idle: Span,
}

pub trait Topic {
    type Fields;
    type Error;

    fn exists(&mut self) -> bool;

    fn first(&mut self) -> Option<Id>;

    /// The last entry whose id is below `id`.
    fn before(&mut self, id: Id) -> Option<Id>;

    /// Up to `count` entries whose ids are `from` or later.
    fn entries(&mut self, from: Id, count: usize) -> Vec<Entry<Self::Fields>>;

    /// Much slower than the rest. The stream must exist.
    fn history(&mut self) -> Result<History, Self::Error>;
}

/// One consumer's view of its group. Only `pending` and `create` can do without the group.
pub trait Group {
    type Topic: Topic<Fields = Self::Fields, Error = Self::Error>;
    type Fields;
    type Error;

    fn topic(&mut self) -> &mut Self::Topic;

    /// Up to `count` pending messages with ids from `from` to `to`, or `None` if there is no such group.
    fn pending(&mut self, from: Id, to: Id, count: usize) -> Result<Option<Vec<Pending>>, Self::Error>;

    /// Every group of the topic, with the last id that it was given.
    fn survey(&mut self) -> Result<Vec<(Vec<u8>, Id)>, Self::Error>;

    fn consumers(&mut self) -> Result<Vec<Consumer>, Self::Error>;

    /// Creates the group, and the stream if need be. The group will be given what follows `position`.
    fn create(&mut self, position: Id) -> Result<(), Self::Error>;

    fn move_to(&mut self, position: Id) -> Result<(), Self::Error>;

    fn deliver_new(&mut self, count: usize) -> Result<Vec<Entry<Self::Fields>>, Self::Error>;

    fn deliver_again(&mut self, id: Id, attempt: u64) -> Result<(), Self::Error>;

    fn acknowledge(&mut self, ids: &[Id]) -> Result<(), Self::Error>;

    /// Adds the entry to the dead stream. False if there is no room for it.
    fn bury(&mut self, entry: &Entry<Self::Fields>, attempts: u64) -> Result<bool, Self::Error>;

    fn remove_consumer(&mut self, name: &[u8]) -> Result<(), Self::Error>;
}
