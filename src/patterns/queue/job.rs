//! One job, and the form in which it is stored.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use crate::patterns::lease::{Lease, MAX_LABEL, TokenId};
use crate::patterns::sorted::Keyed;
use crate::patterns::state::{Invalid, require};
use crate::patterns::time::{PackedSpan, Span, Time};
use crate::patterns::untyped::{HOUR, MAX_INTEGER, MAX_SPAN, Millis};

/// A job's number: it rises in order of arrival, and is the id of a job that was given none.
pub type Seq = u64;
/// The order in which ready jobs are handed out.
pub type Rank = (Reverse<i64>, Seq);

/// What last happened to a job. What that means now depends on the clock, so a lease can run out
/// and a job can die without a write.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    Ready,
    /// Due at `at`.
    Delayed,
    /// Handed out until `at`. Then it backs off, or is dead if that was its last try.
    Leased,
    /// Released from its last try at `at`.
    Dead,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Progress {
    pub place: Place,
    pub at: Millis,
    pub attempts: u32,
    /// The latest token, which can acknowledge the job wherever it is.
    pub token: TokenId,
}

impl Progress {
    pub fn new(due: Option<Millis>) -> Self {
        let place = if due.is_some() { Place::Delayed } else { Place::Ready };
        Self { place, at: due.unwrap_or(0), attempts: 0, token: TokenId::default() }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stored<'a> {
    pub seq: Seq,
    pub priority: i64,
    pub tries: u32,
    pub backoff: Millis,
    pub progress: Progress,
    /// Empty if the job was given none.
    #[serde(borrow)]
    pub id: &'a Bytes,
    #[serde(borrow)]
    pub payload: &'a Bytes,
}

impl Stored<'_> {
    pub fn check(&self) -> Result<(), Invalid> {
        let in_range = self.seq <= MAX_INTEGER && self.tries > 0 && self.backoff <= MAX_SPAN;
        require(in_range && self.id.len() <= MAX_LABEL, "a job is out of range")
    }
}

/// 64 bytes, with [`Progress`] laid out flat to leave no padding.
#[derive(Clone)]
pub struct Job {
    pub seq: Seq,
    priority: i64,
    /// The id that the job was given, then its payload.
    pub data: Box<[u8]>,
    at: Millis,
    token: TokenId,
    attempts: u32,
    tries: u32,
    backoff: PackedSpan,
    id_len: u16,
    place: Place,
}

impl Keyed for Job {
    type Key = Seq;
    fn key(&self) -> Seq {
        self.seq
    }
}

impl Job {
    pub fn new(&Stored { seq, priority, tries, backoff, progress, id, payload }: &Stored<'_>) -> Self {
        let Progress { place, at, attempts, token } = progress;
        let (data, id_len) = ([&id[..], payload].concat().into(), id.len() as u16);
        Self { seq, priority, data, at, token, attempts, tries, backoff: PackedSpan::new(Span(backoff)), id_len, place }
    }

    pub fn stored(&self) -> Stored<'_> {
        let &Self { seq, priority, tries, .. } = self;
        let (id, payload) = (Bytes::new(self.given_id()), Bytes::new(self.payload()));
        Stored { seq, priority, tries, backoff: self.backoff.get().0, progress: self.progress(), id, payload }
    }

    pub fn given_id(&self) -> &[u8] {
        &self.data[..self.id_len.into()]
    }

    pub fn id<'a>(&'a self, digits: &'a mut itoa::Buffer) -> &'a [u8] {
        if self.id_len == 0 { digits.format(self.seq).as_bytes() } else { self.given_id() }
    }

    pub fn payload(&self) -> &[u8] {
        &self.data[self.id_len.into()..]
    }

    pub fn progress(&self) -> Progress {
        Progress { place: self.place, at: self.at, attempts: self.attempts, token: self.token }
    }

    pub fn set_progress(&mut self, progress: Progress) {
        Progress { place: self.place, at: self.at, attempts: self.attempts, token: self.token } = progress;
    }

    pub fn rank(&self) -> Rank {
        (Reverse(self.priority), self.seq)
    }

    pub fn lease(&self) -> Option<Lease> {
        (self.place == Place::Leased).then_some(Lease { until: Time(self.at), token: self.token })
    }

    pub fn is_out_of_tries(&self) -> bool {
        self.attempts >= self.tries
    }

    /// When the job comes back if its latest attempt ends at `end`.
    ///
    /// The jitter, up to a tenth more, comes from the token, so every server computes the same.
    pub fn return_time(&self, end: Millis) -> Millis {
        let base = self.backoff.get().0;
        let doubled = base << self.attempts.saturating_sub(1).min(22);
        let pause = doubled.min(HOUR.max(base));
        end.saturating_add(pause + pause * (self.token.0 & 0xffff) / 0xffff / 10)
    }
}
