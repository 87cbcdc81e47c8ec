//! Handing out jobs. A queue has no timers, so a pop first catches up with the clock, in bounded steps.

use smallvec::SmallVec;

use super::effect::{Delivery, Effect, JobPhase, Seq, Seqs, Tick};
use super::groups::Groups;
use super::job::JobRank;
use super::push::Numbering;
use super::store::Queue;
use super::timelines::{Agenda, passed, through};
use crate::patterns::lease::Token;
use crate::patterns::time::Time;

/// How many due jobs one pop marks ready, unless it takes more than that. They are the most urgent
/// ones, so priority is exact however many are left.
pub(super) const DUE_PER_POP: usize = 256;
pub(super) const LAPSES_PER_POP: usize = 128;
/// A tick can cost a search through a calendar.
pub(super) const TICKS_PER_POP: usize = 32;

/// Lapsed leases, ticks and due jobs, in that order, since each can give work to the next.
pub const CATCH_UP_STEPS: u32 = 3;

pub struct Taking {
    /// The jobs to hand out, in order.
    pub jobs: Seqs,
    /// The others that were found due.
    due: Seqs,
    metered_at: Option<Time>,
}

impl Taking {
    /// `tokens` has one for each job.
    pub fn effect<'a>(&mut self, tokens: &[Token], until: Time) -> Effect<'a> {
        let taken = self.jobs.iter().zip(tokens).map(|(&seq, token)| (seq, token.id())).collect();
        let delivery = Delivery { due: std::mem::take(&mut self.due), until, taken };
        match self.metered_at {
            None => Effect::Pop(delivery),
            Some(now) => Effect::MeteredPop(delivery, now),
        }
    }
}

/// A job's token carries its number, so that no index of tokens is needed.
pub fn token_for(seq: Seq, secret: u64) -> Token {
    Token::new(u128::from(secret) << 64 | u128::from(seq))
}

/// The number in a job's token. Other text gives any number, and then fails to match that job's token.
pub(super) fn number_in(token: &[u8]) -> Option<Seq> {
    let digit = |hex: &u8| Seq::from((hex & 0xf) + 9 * (hex >> 6));
    Some(token.last_chunk::<16>()?.iter().fold(0, |number, hex| number << 4 | digit(hex)))
}

impl Queue {
    /// Whether a pop should make the steps of [`Queue::catch_up`] before it takes jobs.
    #[inline]
    pub fn is_behind(&self, now: Time) -> bool {
        let has_work = self.has_lapses(now)
            || self.repeats().is_some_and(|repeats| is_due(&repeats.ticks, now))
            || (self.groups().is_some() && is_due(&self.timelines.pending, now));
        has_work && self.allowance(1, now).is_ok()
    }

    pub fn catch_up<'a>(&self, step: u32, count: usize, numbers: &mut Numbering) -> Option<Effect<'a>> {
        match step {
            0 => self.lapses(numbers.now.time()),
            1 => self.ticks(numbers),
            // Only ready jobs take turns. Without groups, the due ones can go out directly.
            _ => self.groups().and_then(|_| self.promotion(count, numbers.now.time())),
        }
    }

    /// Up to `count` jobs. If there is none, when to ask again, unless only a write can change that.
    pub fn take(&self, count: usize, now: Time) -> Result<Taking, Option<Time>> {
        let (count, settings) = (self.allowance(count, now)?, self.settings());
        let (jobs, due) = match self.groups() {
            Some(groups) => {
                let bound = Some(settings.group_concurrency).filter(|&bound| bound > 0).unwrap_or(u64::MAX);
                (groups.deal(&self.ready, count, bound), Seqs::new())
            }
            None => self.best_jobs(count, now),
        };
        if jobs.is_empty() {
            return Err(self.next_event());
        }
        Ok(Taking { jobs, due, metered_at: (settings.rate_limit > 0).then_some(now) })
    }

    fn groups(&self) -> Option<&Groups> {
        self.extras.as_ref().map(|extras| &extras.groups).filter(|groups| groups.len() > 0)
    }

    fn has_lapses(&self, now: Time) -> bool {
        self.timelines.leases.first().is_some_and(|&(until, _)| until <= now)
    }

    /// Records the end of leases that have run out, which frees their groups, sequences and schedules.
    fn lapses<'a>(&self, now: Time) -> Option<Effect<'a>> {
        let jobs = passed(&self.timelines.leases, now).map(|seq| self.job(seq));
        let mut moves = jobs.map(|job| self.after_failure(job, job.at, None));
        // A plain queue needs this only to count failures, and keeps to version 1 of the format.
        match self.extras {
            None => moves.next().map(Effect::Move),
            Some(_) => self.has_lapses(now).then(|| Effect::MoveAll(moves.take(LAPSES_PER_POP).collect())),
        }
    }

    fn ticks<'a>(&self, numbers: &mut Numbering) -> Option<Effect<'a>> {
        let now = numbers.now.time();
        let repeats = self.repeats().filter(|repeats| is_due(&repeats.ticks, now))?;
        let ticks = repeats.ticks.best_through(through(now), TICKS_PER_POP).into_iter().map(|tick| {
            let repeat = repeats.all.get(tick.rank.1).expect("a tick belongs to a schedule");
            // A job that already has the run's id stands in for it.
            let run = self.find(&repeat.run_id()).is_none().then(|| self.next_number(numbers).ok()).flatten();
            Tick { repeat: tick.rank.1, run, next: repeat.tick_after(now) }
        });
        Some(Effect::Ticks(ticks.collect()))
    }

    fn promotion<'a>(&self, count: usize, now: Time) -> Option<Effect<'a>> {
        let due: Seqs = self.due_jobs(count, now).iter().map(|&(_, seq)| seq).collect();
        (!due.is_empty()).then(|| Effect::Pop(Delivery { due, until: now, taken: SmallVec::new() }))
    }

    fn due_jobs(&self, count: usize, now: Time) -> Vec<JobRank> {
        let pending = &self.timelines.pending;
        if !is_due(pending, now) {
            return Vec::new();
        }
        let mut due: Vec<_> =
            pending.best_through(through(now), count.max(DUE_PER_POP)).iter().map(|job| job.rank).collect();
        due.sort_unstable();
        due
    }

    /// The best `count` of the ready and due jobs, and the due ones that this leaves.
    fn best_jobs(&self, count: usize, now: Time) -> (Seqs, Seqs) {
        let mut due = self.due_jobs(count, now).into_iter().peekable();
        let mut ready = self.ready.iter().copied().peekable();
        let best = std::iter::from_fn(|| match ready.peek() {
            Some(first) => due.next_if(|due| due < first).or_else(|| ready.next()),
            None => due.next(),
        });
        (best.take(count).map(|(_, seq)| seq).collect(), due.map(|(_, seq)| seq).collect())
    }

    fn next_event(&self) -> Option<Time> {
        let tick = self.repeats().and_then(|repeats| repeats.ticks.first());
        let due = self.timelines.pending.first().into_iter().chain(tick).map(|appointment| appointment.at);
        due.chain(self.timelines.leases.first().map(|&(until, _)| until)).min()
    }

    /// How many leases that had run out a pop's or a `QUEUEDEAD`'s `effect` is the first to record.
    pub fn lapses_in(&self, effect: &Effect<'_>, now: Time) -> usize {
        if !self.has_lapses(now) {
            return 0;
        }
        let lapsed = |seq: &Seq| self.job(*seq).phase == JobPhase::Leased;
        match effect {
            Effect::Move(_) => 1,
            Effect::MoveAll(moves) => moves.len(),
            Effect::Pop(delivery) | Effect::MeteredPop(delivery, _) => {
                delivery.due.iter().copied().chain(delivery.taken.iter().map(|&(seq, _)| seq)).filter(lapsed).count()
            }
            Effect::Retry(seqs) | Effect::Remove(seqs) => seqs.iter().copied().filter(lapsed).count(),
            _ => 0,
        }
    }
}

fn is_due(agenda: &Agenda, now: Time) -> bool {
    agenda.first().is_some_and(|first| first.at <= now)
}
