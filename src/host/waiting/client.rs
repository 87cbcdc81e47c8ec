//! A blocked client.

use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};

use redis_module::raw::{RedisModuleBlockedClient, RedisModuleCtx, RedisModuleString};

use crate::error::Result;
use crate::host::context::{Caller, Declined};
use crate::host::{Ctx, ERR, Global, OK, Str, guarded};

/// Names a blocked client for as long as it is blocked.
pub type ClientId = usize;

/// A client that waits on a key. The server frees it after [`Blocked::release`], or after it has
/// reported the client's departure; either way the owner must have let go of this by then.
pub struct Blocked(NonNull<RedisModuleBlockedClient>);

/// Runs a command for a blocked client, and returns what it left in [`Ctx::declined`]. Its reply is
/// sent when the client is unblocked.
///
/// # Safety
/// `client` must not have been unblocked or freed.
unsafe fn run_for(
    ctx: &Ctx<'_>,
    client: *mut RedisModuleBlockedClient,
    caller: Caller<'_>,
    command: impl FnOnce(&Ctx<'_>) -> Result,
) -> Option<Declined> {
    // SAFETY: the caller's contract. The reply context is freed after its last use.
    unsafe {
        let reply_to = api!(RedisModule_GetThreadSafeContext(client));
        let ctx = Ctx::new(ctx.raw, reply_to, caller);
        ctx.run(command);
        api!(RedisModule_FreeThreadSafeContext(reply_to));
        ctx.declined.get()
    }
}

impl Blocked {
    /// Blocking on the key gets us the server's redirects and its signals for native writes. The
    /// server has no timeout to keep, since its own can be 100 ms late.
    pub fn on_key(ctx: &Ctx<'_>, key: &Str) -> Self {
        let mut keys = [key.raw()];
        // SAFETY: the context is a client's that may block, and the server keeps its own copy of the key.
        unsafe {
            let client = api!(RedisModule_BlockClientOnKeys(
                ctx.raw,
                Some(signalled),
                Some(unblocked),
                None,
                0,
                keys.as_mut_ptr(),
                1,
                ptr::null_mut()
            ));
            api!(RedisModule_SetDisconnectCallback(client, Some(departed)));
            Self(NonNull::new(client).expect("the server blocked the client"))
        }
    }

    pub fn id(&self) -> ClientId {
        self.0.addr().get()
    }

    pub fn run(&self, ctx: &Ctx<'_>, caller: Caller<'_>, command: impl FnOnce(&Ctx<'_>) -> Result) -> Option<Declined> {
        // SAFETY: a `Blocked` is dropped before its client is freed.
        unsafe { run_for(ctx, self.0.as_ptr(), caller, command) }
    }

    /// Sends what [`Blocked::run`] replied. Some servers call [`unblocked`] from inside this.
    pub fn release(self) {
        // SAFETY: the client has not been freed, and is not used again.
        unsafe { api!(RedisModule_UnblockClient(self.0.as_ptr(), ptr::null_mut())) };
    }
}

/// # Safety
/// `raw` must be the context of a callback for a blocked client.
unsafe fn client_of(raw: *mut RedisModuleCtx) -> ClientId {
    // SAFETY: the caller's contract.
    unsafe { api!(RedisModule_GetBlockedClientHandle(raw)) }.addr()
}

/// The server saw the key change. Always declines, since the line is served in order, from a timer.
unsafe extern "C" fn signalled(raw: *mut RedisModuleCtx, _: *mut *mut RedisModuleString, _: c_int) -> c_int {
    // SAFETY: this is a callback for a blocked client.
    guarded(|| super::registry::client_signalled(unsafe { client_of(raw) }));
    ERR
}

/// Runs for `CLIENT UNBLOCK`, and after [`Blocked::release`], when there is nothing left to say.
unsafe extern "C" fn unblocked(raw: *mut RedisModuleCtx, _: *mut *mut RedisModuleString, _: c_int) -> c_int {
    // SAFETY: this is a callback for a blocked client, whose context lives for the call.
    let (client, ctx) = unsafe { (client_of(raw), Ctx::new(raw, raw, Caller::Timer)) };
    guarded(|| super::registry::client_left(client).map(|waiter| (waiter.give_up)(ctx.reply())));
    OK
}

/// The client disconnected, or the server answered it with a redirect or an error.
unsafe extern "C" fn departed(_: *mut RedisModuleCtx, client: *mut RedisModuleBlockedClient) {
    guarded(|| super::registry::client_left(client.addr()));
}

/// A client that waits for a long job of its own, not for a key. Dropping it unblocks the client.
pub struct Parked(NonNull<RedisModuleBlockedClient>);

/// The parked clients that have gone.
static GONE: Global<Vec<ClientId>> = Global::new(Vec::new());

impl Parked {
    /// The caller must be a client that may block.
    pub fn new(ctx: &Ctx<'_>) -> Self {
        unsafe extern "C" fn gone(_: *mut RedisModuleCtx, client: *mut RedisModuleBlockedClient) {
            guarded(|| GONE.with(|gone| gone.push(client.addr())));
        }
        // SAFETY: the context is a client's that may block.
        unsafe {
            let client = api!(RedisModule_BlockClient(ctx.raw, None, None, None, 0));
            api!(RedisModule_SetDisconnectCallback(client, Some(gone)));
            Self(NonNull::new(client).expect("the server blocked the client"))
        }
    }

    pub fn is_gone(&self) -> bool {
        GONE.with(|gone| gone.contains(&self.0.addr().get()))
    }

    pub fn answer(self, ctx: &Ctx<'_>, command: impl FnOnce(&Ctx<'_>) -> Result) {
        // SAFETY: a client blocked on no key is freed only after we unblock it.
        unsafe { run_for(ctx, self.0.as_ptr(), Caller::Timer, command) };
    }
}

impl Drop for Parked {
    fn drop(&mut self) {
        GONE.with(|gone| gone.retain(|&client| client != self.0.addr().get()));
        // SAFETY: as in `answer`, and the client is not used again. Without the callback, a client
        // that leaves before the server gets to it is not recorded as gone.
        unsafe {
            api!(RedisModule_SetDisconnectCallback(self.0.as_ptr(), None));
            api!(RedisModule_UnblockClient(self.0.as_ptr(), ptr::null_mut::<c_void>()));
        }
    }
}
