//! What happens in the server without a command of ours, told to one listener.

use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use redis_module::Context;
use redis_module::raw::{self, RedisModuleCtx, RedisModuleEvent, RedisModuleString};
use redis_module::server_events::{LoadingSubevent, ServerRole};
use redis_module_macros::{
    config_changed_event_handler, cron_event_handler, loading_event_handler, role_changed_event_handler,
};

use super::context::Ctx;
use super::guard::guarded;
use super::server::IS_REPLICA;
use super::string::Str;
use super::{OK, footprint};
use crate::error::{Error, Result};
use crate::patterns::state::Expiry;
use crate::patterns::stored::Kind;

/// A listener must open no key, except where an event says that it may.
pub enum Event<'a> {
    /// The event loop has run a turn's commands and timers. It drops disconnected clients next.
    TurnEnded,
    /// About ten times a second, by a steady clock.
    Tick,
    /// `maxmemory` or its policy was set. Keys may be opened.
    MemorySettingsChanged,
    /// A dataset was read from a file or a primary.
    Loaded,
    /// All keys are about to leave the databases that pass the test.
    Flushing(&'a dyn Fn(i32) -> bool),
    /// Two databases have traded their keys.
    Swapped(i32, i32),
    /// A value is leaving its key, other than by a flush or a swap.
    Leaving { db: i32, key: &'a Str, kind: Kind, expiry: Expiry },
    /// A value that left its key seems to live on under a name that the server doesn't tell.
    Renamed(Kind),
    /// `RESTORE` or `COPY` is about to put a value in this key.
    Arriving { db: i32, key: &'a Str, kind: Kind },
    /// A stored value that was read has this fence.
    FenceRead(u64),
    /// A native command changed a key that this blocked client waits on.
    ClientSignalled(u64),
    /// The same for a stream, on a server that can't tell each client.
    StreamChanged(&'a Str),
    /// `CLIENT UNBLOCK` took the client, and the listener must reply. Keys may be opened.
    ClientUnblocked(u64),
    /// The blocked client disconnected, or the server answered it with a redirect or an error.
    ClientGone(u64),
}

static LISTENER: OnceLock<fn(&Ctx, Event)> = OnceLock::new();
pub(super) static IS_LOADING: AtomicBool = AtomicBool::new(false);

pub(super) fn tell(ctx: &Ctx, event: Event) {
    LISTENER.get().inspect(|listener| _ = guarded(|| listener(ctx, event)));
}

/// # Safety
/// `raw` must be the context of the running callback.
unsafe fn tell_from(raw: *mut RedisModuleCtx, event: Event) {
    // SAFETY: the caller's contract.
    tell(&unsafe { Ctx::new(raw, raw) }, event);
}

#[cron_event_handler]
fn ticked(context: &Context, _: u64) {
    tell(&context.into(), Event::Tick);
}

#[config_changed_event_handler]
fn settings_changed(context: &Context, names: &[&str]) {
    if names.iter().any(|name| ["maxmemory", "maxmemory-policy"].iter().any(|ours| name.eq_ignore_ascii_case(ours))) {
        tell(&context.into(), Event::MemorySettingsChanged);
    }
}

#[role_changed_event_handler]
fn role_changed(_: &Context, role: ServerRole) {
    IS_REPLICA.store(role == ServerRole::Replica, Relaxed);
}

#[loading_event_handler]
fn loading(context: &Context, stage: LoadingSubevent) {
    let is_over = matches!(stage, LoadingSubevent::Ended | LoadingSubevent::Failed);
    IS_LOADING.store(!is_over, Relaxed);
    if is_over {
        tell(&context.into(), Event::Loaded);
    }
}

unsafe extern "C" fn looped(raw: *mut RedisModuleCtx, _: RedisModuleEvent, stage: u64, _: *mut c_void) {
    if stage == raw::REDISMODULE_SUBEVENT_EVENTLOOP_BEFORE_SLEEP {
        // SAFETY: the context is this callback's.
        let ctx = unsafe { Ctx::new(raw, raw) };
        footprint::take_survivors().for_each(|kind| tell(&ctx, Event::Renamed(kind)));
        tell(&ctx, Event::TurnEnded);
    }
}

unsafe extern "C" fn flushed(raw: *mut RedisModuleCtx, _: RedisModuleEvent, stage: u64, data: *mut c_void) {
    if stage == raw::REDISMODULE_SUBEVENT_FLUSHDB_START {
        // SAFETY: the context is this callback's. The data is a flush record, where -1 means every database.
        unsafe {
            let flushed = (*data.cast::<raw::RedisModuleFlushInfo>()).dbnum;
            tell_from(raw, Event::Flushing(&|db| flushed == -1 || flushed == db));
        }
    }
}

unsafe extern "C" fn swapped(raw: *mut RedisModuleCtx, _: RedisModuleEvent, _: u64, data: *mut c_void) {
    // SAFETY: the context is this callback's, and the data is a swap record.
    unsafe {
        let swap = *data.cast::<raw::RedisModuleSwapDbInfo>();
        if swap.dbnum_first != swap.dbnum_second {
            tell_from(raw, Event::Swapped(swap.dbnum_first, swap.dbnum_second));
        }
    }
}

/// Subscribes to the notifications of streams, the first time that it is called.
pub(super) fn listen_to_streams(ctx: &Ctx) {
    unsafe extern "C" fn notified(
        raw: *mut RedisModuleCtx,
        _: c_int,
        _: *const c_char,
        key: *mut RedisModuleString,
    ) -> c_int {
        // SAFETY: the context and the name are this callback's.
        unsafe { tell_from(raw, Event::StreamChanged(Str::at(&key))) };
        OK
    }
    static IS_LISTENING: AtomicBool = AtomicBool::new(false);
    if !IS_LISTENING.swap(true, Relaxed) {
        // SAFETY: the context is live, and the callback matches.
        unsafe { api!(RedisModule_SubscribeToKeyspaceEvents(ctx.raw, raw::REDISMODULE_NOTIFY_STREAM, Some(notified))) };
    }
}

/// Subscribes to the events that `redis_module` lacks, or passes on without their data.
///
/// Not to generic keyspace notifications, since a subscriber slows down every `DEL` and `SET … EX` on the server.
pub(super) fn listen(ctx: &Ctx, listener: fn(&Ctx, Event)) -> Result {
    LISTENER.set(listener).map_err(|_| Error::new("the module was loaded before"))?;
    IS_REPLICA.store(!ctx.has_flag(raw::REDISMODULE_CTX_FLAGS_MASTER), Relaxed);
    let callbacks: [(u64, raw::RedisModuleEventCallback); 3] = [
        (raw::REDISMODULE_EVENT_EVENTLOOP, Some(looped)),
        (raw::REDISMODULE_EVENT_FLUSHDB, Some(flushed)),
        (raw::REDISMODULE_EVENT_SWAPDB, Some(swapped)),
    ];
    for (id, callback) in callbacks {
        let event = RedisModuleEvent { id, dataver: 1 };
        // SAFETY: the context is live, and each callback matches its event.
        if unsafe { api!(RedisModule_SubscribeToServerEvent(ctx.raw, event, callback)) } != OK {
            return Err(Error::new(format_args!("the server refused its event number {id}")));
        }
    }
    Ok(())
}
