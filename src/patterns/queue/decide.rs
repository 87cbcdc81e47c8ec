//! What each queue command does, decided without changing the queue.

use serde_bytes::Bytes;
use smallvec::{SmallVec, smallvec};

use super::job::{Job, Place, Progress, Rank, Seq, Stored};
use super::schedule::passed;
use super::{Effect, Queue, Seqs, id_hash};
use crate::patterns::lease::{Release, Token, TokenId};
use crate::patterns::time::{Stamp, Time};
use crate::patterns::untyped::{Micros, Millis, millis};

/// How many jobs that have fallen due one pop sorts in, if it doesn't take more than that.
pub(super) const DUE_PER_POP: usize = 512;

pub struct Push<'a> {
    pub payload: &'a [u8],
    /// Empty if there is none.
    pub id: &'a [u8],
    pub priority: i64,
    pub delay: Millis,
    pub tries: u32,
    pub backoff: Millis,
    pub max_len: u64,
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    Duplicate,
    Full,
    NoNumbersLeft,
}

/// The jobs that a pop hands out, in order, and the others that it found due.
pub struct Pop {
    pub taken: Seqs,
    due: Seqs,
}

impl Pop {
    /// `tokens` has one for each job taken.
    pub fn effect<'a>(&mut self, tokens: &[Token], until: Millis) -> Effect<'a> {
        let taken = self.taken.iter().zip(tokens).map(|(&seq, token)| (seq, token.id())).collect();
        Effect::Pop { due: std::mem::take(&mut self.due), until, taken }
    }
}

/// A job's token carries its number, so that no index of tokens is needed.
pub fn token_for(seq: Seq, secret: u64) -> Token {
    Token::new(u128::from(secret) << 64 | u128::from(seq))
}

impl Queue {
    fn has_given_id(&self, id: &[u8]) -> bool {
        if self.ids.len() == 0 {
            return false;
        }
        let hash = id_hash(id);
        let alike = self.ids.iter_from((hash, 0)).take_while(|&&(other, _)| other == hash);
        alike.filter_map(|&(_, seq)| self.job(seq)).any(|job| job.given_id() == id)
    }

    fn has_id(&self, id: &[u8]) -> bool {
        let numbered = str::from_utf8(id).ok().and_then(|id| self.job(id.parse().ok()?));
        numbered.is_some_and(|job| job.id(&mut itoa::Buffer::new()) == id) || self.has_given_id(id)
    }

    /// `highest` is the last number that this server gave out, so that ids don't repeat after a
    /// queue has emptied.
    pub fn push<'a>(&self, push: &Push<'a>, highest: Seq, now: Micros) -> Result<(Seq, Effect<'a>), Refusal> {
        if !push.id.is_empty() && self.has_id(push.id) {
            return Err(Refusal::Duplicate);
        }
        if self.jobs.len() as u64 >= push.max_len {
            return Err(Refusal::Full);
        }
        let mut seq = highest.max(self.jobs.last().map_or(0, |job| job.seq));
        loop {
            seq = Stamp(now).serial_after(seq).ok_or(Refusal::NoNumbersLeft)?;
            if self.ids.len() == 0 || !self.has_given_id(itoa::Buffer::new().format(seq).as_bytes()) {
                break;
            }
        }
        let &Push { priority, tries, backoff, .. } = push;
        let progress = Progress::new((push.delay > 0).then(|| millis(now) + push.delay));
        let (id, payload) = (Bytes::new(push.id), Bytes::new(push.payload));
        Ok((seq, Effect::Push(smallvec![Stored { seq, priority, tries, backoff, progress, id, payload }])))
    }

    pub fn pop(&self, count: usize, now: Millis) -> Pop {
        let due = passed(&self.schedule.pending, now).take(count.max(DUE_PER_POP));
        let mut due: SmallVec<[Rank; 2]> = due.filter_map(|seq| self.job(seq)).map(Job::rank).collect();
        due.sort_unstable();
        let (mut due, mut ready) = (due.into_iter().peekable(), self.schedule.ready.iter().copied().peekable());
        let best = std::iter::from_fn(|| match ready.peek() {
            Some(first) => due.next_if(|due| due < first).or_else(|| ready.next()),
            None => due.next(),
        });
        let taken = best.take(count).map(|(_, seq)| seq).collect();
        Pop { taken, due: due.map(|(_, seq)| seq).collect() }
    }

    /// When a pop that found nothing could find something, unless the queue changes.
    pub fn next_due(&self) -> Option<Millis> {
        self.schedule.pending.first().map(|&(at, _)| at)
    }

    /// The job that was last handed out with `token`.
    fn job_of(&self, token: &[u8]) -> Option<&Job> {
        self.job(Token::bits(token)? as Seq).filter(|job| job.progress().token == TokenId::of(token))
    }

    /// The jobs that `tokens` finish, each once.
    pub fn acknowledged<'a>(&self, tokens: impl Iterator<Item = &'a [u8]>) -> Seqs {
        let mut seqs: Seqs = tokens.filter_map(|token| self.job_of(token)).map(|job| job.seq).collect();
        seqs.sort_unstable();
        seqs.dedup();
        seqs
    }

    /// Dead letters, in the order in which they died.
    pub fn dead(&self, count: usize, now: Millis) -> Seqs {
        passed(&self.schedule.doomed, now).take(count).collect()
    }

    fn leased_job(&self, token: &[u8], now: Millis) -> Option<&Job> {
        self.job_of(token).filter(|job| job.lease().is_some_and(|lease| lease.is_live(Time(now))))
    }

    pub(super) fn deadline(&self, token: &[u8], Time(now): Time) -> Option<Time> {
        Some(self.leased_job(token, now)?.lease()?.until)
    }

    pub(super) fn extend<'a>(&self, token: &'a [u8], Time(now): Time, Time(until): Time) -> Option<Effect<'a>> {
        Some(Effect::Move { seq: self.leased_job(token, now)?.seq, place: Place::Leased, at: until })
    }

    pub(super) fn release<'a>(&self, token: &[u8], _: &Release<'a>, Time(now): Time) -> Option<Effect<'a>> {
        let job = self.leased_job(token, now)?;
        let (place, at) =
            if job.is_out_of_tries() { (Place::Dead, now) } else { (Place::Delayed, job.return_time(now)) };
        Some(Effect::Move { seq: job.seq, place, at })
    }
}
