//! Entries and tags on a fake clock, with the steps that the commands take.

use super::{Cache, Fill, Occasion, Outcome, Reading, Status, Tag};
use crate::patterns::lease::Release;
use crate::patterns::testing::{Replicated, START};
use crate::patterns::time::{SECOND, Span, Stamp, Time};

pub const LEASE: Span = Span(10 * SECOND.0);

/// A tag's name is one byte: its position.
pub struct World {
    pub entries: [Replicated<Cache>; 3],
    pub tags: [Replicated<Tag>; 2],
    pub now: Time,
    pub serial: Stamp,
}

impl Default for World {
    fn default() -> Self {
        Self { entries: Default::default(), tags: Default::default(), now: START, serial: Stamp(0) }
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.into()).unwrap()
}

impl World {
    pub fn sleep(&mut self, span: Span) {
        self.now += span;
        self.entries.iter_mut().for_each(|entry| entry.tick(self.now));
        self.tags.iter_mut().for_each(|tag| tag.tick(self.now));
    }

    pub fn reload(&mut self) {
        self.entries.iter_mut().for_each(Replicated::check_and_reload);
        self.tags.iter_mut().for_each(Replicated::check_and_reload);
    }

    /// Also stands in for random numbers, since it never repeats.
    pub fn next_serial(&mut self) -> Stamp {
        self.serial = Stamp(self.now.stamp().serial_after(self.serial.0).unwrap());
        self.serial
    }

    pub fn read(&self, key: usize) -> Reading<'_> {
        let tag = |name: &[u8]| &self.tags[usize::from(name[0])].state;
        self.entries[key].state.read(self.now, |link| tag(link.name).confirms(link.generation))
    }

    pub fn peek(&self, key: usize) -> Option<(String, Span)> {
        self.read(key).peek().map(|(value, fresh)| (text(value), fresh))
    }

    pub fn last_resort(&self, key: usize) -> Option<String> {
        self.read(key).last_resort().map(text)
    }

    pub fn get(&mut self, key: usize, draw: f64) -> (Status, Option<String>, Option<Vec<u8>>) {
        let serial = self.next_serial();
        let reading = self.read(key);
        let (status, value) = (reading.get(|| true, || Some(draw)), reading.value().map(text));
        let (token, effect) = status.needs_token().then(|| reading.grant(LEASE, serial, !serial.0)).unzip();
        self.entries[key].commit_any(effect);
        (status, value, token.map(|token| token.text().into()))
    }

    pub fn fill(&mut self, key: usize, fill: &Fill<'_>, names: &[u8], has_room: bool) -> Outcome {
        let serial = self.next_serial();
        let tags: Vec<_> = names.chunks(1).map(|name| (name, &self.tags[usize::from(name[0])].state)).collect();
        let occasion = Occasion { now: self.now, serial, random: serial.0, has_room };
        let filling = self.entries[key].state.fill(fill, &tags, &occasion);
        self.entries[key].commit_any(filling.entry);
        for (&name, effect) in names.iter().zip(filling.tags) {
            self.tags[usize::from(name)].commit_any(effect);
        }
        filling.outcome
    }

    pub fn release(&mut self, key: usize, token: &[u8], how: &Release<'_>) -> bool {
        let entry = &mut self.entries[key];
        entry.commit_any(entry.state.release(token, how, self.now))
    }

    pub fn extend(&mut self, key: usize, token: &[u8], ttl: Span) -> bool {
        let entry = &mut self.entries[key];
        entry.commit_any(entry.state.extend(token, self.now, self.now + ttl))
    }

    pub fn invalidate(&mut self, key: usize, stale: Span) {
        let effect = self.read(key).invalidate(stale);
        self.entries[key].commit_any(effect);
    }

    pub fn invalidate_tag(&mut self, name: u8) {
        let serial = self.next_serial();
        let tag = &mut self.tags[usize::from(name)];
        tag.commit(&tag.state.invalidate(self.now, serial, serial.0));
    }
}
