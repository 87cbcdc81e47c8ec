//! One try of a request: the time, the caller's place in line, and the way to reply.

use std::cell::Cell;

use crate::error::Result;
use crate::host::{self, Ctx, Reply, Str};
use crate::patterns::scheduler::{NEWCOMER, Ticket};
use crate::patterns::time::{Stamp, Time};
use crate::upkeep::lines::{Inbox, Line};

pub struct Call<'c> {
    pub ctx: &'c Ctx<'c>,
    /// The clock, read once for the whole try.
    pub stamp: Stamp,
    pub now: Time,
    ticket: Ticket,
    /// `None` unless the caller has been waiting.
    inbox: Option<&'c Inbox>,
    /// The server's own checks on a write have passed.
    is_fit_to_write: Cell<bool>,
    pub(super) rounds: Cell<u32>,
}

impl<'c> Call<'c> {
    /// `is_write` says that the server has checked the command as a write.
    #[inline(always)]
    pub(super) fn on_arrival(ctx: &'c Ctx<'c>, is_write: bool) -> Self {
        let (stamp, is_fit_to_write) = (host::now(ctx), Cell::new(is_write));
        Self { ctx, stamp, now: stamp.time(), ticket: NEWCOMER, inbox: None, is_fit_to_write, rounds: Cell::new(0) }
    }

    pub(super) fn for_waiter(ctx: &'c Ctx<'c>, ticket: Ticket, inbox: &'c Inbox) -> Self {
        Self { ticket, inbox: Some(inbox), ..Self::on_arrival(ctx, false) }
    }

    #[inline(always)]
    pub fn reply(&self) -> &'c Reply {
        self.ctx.reply()
    }

    /// When the caller began to wait, if it has.
    pub fn waiting_since(&self) -> Option<Stamp> {
        self.inbox.map(|inbox| inbox.since)
    }

    /// How often the rule has answered `Again` in this try.
    pub fn round(&self) -> u32 {
        self.rounds.get()
    }

    /// False if someone who came earlier stands in the line.
    #[inline(always)]
    pub fn has_turn(&self, line: Line) -> bool {
        line.has_turn(self.ctx, self.ticket)
    }

    /// A value that [`Line::hand_out`] gave to this waiter.
    pub fn handed(&self, key: &Str) -> Option<&'c [u8]> {
        self.inbox?.values.get(key.bytes()).map(|value| &**value)
    }

    /// Fails if the server would refuse a write to `key`: for its replicas, its disk, its role or
    /// the slot. The server doesn't check that for a waiter, or for a command not flagged `write`.
    #[inline(always)]
    pub fn may_write(&self, key: &Str) -> Result {
        if !self.is_fit_to_write.get() {
            self.ctx.check_fit_to_write(key)?;
            self.is_fit_to_write.set(true);
        }
        Ok(())
    }
}
