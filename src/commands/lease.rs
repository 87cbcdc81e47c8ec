//! `EXTEND`, `RELEASE` and `LEASETTL`, for every type that hands out leases, and the tokens that they take.

use std::any::Any;
use std::ffi::CStr;
use std::marker::PhantomData;

use crate::counter::counters;
use crate::error::{Error, Result};
use crate::executor::{Call, Decision, Names, One, Opening, Outcome, Request, Rule, command, execute_on};
use crate::grammar::{Bytes, Flag, KeyName, Label, LeaseTime, Pause, READS, UPDATES};
use crate::host::{Key, KeyType, Str};
use crate::patterns::lease::{self, MAX_LABEL, Token};
use crate::patterns::state::Leases;
use crate::patterns::stored::{Stored, Visitor};

counters! {
    pub EXTENDED "leases_extended"
    pub RELEASED "leases_released"
    pub LOST "leases_lost"
}

/// The token that a caller brought, or else 128 bits from a cryptographic generator.
pub enum CallerToken<'a> {
    Brought(&'a [u8]),
    Made(Token),
}

impl<'a> CallerToken<'a> {
    #[inline(always)]
    pub fn new(brought: Option<&'a [u8]>) -> Self {
        brought.map_or_else(|| Self::Made(Token::new(rand::random())), Self::Brought)
    }

    #[inline(always)]
    pub fn text(&self) -> &[u8] {
        match self {
            Self::Brought(text) => text,
            Self::Made(token) => token.text(),
        }
    }
}

command! {
    /// Moves the deadline of a lease on a lock, a cache load, idempotent work or a job.
    EXTEND since "0.1.0", "write fast", "O(log N) for N holders or jobs";
    struct Extend {
        key: KeyName<UPDATES>,
        token: Label,
        ttl: LeaseTime,
    }
}

command! {
    /// Gives up a lease on a lock, a cache load, idempotent work or a job.
    RELEASE since "0.1.0", "write fast", "O(log N) for N holders or jobs";
    struct Release {
        key: KeyName<UPDATES>,
        token: Label,
        [UNTRIED untried: Flag | FINAL is_final: Flag]
        [RETRYAFTER retry_after as duration: Pause]
        [REASON reason as text: Bytes]
    }
}

command! {
    /// Tells how long a token's lease has left.
    LEASETTL since "0.2.0", "readonly fast nondeterministic_output", "O(log N) for N holders or jobs";
    struct LeaseTtl {
        key: KeyName<READS>,
        token: Label,
    }
}

/// A call on a lease, whatever the type of its key.
trait LeaseCall: Sized {
    const EVENT: &CStr;

    /// Gives the reply, which is 0 if the token has no live lease.
    fn decide<'c, T: Stored>(&'c self, key: &mut One<'c, T>, leases: Leases<T>, call: &Call) -> u64;
    fn count(_reply: u64) {}

    #[inline(always)]
    fn run<'c>(&'c self, key: Key<'c>, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        match key.key_type() {
            KeyType::Ours(kind) => kind.visit(OnKey(self, key, call)).map(|()| Outcome::Answered),
            // A string is somebody else's lock, or finished work.
            KeyType::Missing | KeyType::String => {
                Self::count(0);
                call.reply().number(0);
                Ok(Outcome::Answered)
            }
            _ => Err(Error::wrong_type()),
        }
    }
}

struct OnKey<'c, L>(&'c L, Key<'c>, &'c Call<'c>);

impl<L: LeaseCall> Visitor for OnKey<'_, L> {
    type Output = Result;

    #[inline(always)]
    fn visit<T: Stored>(self) -> Result {
        let Self(request, key, call) = self;
        let rule = OnType::<L, T>(request, key.name(), PhantomData);
        execute_on(&rule, &mut One::of(key, Opening::Write, call)?, call).map(drop)
    }
}

/// A lease call as a rule, now that its key's type is known.
struct OnType<'r, L, T>(&'r L, &'r Str, PhantomData<T>);

impl<'c, L: LeaseCall, T: Stored> Rule<'c> for OnType<'_, L, T> {
    type Keys = One<'c, T>;
    type Answer = u64;
    const EVENT: &'static CStr = L::EVENT;

    fn names(&'c self) -> Names<'c> {
        self.1.into()
    }

    #[inline(always)]
    fn decide(&'c self, key: &mut One<'c, T>, call: &'c Call<'c>) -> Result<Decision<'c, u64>> {
        Ok(Decision::Answer(self.0.decide(key, T::LEASES.ok_or_else(Error::wrong_type)?, call)))
    }

    #[inline(always)]
    fn reply(&'c self, answer: u64, _: &One<'c, T>, call: &'c Call<'c>) {
        L::count(answer);
        call.reply().number(answer);
    }
}

impl LeaseCall for Extend<'_> {
    const EVENT: &'static CStr = c"pattern.extend";

    fn decide<'c, T: Stored>(&'c self, key: &mut One<'c, T>, leases: Leases<T>, call: &Call) -> u64 {
        (leases.extend)(key, self.token, call.now, call.now + self.ttl).map(|effect| key.stage(effect)).is_some().into()
    }

    fn count(reply: u64) {
        if reply > 0 { &EXTENDED } else { &LOST }.add(1);
    }
}

impl LeaseCall for Release<'_> {
    const EVENT: &'static CStr = c"pattern.release";

    fn decide<'c, T: Stored>(&'c self, key: &mut One<'c, T>, leases: Leases<T>, call: &Call) -> u64 {
        let &Self { untried, is_final, retry_after, .. } = self;
        // This is called from error handlers, so a long reason is cut and not refused.
        let reason = self.reason.map(|reason| &reason[..reason.len().min(MAX_LABEL)]);
        let how = lease::Release { untried, is_final, retry_after, reason };
        if let Some(queue) = (&**key as &dyn Any).downcast_ref() {
            super::queue::count_release(queue, self.token, &how, call.now);
        }
        (leases.release)(key, self.token, &how, call.now).map(|effect| key.stage(effect)).is_some().into()
    }

    fn count(reply: u64) {
        if reply > 0 { &RELEASED } else { &LOST }.add(1);
    }
}

impl LeaseCall for LeaseTtl<'_> {
    const EVENT: &'static CStr = c"";

    fn decide<'c, T: Stored>(&'c self, key: &mut One<'c, T>, leases: Leases<T>, call: &Call) -> u64 {
        (leases.deadline)(key, self.token, call.now).map_or(0, |until| until.since(call.now).0)
    }
}

impl Request for Extend<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        self.run(Key::write(call.ctx, self.key)?, call)
    }
}

impl Request for Release<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        self.run(Key::write(call.ctx, self.key)?, call)
    }
}

impl Request for LeaseTtl<'_> {
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        self.run(Key::read(call.ctx, self.key)?, call)
    }
}
