//! The index of the ids that jobs were given.

use super::effect::Seq;
use super::job::NameHash;
use crate::patterns::sorted::Sorted;

type Entry = (NameHash, Seq);

#[derive(Clone)]
pub enum Ids {
    Indexed(Sorted<Entry>),
    /// Only while a saved queue is read. Its hashes come in no order, so indexing each at once
    /// would miss the processor's cache at every level of a large tree.
    Gathering(Vec<Entry>),
}

impl Default for Ids {
    fn default() -> Self {
        Self::Indexed(Sorted::default())
    }
}

impl Ids {
    pub fn insert(&mut self, entry: Entry) {
        match self {
            Self::Indexed(index) => index.insert(entry),
            Self::Gathering(entries) => entries.push(entry),
        }
    }

    /// `None` if there are no ids to look up.
    pub fn index(&self) -> Option<&Sorted<Entry>> {
        match self {
            Self::Indexed(index) if index.len() > 0 => Some(index),
            _ => None,
        }
    }

    /// Ends any gathering.
    pub fn index_mut(&mut self) -> &mut Sorted<Entry> {
        if let Self::Gathering(entries) = self {
            let mut index = Sorted::default();
            entries.sort_unstable();
            entries.iter().for_each(|&entry| index.insert(entry));
            *self = Self::Indexed(index);
        }
        let Self::Indexed(index) = self else { unreachable!("the gathering has just ended") };
        index
    }
}
