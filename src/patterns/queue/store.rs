//! A queue's jobs and indexes, and the three ways to change them that keep them in step.

use super::effect::{JobPhase, QueueSettings, Seq};
use super::groups::{Groups, ReadyJobs, rerank};
use super::ids::Ids;
use super::job::{Job, NameHash, ReadySince};
use super::repeats::Repeats;
use super::sequences::Sequences;
use super::timelines::{Filing, Shelf, Timelines};
use crate::patterns::lease::TokenId;
use crate::patterns::ratelimit::Log;
use crate::patterns::sorted::Sorted;

#[derive(Clone, Default)]
pub struct Queue {
    pub(super) jobs: Sorted<Job, ReadySince>,
    pub(super) ids: Ids,
    /// The ready jobs that have no group.
    pub(super) ready: ReadyJobs,
    pub(super) timelines: Timelines,
    pub(super) job_bytes: usize,
    pub(super) extras: Option<Box<QueueExtras>>,
}

/// What a queue has only once it needs it, so that a plain one pays neither time nor memory.
#[derive(Clone, Default)]
pub struct QueueExtras {
    pub groups: Groups,
    pub sequences: Sequences,
    pub repeats: Repeats,
    pub settings: QueueSettings,
    /// Empty unless there is a rate.
    pub deliveries: Log,
}

impl Queue {
    /// For a number that an index or a decision gave.
    pub fn job(&self, seq: Seq) -> &Job {
        self.jobs.get(seq).expect("an index names only jobs that the queue has")
    }

    pub(super) fn repeats(&self) -> Option<&Repeats> {
        self.extras.as_ref().map(|extras| &extras.repeats)
    }

    pub(super) fn insert(&mut self, mut job: Job) {
        let mut displaced = None;
        if job.tied().is_some() {
            displaced = self.extras.get_or_insert_default().sequences.join(&mut job);
        }
        if !job.given_id().is_empty() {
            self.ids.insert((NameHash::of(job.given_id()), job.seq));
        }
        let filing = Filing::of(&job);
        self.job_bytes += job.heap_bytes();
        self.jobs.insert(job);
        self.refile(None, Some(&filing));
        if let Some(seq) = displaced {
            self.change(seq, |job| job.set_held(true));
        }
    }

    pub(super) fn remove(&mut self, seq: Seq) -> Option<Job> {
        let job = self.jobs.remove(seq)?;
        if !job.given_id().is_empty() {
            self.ids.index_mut().remove((NameHash::of(job.given_id()), seq)).expect("a given id is indexed");
        }
        let filing = Filing::of(&job);
        self.job_bytes -= job.heap_bytes();
        if let Some((seat, extras)) = filing.sequence.zip(self.extras.as_mut()) {
            extras.sequences.leave(seat, seq);
        }
        self.refile(Some(&filing), None);
        Some(job)
    }

    /// Does nothing if there is no such job. To send a job to the end of its sequence, zero its ticket.
    pub(super) fn change(&mut self, seq: Seq, change: impl FnOnce(&mut Job)) {
        let filings = self.jobs.update(seq, |job| {
            let (before, other_bytes) = (Filing::of(job), self.job_bytes - job.heap_bytes());
            change(job);
            if job.tied().is_some() {
                settle_ties(job, &before, &mut self.extras.get_or_insert_default().sequences);
            }
            self.job_bytes = other_bytes + job.heap_bytes();
            (before, Filing::of(job))
        });
        if let Some((before, after)) = &filings {
            self.refile(Some(before), Some(after));
        }
    }

    #[inline(always)]
    fn refile(&mut self, before: Option<&Filing>, after: Option<&Filing>) {
        before.inspect(|filing| self.timelines.remove(filing));
        after.inspect(|filing| self.timelines.add(filing));
        match &mut self.extras {
            None => rerank(&mut self.ready, before.and_then(Filing::ready_rank), after.and_then(Filing::ready_rank)),
            Some(extras) => {
                extras.groups.refile(&mut self.ready, before, after);
                self.follow_sequence(before, after);
            }
        }
    }

    /// Does what follows for other jobs, and for a schedule, when a job joins or leaves a sequence.
    fn follow_sequence(&mut self, before: Option<&Filing>, after: Option<&Filing>) {
        let [old, new] = [before, after].map(|filing| filing.and_then(|filing| filing.sequence));
        let (Some((name, _)), Some(filing), Some(extras)) =
            (old.or(new).filter(|_| old != new), after.or(before), &mut self.extras)
        else {
            return;
        };
        let was_first = before.is_some_and(|before| old.is_some() && before.shelf != Shelf::Held);
        let freed = was_first.then(|| extras.sequences.first(name)).flatten();
        let mut outdated = None;
        if filing.is_run {
            extras.repeats.arm(name, &extras.sequences);
            if let Shelf::Dead(_) = filing.shelf {
                outdated = extras.repeats.bury(name, filing.rank.1);
            }
        }
        if let Some(seq) = freed {
            self.change(seq, |job| job.set_held(false));
        }
        if let Some(seq) = outdated.filter(|&seq| self.jobs.get(seq).is_some_and(|run| run.phase == JobPhase::Dead)) {
            self.remove(seq);
        }
    }
}

/// Makes a job's ties agree with a change to its progress.
fn settle_ties(job: &mut Job, before: &Filing, sequences: &mut Sequences) {
    // The run of the old payload is over, so its token must not finish the new one.
    if job.phase != JobPhase::Leased && job.tie().rerun.take().is_some() {
        job.token = TokenId::default();
    }
    if job.phase == JobPhase::Dead || job.tie().ticket == 0 {
        if let Some(seat) = before.sequence {
            sequences.leave(seat, job.seq);
        }
        sequences.join(job);
    }
}
