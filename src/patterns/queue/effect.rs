//! The stored format of a queue: its effects, and the records in them.

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use smallvec::SmallVec;

use crate::patterns::lease::{MAX_LABEL, TokenId};
use crate::patterns::ratelimit::Entries;
use crate::patterns::state::{Invalid, require};
use crate::patterns::time::{MAX_INTEGER, Span, Time};

/// The number of a job or a schedule. It follows the clock, in microseconds, and rises in order of
/// arrival. It is the id of a job that was given none.
pub type Seq = u64;
pub type Seqs = SmallVec<[Seq; 2]>;

/// An effect skips any job that it names and the queue lacks.
#[derive(Serialize, Deserialize)]
pub enum Effect<'a> {
    /// Appends jobs in rising order of number.
    Push(#[serde(borrow)] SmallVec<[JobRecord<'a>; 1]>),
    Pop(Delivery),
    Move(Move),
    /// Makes dead letters ready with all their tries, at the end of their sequences.
    Retry(Seqs),
    /// Removes jobs and schedules.
    Remove(Seqs),

    // Version 2 starts here.
    /// A `Push` of jobs that have ties, or of one that takes over a dead letter's id.
    PushTied {
        jobs: Vec<(JobRecord<'a>, Ties<'a>)>,
        replaces: Option<Seq>,
    },
    /// A `Pop` that counts against the queue's rate at this time.
    MeteredPop(Delivery, Time),
    MoveAll(Vec<Move>),
    /// Removes jobs, except that one whose payload was replaced during its lease gets its next run.
    Finish(Seqs, Time),
    Amend {
        seq: Seq,
        priority: i64,
        progress: JobProgress,
        /// Whether the job goes to the end of its sequence.
        rejoins: bool,
        reason: Option<&'a Bytes>,
    },
    /// Gives a job all that the record has, except its id.
    Replace {
        job: JobRecord<'a>,
        rerun: Option<Time>,
    },
    /// Creates a schedule, or overwrites the one with its template's number.
    Repeat(Box<RepeatRecord<'a>>),
    Ticks(Vec<Tick>),
    Configure(QueueSettings),
    /// Restores part of the log of deliveries.
    Delivered(Entries),
}

impl Effect<'_> {
    pub fn version(&self) -> u8 {
        match self {
            Self::Push(_) | Self::Pop(_) | Self::Move(_) | Self::Retry(_) | Self::Remove(_) => 1,
            _ => 2,
        }
    }

    /// How many jobs it sets to [`JobPhase::Dead`].
    pub fn burials(&self) -> usize {
        match self {
            Self::Move(Move { phase, .. }) | Self::Amend { progress: JobProgress { phase, .. }, .. } => {
                usize::from(*phase == JobPhase::Dead)
            }
            Self::MoveAll(moves) => moves.iter().filter(|one| one.phase == JobPhase::Dead).count(),
            _ => 0,
        }
    }
}

/// Marks the `due` jobs ready, and hands out the `taken` ones.
#[derive(Serialize, Deserialize)]
pub struct Delivery {
    pub due: Seqs,
    pub until: Time,
    pub taken: SmallVec<[(Seq, TokenId); 1]>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Move {
    pub seq: Seq,
    pub phase: JobPhase,
    pub at: Time,
}

impl Move {
    /// To ready if `due` has come, and else to delayed.
    pub fn waiting(seq: Seq, due: Time, now: Time) -> Self {
        Self { seq, phase: if due <= now { JobPhase::Ready } else { JobPhase::Delayed }, at: due }
    }
}

/// A schedule makes a job with the number `run`, and moves on to its `next` tick.
#[derive(Serialize, Deserialize)]
pub struct Tick {
    pub repeat: Seq,
    pub run: Option<Seq>,
    pub next: Time,
}

/// What last happened to a job. What that means now depends on the clock, so a lease can run out
/// and a job can die without a write.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum JobPhase {
    /// Since `at`, or since its push if that is 0.
    Ready,
    /// Due at `at`.
    Delayed,
    /// Handed out until `at`. Then it backs off, or is dead if that was its last try.
    Leased,
    /// Since `at`.
    Dead,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct JobProgress {
    pub phase: JobPhase,
    pub at: Time,
    pub attempts: u32,
    /// The latest token, which can acknowledge the job wherever it is.
    pub token: TokenId,
}

impl JobProgress {
    /// A job that has not been tried.
    pub fn new(phase: JobPhase, at: Time) -> Self {
        Self { phase, at, attempts: 0, token: TokenId::default() }
    }
}

/// What every job has.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct JobRecord<'a> {
    pub seq: Seq,
    pub priority: i64,
    pub tries: u32,
    pub backoff: Span,
    pub progress: JobProgress,
    /// Empty if the job was given none.
    #[serde(borrow)]
    pub id: &'a Bytes,
    #[serde(borrow)]
    pub payload: &'a Bytes,
}

impl JobRecord<'_> {
    pub fn check(&self) -> Result<(), Invalid> {
        let in_range = self.seq <= MAX_INTEGER && self.tries > 0 && self.backoff <= Span::MAX;
        require(in_range && self.id.len() <= MAX_LABEL, "a job is out of range")
    }
}

/// What only some jobs have. Each text is empty if there is none.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Ties<'a> {
    #[serde(borrow)]
    pub group: &'a Bytes,
    pub sequence: &'a Bytes,
    /// Orders the job in its sequence, from 1. A job that comes with 0 joins at the end.
    pub ticket: u64,
    /// Whether a schedule made the job. Its id is then the schedule's, a colon and the tick.
    pub is_run: bool,
    /// Set while the holder of the lease has an older payload. The next run starts no earlier.
    pub rerun: Option<Time>,
    pub reason: &'a Bytes,
}

impl Ties<'_> {
    pub fn check(&self) -> Result<(), Invalid> {
        let texts = [self.group, self.sequence, self.reason];
        require(texts.iter().all(|text| text.len() <= MAX_LABEL), "a job's group, sequence or reason is too long")
    }
}

#[derive(Serialize, Deserialize)]
pub struct RepeatRecord<'a> {
    #[serde(borrow)]
    pub template: JobRecord<'a>,
    pub group: &'a Bytes,
    pub timing: Timing,
    pub next: Time,
    pub last_dead: Option<Seq>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Timing {
    Every(Span),
    Cron { expression: Box<str>, zone: Box<str> },
}

/// A bound of 0 is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct QueueSettings {
    pub paused: bool,
    pub concurrency: u64,
    pub group_concurrency: u64,
    /// The most deliveries in any `rate_window`.
    pub rate_limit: u64,
    pub rate_window: Span,
}
