//! A job queue with priorities, leases, retries, dead letters, groups, sequences and schedules.
//!
//! `store` holds the jobs and keeps the indexes in step, and `apply` is all that changes it. `push`,
//! `pop`, `outcome`, `lookup` and `bounds` decide what each command does.

mod apply;
mod bounds;
mod describe;
mod effect;
mod groups;
mod ids;
mod job;
mod lookup;
mod outcome;
mod pop;
mod push;
mod repeats;
mod sequences;
mod store;
#[cfg(test)]
mod tests;
mod timelines;
mod timing;

pub use self::effect::{Effect, QueueSettings, Seqs, Timing};
use self::effect::{JobRecord, RepeatRecord, Ties};
use self::ids::Ids;
pub use self::job::{Job, JobState};
pub use self::pop::{CATCH_UP_STEPS, token_for};
pub use self::push::{JobOptions, Numbering, PushRefusal};
pub use self::repeats::MAX_SCHEDULE_ID;
use self::repeats::Repeat;
pub use self::store::Queue;
use self::store::QueueExtras;
pub use self::timing::{BadCron, MAX_CRON};
use super::state::{Expiry, Fields, Invalid, Leases, Loss, Mover, Profile, State, Waiters};
use super::time::Stamp;

/// A snapshot's effects end at this many jobs, or with the job that passes this many bytes.
const JOBS_PER_EFFECT: usize = 256;
const BYTES_PER_EFFECT: usize = 64 << 10;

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

    fn version(effect: &Effect<'_>) -> u8 {
        effect.version()
    }

    fn apply(&mut self, effect: &Effect<'_>) -> Result<(), Invalid> {
        self.perform(effect)
    }

    fn rebuild<E>(apply_all: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<Self, E> {
        let mut queue = Self { ids: Ids::Gathering(Vec::new()), ..Self::default() };
        apply_all(&mut queue)?;
        queue.ids.index_mut();
        Ok(queue)
    }

    fn snapshot(&self, emit: &mut dyn FnMut(&Effect<'_>)) {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for (done, job) in (1..).zip(self.jobs.iter()) {
            let (record, ties) = (job.record(), job.ties());
            bytes += [record.id, record.payload, ties.group, ties.sequence, ties.reason]
                .map(|text| text.len())
                .iter()
                .sum::<usize>();
            batch.push((record, ties));
            if batch.len() == JOBS_PER_EFFECT || bytes > BYTES_PER_EFFECT || done == self.jobs.len() {
                emit(&push_of(&batch));
                batch.clear();
                bytes = 0;
            }
        }
        let Some(extras) = &self.extras else { return };
        for &Repeat { ref template, ref timing, next, last_dead } in extras.repeats.all.iter() {
            let (template, group) = (template.record(), template.ties().group);
            emit(&Effect::Repeat(Box::new(RepeatRecord { template, group, timing: timing.clone(), next, last_dead })));
        }
        if extras.settings != QueueSettings::default() {
            emit(&Effect::Configure(extras.settings));
        }
        extras.deliveries.chunks().for_each(|entries| emit(&Effect::Delivered(entries)));
    }

    fn expiry(&self) -> Expiry {
        let is_set_up =
            |extras: &QueueExtras| extras.repeats.all.len() > 0 || extras.settings != QueueSettings::default();
        if self.jobs.len() > 0 || self.extras.as_deref().is_some_and(is_set_up) { Expiry::Never } else { Expiry::Empty }
    }

    fn describe(&self, now: Stamp) -> Fields<'_> {
        self.summary(now.time())
    }

    fn heap_bytes(&self) -> usize {
        let extras =
            self.extras.as_deref().map_or(0, |QueueExtras { groups, sequences, repeats, deliveries, .. }| {
                size_of::<QueueExtras>()
                    + groups.heap_bytes()
                    + sequences.0.heap_bytes()
                    + repeats.heap_bytes()
                    + deliveries.heap_bytes()
            });
        let indexes =
            self.ids.index().map_or(0, |ids| ids.heap_bytes()) + self.ready.heap_bytes() + self.timelines.heap_bytes();
        self.jobs.heap_bytes() + self.job_bytes + indexes + extras
    }

    fn allocations(&self) -> usize {
        1 + self.jobs.len()
            + self.extras.as_ref().map_or(0, |extras| extras.repeats.all.len() + extras.deliveries.pages())
    }

    fn relocate(&mut self, mover: &mut impl Mover, from: usize) -> Option<usize> {
        self.extras = self.extras.take().map(|extras| mover.boxed(extras));
        // No index of jobs is longer than the jobs themselves.
        let other_runs =
            self.extras.as_ref().map_or(0, |extras| extras.repeats.all.runs().max(extras.deliveries.pages()));
        mover.in_steps(from..self.jobs.runs().max(other_runs), |mover, run| {
            self.jobs.relocate_run(mover, run, |mover, job| job.relocate(mover));
            self.ids.index_mut().relocate_run(mover, run, |_, _| ());
            self.ready.relocate_run(mover, run, |_, _| ());
            self.timelines.relocate_run(mover, run);
            if let Some(extras) = &mut self.extras {
                extras.groups.relocate_run(mover, run);
                extras.sequences.0.relocate_run(mover, run, |_, _| ());
                extras.repeats.relocate_run(mover, run);
                extras.deliveries.relocate_page(mover, run);
            }
        })
    }
}

/// The effect with the lowest version that appends `jobs`.
fn push_of<'a>(jobs: &[(JobRecord<'a>, Ties<'a>)]) -> Effect<'a> {
    if jobs.iter().all(|(_, ties)| *ties == Ties::default()) {
        Effect::Push(jobs.iter().map(|&(record, _)| record).collect())
    } else {
        Effect::PushTied { jobs: jobs.to_vec(), replaces: None }
    }
}
