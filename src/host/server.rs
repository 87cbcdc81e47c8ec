//! Facts about the server as a whole: its clock, its log and its `INFO`.

use std::ffi::CStr;
use std::fmt::Display;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::time::{SystemTime, UNIX_EPOCH};

use redis_module::raw::RedisModuleCtx;

use super::reply::one_line;
use crate::patterns::time::{Micros, Millis, millis};

/// A context that names the module and belongs to no client. Set at load and never freed.
pub(super) static DETACHED: AtomicPtr<RedisModuleCtx> = AtomicPtr::new(ptr::null_mut());

/// The clock that the server expires keys by. Redis 7.0 has no call for it in microseconds.
pub fn now() -> Micros {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    since_epoch.as_secs().saturating_mul(1_000_000).saturating_add(since_epoch.subsec_micros().into())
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
