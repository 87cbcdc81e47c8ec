//! Facts about the server as a whole: its clock, its log and its `INFO`.

use std::ffi::CStr;
use std::fmt::Display;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::time::UNIX_EPOCH;

use redis_module::raw::{self, RedisModuleCtx};

use super::reply::one_line;
use crate::patterns::time::{Micros, Millis, millis};

/// A context that names the module and belongs to no client. Set at load and never freed.
pub(super) static DETACHED: AtomicPtr<RedisModuleCtx> = AtomicPtr::new(ptr::null_mut());

/// The clock that the server expires keys by: from Redis 7.2 on, as of the start of the current
/// command, transaction, script or timer. Redis 7.0 has no such call, and reads the system's.
pub fn now() -> Micros {
    // SAFETY: the API contract.
    let cached = unsafe { raw::RedisModule_CachedMicroseconds.map(|cached| cached().try_into()) };
    cached.unwrap_or_else(|| UNIX_EPOCH.elapsed().unwrap_or_default().as_micros().try_into()).unwrap_or(0)
}

pub fn now_ms() -> Millis {
    millis(now())
}

pub fn log_warning(message: impl Display) {
    let line = one_line(&message.to_string());
    // SAFETY: the context is the detached one or null, and the message is an argument, not the format.
    unsafe { api!(RedisModule_Log(DETACHED.load(Relaxed), c"warning".as_ptr(), c"%s".as_ptr(), line.as_ptr())) }
}

/// While this holds, replicating from a timer fails an assertion in the server.
pub fn writes_paused() -> bool {
    // SAFETY: the API contract.
    unsafe { api!(RedisModule_AvoidReplicaTraffic()) != 0 }
}

/// Memory in use as a share of `maxmemory`; 0 if there is none.
pub fn memory_ratio() -> f32 {
    // SAFETY: the API contract.
    unsafe { api!(RedisModule_GetUsedMemoryRatio()) }
}

/// A field of `INFO`. Slow: it formats the whole section.
pub fn info(section: &CStr, field: &CStr) -> Option<String> {
    let ctx = DETACHED.load(Relaxed);
    // SAFETY: the field's text belongs to `data`, and is copied before that is freed.
    unsafe {
        let data = api!(RedisModule_GetServerInfo(ctx, section.as_ptr()));
        let text = api!(RedisModule_ServerInfoGetFieldC(data, field.as_ptr()));
        let text = (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned());
        api!(RedisModule_FreeServerInfo(ctx, data));
        text
    }
}
