//! Jobs by id and by state: finding, listing, editing and cancelling.

use super::effect::{Effect, JobProgress, Move, Seq, Seqs};
use super::job::{Job, JobState, NameHash};
use super::outcome::distinct;
use super::repeats::Repeat;
use super::store::Queue;
use super::timelines::passed;
use crate::patterns::time::{Span, Time};

/// How many jobs one page of a list looks at.
pub(super) const SCANNED_PER_PAGE: usize = 10_000;

/// Some items in order of push, and the number to go on from if there may be more.
pub type ListedPage<'a, T> = (Vec<&'a T>, Option<Seq>);

impl Queue {
    pub(super) fn with_given_id(&self, id: &[u8]) -> Option<&Job> {
        let (ids, hash) = (self.ids.index()?, NameHash::of(id));
        let alike = ids.iter_from((hash, 0)).take_while(|&&(other, _)| other == hash);
        alike.map(|&(_, seq)| self.job(seq)).find(|job| job.given_id() == id)
    }

    pub fn find(&self, id: &[u8]) -> Option<&Job> {
        id.first()?;
        let numbered = str::from_utf8(id).ok().and_then(|id| self.jobs.get(id.parse().ok()?));
        numbered.filter(|job| job.id(&mut itoa::Buffer::new()) == id).or_else(|| self.with_given_id(id))
    }

    pub fn list(&self, state: JobState, from: Seq, count: usize, now: Time) -> ListedPage<'_, Job> {
        let mut jobs = self.jobs.iter_from(from);
        let page = jobs.by_ref().take(SCANNED_PER_PAGE).filter(|job| job.state(now).0 == state).take(count).collect();
        (page, jobs.next().map(|job| job.seq))
    }

    pub fn list_repeats(&self, from: Seq, count: usize) -> ListedPage<'_, Repeat> {
        let mut repeats = self.repeats().into_iter().flat_map(|repeats| repeats.all.iter_from(from));
        (repeats.by_ref().take(count).collect(), repeats.next().map(|repeat| repeat.template.seq))
    }

    /// Dead letters, in the order in which they died.
    pub fn dead(&self, count: usize, now: Time) -> Seqs {
        passed(&self.timelines.doomed, now).take(count).collect()
    }

    fn unleased(&self, id: &[u8], now: Time) -> Option<&Job> {
        self.find(id).filter(|job| job.state(now).0 != JobState::Leased)
    }

    /// `None` if the job is missing or leased, and then an effect if anything changes.
    pub fn edit<'a>(
        &self,
        id: &[u8],
        delay: Option<Span>,
        priority: Option<i64>,
        now: Time,
    ) -> Option<Option<Effect<'a>>> {
        let job = self.unleased(id, now)?;
        let (state, priority, mut progress) = (job.state(now).0, priority.unwrap_or(job.priority), job.progress());
        let rejoins = delay.is_some() && state == JobState::Dead;
        if let Some(delay) = delay.filter(|&delay| delay > Span::ZERO || state != JobState::Ready) {
            let Move { phase, at, .. } = Move::waiting(job.seq, now + delay, now);
            progress = JobProgress { phase, at, attempts: if rejoins { 0 } else { job.attempts }, ..progress };
        }
        let is_same = priority == job.priority && progress == job.progress();
        Some((!is_same).then_some(Effect::Amend { seq: job.seq, priority, progress, rejoins, reason: None }))
    }

    /// The jobs and schedules that `ids` remove, unless there are none.
    pub fn cancelled<'a>(&self, ids: impl Iterator<Item = &'a [u8]>, now: Time) -> Option<Seqs> {
        let schedule = |id| Some(&self.repeats()?.with_id(id)?.template);
        distinct(ids.flat_map(|id| [self.unleased(id, now), schedule(id)]).flatten().map(|job| job.seq))
    }
}
