//! The circumstances of one callback: who is asking, and where the answer goes.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use redis_module::Context;
use redis_module::raw::{self, RedisModuleCtx};

use super::guard::guarded;
use super::reply::Reply;
use crate::error::{Error, Result};

/// A context that names the module and belongs to no client. Set at load and never freed.
pub(super) static DETACHED: AtomicPtr<RedisModuleCtx> = AtomicPtr::new(ptr::null_mut());

pub struct Ctx<'a> {
    pub(super) raw: *mut RedisModuleCtx,
    reply: Reply,
    callback: PhantomData<&'a ()>,
}

impl<'a> From<&'a Context> for Ctx<'a> {
    fn from(context: &'a Context) -> Self {
        // SAFETY: `redis_module` lends a `Context` only for a callback, under the server's lock.
        unsafe { Self::new(context.ctx, context.ctx) }
    }
}

impl Ctx<'_> {
    /// # Safety
    /// Both pointers must be contexts that outlive the result, and the server's lock must be held.
    pub(super) unsafe fn new(raw: *mut RedisModuleCtx, reply_to: *mut RedisModuleCtx) -> Self {
        Self { raw, reply: Reply(reply_to), callback: PhantomData }
    }

    /// For a callback that gets no context.
    ///
    /// # Safety
    /// The server's lock must be held for as long as the result lives.
    pub(super) unsafe fn detached() -> Self {
        let raw = DETACHED.load(Relaxed);
        // SAFETY: the caller's contract, and that context lives as long as the module.
        unsafe { Self::new(raw, raw) }
    }

    /// For `redis_module`'s wrappers, which serve where speed doesn't matter.
    pub(super) fn wrapped(&self) -> Context {
        Context::new(self.raw)
    }

    /// Runs a command. If it fails or panics, that is the reply, and the result is `None`.
    #[inline(always)]
    pub fn answer_with<R>(&self, command: impl FnOnce() -> Result<R>) -> Option<R> {
        guarded(command).unwrap_or_else(|| Err(Error::internal())).map_err(|error| self.reply.error(&error)).ok()
    }

    pub fn reply(&self) -> &Reply {
        &self.reply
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

    pub fn is_in_transaction(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_MULTI | raw::REDISMODULE_CTX_FLAGS_LUA)
    }

    /// Whether the command comes from a primary or the AOF, for which no key expires.
    pub fn is_replaying(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_REPLICATED | raw::REDISMODULE_CTX_FLAGS_LOADING)
    }

    pub fn has_aof(&self) -> bool {
        self.has_flag(raw::REDISMODULE_CTX_FLAGS_AOF)
    }

    pub fn db(&self) -> i32 {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_GetSelectedDb(self.raw)) }
    }

    /// For timers and events, since it would move a client too. False if there is no such database.
    pub fn select(&self, db: i32) -> bool {
        // SAFETY: the context is live, and the server checks the number.
        unsafe { api!(RedisModule_SelectDb(self.raw, db)) == super::OK }
    }
}
