//! Where a push puts its member.

use super::{Refusal, is_ahead, oldest_within, require_stamps};
use crate::patterns::scored::{End, Scored};
use crate::patterns::time::{Span, Stamp};

pub struct Push<'a, Name: ?Sized> {
    pub member: &'a Name,
    pub cap: u64,
    pub max_age: Option<Span>,
    pub at: Option<Stamp>,
    pub only_new: bool,
    pub only_existing: bool,
    pub now: Stamp,
}

impl<Name: AsRef<[u8]> + ?Sized> Push<'_, Name> {
    /// Members that score below this are to be removed.
    pub fn oldest(&self) -> Option<f64> {
        self.max_age.map(|max_age| oldest_within(max_age, self.now))
    }

    /// The score to give the member, if any. Everything that the rules can refuse is here.
    pub fn plan(&self, feed: &mut impl Scored<Name = Name>) -> Result<Option<f64>, Refusal> {
        if self.at.is_some() || self.max_age.is_some() {
            require_stamps(feed)?;
        }
        // A feed that was written while the clock was ahead stays ahead, and its own stamps are valid.
        if let Some(at) = self.at
            && is_ahead(at, self.now.0 as f64)
            && feed.end(End::High).is_none_or(|top| top.score < at.0 as f64)
        {
            return Err(Refusal::Ahead("AT", at));
        }
        if (self.only_existing && feed.len() == 0) || (self.only_new && feed.score(self.member).is_some()) {
            return Ok(None);
        }
        match self.at.map(|at| at.0 as f64) {
            Some(at) => Ok(Some(at).filter(|&at| !self.changes_nothing_at(at, feed))),
            None => self.score_on_top(feed).map(Some),
        }
    }

    fn score_on_top(&self, feed: &mut impl Scored) -> Result<f64, Refusal> {
        let now = self.now.0 as f64;
        // The server sees at once that nothing is as new as now, while finding the top takes a search.
        if feed.walk(End::Low, now).next().is_none() {
            return Ok(now);
        }
        let top = feed.end(End::High).map_or(now, |top| top.score);
        // From 2^53 on, adding one no longer changes a double.
        Some((top.floor() + 1.0).max(top.next_up())).filter(|score| score.is_finite()).ok_or(Refusal::NothingAbove)
    }

    /// A back-dated push never moves a member down, and skips one that would be dropped at once.
    fn changes_nothing_at(&self, at: f64, feed: &mut impl Scored<Name = Name>) -> bool {
        self.oldest().is_some_and(|oldest| at < oldest)
            || feed.score(self.member).is_some_and(|score| score >= at)
            || (feed.len() >= self.cap
                && feed.end(End::Low).is_some_and(|low| (at, self.member.as_ref()) < low.position()))
    }
}
