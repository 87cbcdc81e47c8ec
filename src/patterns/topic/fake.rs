//! A stream with one consumer group that matters, as the server keeps them.

use std::collections::{BTreeMap, BTreeSet};

use super::{Consumer, Entry, Group, History, Id, Pending, Topic, append};
use crate::patterns::time::{Stamp, Time};

#[derive(Default)]
pub struct FakeStream {
    pub now: Stamp,
    pub caller: &'static str,
    pub exists: bool,
    pub ids: BTreeSet<Id>,
    pub history: History,
    /// The group's position, if it exists.
    pub position: Option<Id>,
    /// Each message's consumer, last delivery and deliveries.
    pub pending: BTreeMap<Id, (&'static str, Time, u64)>,
    /// When each was last given a message.
    pub consumers: BTreeMap<&'static str, Time>,
    pub dead: Vec<(Id, u64)>,
    /// How many the dead stream takes before it fails.
    pub dead_limit: Option<usize>,
    pub other_groups: usize,
    pub surveys: usize,
    /// The last id that `publish` gave.
    pub noted: Id,
}

impl FakeStream {
    fn add(&mut self, id: Id) -> Id {
        (self.exists, self.history.last) = (true, id);
        self.ids.insert(id);
        self.now.0 += 1;
        id
    }

    pub fn publish(&mut self) -> Id {
        let add = |stream: &mut Self, id| id > stream.history.last && stream.add(id) == id;
        self.noted = append(self, self.noted, self.now.time(), add).unwrap().unwrap();
        self.noted
    }

    /// As `XADD` numbers it.
    pub fn add_natively(&mut self) -> Id {
        self.add(Id { ms: self.now.time().0, seq: 0 }.max(self.history.last.next().unwrap()))
    }

    /// Returns what it removed.
    pub fn trim(&mut self, cap: usize) -> Vec<Id> {
        let removed: Vec<_> = (cap..self.ids.len()).filter_map(|_| self.ids.pop_first()).collect();
        self.history.has_removed |= !removed.is_empty();
        removed
    }

    pub fn delete(&mut self, id: Id) {
        if self.ids.remove(&id) {
            self.history =
                History { last_deleted: self.history.last_deleted.max(id), has_removed: true, ..self.history };
        }
    }
}

type Result<T = ()> = std::result::Result<T, &'static str>;

impl Topic for FakeStream {
    type Fields = ();
    type Error = &'static str;

    fn exists(&mut self) -> bool {
        self.exists
    }

    fn first(&mut self) -> Option<Id> {
        self.ids.first().copied()
    }

    fn before(&mut self, id: Id) -> Option<Id> {
        self.ids.range(..id).next_back().copied()
    }

    fn entries(&mut self, from: Id, count: usize) -> Vec<Entry<()>> {
        self.ids.range(from..).take(count).map(|&id| Entry { id, fields: () }).collect()
    }

    fn history(&mut self) -> Result<History> {
        self.exists.then_some(self.history).ok_or("no such key")
    }
}

impl Group for FakeStream {
    type Topic = Self;
    type Fields = ();
    type Error = &'static str;

    fn topic(&mut self) -> &mut Self {
        self
    }

    fn pending(&mut self, from: Id, to: Id, count: usize) -> Result<Option<Vec<Pending>>> {
        let rows = self.pending.range(from..).take_while(|row| *row.0 <= to).take(count);
        let rows = rows.map(|(&id, &(_, at, deliveries))| Pending { id, idle: self.now.time().since(at), deliveries });
        Ok(self.position.map(|_| rows.collect()))
    }

    fn survey(&mut self) -> Result<Vec<(Vec<u8>, Id)>> {
        self.surveys += 1;
        let others = (0..self.other_groups).map(|n| (n.to_string().into(), Id::ZERO));
        Ok(others.chain(self.position.map(|position| (b"g".into(), position))).collect())
    }

    fn consumers(&mut self) -> Result<Vec<Consumer>> {
        let consumer = |(&name, &at): (&&str, &Time)| Consumer {
            name: name.into(),
            pending: self.pending.values().filter(|row| row.0 == name).count() as u64,
            idle: self.now.time().since(at),
        };
        Ok(self.consumers.iter().map(consumer).collect())
    }

    fn create(&mut self, position: Id) -> Result {
        self.exists = true;
        self.move_to(position)
    }

    fn move_to(&mut self, position: Id) -> Result {
        self.position = Some(position);
        Ok(())
    }

    fn deliver_new(&mut self, count: usize) -> Result<Vec<Entry<()>>> {
        let entries = self.entries(self.position.unwrap().next().unwrap(), count);
        for entry in &entries {
            self.position = Some(entry.id);
            self.noted = if entry.id > self.noted { Id::ZERO } else { self.noted };
            self.deliver_again(entry.id, 1)?;
        }
        Ok(entries)
    }

    fn deliver_again(&mut self, id: Id, attempt: u64) -> Result {
        self.pending.insert(id, (self.caller, self.now.time(), attempt));
        self.consumers.insert(self.caller, self.now.time());
        Ok(())
    }

    fn acknowledge(&mut self, ids: &[Id]) -> Result {
        ids.iter().for_each(|id| _ = self.pending.remove(id));
        Ok(())
    }

    fn bury(&mut self, entry: &Entry<()>, attempts: u64) -> Result<bool> {
        if self.dead_limit == Some(self.dead.len()) {
            return Err("out of ids");
        }
        self.dead.push((entry.id, attempts));
        Ok(true)
    }

    fn remove_consumer(&mut self, name: &[u8]) -> Result {
        self.consumers.retain(|other, _| other.as_bytes() != name);
        Ok(())
    }
}
