//! What each effect does. All that can refuse one is checked before anything changes.

use serde_bytes::Bytes;

use super::effect::{Delivery, Effect, JobPhase, JobProgress, JobRecord, Move, RepeatRecord, Seq, Tick, Ties};
use super::job::Job;
use super::repeats::{MAX_SCHEDULE_ID, Repeat};
use super::store::{Queue, QueueExtras};
use crate::patterns::ratelimit::Log;
use crate::patterns::sorted::Keyed;
use crate::patterns::state::{Invalid, require};
use crate::patterns::time::{MAX_INTEGER, Time};

impl Queue {
    pub(super) fn perform(&mut self, effect: &Effect<'_>) -> Result<(), Invalid> {
        match effect {
            Effect::Push(jobs) => {
                jobs.iter().try_for_each(JobRecord::check)?;
                self.check_order(jobs.iter().map(|job| job.seq))?;
                jobs.iter().for_each(|job| self.insert(Job::new(job, None)));
            }
            Effect::PushTied { jobs, replaces } => {
                jobs.iter().try_for_each(|(job, ties)| job.check().and(ties.check()))?;
                self.check_order(jobs.iter().map(|(job, _)| job.seq))?;
                replaces.inspect(|&dead| _ = self.remove(dead));
                jobs.iter().for_each(|(job, ties)| self.insert(Job::new(job, Some(ties))));
            }
            Effect::Pop(delivery) => self.deliver(delivery),
            &Effect::MeteredPop(ref delivery, now) => {
                self.metered()?.count_deliveries(delivery.taken.len() as u64, now)?;
                self.deliver(delivery);
            }
            Effect::Move(one) => self.shift(one),
            Effect::MoveAll(moves) => moves.iter().for_each(|one| self.shift(one)),
            Effect::Retry(seqs) => seqs.iter().for_each(|&seq| {
                self.change(seq, |job| {
                    (job.phase, job.at, job.attempts) = (JobPhase::Ready, Time::ZERO, 0);
                    rejoin(job);
                });
            }),
            Effect::Remove(seqs) => seqs.iter().for_each(|&seq| {
                if let (None, Some(extras)) = (self.remove(seq), &mut self.extras) {
                    extras.repeats.remove(seq);
                }
            }),
            &Effect::Finish(ref seqs, now) => {
                seqs.iter().for_each(|&seq| match self.jobs.get(seq).and_then(Job::rerun) {
                    Some(rerun) => self.shift(&Move::waiting(seq, rerun.max(now), now)),
                    None => _ = self.remove(seq),
                })
            }
            &Effect::Amend { seq, priority, progress, rejoins, reason } => {
                Ties { reason: reason.unwrap_or_default(), ..Ties::default() }.check()?;
                self.change(seq, |job| {
                    job.priority = priority;
                    job.set_progress(progress);
                    reason.inspect(|reason| job.tie().reason = reason[..].into());
                    if rejoins {
                        rejoin(job);
                    }
                });
            }
            &Effect::Replace { job: ref record, rerun } => {
                record.check()?;
                self.change(record.seq, |job| {
                    job.replace(record);
                    if rerun != job.rerun() {
                        job.tie().rerun = rerun;
                    }
                });
            }
            Effect::Repeat(record) => {
                let RepeatRecord { ref template, group, ref timing, next, last_dead } = **record;
                let ties = Ties { group, ..Ties::default() };
                template.check().and(ties.check())?;
                require(template.id.len() <= MAX_SCHEDULE_ID, "a schedule's id is too long")?;
                let repeat =
                    Repeat { template: Job::new(template, Some(&ties)), timing: timing.clone(), next, last_dead };
                let namesake = self.repeats().and_then(|repeats| repeats.named(repeat.name()));
                require(namesake.is_none_or(|other| other.key() == template.seq), "two schedules have one id")?;
                let extras = self.extras.get_or_insert_default();
                extras.repeats.remove(template.seq);
                extras.repeats.insert(repeat, &extras.sequences);
            }
            Effect::Ticks(ticks) => {
                self.check_order(ticks.iter().filter_map(|tick| tick.run))?;
                ticks.iter().for_each(|tick| _ = self.tick(tick));
            }
            &Effect::Configure(settings) => {
                let extras = self.extras.get_or_insert_default();
                extras.settings = settings;
                if settings.rate_limit == 0 {
                    extras.deliveries = Log::default();
                }
            }
            Effect::Delivered(entries) => self.metered()?.deliveries.append(entries)?,
        }
        Ok(())
    }

    fn check_order(&self, mut new: impl Iterator<Item = Seq>) -> Result<(), Invalid> {
        let mut last = self.jobs.last().map(|job| job.seq);
        require(new.all(|seq| seq <= MAX_INTEGER && last.replace(seq) < Some(seq)), "its jobs are out of order")
    }

    fn metered(&mut self) -> Result<&mut QueueExtras, Invalid> {
        self.extras.as_deref_mut().filter(|extras| extras.settings.rate_limit > 0).ok_or(Invalid("it has no rate"))
    }

    fn shift(&mut self, &Move { seq, phase, at }: &Move) {
        self.change(seq, |job| (job.phase, job.at) = (phase, at));
    }

    fn deliver(&mut self, &Delivery { ref due, until, ref taken }: &Delivery) {
        for &seq in due {
            self.change(seq, |job| {
                let since = if job.phase == JobPhase::Leased { job.return_time(job.at) } else { job.at };
                (job.phase, job.at) = (JobPhase::Ready, since);
            });
        }
        for &(seq, token) in taken {
            self.change(seq, |job| {
                let attempts = job.attempts.saturating_add(1);
                job.set_progress(JobProgress { phase: JobPhase::Leased, at: until, attempts, token });
                if let Some(tied) = job.tied_mut() {
                    tied.rerun = None;
                }
            });
        }
    }

    fn tick(&mut self, tick: &Tick) -> Option<()> {
        let extras = self.extras.as_mut()?;
        let repeat = extras.repeats.remove(tick.repeat)?;
        let run = tick.run.map(|seq| {
            let (id, progress) = (repeat.run_id(), JobProgress::new(JobPhase::Ready, repeat.next));
            let record = JobRecord { seq, id: Bytes::new(&id), progress, ..repeat.template.record() };
            Job::new(&record, Some(&Ties { is_run: true, ..repeat.template.ties() }))
        });
        extras.repeats.insert(Repeat { next: tick.next, ..repeat }, &extras.sequences);
        self.insert(run?);
        Some(())
    }
}

fn rejoin(job: &mut Job) {
    if let Some(tied) = job.tied_mut() {
        tied.ticket = 0;
    }
}
