//! A parsed command, and what trying it can come to.

use smallvec::SmallVec;

use super::call::Call;
use crate::error::{Error, Result};
use crate::patterns::lease::TokenId;
use crate::patterns::time::{Span, Time};
use crate::upkeep::lines::Line;

/// A command as a value. A waiter keeps it, and it is tried until it is answered or its time is up.
///
/// Commands on the module's own types get this from their [`super::Rule`]. Those on the server's
/// types implement it, and must call [`Call::may_write`] before a waiter writes.
pub trait Request {
    /// Runs once, before the first try: for checks across arguments, and for what must not be repeated.
    fn arrive(&self, _: &Call) -> Result {
        Ok(())
    }

    /// Replies, unless it is blocked or fails.
    fn attempt<'c>(&'c self, call: &'c Call<'c>) -> Result<Outcome<'c>>;

    /// Replies to a caller who is blocked and can't wait, or can't wait any longer. It must not write.
    fn give_up<'c>(&'c self, _: &'c Call<'c>) -> Result {
        Err(Error::internal())
    }
}

pub enum Outcome<'c> {
    Answered,
    Blocked(Blocked<'c>),
}

/// What a request waits for.
pub struct Blocked<'c> {
    /// The lines in which it holds back later callers, and from which it is woken. At least one.
    pub lines: SmallVec<[Line<'c>; 1]>,
    /// The caller's `WAIT`.
    pub wait: Span,
    /// When to try again although nothing has changed, wherever it then stands in line.
    pub retry_at: Option<Time>,
    /// The token that the caller brought, which marks a resend of the same call.
    pub token: Option<TokenId>,
}

impl<'c> Blocked<'c> {
    pub fn on(lines: impl IntoIterator<Item = Line<'c>>, wait: Option<Span>, retry_at: Option<Time>) -> Self {
        Self { lines: lines.into_iter().collect(), wait: wait.unwrap_or_default(), retry_at, token: None }
    }
}
