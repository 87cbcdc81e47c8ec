//! A priority queue with leases, retries and dead letters: its jobs, and the effects on them.

mod decide;
mod job;
mod schedule;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use self::decide::{Push, Refusal, token_for};
pub use self::job::Job;
use self::job::{Place, Progress, Seq, Stored};
use self::schedule::Schedule;
use super::lease::TokenId;
use super::sorted::Sorted;
use super::state::{Expiry, Field, Fields, Invalid, Leases, Loss, Mover, Profile, State, Waiters, require};
use super::time::Stamp;
use super::untyped::Millis;

/// A snapshot's effects end at this many jobs, or with the job that passes this many bytes.
const JOBS_PER_EFFECT: usize = 256;
const BYTES_PER_EFFECT: usize = 64 << 10;

pub type Seqs = SmallVec<[Seq; 2]>;

#[derive(Clone, Default)]
pub struct Queue {
    jobs: Sorted<Job>,
    schedule: Schedule,
    /// The jobs that were given ids, by the id's hash.
    ids: Sorted<(u64, Seq)>,
    data_bytes: usize,
}

/// An effect skips any job that it names and the queue lacks.
#[derive(Serialize, Deserialize)]
pub enum Effect<'a> {
    /// Appends jobs in rising order of number.
    Push(#[serde(borrow)] SmallVec<[Stored<'a>; 1]>),
    /// Marks the `due` jobs ready, and hands out the `taken` ones.
    Pop {
        due: Seqs,
        until: Millis,
        taken: SmallVec<[(Seq, TokenId); 1]>,
    },
    Move {
        seq: Seq,
        place: Place,
        at: Millis,
    },
    /// Makes jobs ready with all their tries.
    Retry(Seqs),
    Remove(Seqs),
}

/// Keyed at random, so that nobody can choose ids that collide. Never stored.
fn id_hash(id: &[u8]) -> u64 {
    static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    KEYS.hash_one(id)
}

impl Queue {
    pub fn job(&self, seq: Seq) -> Option<&Job> {
        self.jobs.get(seq)
    }

    fn append(&mut self, jobs: &[Stored<'_>]) -> Result<(), Invalid> {
        let mut last = self.jobs.last().map(|job| job.seq);
        for job in jobs {
            job.check()?;
            require(last.replace(job.seq) < Some(job.seq), "its jobs are out of order")?;
        }
        for job in jobs.iter().map(Job::new) {
            if !job.given_id().is_empty() {
                self.ids.insert((id_hash(job.given_id()), job.seq));
            }
            self.data_bytes += job.data.len();
            self.schedule.add(&job);
            self.jobs.insert(job);
        }
        Ok(())
    }

    fn update(&mut self, seq: Seq, change: impl FnOnce(Progress) -> Progress) {
        if let Some(job) = self.jobs.get_mut(seq) {
            self.schedule.remove(job);
            job.set_progress(change(job.progress()));
            self.schedule.add(job);
        }
    }

    fn remove(&mut self, seq: Seq) {
        let Some(job) = self.jobs.remove(seq) else { return };
        if !job.given_id().is_empty() {
            self.ids.remove((id_hash(job.given_id()), seq));
        }
        self.data_bytes -= job.data.len();
        self.schedule.remove(&job);
    }
}

impl State for Queue {
    const PROFILE: Profile = Profile {
        number: 5,
        type_name: c"pat-queue",
        name: "queue",
        loss: Loss::BreaksPromise,
        waiters: Waiters::OutlastTheKey,
    };
    const LEASES: Option<Leases<Self>> =
        Some(Leases { deadline: Self::deadline, extend: Self::extend, release: Self::release });
    type Effect<'a> = Effect<'a>;

    fn version(_: &Effect<'_>) -> u8 {
        1
    }

    fn apply(&mut self, effect: &Effect<'_>) -> Result<(), Invalid> {
        let ready = |job| Progress { place: Place::Ready, at: 0, ..job };
        match effect {
            Effect::Push(jobs) => self.append(jobs)?,
            &Effect::Pop { ref due, until, ref taken } => {
                due.iter().for_each(|&seq| self.update(seq, ready));
                for &(seq, token) in taken {
                    self.update(seq, |job| Progress {
                        place: Place::Leased,
                        at: until,
                        attempts: job.attempts.saturating_add(1),
                        token,
                    });
                }
            }
            &Effect::Move { seq, place, at } => self.update(seq, |job| Progress { place, at, ..job }),
            Effect::Retry(seqs) => {
                seqs.iter().for_each(|&seq| self.update(seq, |job| Progress { attempts: 0, ..ready(job) }))
            }
            Effect::Remove(seqs) => seqs.iter().for_each(|&seq| self.remove(seq)),
        }
        Ok(())
    }

    fn snapshot(&self, emit: &mut dyn FnMut(&Effect<'_>)) {
        let (mut batch, mut bytes) = (SmallVec::new(), 0);
        for (done, job) in (1..).zip(self.jobs.iter()) {
            batch.push(job.stored());
            bytes += job.data.len();
            if batch.len() == JOBS_PER_EFFECT || bytes > BYTES_PER_EFFECT || done == self.jobs.len() {
                emit(&Effect::Push(std::mem::take(&mut batch)));
                bytes = 0;
            }
        }
    }

    fn expiry(&self) -> Expiry {
        if self.jobs.len() == 0 { Expiry::Empty } else { Expiry::Never }
    }

    fn describe(&self, now: Stamp) -> Fields<'_> {
        let census = self.schedule.census(now.time().0);
        let counts =
            [("ready", census.ready), ("delayed", census.delayed), ("leased", census.leased), ("dead", census.dead)];
        counts.map(|(name, count)| (name, Field::Number(count as u64))).into()
    }

    fn heap_bytes(&self) -> usize {
        self.jobs.heap_bytes() + self.schedule.heap_bytes() + self.ids.heap_bytes() + self.data_bytes
    }

    fn allocations(&self) -> usize {
        1 + self.jobs.len()
    }

    fn relocate(&mut self, mover: &mut impl Mover, from: usize) -> Option<usize> {
        let runs = self.jobs.runs().max(self.schedule.runs()).max(self.ids.runs());
        mover.in_steps(from..runs, |mover, run| {
            self.jobs.relocate_run(mover, run, |mover, job| mover.bytes(&mut job.data));
            self.ids.relocate_run(mover, run, |_, _| ());
            self.schedule.relocate_run(mover, run);
        })
    }
}
