//! Lines of waiters: one mechanism for every command that takes `WAIT`.
//!
//! A waiter is its command, kept to be run again. Whatever might let the first waiter through
//! wakes its line, and a timer then runs the waiters in order until one must go on waiting. The
//! server's own list of blocked clients is never signalled by us, since it is walked whole.

mod client;
mod registry;
mod serve;

use std::ffi::c_void;

use redis_module::Context;
use redis_module::raw::{self, RedisModuleCtx, RedisModuleEvent};

use self::client::Blocked;
pub use self::client::Parked;
use self::registry::{HoldOpen, Waiter};
pub(super) use self::registry::{keep_alive_until, key_removed, wake};
pub use self::registry::{waiters_on, waiters_total};
use super::context::{Caller, Declined};
use super::{Ctx, OK, OwnedStr, Reply, Str, guarded, now, slot};
use crate::error::{Error, Result};
use crate::patterns::lease::TokenId;
use crate::patterns::line::Place;
use crate::patterns::state::{Kind, State};
use crate::patterns::time::{Millis, millis};

/// Which of a key's lines a command waits in.
#[derive(Clone, Copy)]
pub struct Lane<'a> {
    /// `None` for a consumer group.
    kind: Option<Kind>,
    group: &'a [u8],
    hold_open: HoldOpen,
}

impl<'a> Lane<'a> {
    pub fn of<T: State>() -> Self {
        Self { kind: Some(T::KIND), group: &[], hold_open: slot::hold_open::<T> }
    }

    pub fn group(group: &'a [u8]) -> Self {
        Self { kind: None, group, hold_open: |_, _, _, _| () }
    }
}

/// How a command that can't be served yet waits.
pub struct Wait<'a> {
    pub lane: Lane<'a>,
    /// 0 for not at all.
    pub at_most: Millis,
    /// When to try again if the key has not changed by then.
    pub retry_at: Option<Millis>,
    /// The token that the caller brought.
    pub token: Option<TokenId>,
    /// Writes the answer for a caller who gets nothing.
    pub give_up: fn(&Reply),
}

impl Ctx<'_> {
    /// False if someone is waiting ahead of the caller.
    pub fn has_turn(&self, key: &Str, lane: Lane<'_>) -> bool {
        match self.caller {
            Caller::Waiter(retry) => retry.has_turn,
            _ => !registry::is_occupied(self, key, lane),
        }
    }

    /// Puts the caller in line, or leaves it there, or gives up. The key must be closed.
    pub fn wait(&self, key: &Str, wait: &Wait<'_>) -> Result {
        match self.caller {
            Caller::Waiter(_) => self.declined.set(Some(Declined { retry_at: wait.retry_at })),
            Caller::Client(handler, argv) if wait.at_most > 0 && self.may_block() => {
                let now = now();
                let (user, argv) = (self.user_name(), argv.iter().map(|arg| OwnedStr::new(arg.bytes())).collect());
                let client = Blocked::on_key(self, key);
                let waiter = Waiter { client, handler, user, argv, since: millis(now), give_up: wait.give_up };
                let place = Place { until: now.div_ceil(1000) + wait.at_most, token: wait.token, waiter };
                let horizon = registry::join(self.db(), key, wait, place);
                (wait.lane.hold_open)(self, key, horizon, true);
            }
            _ => (wait.give_up)(self.reply()),
        }
        Ok(())
    }
}

/// Flushes and swaps take keys away with no callback for each.
pub(super) fn watch_databases(ctx: &Context) -> Result {
    unsafe extern "C" fn flushed(_: *mut RedisModuleCtx, _: RedisModuleEvent, stage: u64, data: *mut c_void) {
        // SAFETY: this event's data is a flush record, where -1 means every database.
        let db = unsafe { (*data.cast::<raw::RedisModuleFlushInfo>()).dbnum };
        if stage == raw::REDISMODULE_SUBEVENT_FLUSHDB_START {
            guarded(|| registry::keys_removed(|other| db == -1 || db == other));
        }
    }
    unsafe extern "C" fn swapped(_: *mut RedisModuleCtx, _: RedisModuleEvent, _: u64, data: *mut c_void) {
        // SAFETY: this event's data is a swap record.
        let swap = unsafe { *data.cast::<raw::RedisModuleSwapDbInfo>() };
        if swap.dbnum_first != swap.dbnum_second {
            guarded(|| registry::keys_removed(|db| db == swap.dbnum_first || db == swap.dbnum_second));
        }
    }
    let event = |id| RedisModuleEvent { id, dataver: 1 };
    // SAFETY: the module is loading, and each callback matches its event.
    let subscribed = unsafe {
        api!(RedisModule_SubscribeToServerEvent(ctx.ctx, event(raw::REDISMODULE_EVENT_FLUSHDB), Some(flushed))) == OK
            && api!(RedisModule_SubscribeToServerEvent(ctx.ctx, event(raw::REDISMODULE_EVENT_SWAPDB), Some(swapped)))
                == OK
    };
    if subscribed { Ok(()) } else { Err(Error::new("the server refused its flush and swap events")) }
}
