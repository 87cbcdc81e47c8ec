//! One job in memory.

use std::cmp::Reverse;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU64;
use std::sync::LazyLock;

use serde_bytes::Bytes;

use super::effect::{JobPhase, JobProgress, JobRecord, Seq, Ties};
use crate::patterns::lease::TokenId;
use crate::patterns::sorted::{Keyed, Score};
use crate::patterns::state::Mover;
use crate::patterns::time::{HOUR, PackedSpan, Span, Stamp, Time};

/// Sorts higher priorities first.
pub type Urgency = Reverse<i64>;
/// The order in which a group's ready jobs are handed out.
pub type JobRank = (Urgency, Seq);

/// Stands for a name in an index. It is keyed at random, so that nobody can choose names that
/// collide, and never stored. Two groups or sequences that collided by chance would act as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NameHash(NonZeroU64);

impl NameHash {
    pub fn of(name: &[u8]) -> Self {
        Self::keyed(name)
    }

    /// The runs of a schedule form a sequence, which no `SEQUENCE` can name.
    pub fn of_schedule(id: &[u8]) -> Self {
        Self::keyed((id, true))
    }

    fn keyed(name: impl std::hash::Hash) -> Self {
        static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(NonZeroU64::MIN | KEYS.hash_one(name))
    }
}

/// What a job is to its users at some moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobState {
    Ready,
    Delayed,
    Leased,
    Dead,
}

/// 64 bytes, with [`JobProgress`] laid out flat to leave no padding.
#[derive(Clone)]
pub struct Job {
    pub seq: Seq,
    pub priority: i64,
    body: Body,
    pub(super) at: Time,
    pub(super) token: TokenId,
    pub attempts: u32,
    pub tries: u32,
    backoff: PackedSpan,
    /// The length of its given id, and [`HELD`].
    id_len_and_held: u16,
    pub(super) phase: JobPhase,
}

/// Set while an earlier job of the job's sequence is unfinished. It is not among the ties, so that a
/// search through many jobs follows no pointers.
const HELD: u16 = 1 << 15;

/// The bytes are the id that the job was given, its group, its sequence and its payload.
#[derive(Clone)]
enum Body {
    Plain(Box<[u8]>),
    Tied(Box<Tied>),
}

#[derive(Clone, Default)]
pub(super) struct Tied {
    bytes: Box<[u8]>,
    group_len: u16,
    sequence_len: u16,
    pub group: Option<NameHash>,
    pub sequence: Option<NameHash>,
    /// 0 while the job is not in a sequence, as a dead letter never is.
    pub ticket: u64,
    pub is_run: bool,
    pub rerun: Option<Time>,
    pub reason: Box<[u8]>,
}

impl Keyed for Job {
    type Key = Seq;
    fn key(&self) -> Seq {
        self.seq
    }
}

/// Since when a job has been ready, which is never for one that waits for a time or another job.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReadySince(pub Time);

impl Score<Job> for ReadySince {
    fn of(job: &Job) -> Self {
        Self(match job.at {
            _ if job.phase != JobPhase::Ready || job.is_held() => Time(u64::MAX),
            Time::ZERO => job.pushed_at(),
            at => at,
        })
    }
}

impl Job {
    pub fn new(record: &JobRecord<'_>, ties: Option<&Ties<'_>>) -> Self {
        let &JobRecord { seq, priority, tries, backoff, progress, id, payload } = record;
        let body = match ties.filter(|&ties| *ties != Ties::default()) {
            None => Body::Plain([&id[..], payload].concat().into()),
            Some(&Ties { group, sequence, ticket, is_run, rerun, reason }) => {
                let named = |name: &[u8]| (!name.is_empty()).then(|| NameHash::of(name));
                let schedule = || NameHash::of_schedule(id.rsplitn(2, |&byte| byte == b':').last().unwrap_or(id));
                Body::Tied(Box::new(Tied {
                    bytes: [&id[..], group, sequence, payload].concat().into(),
                    group_len: group.len() as u16,
                    sequence_len: sequence.len() as u16,
                    group: named(group),
                    sequence: is_run.then(schedule).or_else(|| named(sequence)),
                    ticket,
                    is_run,
                    rerun,
                    reason: reason[..].into(),
                }))
            }
        };
        let JobProgress { phase, at, attempts, token } = progress;
        let (backoff, id_len_and_held) = (PackedSpan::new(backoff), id.len() as u16);
        Self { seq, priority, body, at, token, attempts, tries, backoff, id_len_and_held, phase }
    }

    pub fn record(&self) -> JobRecord<'_> {
        let &Self { seq, priority, tries, .. } = self;
        let (id, payload) = (Bytes::new(self.given_id()), Bytes::new(self.payload()));
        JobRecord { seq, priority, tries, backoff: self.backoff.get(), progress: self.progress(), id, payload }
    }

    pub fn ties(&self) -> Ties<'_> {
        let Some(tied) = self.tied() else { return Ties::default() };
        let (group, sequence) = tied.bytes[self.id_len()..self.payload_start()].split_at(tied.group_len.into());
        let (&Tied { ticket, is_run, rerun, .. }, reason) = (tied, Bytes::new(&tied.reason));
        Ties { group: Bytes::new(group), sequence: Bytes::new(sequence), ticket, is_run, rerun, reason }
    }

    pub(super) fn tied(&self) -> Option<&Tied> {
        if let Body::Tied(tied) = &self.body { Some(tied) } else { None }
    }

    pub(super) fn tied_mut(&mut self) -> Option<&mut Tied> {
        if let Body::Tied(tied) = &mut self.body { Some(tied) } else { None }
    }

    /// Makes room for ties, if the job has none yet.
    pub(super) fn tie(&mut self) -> &mut Tied {
        if let Body::Plain(bytes) = &mut self.body {
            self.body = Body::Tied(Box::new(Tied { bytes: std::mem::take(bytes), ..Tied::default() }));
        }
        self.tied_mut().expect("the job was just tied")
    }

    fn bytes(&self) -> &[u8] {
        match &self.body {
            Body::Plain(bytes) => bytes,
            Body::Tied(tied) => &tied.bytes,
        }
    }

    fn bytes_mut(&mut self) -> &mut Box<[u8]> {
        match &mut self.body {
            Body::Plain(bytes) => bytes,
            Body::Tied(tied) => &mut tied.bytes,
        }
    }

    fn id_len(&self) -> usize {
        (self.id_len_and_held & !HELD).into()
    }

    fn payload_start(&self) -> usize {
        self.id_len() + self.tied().map_or(0, |tied| usize::from(tied.group_len + tied.sequence_len))
    }

    pub fn given_id(&self) -> &[u8] {
        &self.bytes()[..self.id_len()]
    }

    pub fn id<'a>(&'a self, digits: &'a mut itoa::Buffer) -> &'a [u8] {
        if self.id_len() == 0 { digits.format(self.seq).as_bytes() } else { self.given_id() }
    }

    pub fn payload(&self) -> &[u8] {
        &self.bytes()[self.payload_start()..]
    }

    /// Takes all that `record` has, except its number and id.
    pub(super) fn replace(&mut self, record: &JobRecord<'_>) {
        *self.bytes_mut() = [&self.bytes()[..self.payload_start()], record.payload].concat().into();
        (self.priority, self.tries, self.backoff) = (record.priority, record.tries, PackedSpan::new(record.backoff));
        self.set_progress(record.progress);
    }

    pub(super) fn progress(&self) -> JobProgress {
        JobProgress { phase: self.phase, at: self.at, attempts: self.attempts, token: self.token }
    }

    pub(super) fn set_progress(&mut self, progress: JobProgress) {
        JobProgress { phase: self.phase, at: self.at, attempts: self.attempts, token: self.token } = progress;
    }

    pub fn pushed_at(&self) -> Time {
        Stamp(self.seq).time()
    }

    pub(super) fn is_held(&self) -> bool {
        self.id_len_and_held & HELD != 0
    }

    pub(super) fn set_held(&mut self, is_held: bool) {
        self.id_len_and_held = self.id_len_and_held & !HELD | if is_held { HELD } else { 0 };
    }

    pub(super) fn rerun(&self) -> Option<Time> {
        self.tied()?.rerun
    }

    pub(super) fn is_out_of_tries(&self) -> bool {
        self.attempts >= self.tries
    }

    /// When the job comes back if its latest attempt ends at `end`.
    ///
    /// The jitter, up to a tenth more, comes from the token, so every server computes the same.
    pub(super) fn return_time(&self, end: Time) -> Time {
        if let Some(rerun) = self.rerun() {
            return end.max(rerun);
        }
        let base = self.backoff.get();
        let pause = Span(base.0 << self.attempts.saturating_sub(1).min(22)).min(HOUR.max(base));
        end + pause + pause * (self.token.0 & 0xffff) / 0xffff / 10
    }

    /// The job's state, and how long until its delay, backoff or lease ends.
    pub fn state(&self, now: Time) -> (JobState, Span) {
        let due = match self.phase {
            JobPhase::Leased if now < self.at => return (JobState::Leased, self.at.since(now)),
            JobPhase::Leased if !self.is_out_of_tries() => self.return_time(self.at),
            JobPhase::Leased | JobPhase::Dead => return (JobState::Dead, Span::ZERO),
            JobPhase::Delayed => self.at,
            JobPhase::Ready => now,
        };
        (if now < due || self.is_held() { JobState::Delayed } else { JobState::Ready }, due.since(now))
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.bytes().len() + self.tied().map_or(0, |tied| size_of::<Tied>() + tied.reason.len())
    }

    pub(super) fn relocate(&mut self, mover: &mut impl Mover) {
        mover.bytes(self.bytes_mut());
        self.body = match std::mem::replace(&mut self.body, Body::Plain(Box::default())) {
            Body::Tied(mut tied) => {
                mover.bytes(&mut tied.reason);
                Body::Tied(mover.boxed(tied))
            }
            plain => plain,
        };
    }
}
