//! The rule of `CACHEGET` and `CACHEMGET`: who is served, who loads and who waits.

use std::ffi::CStr;

use super::check_tags;
use crate::counter::counters;
use crate::error::{Error, Result};
use crate::executor::{Blocked, Call, Decision, KeySet, Many, Names, One, Opening, Rule};
use crate::grammar::{KeyName, KeyNames, LeaseTime, Pause, READS_AND_UPDATES, grammar};
use crate::patterns::cache::{Cache, Status};
use crate::patterns::lease::Token;
use crate::patterns::stored::Kind;
use crate::patterns::time::{SECOND, Span, Stamp};
use crate::upkeep::{fence, room};

pub const MAX_KEYS: u64 = 1000;

counters! {
    pub HITS "cache_hits"
    REFRESHES "cache_refreshes"
    STALE "cache_stale"
    MISSES "cache_misses"
    BUSY "cache_busy"
    FAILED "cache_failed"
}

grammar! {
    pub struct Terms {
        [LEASE lease as duration: LeaseTime]
        [WAIT wait as duration: Pause]
    }
}

/// What a call says about one key.
pub struct Row {
    status: Status,
    /// With the status that holds for those who don't get it.
    token: Option<(Token, Status)>,
}

impl From<Status> for Row {
    fn from(status: Status) -> Self {
        Self { status, token: None }
    }
}

impl Row {
    /// A key that is named again gets what a second caller would.
    fn send(&mut self, entry: &One<Cache>, call: &Call) {
        let value = match self.status {
            Status::Hit | Status::Stale | Status::Refresh => call.handed(entry.name()).or(entry.held(call.now)),
            Status::Miss | Status::Busy | Status::Failed => None,
        };
        let (word, counter) = match self.status {
            Status::Hit => ("hit", &HITS),
            Status::Refresh => ("refresh", &REFRESHES),
            Status::Stale => ("stale", &STALE),
            Status::Miss => ("miss", &MISSES),
            Status::Busy => ("busy", &BUSY),
            Status::Failed => ("failed", &FAILED),
        };
        counter.add(1);
        call.reply().status_value_token(word, value, self.token.as_ref().map(|(token, _)| token.text()));
        if let Some((_, status)) = self.token {
            *self = status.into();
        }
    }
}

/// Whether the server would take a lease. It is asked once in a call, and only if one is due.
#[derive(Default)]
struct Permit {
    is_known: bool,
    refusal: Option<Error>,
}

impl Permit {
    /// Fails if the reason is one for which the server would refuse a `GET` too.
    fn is_given(&mut self, entry: &One<Cache>, call: &Call) -> Result<bool> {
        if !std::mem::replace(&mut self.is_known, true) {
            match call.may_write(entry.name()).and_then(|()| room::admit(call.ctx, entry.name(), Kind::Cache)) {
                Err(error) if ["MISCONF", "NOREPLICAS", "OOM"].contains(&error.code()) => self.refusal = Some(error),
                verdict => verdict?,
            }
        }
        Ok(self.refusal.is_none())
    }
}

impl Terms<'_> {
    /// Stages a lease if the caller is to load. Without a permit, a miss has no token.
    fn look_up(&self, entry: &mut One<Cache>, permit: &mut Permit, call: &Call) -> Result<Row> {
        if call.handed(entry.name()).is_some() {
            return Ok(Status::Hit.into());
        }
        let reading = check_tags(entry, call);
        // A waiter was promised the value as a hit.
        let draw = || call.waiting_since().is_none().then(rand::random);
        let status = reading.get(|| call.has_turn(entry.line()), draw);
        if !status.needs_token() {
            return Ok(status.into());
        }
        let otherwise = reading.get(|| false, || None);
        if !permit.is_given(entry, call)? {
            return Ok(if status == Status::Miss { status } else { otherwise }.into());
        }
        let serial = Stamp(fence::next(call.stamp)?);
        let (token, effect) = reading.grant(self.lease.unwrap_or(SECOND * 10), serial, rand::random());
        entry.stage_regardless(effect);
        Ok(Row { status, token: Some((token, otherwise)) })
    }

    /// A caller with something to load never waits, since another page may be waiting for that.
    fn blocked<'c>(&self, entries: &[One<'c, Cache>], rows: &[Row], call: &Call) -> Option<Blocked<'c>> {
        self.wait.filter(|&wait| wait > Span::ZERO)?;
        let busy = || entries.iter().zip(rows).filter(|(_, row)| row.status == Status::Busy).map(|(entry, _)| entry);
        if busy().next().is_none() || rows.iter().any(|row| row.status.needs_token()) {
            return None;
        }
        let leases = busy().filter(|entry| call.has_turn(entry.line())).filter_map(|entry| entry.lease(call.now));
        Some(Blocked::on(busy().map(One::line), self.wait, leases.map(|lease| lease.until).min()))
    }
}

/// The row for a caller who can wait no longer, and can't be given a lease. One who has waited gets any fallback.
fn last_word(entry: &One<Cache>, call: &Call) -> Row {
    let reading = check_tags(entry, call);
    Row::from(match reading.get(|| false, || None) {
        _ if call.handed(entry.name()).is_some() => Status::Hit,
        Status::Busy if call.waiting_since().is_some() && reading.last_resort().is_some() => Status::Stale,
        status => status,
    })
}

grammar! {
    pub struct Single {
        key: KeyName<READS_AND_UPDATES>,
        terms: Terms<'static>,
    }
}

impl<'c> Rule<'c> for Single<'_> {
    type Keys = One<'c, Cache>;
    type Answer = Row;
    const EVENT: &'static CStr = c"pattern.cacheget";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, entry: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Row>> {
        let mut permit = Permit::default();
        let row = self.terms.look_up(entry, &mut permit, call)?;
        if let Some(refusal) = permit.refusal.filter(|_| row.status == Status::Miss) {
            return Err(refusal);
        }
        let blocked = self.terms.blocked(std::slice::from_ref(entry), std::slice::from_ref(&row), call);
        Ok(blocked.map_or(Decision::Answer(row), Decision::Blocked))
    }

    fn reply(&'c self, mut row: Row, entry: &Self::Keys, call: &Call) {
        row.send(entry, call);
    }

    fn give_up(&'c self, call: &'c Call<'c>) -> Result {
        let entry = One::open(call, self.names(), Opening::Write)?;
        last_word(&entry, call).send(&entry, call);
        Ok(())
    }
}

grammar! {
    pub struct Page {
        keys as key: KeyNames<READS_AND_UPDATES, MAX_KEYS>,
        terms: Terms<'static>,
    }
}

impl<'c> Rule<'c> for Page<'_> {
    type Keys = Many<'c, Cache>;
    type Answer = Vec<Row>;
    const EVENT: &'static CStr = c"pattern.cacheget";

    fn names(&'c self) -> Names<'c> {
        self.keys.into()
    }

    fn decide(&'c self, entries: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Vec<Row>>> {
        let (mut permit, mut rows) = (Permit::default(), Vec::with_capacity(entries.len()));
        for entry in entries.iter_mut() {
            rows.push(self.terms.look_up(entry, &mut permit, call)?);
        }
        Ok(self.terms.blocked(entries, &rows, call).map_or(Decision::Answer(rows), Decision::Blocked))
    }

    fn reply(&'c self, mut rows: Vec<Row>, entries: &Self::Keys, call: &Call) {
        call.reply().array(self.keys.len());
        entries.indexes().iter().for_each(|&index| rows[index].send(&entries[index], call));
    }

    fn give_up(&'c self, call: &'c Call<'c>) -> Result {
        let entries = Many::open(call, self.names(), Opening::Write)?;
        self.reply(entries.iter().map(|entry| last_word(entry, call)).collect(), &entries, call);
        Ok(())
    }
}
