//! Blocked clients.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use redis_module::raw::{self, RedisModuleBlockedClient, RedisModuleCtx, RedisModuleString};

use super::cluster::decoy_for;
use super::context::Ctx;
use super::events::{Event, listen_to_streams, tell};
use super::global::Global;
use super::string::Str;
use super::{ERR, OK};

/// Rises with each client that is blocked.
pub type ClientId = u64;
type Handle = *mut RedisModuleBlockedClient;

struct Registry {
    /// The clients that the server has not freed and we have not unblocked, and whether each waits on keys.
    blocked: BTreeMap<Handle, (ClientId, bool)>,
    next_id: ClientId,
}

static REGISTRY: Global<Registry> = Global::new(Registry { blocked: BTreeMap::new(), next_id: 0 });

/// How many clients are blocked on keys.
pub static WAITING_CLIENTS: AtomicU64 = AtomicU64::new(0);

/// Dropping it unblocks the client, and sends what was replied. Harmless once the client has gone.
pub struct BlockedClient {
    handle: Handle,
    id: ClientId,
}

impl BlockedClient {
    /// Blocks the caller, unless it is in `MULTI` or a script.
    ///
    /// Blocking on keys gets us the server's redirects, and its signals for native writes. The
    /// server has no timeout to keep, since its own can be 100 ms late.
    pub fn new<'k>(ctx: &Ctx, keys: impl IntoIterator<Item = &'k Str>) -> Option<Self> {
        if !ctx.may_block() {
            return None;
        }
        let mut keys = keys.into_iter().peekable();
        let decoy = keys.peek().filter(|_| declining_is_unsafe()).map(|key| decoy_for(key));
        let mut keys: Vec<_> = decoy.as_ref().map_or_else(|| keys.map(Str::raw).collect(), |decoy| vec![decoy.raw()]);
        let (start, count, data) = (keys.as_mut_ptr(), c_int::try_from(keys.len()).ok()?, ptr::null_mut());
        // SAFETY: the context is a client's that may block, and the server keeps its own copies of the keys.
        let handle = unsafe {
            let (signalled, unblocked) = (Some(signalled as _), Some(unblocked as _));
            let handle = match count {
                0 => api!(RedisModule_BlockClient(ctx.raw, None, None, None, 0)),
                _ => api!(RedisModule_BlockClientOnKeys(ctx.raw, signalled, unblocked, None, 0, start, count, data)),
            };
            api!(RedisModule_SetDisconnectCallback(handle, Some(departed)));
            handle
        };
        REGISTRY.with(ctx, |registry| {
            let id = registry.next_id;
            registry.next_id += 1;
            WAITING_CLIENTS.fetch_add((count > 0).into(), Relaxed);
            registry.blocked.insert(handle, (id, count > 0));
            Some(Self { handle, id })
        })
    }

    pub fn id(&self) -> ClientId {
        self.id
    }

    pub fn is_gone(&self, ctx: &Ctx) -> bool {
        id_of(ctx, self.handle) != Some(self.id)
    }

    /// Runs `action` with a context whose replies go to this client. `None` if it has gone.
    pub fn serve<R>(&self, ctx: &Ctx, action: impl FnOnce(&Ctx) -> R) -> Option<R> {
        // SAFETY: a client in the registry has not been freed, and the server frees none during a
        // callback. The reply context is freed after its last use.
        (!self.is_gone(ctx)).then(|| unsafe {
            let reply_to = api!(RedisModule_GetThreadSafeContext(self.handle));
            let result = action(&Ctx::new(ctx.raw, reply_to));
            api!(RedisModule_FreeThreadSafeContext(reply_to));
            result
        })
    }
}

impl Drop for BlockedClient {
    fn drop(&mut self) {
        // SAFETY: this was made under the server's lock, and can't have left that thread. The
        // handle is used only while the registry has it.
        unsafe {
            let ctx = Ctx::detached();
            if !self.is_gone(&ctx) {
                forget(&ctx, self.handle);
                // Some servers call `unblocked` from inside this.
                api!(RedisModule_UnblockClient(self.handle, ptr::null_mut()));
            }
        }
    }
}

/// When [`signalled`] declines outside a client's command, as after a write from a timer, Redis 7.0
/// keeps a pointer to that client, and can crash once it is freed. So there clients are blocked on a
/// decoy, which still gets them the redirects. 7.2 mended that, and also added this function.
fn declining_is_unsafe() -> bool {
    // SAFETY: the API contract.
    unsafe { raw::RedisModule_BlockClientOnKeysWithFlags }.is_none()
}

/// Makes sure that native writes to streams are reported from now on, for the clients who wait on them.
pub fn watch_streams(ctx: &Ctx) {
    if declining_is_unsafe() {
        listen_to_streams(ctx);
    }
}

fn id_of(ctx: &Ctx, handle: Handle) -> Option<ClientId> {
    REGISTRY.with(ctx, |registry| registry.blocked.get(&handle).map(|&(id, _)| id))
}

fn forget(ctx: &Ctx, handle: Handle) -> Option<(ClientId, bool)> {
    let forgotten = REGISTRY.with(ctx, |registry| registry.blocked.remove(&handle));
    forgotten.inspect(|&(_, is_on_keys)| _ = WAITING_CLIENTS.fetch_sub(is_on_keys.into(), Relaxed))
}

/// Always declines: the server walks its own list of clients whole, and keeps no order among them.
unsafe extern "C" fn signalled(raw: *mut RedisModuleCtx, _: *mut *mut RedisModuleString, _: c_int) -> c_int {
    // SAFETY: this is a callback for a blocked client.
    let (ctx, handle) = unsafe { (Ctx::new(raw, raw), api!(RedisModule_GetBlockedClientHandle(raw))) };
    id_of(&ctx, handle).inspect(|&id| tell(&ctx, Event::ClientSignalled(id)));
    ERR
}

/// Runs for `CLIENT UNBLOCK`, and after we unblock a client, when there is nothing left to say.
unsafe extern "C" fn unblocked(raw: *mut RedisModuleCtx, _: *mut *mut RedisModuleString, _: c_int) -> c_int {
    // SAFETY: this is a callback for a blocked client.
    let (ctx, handle) = unsafe { (Ctx::new(raw, raw), api!(RedisModule_GetBlockedClientHandle(raw))) };
    forget(&ctx, handle).inspect(|&(id, _)| tell(&ctx, Event::ClientUnblocked(id)));
    OK
}

unsafe extern "C" fn departed(raw: *mut RedisModuleCtx, handle: Handle) {
    // SAFETY: the context is this callback's.
    let ctx = unsafe { Ctx::new(raw, raw) };
    let Some((id, is_on_keys)) = forget(&ctx, handle) else { return };
    if !is_on_keys {
        // SAFETY: the server frees such a client only after this call, and the handle is not used again.
        unsafe { api!(RedisModule_UnblockClient(handle, ptr::null_mut())) };
    }
    tell(&ctx, Event::ClientGone(id));
}
