//! The circumstances of one callback: who is asking, and where the answer goes.

use std::cell::Cell;

use redis_module::raw::{self, RedisModuleCtx};

use super::{Reply, Str, guarded};
use crate::error::{Error, Result};
use crate::patterns::time::Millis;

/// A command. It gets its arguments after the name, and either replies, waits or fails.
pub type Handler = fn(&Ctx, &[Str]) -> Result;

/// A waiter's command, being run again.
#[derive(Clone, Copy)]
pub(super) struct Retry<'a> {
    pub has_turn: bool,
    pub since: Millis,
    /// Whether this timer has let a waiter write.
    pub has_written: &'a Cell<bool>,
}

/// A waiter's command found that it must go on waiting.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Declined {
    pub retry_at: Option<Millis>,
}

impl Declined {
    /// The command could go ahead, but not in this timer.
    pub const PUT_OFF: Self = Self { retry_at: Some(0) };
}

#[derive(Clone, Copy)]
pub(super) enum Caller<'a> {
    /// A client's command, with the handler, and the name and arguments, to retry if it waits.
    Client(Handler, &'a [Str]),
    Waiter(Retry<'a>),
    Timer,
}

pub struct Ctx<'a> {
    pub(super) raw: *mut RedisModuleCtx,
    reply: Reply,
    pub(super) caller: Caller<'a>,
    pub(super) declined: Cell<Option<Declined>>,
}

impl<'a> Ctx<'a> {
    /// # Safety
    /// Both pointers must be contexts that outlive the result.
    pub(super) unsafe fn new(raw: *mut RedisModuleCtx, reply_to: *mut RedisModuleCtx, caller: Caller<'a>) -> Self {
        Self { raw, reply: Reply(reply_to), caller, declined: Cell::new(None) }
    }

    /// Runs a command, and turns its error or its panic into a reply.
    pub(super) fn run(&self, handler: impl FnOnce(&Self) -> Result) {
        if let Err(error) = guarded(|| handler(self)).unwrap_or_else(|| Err(Error::internal()))
            && self.declined.get().is_none()
        {
            self.reply.error(&error);
        }
    }

    pub fn reply(&self) -> &Reply {
        &self.reply
    }

    /// When the caller began to wait, if it has.
    pub fn waiting_since(&self) -> Option<Millis> {
        match self.caller {
            Caller::Waiter(retry) => Some(retry.since),
            _ => None,
        }
    }

    pub(super) fn has_flag(&self, flag: u32) -> bool {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_GetContextFlags(self.raw)) }.cast_unsigned() & flag != 0
    }

    /// False inside `MULTI` and scripts.
    pub fn may_block(&self) -> bool {
        !self.has_flag(
            raw::REDISMODULE_CTX_FLAGS_DENY_BLOCKING
                | raw::REDISMODULE_CTX_FLAGS_MULTI
                | raw::REDISMODULE_CTX_FLAGS_LUA,
        )
    }

    /// Whether the command comes from a primary or the AOF, for which no key expires.
    pub(super) fn is_replaying(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_REPLICATED | raw::REDISMODULE_CTX_FLAGS_LOADING)
    }

    pub fn is_primary(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_MASTER)
    }

    pub fn is_cluster(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_CLUSTER)
    }

    pub fn has_aof(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_AOF)
    }

    pub fn db(&self) -> i32 {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_GetSelectedDb(self.raw)) }
    }

    /// For timers, since it would move a client too. False if there is no such database.
    pub fn select(&self, db: i32) -> bool {
        // SAFETY: the context is live, and the server checks the number.
        unsafe { api!(RedisModule_SelectDb(self.raw, db)) == super::OK }
    }
}
