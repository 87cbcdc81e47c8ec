//! `IDEMBEGIN` and `IDEMCOMMIT`.

use std::ffi::CStr;

use super::lease::CallerToken;
use crate::counter::counters;
use crate::error::{Error, Result};
use crate::executor::{Blocked, Call, Decision, Names, One, Opening, Rule, command};
use crate::grammar::{Bytes, KeyName, Label, LeaseTime, Pause, Period, READS_AND_UPDATES, UPDATES};
use crate::patterns::idempotency::{Begin, Commit, Mismatch, Record, Status};
use crate::patterns::lease::TokenId;
use crate::patterns::time::{DAY, MINUTE};

counters! {
    NEW "idempotency_new"
    TAKEOVERS "idempotency_takeovers"
    BUSY "idempotency_busy"
    DONE "idempotency_done"
    MISMATCHES "idempotency_mismatches"
    COMMITS "idempotency_commits"
    COMMITS_REFUSED "idempotency_commits_refused"
}

command! {
    /// Claims a piece of work, or returns its stored result.
    IDEMBEGIN since "0.1.0", "write fast blocking", "O(1)";
    struct IdemBegin {
        key: KeyName<READS_AND_UPDATES>,
        [LEASE lease as duration: LeaseTime]
        [KEEP keep as duration: Period]
        [FINGERPRINT fingerprint: Label]
        [TOKEN token: Label]
        [WAIT wait as duration: Pause]
    }
}

impl<'c> Rule<'c> for IdemBegin<'_> {
    type Keys = One<'c, Record>;
    /// `None` for work that is done.
    type Answer = Option<(Status, CallerToken<'c>)>;
    const OPENING: Opening = Opening::WriteOrString;
    const EVENT: &'static CStr = c"pattern.idembegin";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, record: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Self::Answer>> {
        // A string is the marker that older code left for finished work.
        if record.string().is_some() {
            return Ok(Decision::Answer(None));
        }
        let token = (!record.is_done()).then(|| CallerToken::new(self.token));
        let begin = Begin {
            token: token.as_ref().map(|token| TokenId::of(token.text())).unwrap_or_default(),
            lease: self.lease.unwrap_or(MINUTE),
            keep: self.keep.unwrap_or(DAY),
            fingerprint: self.fingerprint.unwrap_or_default(),
        };
        let (status, effect) = record.begin(&begin, || call.has_turn(record.line()), call.now).map_err(|Mismatch| {
            MISMATCHES.add(1);
            Error::new("MISMATCH this key was first used with a different FINGERPRINT")
        })?;
        // A waiter counted as a sighting when it arrived.
        if let Some(effect) = effect.filter(|_| status != Status::Busy || call.waiting_since().is_none()) {
            record.stage(effect);
        }
        if status == Status::Busy {
            let retry_at = record.lease_end(call.now).filter(|_| call.has_turn(record.line()));
            let blocked = Blocked::on([record.line()], self.wait, retry_at);
            return Ok(Decision::Blocked(Blocked { token: self.token.map(|_| begin.token), ..blocked }));
        }
        Ok(Decision::Answer(token.map(|token| (status, token))))
    }

    fn reply(&'c self, attempt: Self::Answer, record: &Self::Keys, call: &Call) {
        match attempt {
            Some((status, token)) => answer(call, status, None, Some(token.text())),
            None => answer(call, Status::Done, Some(record.string().unwrap_or_else(|| record.result())), None),
        }
    }

    fn give_up(&'c self, call: &Call) -> Result {
        answer(call, Status::Busy, None, None);
        Ok(())
    }
}

#[inline(always)]
fn answer(call: &Call, status: Status, result: Option<&[u8]>, token: Option<&[u8]>) {
    let (word, counter) = match status {
        Status::New => ("new", &NEW),
        Status::Takeover => ("takeover", &TAKEOVERS),
        Status::Busy => ("busy", &BUSY),
        Status::Done => ("done", &DONE),
    };
    counter.add(1);
    call.reply().status_value_token(word, result, token);
}

command! {
    /// Stores the result of a piece of work, unless another caller has taken it over.
    IDEMCOMMIT since "0.1.0", "write fast", "O(1)";
    struct IdemCommit {
        key: KeyName<UPDATES>,
        token: Label,
        result: Bytes,
    }
}

impl<'c> Rule<'c> for IdemCommit<'_> {
    type Keys = One<'c, Record>;
    type Answer = bool;
    const OPENING: Opening = Opening::WriteOrString;
    const EVENT: &'static CStr = c"pattern.idemcommit";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, record: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, bool>> {
        let commit = record.commit(TokenId::of(self.token), self.result, call.now);
        let is_accepted = !matches!(commit, Commit::Refused);
        if let Commit::Accepted(effect) = commit {
            record.stage(effect);
        }
        Ok(Decision::Answer(is_accepted))
    }

    fn reply(&'c self, is_accepted: bool, _: &Self::Keys, call: &Call) {
        if is_accepted { &COMMITS } else { &COMMITS_REFUSED }.add(1);
        call.reply().flag(is_accepted);
    }
}
