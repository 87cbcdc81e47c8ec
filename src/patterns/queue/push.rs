//! Adding jobs and schedules.

use serde_bytes::Bytes;

use super::effect::{Effect, JobPhase, JobProgress, JobRecord, Move, RepeatRecord, Seq, Seqs, Ties, Timing};
use super::job::{Job, JobState};
use super::store::Queue;
use crate::patterns::time::{SECOND, Span, Stamp, Time};

/// Each text is empty if there is none.
#[derive(Clone, Copy, Debug)]
pub struct JobOptions<'a> {
    pub id: &'a [u8],
    pub priority: i64,
    pub delay: Option<Span>,
    pub tries: u32,
    pub backoff: Span,
    pub max_len: u64,
    pub group: &'a [u8],
    pub sequence: &'a [u8],
    pub replace: bool,
}

impl<'a> JobOptions<'a> {
    pub const DEFAULT: Self = Self {
        id: &[],
        priority: 0,
        delay: None,
        tries: 20,
        backoff: SECOND,
        max_len: 1_000_000,
        group: &[],
        sequence: &[],
        replace: false,
    };

    fn record(&self, seq: Seq, payload: &'a [u8], progress: JobProgress) -> JobRecord<'a> {
        let &Self { priority, tries, backoff, .. } = self;
        JobRecord { seq, priority, tries, backoff, progress, id: Bytes::new(self.id), payload: Bytes::new(payload) }
    }
}

#[derive(Debug, PartialEq)]
pub enum PushRefusal {
    Duplicate,
    Full,
    /// `REPLACE` named another group or sequence than the job's.
    OtherTies,
    NoNumbersLeft,
}

/// Gives out the numbers of new jobs.
pub struct Numbering {
    /// The last number that this server gave out, so that ids don't repeat after a queue has emptied.
    pub highest: Seq,
    pub now: Stamp,
}

impl Queue {
    /// Skips any number that a job has as its given id.
    pub(super) fn next_number(&self, numbers: &mut Numbering) -> Result<Seq, PushRefusal> {
        let last_schedule = self.repeats().and_then(|repeats| repeats.all.last()).map(|repeat| &repeat.template);
        let mut seq =
            self.jobs.last().into_iter().chain(last_schedule).fold(numbers.highest, |seq, job| seq.max(job.seq));
        loop {
            seq = numbers.now.serial_after(seq).ok_or(PushRefusal::NoNumbersLeft)?;
            if self.ids.index().is_none() || self.with_given_id(itoa::Buffer::new().format(seq).as_bytes()).is_none() {
                numbers.highest = seq;
                return Ok(seq);
            }
        }
    }

    /// Adds all the payloads or none, and returns the new jobs' numbers. With an id there is only one
    /// payload, and a replacement has no number.
    pub fn push<'a>(
        &self,
        payloads: impl ExactSizeIterator<Item = &'a [u8]>,
        options: &JobOptions<'a>,
        numbers: &mut Numbering,
    ) -> Result<(Seqs, Option<Effect<'a>>), PushRefusal> {
        let (now, count, mut payloads) = (numbers.now.time(), payloads.len(), payloads);
        let replaces = match self.find(options.id) {
            None => None,
            Some(job) if job.state(now).0 == JobState::Dead => Some(job.seq),
            Some(job) if options.replace => {
                return Ok((Seqs::new(), replacement(job, payloads.next().unwrap_or_default(), options, now)?));
            }
            Some(_) => return Err(PushRefusal::Duplicate),
        };
        if replaces.is_none() && (self.jobs.len() + count) as u64 > options.max_len {
            return Err(PushRefusal::Full);
        }
        let mut seqs = Seqs::with_capacity(count);
        for _ in 0..count {
            seqs.push(self.next_number(numbers)?);
        }
        let progress = match options.delay {
            Some(delay) if delay > Span::ZERO => JobProgress::new(JobPhase::Delayed, now + delay),
            // A number that has run ahead of the clock doesn't tell since when its job is ready.
            _ if Stamp(numbers.highest).time() > now => JobProgress::new(JobPhase::Ready, now),
            _ => JobProgress::new(JobPhase::Ready, Time::ZERO),
        };
        let jobs = seqs.iter().zip(payloads).map(|(&seq, payload)| options.record(seq, payload, progress));
        let effect = if options.group.is_empty() && options.sequence.is_empty() && replaces.is_none() {
            Effect::Push(jobs.collect())
        } else {
            let ties =
                Ties { group: Bytes::new(options.group), sequence: Bytes::new(options.sequence), ..Ties::default() };
            Effect::PushTied { jobs: jobs.map(|job| (job, ties)).collect(), replaces }
        };
        Ok((seqs, Some(effect)))
    }

    /// Creates or changes the schedule with the id in `options`, and returns its next tick.
    pub fn repeat<'a>(
        &self,
        payload: &'a [u8],
        options: &JobOptions<'a>,
        timing: Timing,
        numbers: &mut Numbering,
    ) -> Result<(Time, Option<Effect<'a>>), PushRefusal> {
        let (now, old) = (numbers.now.time(), self.repeats().and_then(|repeats| repeats.with_id(options.id)));
        let seq = old.map_or_else(|| self.next_number(numbers), |old| Ok(old.template.seq))?;
        let (template, group) =
            (options.record(seq, payload, JobProgress::new(JobPhase::Ready, Time::ZERO)), options.group);
        // A kept tick is later than a new one only if a wrong clock set it.
        let first = timing.after(now, now);
        let unchanged = old.filter(|old| old.timing == timing && old.next <= first);
        let next = unchanged.map_or(first, |old| old.next);
        if unchanged.is_some_and(|old| old.template.record() == template && old.template.ties().group == group) {
            return Ok((next, None));
        }
        let last_dead = old.and_then(|old| old.last_dead);
        Ok((
            next,
            Some(Effect::Repeat(Box::new(RepeatRecord {
                template,
                group: Bytes::new(group),
                timing,
                next,
                last_dead,
            }))),
        ))
    }
}

/// The new payload gets all its tries. A leased job takes it at once too, since its worker has the old one.
fn replacement<'a>(
    job: &Job,
    payload: &'a [u8],
    options: &JobOptions<'a>,
    now: Time,
) -> Result<Option<Effect<'a>>, PushRefusal> {
    if job.ties().group != options.group || job.ties().sequence != options.sequence {
        return Err(PushRefusal::OtherTies);
    }
    let (restart, (state, left)) = (options.delay.map(|delay| now + delay), job.state(now));
    let waiting_until = |due| {
        let Move { phase, at, .. } = Move::waiting(job.seq, due, now);
        JobProgress::new(phase, at)
    };
    // A job that waits loses its token, so that a late acknowledgement can't finish the new payload.
    let (progress, rerun) = match (state, restart) {
        (JobState::Leased, _) => {
            (JobProgress { attempts: 0, ..job.progress() }, Some(restart.or(job.rerun()).unwrap_or(Time::ZERO)))
        }
        (JobState::Delayed, Some(due)) => (waiting_until(due), None),
        _ if job.phase == JobPhase::Leased => (waiting_until(now + left), None),
        _ => (JobProgress::new(job.phase, job.at), None),
    };
    let record = JobOptions { id: &[], ..*options }.record(job.seq, payload, progress);
    let is_same = record == JobRecord { id: record.id, ..job.record() } && rerun == job.rerun();
    Ok((!is_same).then_some(Effect::Replace { job: record, rerun }))
}
