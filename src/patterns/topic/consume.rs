//! `CONSUME`: one visit of a consumer to its group.

use super::gap::has_gap;
use super::notes::{GroupNote, digest};
use super::overdue::{PAGE_PAUSE, Search, Terms};
use super::{Entry, Group, Id, Notebook, Pending, Topic};
use crate::patterns::time::{HOUR, MAX_INTEGER, MINUTE, Span, Time};

/// The most lost messages that one call clears from the pending list.
pub(super) const MAX_CLEARED: usize = 5000;
/// The most idle consumers that one call removes.
const MAX_REMOVED: usize = 1000;
const IDLE_LIMIT: Span = HOUR;
const SWEEP_EVERY: Span = MINUTE;
/// A waiter looks again after its `RETRYAFTER`, for what others were given meanwhile, but no sooner than this.
const SHORTEST_REST: Span = Span(100);

pub struct Visit<'a> {
    /// The digest of the topic's database and key.
    pub topic: u64,
    pub group: &'a [u8],
    pub consumer: &'a [u8],
    pub count: usize,
    pub retry_after: Span,
    pub tries: Option<u64>,
    pub from_now: bool,
    pub seen: Option<Id>,
    pub now: Time,
    /// New messages go to the first in line. Overdue ones go to whoever's options make them overdue.
    pub has_turn: bool,
    pub waiting_since: Option<Time>,
}

pub struct Batch<Fields> {
    pub gap: bool,
    /// Each with its attempt.
    pub messages: Vec<(Entry<Fields>, u64)>,
}

pub enum Finding<Fields> {
    News(Batch<Fields>),
    Nothing { retry_at: Option<Time> },
    Destroyed,
}

struct Step<'a, G> {
    visit: &'a Visit<'a>,
    group: &'a mut G,
    notebook: &'a mut Notebook,
    /// The group's digest and note.
    name: u64,
    note: GroupNote,
    /// The stream's first entry, or any that is no later than the group's position and its pending messages.
    first: Option<Id>,
}

/// Whether a stream that starts at `first` has had nothing trimmed after `position`.
fn reaches(first: Id, position: Id) -> bool {
    first <= position || position.is_just_before(first)
}

impl Visit<'_> {
    pub fn pay<G: Group>(&self, group: &mut G, notebook: &mut Notebook) -> Result<Finding<G::Fields>, G::Error> {
        let exists = group.topic().exists();
        let head = if exists { group.pending(Id::ZERO, Id::MAX, self.count)? } else { None };
        let name = digest(self.topic, self.group);
        let note = notebook.groups.get(name);
        // Finding the first entry means stepping over trimmed ones. Usually one that is older than all that
        // the group needs lies near the top, and does as well.
        let oldest_pending = head.as_ref().map(|head| head.first().map_or(Id::MAX, |message| message.id));
        let needed = note.position.min(oldest_pending).and_then(Id::next);
        let first = needed.and_then(|needed| group.topic().before(needed)).or_else(|| group.topic().first());
        // A waiter brings back neither a stream nor a group that was deleted under it. It does join a new
        // stream: one with nothing from before the wait, and nothing that follows on from what the group had.
        if let Some(since) = self.waiting_since.filter(|_| head.is_none()) {
            let had = note.position.filter(|&position| position != Id::ZERO);
            if !exists {
                return Ok(Finding::Nothing { retry_at: None });
            } else if first.is_none_or(|first| first.ms < since.0 || had.is_some_and(|had| reaches(first, had))) {
                return Ok(Finding::Destroyed);
            }
        }
        let mut step = Step { visit: self, note, group, notebook, name, first };
        let finding = step.run(head)?;
        *step.notebook.groups.entry(name) = step.note;
        Ok(finding)
    }
}

impl<G: Group> Step<'_, G> {
    fn run(&mut self, head: Option<Vec<Pending>>) -> Result<Finding<G::Fields>, G::Error> {
        let (visit, is_new) = (self.visit, head.is_none());
        if is_new {
            self.create()?;
        }
        let mut head = head.unwrap_or_default();
        let has_trimmed = head.first().is_some_and(|message| self.first.is_none_or(|first| message.id < first));
        if has_trimmed {
            head = self.pending(self.first.unwrap_or(Id::MAX), Id::MAX, visit.count)?;
        }
        let &Visit { count, retry_after, tries, now, .. } = visit;
        let mut search = Search::new(Terms { count, retry_after, tries }, now);
        if let Some(after_head) = search.sort(&head, visit.count).filter(|_| search.retry.len() < visit.count) {
            // A lap passes over what is not overdue for its caller, so only callers with like options share one.
            let lap = self.notebook.laps.entry(digest(self.name, &visit.retry_after.0.leading_zeros().to_le_bytes()));
            search.go_on(self.group, lap, after_head)?;
        }

        let mut batch = self.settle(&search)?;
        batch.gap |= has_trimmed && self.clear_trimmed()?;
        batch.gap |= self.has_lost_seen(is_new)?;
        if visit.has_turn && batch.messages.len() < visit.count {
            self.deliver_new(&mut batch, is_new)?;
        }
        self.sweep()?;
        if batch.gap || !batch.messages.is_empty() {
            return Ok(Finding::News(batch));
        }
        self.notebook.consumers.entry(digest(self.name, visit.consumer)).polled = self.visit.now;
        let rest = if has_trimmed { PAGE_PAUSE } else { visit.retry_after.max(SHORTEST_REST) };
        Ok(Finding::Nothing { retry_at: search.again_at().into_iter().chain([self.visit.now + rest]).min() })
    }

    fn pending(&mut self, from: Id, to: Id, count: usize) -> Result<Vec<Pending>, G::Error> {
        self.group.pending(from, to, count).map(Option::unwrap_or_default)
    }

    fn create(&mut self) -> Result<(), G::Error> {
        // For a waiter, all of a new stream comes after "now".
        let skips = self.visit.from_now && self.visit.waiting_since.is_none() && self.group.topic().exists();
        let position = if skips { self.group.topic().history()?.last } else { Id::ZERO };
        self.note = GroupNote { position: Some(position), reported_below: None, swept: self.visit.now };
        self.group.create(position)
    }

    /// Buries and redelivers what is overdue. A message that was deleted while it was pending is a gap.
    fn settle(&mut self, search: &Search) -> Result<Batch<G::Fields>, G::Error> {
        let fetch = |group: &mut G, id| group.topic().entries(id, 1).pop().filter(|entry| entry.id == id);
        let (mut batch, mut finished) = (Batch { gap: false, messages: Vec::new() }, Vec::new());
        for message in &search.dead {
            match fetch(self.group, message.id).map(|entry| self.group.bury(&entry, message.deliveries)) {
                None => batch.gap = true,
                Some(Ok(true)) => {}
                // With nothing changed yet, the call can still fail. After that, the next call will.
                Some(Err(error)) if finished.is_empty() => return Err(error),
                Some(_) => break,
            }
            finished.push(message.id);
        }
        for message in &search.retry {
            if let Some(entry) = fetch(self.group, message.id) {
                let attempt = message.deliveries.saturating_add(1).min(MAX_INTEGER);
                self.group.deliver_again(message.id, attempt)?;
                batch.messages.push((entry, attempt));
            } else {
                batch.gap = true;
                finished.push(message.id);
            }
        }
        self.group.acknowledge(&finished).map(|()| batch)
    }

    /// Clears pending messages that a trim took. False if an earlier call has reported them all.
    fn clear_trimmed(&mut self) -> Result<bool, G::Error> {
        let end = match self.first {
            Some(first) => first.previous().unwrap_or(Id::ZERO),
            None => self.group.topic().history()?.last,
        };
        let is_news = !self.pending(self.note.reported_below.unwrap_or(Id::ZERO), end, 1)?.is_empty();
        let lost: Vec<_> = self.pending(Id::ZERO, end, MAX_CLEARED)?.iter().map(|message| message.id).collect();
        self.note.reported_below = end.next().filter(|_| lost.len() == MAX_CLEARED);
        self.group.acknowledge(&lost).map(|()| is_news)
    }

    /// Whether the consumer was given a message by a group or a stream that is no more.
    fn has_lost_seen(&mut self, is_new: bool) -> Result<bool, G::Error> {
        let Some(seen) = self.visit.seen.filter(|&seen| seen != Id::ZERO) else { return Ok(false) };
        let is_lost = is_new
            || match (self.first, seen.next().and_then(|next| self.group.topic().before(next))) {
                (Some(_), None) => false,
                (_, Some(found)) if found == seen => false,
                // It is beyond the last id, or a failover lost it and the topic has gone on since.
                (_, found) => {
                    let history = self.group.topic().history()?;
                    seen > history.last || (found.is_some() && seen.is_linked() && seen > history.last_deleted)
                }
            };
        // Until it gets a message the consumer has no other id to send, and must be able to wait.
        let consumer = digest(self.name, self.visit.consumer);
        Ok(is_lost
            && (std::mem::replace(&mut self.notebook.consumers.entry(consumer).reported, seen) != seen || is_new))
    }

    fn deliver_new(&mut self, batch: &mut Batch<G::Fields>, is_new: bool) -> Result<(), G::Error> {
        // Reading moves the group without saying from where, so that has to be known first.
        if !self.first.zip(self.note.position).is_some_and(|(first, position)| reaches(first, position)) {
            let history = self.group.topic().history()?;
            if history.has_removed && !is_new && self.note.position != Some(history.last) {
                self.survey()?;
            }
            if history.has_removed && self.first.is_none() && self.note.position.is_some_and(|at| at < history.last) {
                (batch.gap, self.note.position) = (true, Some(history.last));
                return self.group.move_to(history.last);
            }
        }
        let new = self.group.deliver_new(self.visit.count - batch.messages.len())?;
        let (Some(next), Some(last)) = (new.first(), new.last()) else { return Ok(()) };
        let position = match self.note.position.replace(last.id).filter(|&position| position < next.id) {
            Some(position) if position.is_just_before(next.id) => position,
            // The group was also past whatever the stream has before the message that it was given.
            position => position.max(self.group.topic().before(next.id)).unwrap_or(Id::ZERO),
        };
        batch.gap |= has_gap(self.group.topic(), position, &new)?;
        batch.messages.extend(new.into_iter().map(|entry| (entry, 1)));
        Ok(())
    }

    /// Notes where every group is, since the server can't be asked about one. With hundreds of groups
    /// that is slow, so then it is done at most a tenth of the time.
    fn survey(&mut self) -> Result<(), G::Error> {
        let topic = self.visit.topic;
        let (at, again) = self.notebook.surveys.get(topic);
        if (at..again).contains(&self.visit.now) {
            return Ok(());
        }
        let groups = self.group.survey()?;
        *self.notebook.surveys.entry(topic) = (self.visit.now, self.visit.now + Span(2) * (groups.len() as u64 / 100));
        for (name, position) in groups {
            self.notebook.groups.entry(digest(topic, &name)).position = Some(position);
            if name == self.visit.group {
                self.note.position = Some(position);
            }
        }
        Ok(())
    }

    /// Removes consumers that have left, such as those named after a process that has ended.
    fn sweep(&mut self) -> Result<(), G::Error> {
        if (self.note.swept..self.note.swept + SWEEP_EVERY).contains(&self.visit.now) {
            return Ok(());
        }
        let mut gone = self.group.consumers()?;
        gone.retain(|other| {
            let idle = || {
                other.idle.min(self.visit.now.since(self.notebook.consumers.get(digest(self.name, &other.name)).polled))
            };
            other.pending == 0 && other.name != self.visit.consumer && idle() >= IDLE_LIMIT
        });
        if gone.len() <= MAX_REMOVED {
            self.note.swept = self.visit.now;
        }
        gone.iter().take(MAX_REMOVED).try_for_each(|other| self.group.remove_consumer(&other.name))
    }
}
