//! Schedules. A pop turns each tick that has come into a run, which is an ordinary job.
//!
//! The runs of a schedule form a sequence, so they never overlap, even if a dead one is retried. A
//! schedule's next tick is on the agenda only while that sequence is empty.

use std::cmp::Reverse;

use super::effect::{Seq, Timing};
use super::job::{Job, NameHash};
use super::sequences::Sequences;
use super::timelines::{Agenda, Appointment};
use crate::patterns::lease::MAX_LABEL;
use crate::patterns::sorted::{Keyed, Sorted};
use crate::patterns::state::Mover;
use crate::patterns::time::Time;

/// Leaves room in a run's id for a colon and the tick.
pub const MAX_SCHEDULE_ID: usize = MAX_LABEL - 24;

#[derive(Clone)]
pub struct Repeat {
    /// What each run is made from, with the schedule's own number and id.
    pub template: Job,
    pub timing: Timing,
    pub next: Time,
    /// The run that died last. It may have been retried or removed since.
    pub(super) last_dead: Option<Seq>,
}

impl Keyed for Repeat {
    type Key = Seq;
    fn key(&self) -> Seq {
        self.template.seq
    }
}

impl Repeat {
    pub(super) fn run_id(&self) -> Vec<u8> {
        [self.template.given_id(), b":", itoa::Buffer::new().format(self.next.0).as_bytes()].concat()
    }

    pub(super) fn tick_after(&self, now: Time) -> Time {
        if now < self.next { self.next } else { self.timing.after(self.next, now) }
    }

    pub(super) fn name(&self) -> NameHash {
        NameHash::of_schedule(self.template.given_id())
    }

    fn appointment(&self) -> Appointment {
        Appointment { at: self.next, rank: (Reverse(self.template.priority), self.key()) }
    }
}

#[derive(Clone, Default)]
pub struct Repeats {
    pub all: Sorted<Repeat>,
    pub ticks: Agenda,
    names: Sorted<(NameHash, Seq)>,
}

impl Repeats {
    pub fn named(&self, name: NameHash) -> Option<&Repeat> {
        let &(_, seq) = self.names.iter_from((name, 0)).next().filter(|entry| entry.0 == name)?;
        Some(self.all.get(seq).expect("a name belongs to a schedule"))
    }

    pub fn with_id(&self, id: &[u8]) -> Option<&Repeat> {
        self.named(NameHash::of_schedule(id)).filter(|repeat| repeat.template.given_id() == id)
    }

    /// No other schedule may have its number or its name.
    pub fn insert(&mut self, repeat: Repeat, sequences: &Sequences) {
        let name = repeat.name();
        self.names.insert((name, repeat.key()));
        self.all.insert(repeat);
        self.arm(name, sequences);
    }

    pub fn remove(&mut self, seq: Seq) -> Option<Repeat> {
        let repeat = self.all.remove(seq)?;
        self.names.remove((repeat.name(), seq)).expect("a schedule has a name");
        self.ticks.remove(repeat.appointment().key());
        Some(repeat)
    }

    /// Puts a schedule's tick on the agenda or takes it off, after a change to its runs.
    pub fn arm(&mut self, name: NameHash, sequences: &Sequences) {
        match self.named(name).map(Repeat::appointment) {
            Some(tick) if sequences.first(name).is_none() => self.ticks.insert(tick),
            Some(tick) => _ = self.ticks.remove(tick.key()),
            None => {}
        }
    }

    /// Notes that a run has died, and returns the one that died before it.
    pub fn bury(&mut self, name: NameHash, run: Seq) -> Option<Seq> {
        let seq = self.named(name)?.key();
        self.all.update(seq, |repeat| repeat.last_dead.replace(run))?.filter(|&earlier| earlier != run)
    }

    pub fn heap_bytes(&self) -> usize {
        let templates: usize = self.all.iter().map(|repeat| repeat.template.heap_bytes()).sum();
        templates + self.all.heap_bytes() + self.ticks.heap_bytes() + self.names.heap_bytes()
    }

    pub fn relocate_run(&mut self, mover: &mut impl Mover, run: usize) {
        self.all.relocate_run(mover, run, |mover, repeat| repeat.template.relocate(mover));
        self.ticks.relocate_run(mover, run, |_, _| ());
        self.names.relocate_run(mover, run, |_, _| ());
    }
}
