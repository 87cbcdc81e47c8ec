//! An idempotency record: who may do a piece of work, and later what came of it.

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::lease::{Lease, MAX_LABEL, Release, TokenId};
use super::state::{Expiry, Field, Fields, Invalid, Leases, Loss, Mover, Profile, State, Waiters, require};
use super::time::{PackedSpan, Span, Stamp, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Unseen,
    FirstAttempt,
    LaterAttempt,
    Done,
}

/// 48 bytes: the next size class of the allocator would cost 16 more per record.
#[derive(Clone, Default)]
pub struct Record {
    /// The fingerprint, then the result.
    data: Box<[u8]>,
    /// The latest attempt. Its deadline is 0 once it is released or committed.
    lease: Lease,
    /// Never moves back.
    expires: Time,
    /// The longest `KEEP` that a write has carried.
    keep: PackedSpan,
    fingerprint_len: u16,
    phase: Phase,
}

#[derive(Serialize, Deserialize)]
pub enum Effect<'a> {
    /// Starts an attempt. An empty fingerprint leaves the record's as it is.
    Begin {
        takeover: bool,
        lease: Lease,
        keep: Span,
        #[serde(borrow)]
        fingerprint: &'a Bytes,
    },
    /// Moves the deadline of the latest attempt; to 0 for a release.
    Extend {
        until: Time,
    },
    Commit {
        now: Time,
        #[serde(borrow)]
        result: &'a Bytes,
    },
    Retain {
        expires: Time,
        keep: Span,
    },
    /// Ends a first attempt that did nothing, as if it had never been made. From version 2.
    Forget,
}

pub struct Begin<'a> {
    pub token: TokenId,
    pub lease: Span,
    pub keep: Span,
    /// Empty if there is none.
    pub fingerprint: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    New,
    Takeover,
    Busy,
    Done,
}

#[derive(Debug, PartialEq)]
pub struct Mismatch;

pub enum Commit<'a> {
    Accepted(Effect<'a>),
    /// The same token has committed before.
    Repeated,
    Refused,
}

impl Record {
    fn parts(&self) -> (&[u8], &[u8]) {
        self.data.split_at(self.fingerprint_len.into())
    }

    pub fn is_done(&self) -> bool {
        self.phase == Phase::Done
    }

    pub fn result(&self) -> &[u8] {
        self.parts().1
    }

    pub fn lease_end(&self, now: Time) -> Option<Time> {
        self.lease.is_live(now).then_some(self.lease.until)
    }

    /// `has_turn` is false when others are waiting ahead of the caller.
    pub fn begin<'a>(
        &self,
        call: &Begin<'a>,
        has_turn: impl FnOnce() -> bool,
        now: Time,
    ) -> Result<(Status, Option<Effect<'a>>), Mismatch> {
        let (stored, given) = (self.parts().0, call.fingerprint);
        if !stored.is_empty() && !given.is_empty() && stored != given {
            return Err(Mismatch);
        }
        let is_resend = self.lease.is_held_by(call.token, now);
        if self.phase == Phase::Done {
            return Ok((Status::Done, self.seen(call.keep, now)));
        }
        if !is_resend && (self.lease.is_live(now) || !has_turn()) {
            return Ok((Status::Busy, self.seen(call.keep, now)));
        }
        let takeover = self.phase == Phase::LaterAttempt || (self.phase == Phase::FirstAttempt && !is_resend);
        let effect = Effect::Begin {
            takeover,
            // A resend never shortens its lease.
            lease: Lease { until: (now + call.lease).max(self.lease.until), token: call.token },
            keep: call.keep,
            fingerprint: Bytes::new(if stored.is_empty() { given } else { &[] }),
        };
        Ok((if takeover { Status::Takeover } else { Status::New }, Some(effect)))
    }

    /// Keeps the record for a duplicate, a sixteenth longer than asked, so that most write nothing.
    fn seen(&self, keep: Span, now: Time) -> Option<Effect<'static>> {
        let keep = keep.max(self.keep.get());
        let needed = now.max(self.lease.until) + keep;
        (self.phase != Phase::Unseen && self.expires < needed)
            .then(|| Effect::Retain { expires: needed + keep / 16, keep })
    }

    pub fn commit<'a>(&self, token: TokenId, result: &'a [u8], now: Time) -> Commit<'a> {
        match self.phase {
            _ if token != self.lease.token => Commit::Refused,
            Phase::Unseen => Commit::Refused,
            Phase::Done => Commit::Repeated,
            Phase::FirstAttempt | Phase::LaterAttempt => {
                Commit::Accepted(Effect::Commit { now, result: Bytes::new(result) })
            }
        }
    }

    fn keep_at_least(&mut self, keep: Span) {
        self.keep = PackedSpan::new(keep.max(self.keep.get()));
    }

    fn keep_past(&mut self, time: Time) {
        self.expires = self.expires.max(time + self.keep.get());
    }

    fn is_attempted(&self) -> bool {
        matches!(self.phase, Phase::FirstAttempt | Phase::LaterAttempt)
    }

    fn deadline(&self, token: &[u8], now: Time) -> Option<Time> {
        self.lease.is_held_by(TokenId::of(token), now).then_some(self.lease.until)
    }

    fn extend<'a>(&self, token: &'a [u8], now: Time, until: Time) -> Option<Effect<'a>> {
        self.lease.is_held_by(TokenId::of(token), now).then_some(Effect::Extend { until })
    }

    fn release<'a>(&self, token: &[u8], how: &Release<'a>, now: Time) -> Option<Effect<'a>> {
        self.deadline(token, now)?;
        // After a takeover, an earlier attempt may have done some of the work, and the next must hear of it.
        let leaves_no_trace = how.untried && self.phase == Phase::FirstAttempt;
        Some(if leaves_no_trace { Effect::Forget } else { Effect::Extend { until: Time::ZERO } })
    }
}

impl State for Record {
    const PROFILE: Profile = Profile {
        number: 4,
        type_name: c"pat-idemp",
        name: "idempotency",
        loss: Loss::BreaksPromise,
        waiters: Waiters::NeedTheKey,
    };
    const LEASES: Option<Leases<Self>> =
        Some(Leases { deadline: Self::deadline, extend: Self::extend, release: Self::release });
    type Effect<'a> = Effect<'a>;

    fn version(effect: &Effect<'_>) -> u8 {
        if matches!(effect, Effect::Forget) { 2 } else { 1 }
    }

    fn apply(&mut self, effect: &Effect<'_>) -> Result<(), Invalid> {
        match *effect {
            Effect::Begin { takeover, lease, keep, fingerprint } => {
                require(self.phase != Phase::Done, "it restarts finished work")?;
                require(keep <= Span::MAX && fingerprint.len() <= MAX_LABEL, "a record is out of range")?;
                if !fingerprint.is_empty() {
                    (self.data, self.fingerprint_len) = (fingerprint[..].into(), fingerprint.len() as u16);
                }
                self.phase = if takeover { Phase::LaterAttempt } else { Phase::FirstAttempt };
                self.lease = lease;
                self.keep_at_least(keep);
                self.keep_past(lease.until);
            }
            Effect::Extend { until } => {
                require(self.is_attempted(), "it extends work that is not in progress")?;
                self.lease.until = until;
                self.keep_past(until);
            }
            Effect::Commit { now, result } => {
                require(self.is_attempted(), "it commits work that is not in progress")?;
                self.data = [self.parts().0, result].concat().into();
                (self.phase, self.lease.until) = (Phase::Done, Time::ZERO);
                self.keep_past(now);
            }
            Effect::Retain { expires, keep } => {
                require(self.phase != Phase::Unseen && keep <= Span::MAX, "it retains a record that is not there")?;
                self.expires = self.expires.max(expires);
                self.keep_at_least(keep);
                self.keep_past(self.lease.until);
            }
            Effect::Forget => *self = Self::default(),
        }
        Ok(())
    }

    fn snapshot(&self, emit: &mut dyn FnMut(&Effect<'_>)) {
        if self.phase == Phase::Unseen {
            return;
        }
        let (fingerprint, result) = self.parts();
        let (takeover, keep) = (self.phase == Phase::LaterAttempt, self.keep.get());
        // The first effect alone must outlive the rest, since a live server would expire it between them.
        let lease = Lease { until: self.expires - keep, ..self.lease };
        emit(&Effect::Begin { takeover, lease, keep, fingerprint: Bytes::new(fingerprint) });
        emit(&match self.phase {
            Phase::Done => Effect::Commit { now: Time::ZERO, result: Bytes::new(result) },
            _ => Effect::Extend { until: self.lease.until },
        });
    }

    fn expiry(&self) -> Expiry {
        if self.phase == Phase::Unseen { Expiry::Empty } else { Expiry::At(self.expires) }
    }

    fn describe(&self, now: Stamp) -> Fields<'_> {
        let now = now.time();
        let state = match self.phase {
            Phase::Done => "done",
            _ if self.lease.is_live(now) => "in-progress",
            _ => "abandoned",
        };
        vec![
            ("state", Field::text(state)),
            ("lease_ms", Field::span(self.lease.left(now))),
            ("ttl_ms", Field::span(self.expires.since(now))),
            ("fingerprint", Field::Bytes(self.parts().0)),
            ("result_bytes", Field::Number(self.result().len() as u64)),
        ]
    }

    fn heap_bytes(&self) -> usize {
        self.data.len()
    }

    fn allocations(&self) -> usize {
        2
    }

    fn relocate(&mut self, mover: &mut impl Mover, _: usize) -> Option<usize> {
        mover.bytes(&mut self.data);
        None
    }
}
