//! Where a job is filed, and the indexes that order jobs by time.

use std::cmp::Reverse;

use super::effect::{JobPhase, Seq};
use super::job::{Job, JobRank, NameHash, Urgency};
use crate::patterns::sorted::{Keyed, Score, Sorted};
use crate::patterns::state::Mover;
use crate::patterns::time::Time;

/// All that the indexes know of a job. They are kept true by comparing it before and after a change.
#[derive(Clone, Copy)]
pub struct Filing {
    pub rank: JobRank,
    pub shelf: Shelf,
    pub group: Option<NameHash>,
    /// Its sequence and ticket.
    pub sequence: Option<(NameHash, u64)>,
    pub is_run: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shelf {
    /// Behind another job of its sequence, and so in no index of ranks or times.
    Held,
    Ready,
    Due(Time),
    /// `returns` is when it is due if the lease runs out, and `None` on its last try.
    Leased {
        until: Time,
        returns: Option<Time>,
    },
    Dead(Time),
}

impl Filing {
    #[inline(always)]
    pub fn of(job: &Job) -> Self {
        let shelf = match job.phase {
            _ if job.is_held() => Shelf::Held,
            JobPhase::Ready => Shelf::Ready,
            JobPhase::Delayed => Shelf::Due(job.at),
            JobPhase::Leased => {
                Shelf::Leased { until: job.at, returns: (!job.is_out_of_tries()).then(|| job.return_time(job.at)) }
            }
            JobPhase::Dead => Shelf::Dead(job.at),
        };
        let tied = job.tied();
        Self {
            rank: (Reverse(job.priority), job.seq),
            shelf,
            group: tied.and_then(|tied| tied.group),
            sequence: tied.filter(|tied| tied.ticket > 0).and_then(|tied| Some((tied.sequence?, tied.ticket))),
            is_run: tied.is_some_and(|tied| tied.is_run),
        }
    }

    pub fn ready_rank(&self) -> Option<JobRank> {
        (self.shelf == Shelf::Ready).then_some(self.rank)
    }

    pub fn is_leased(&self) -> bool {
        matches!(self.shelf, Shelf::Leased { .. })
    }
}

/// A job or a tick, and when it is due.
#[derive(Clone, Copy)]
pub struct Appointment {
    pub at: Time,
    pub rank: JobRank,
}

impl Keyed for Appointment {
    type Key = (Time, Seq);
    fn key(&self) -> Self::Key {
        (self.at, self.rank.1)
    }
}

impl Score<Appointment> for Urgency {
    fn of(appointment: &Appointment) -> Self {
        appointment.rank.0
    }
}

/// Ordered by time, yet it finds the most urgent of any number that are due.
pub type Agenda = Sorted<Appointment, Urgency>;
pub type Timeline = Sorted<(Time, Seq)>;

/// The last key whose time has come.
pub fn through(now: Time) -> (Time, Seq) {
    (now, Seq::MAX)
}

/// The jobs of `line` whose time has come, earliest first.
pub fn passed(line: &Timeline, now: Time) -> impl Iterator<Item = Seq> {
    line.iter().take_while(move |&&(at, _)| at <= now).map(|&(_, seq)| seq)
}

#[derive(Clone, Default)]
pub struct Timelines {
    /// Jobs that will become ready, by when. A leased job counts as failing.
    pub pending: Agenda,
    /// Jobs on or past their last try, by when they die.
    pub doomed: Timeline,
    /// Leases by deadline, with those that have run out and are not yet recorded as such.
    pub leases: Timeline,
}

impl Timelines {
    #[inline(always)]
    pub fn add(&mut self, filing: &Filing) {
        self.visit(filing, Agenda::insert, Timeline::insert);
    }

    #[inline(always)]
    pub fn remove(&mut self, filing: &Filing) {
        self.visit(
            filing,
            |agenda, entry| _ = agenda.remove(entry.key()).expect("a pending job is in the agenda"),
            |line, entry| _ = line.remove(entry).expect("a leased or dead job is in its timeline"),
        );
    }

    /// Calls one of the functions for each index that the job belongs in.
    #[inline(always)]
    fn visit(
        &mut self,
        &Filing { rank, shelf, .. }: &Filing,
        due: impl Fn(&mut Agenda, Appointment),
        timed: impl Fn(&mut Timeline, (Time, Seq)),
    ) {
        match shelf {
            Shelf::Held | Shelf::Ready => {}
            Shelf::Due(at) => due(&mut self.pending, Appointment { at, rank }),
            Shelf::Leased { until, returns } => {
                timed(&mut self.leases, (until, rank.1));
                match returns {
                    Some(at) => due(&mut self.pending, Appointment { at, rank }),
                    None => timed(&mut self.doomed, (until, rank.1)),
                }
            }
            Shelf::Dead(at) => timed(&mut self.doomed, (at, rank.1)),
        }
    }

    pub fn live_leases(&self, now: Time) -> usize {
        self.leases.len() - self.leases.count_through(through(now))
    }

    pub fn heap_bytes(&self) -> usize {
        self.pending.heap_bytes() + self.doomed.heap_bytes() + self.leases.heap_bytes()
    }

    pub fn relocate_run(&mut self, mover: &mut impl Mover, run: usize) {
        self.pending.relocate_run(mover, run, |_, _| ());
        self.doomed.relocate_run(mover, run, |_, _| ());
        self.leases.relocate_run(mover, run, |_, _| ());
    }
}
