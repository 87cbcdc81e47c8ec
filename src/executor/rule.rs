//! The one sequence for commands on the module's own types: open, decide, admit, commit, reply.

use std::ffi::CStr;

use super::call::Call;
use super::keys::{KeySet, Names, Opening};
use super::request::{Blocked, Outcome, Request};
use crate::error::{Error, Result};

/// What a rule makes of its keys. Effects that it has staged are committed in each case.
pub enum Decision<'c, A> {
    Answer(A),
    Blocked(Blocked<'c>),
    /// Decide again on the new state. The rule must bound how often it says this.
    Again,
}

pub trait Rule<'c> {
    /// [`super::One`], [`super::Many`], or a pair of them.
    type Keys: KeySet<'c>;
    /// What `decide` tells `reply`.
    type Answer;
    const OPENING: Opening = Opening::Write;
    /// The keyspace notification for each key that changes.
    const EVENT: &'static CStr = c"";

    /// Checks the arguments against each other, once, before any key is opened.
    fn check(&self) -> Result {
        Ok(())
    }

    fn names(&'c self) -> Names<'c>;

    /// Reads the keys and stages effects on them. It changes nothing and replies nothing, so it is free to fail.
    fn decide(&'c self, keys: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Self::Answer>>;

    /// Replies and counts, with the keys as the commit has left them.
    fn reply(&'c self, answer: Self::Answer, keys: &Self::Keys, call: &'c Call<'c>);

    /// As [`Request::give_up`]. The keys are closed.
    fn give_up(&'c self, _: &'c Call<'c>) -> Result {
        Err(Error::internal())
    }
}

impl<R: for<'c> Rule<'c>> Request for R {
    #[inline(always)]
    fn arrive(&self, _: &Call) -> Result {
        self.check()
    }

    #[inline(always)]
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>> {
        let names = self.names();
        call.ctx.require_one_slot(names.first, names.rest)?;
        execute_on(self, &mut KeySet::open(call, names, R::OPENING)?, call)
    }

    fn give_up<'c>(&'c self, call: &'c Call<'c>) -> Result {
        Rule::give_up(self, call)
    }
}

/// Runs a rule on keys that are open. Every effect is admitted before any is committed, so a refusal changes nothing.
#[inline(always)]
pub fn execute_on<'c, R: Rule<'c>>(rule: &'c R, keys: &mut R::Keys, call: &'c Call<'c>) -> Result<Outcome<'c>> {
    loop {
        let decision = rule.decide(keys, call)?;
        keys.admit(call)?;
        keys.commit(call, R::EVENT)?;
        match decision {
            Decision::Answer(answer) => {
                rule.reply(answer, keys, call);
                return Ok(Outcome::Answered);
            }
            Decision::Blocked(blocked) => return Ok(Outcome::Blocked(blocked)),
            Decision::Again => call.rounds.set(call.round() + 1),
        }
    }
}
