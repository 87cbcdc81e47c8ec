//! The indexes that order a queue's jobs by rank and by time.

use super::job::{Job, Place, Rank, Seq};
use crate::patterns::sorted::Sorted;
use crate::patterns::state::Mover;
use crate::patterns::untyped::Millis;

type Timeline = Sorted<(Millis, Seq)>;

/// Every job is in exactly one of `ready`, `pending` and `doomed`.
#[derive(Clone, Default)]
pub struct Schedule {
    pub ready: Sorted<Rank>,
    /// Jobs that will become ready, by when. A leased job counts as failing.
    pub pending: Timeline,
    /// Jobs on or past their last try, by when they die.
    pub doomed: Timeline,
    /// The leased jobs in `pending`, by deadline. Only counted.
    leased: Timeline,
}

#[derive(Debug, Default, PartialEq)]
pub struct Census {
    pub ready: usize,
    pub delayed: usize,
    pub leased: usize,
    pub dead: usize,
}

impl Schedule {
    pub fn add(&mut self, job: &Job) {
        self.visit(job, Sorted::insert, Sorted::insert);
    }

    pub fn remove(&mut self, job: &Job) {
        self.visit(job, |ready, rank| _ = ready.remove(rank), |line, entry| _ = line.remove(entry));
    }

    /// Calls one of the functions for each index that `job` belongs in.
    fn visit(
        &mut self,
        job: &Job,
        ranked: impl Fn(&mut Sorted<Rank>, Rank),
        timed: impl Fn(&mut Timeline, (Millis, Seq)),
    ) {
        let progress = job.progress();
        let entry = (progress.at, job.seq);
        match progress.place {
            Place::Ready => ranked(&mut self.ready, job.rank()),
            Place::Delayed => timed(&mut self.pending, entry),
            Place::Leased if !job.is_out_of_tries() => {
                timed(&mut self.pending, (job.return_time(progress.at), job.seq));
                timed(&mut self.leased, entry);
            }
            Place::Leased | Place::Dead => timed(&mut self.doomed, entry),
        }
    }

    pub fn census(&self, now: Millis) -> Census {
        let passed = |line: &Timeline| line.count_through((now, Seq::MAX));
        let (due, dead) = (passed(&self.pending), passed(&self.doomed));
        let leased = self.leased.len() - passed(&self.leased);
        Census {
            ready: self.ready.len() + due,
            delayed: self.pending.len() - due - leased,
            leased: leased + self.doomed.len() - dead,
            dead,
        }
    }

    pub fn heap_bytes(&self) -> usize {
        self.ready.heap_bytes() + self.pending.heap_bytes() + self.doomed.heap_bytes() + self.leased.heap_bytes()
    }

    pub fn runs(&self) -> usize {
        self.ready.runs().max(self.pending.runs()).max(self.doomed.runs()).max(self.leased.runs())
    }

    pub fn relocate_run(&mut self, mover: &mut impl Mover, run: usize) {
        self.ready.relocate_run(mover, run, |_, _| ());
        for line in [&mut self.pending, &mut self.doomed, &mut self.leased] {
            line.relocate_run(mover, run, |_, _| ());
        }
    }
}

/// The jobs of `line` whose time has come, earliest first.
pub fn passed(line: &Timeline, now: Millis) -> impl Iterator<Item = Seq> {
    line.iter().take_while(move |&&(at, _)| at <= now).map(|&(_, seq)| seq)
}
