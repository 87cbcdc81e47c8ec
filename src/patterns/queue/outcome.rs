//! How a run goes on or ends: extended, acknowledged or released.

use serde_bytes::Bytes;

use super::effect::{Effect, JobPhase, JobProgress, Move, Seq, Seqs};
use super::job::Job;
use super::pop::number_in;
use super::store::Queue;
use crate::patterns::lease::{Release, TokenId};
use crate::patterns::time::{Span, Time};

impl Queue {
    /// The job that was last handed out with `token`.
    fn job_of(&self, token: &[u8]) -> Option<&Job> {
        self.jobs.get(number_in(token)?).filter(|job| job.token == TokenId::of(token))
    }

    fn leased_job(&self, token: &[u8], now: Time) -> Option<&Job> {
        self.job_of(token).filter(|job| job.phase == JobPhase::Leased && now < job.at)
    }

    /// How many jobs `tokens` finish, unless that is none.
    pub fn acknowledge<'a>(&self, tokens: impl Iterator<Item = &'a [u8]>, now: Time) -> Option<(usize, Effect<'a>)> {
        let mut any_rerun = false;
        let jobs = tokens.filter_map(|token| self.job_of(token)).inspect(|job| any_rerun |= job.rerun().is_some());
        let seqs = distinct(jobs.map(|job| job.seq))?;
        Some((seqs.len(), if any_rerun { Effect::Finish(seqs, now) } else { Effect::Remove(seqs) }))
    }

    pub(super) fn deadline(&self, token: &[u8], now: Time) -> Option<Time> {
        self.leased_job(token, now).map(|job| job.at)
    }

    pub(super) fn extend<'a>(&self, token: &'a [u8], now: Time, until: Time) -> Option<Effect<'a>> {
        Some(Effect::Move(Move { seq: self.leased_job(token, now)?.seq, phase: JobPhase::Leased, at: until }))
    }

    pub fn release<'a>(&self, token: &[u8], how: &Release<'a>, now: Time) -> Option<Effect<'a>> {
        let job = self.leased_job(token, now)?;
        let moved = match job.rerun() {
            // The verdict is on the old payload, so only a pause carries over to the new one.
            Some(_) => self.after_failure(job, now, how.retry_after),
            None if how.untried => {
                Move::waiting(job.seq, self.return_time(job, now, how.retry_after.unwrap_or_default()), now)
            }
            None if how.is_final => Move { seq: job.seq, phase: JobPhase::Dead, at: now },
            None => self.after_failure(job, now, how.retry_after),
        };
        let reason = how.reason.filter(|reason| !reason.is_empty()).map(Bytes::new);
        if !how.untried && reason.is_none() {
            return Some(Effect::Move(moved));
        }
        let attempts = job.attempts.saturating_sub(how.untried.into());
        let progress = JobProgress { phase: moved.phase, at: moved.at, attempts, token: job.token };
        Some(Effect::Amend { seq: job.seq, priority: job.priority, progress, rejoins: false, reason })
    }

    /// Where a job goes if its attempt fails at `end`. A `pause` stands in for its backoff.
    pub(super) fn after_failure(&self, job: &Job, end: Time, pause: Option<Span>) -> Move {
        if job.is_out_of_tries() {
            return Move { seq: job.seq, phase: JobPhase::Dead, at: end };
        }
        let pause = pause.unwrap_or_else(|| job.return_time(end).since(end));
        Move { seq: job.seq, phase: JobPhase::Delayed, at: self.return_time(job, end, pause) }
    }

    /// A schedule's run waits no longer than the next tick, since it holds back all later runs.
    fn return_time(&self, job: &Job, end: Time, pause: Span) -> Time {
        let due = (end + pause).max(job.rerun().unwrap_or_default());
        let schedule = job.tied().filter(|tied| tied.is_run).and_then(|tied| self.repeats()?.named(tied.sequence?));
        schedule.map_or(due, |repeat| due.min(repeat.tick_after(end)))
    }
}

/// Each number once, unless there is none.
pub(super) fn distinct(seqs: impl Iterator<Item = Seq>) -> Option<Seqs> {
    let mut seqs: Seqs = seqs.collect();
    seqs.sort_unstable();
    seqs.dedup();
    (!seqs.is_empty()).then_some(seqs)
}
