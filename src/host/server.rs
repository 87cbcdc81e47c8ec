//! Facts about the server as a whole: its clock, its role, its memory and its `INFO`.

use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::UNIX_EPOCH;

use redis_module::raw;

use super::context::Ctx;
use crate::patterns::time::Stamp;

/// Kept current by events, since asking the server for its flags is too slow for every command.
pub(super) static IS_REPLICA: AtomicBool = AtomicBool::new(false);

pub fn is_replica() -> bool {
    IS_REPLICA.load(Relaxed)
}

/// The clock that the server expires keys by: from Redis 7.2 on, as of the start of the current
/// command, transaction, script or timer. Redis 7.0 has no such call, and reads the system's.
#[inline]
pub fn now(ctx: &Ctx) -> Stamp {
    // SAFETY: the API contract.
    let cached = unsafe { raw::RedisModule_CachedMicroseconds.map(|cached| cached().cast_unsigned()) };
    cached.map_or_else(|| exact_now(ctx), Stamp)
}

/// The same clock as it is at this moment. Valkey's follows a step of the system's only after a while.
pub fn exact_now(_: &Ctx) -> Stamp {
    // SAFETY: the API contract.
    let exact = unsafe { raw::RedisModule_Microseconds.map(|exact| exact().cast_unsigned()) };
    Stamp(exact.unwrap_or_else(|| UNIX_EPOCH.elapsed().unwrap_or_default().as_micros().try_into().unwrap_or(0)))
}

/// While this holds, replicating from a timer fails an assertion in the server.
pub fn writes_paused(_: &Ctx) -> bool {
    // SAFETY: the API contract.
    unsafe { api!(RedisModule_AvoidReplicaTraffic()) != 0 }
}

/// Memory in use as a share of `maxmemory`; 0 if there is none.
pub fn memory_ratio(_: &Ctx) -> f64 {
    // SAFETY: the API contract.
    unsafe { api!(RedisModule_GetUsedMemoryRatio()) }.into()
}

/// How often a command has run, or a subcommand, written `acl|save`. As slow as [`info`].
pub fn calls_of(ctx: &Ctx, command: &str) -> u64 {
    let field = CString::new(format!("cmdstat_{command}")).unwrap_or_default();
    let statistics = info(ctx, c"commandstats", &field).unwrap_or_default();
    statistics.split(',').find_map(|statistic| statistic.strip_prefix("calls=")?.parse().ok()).unwrap_or(0)
}

/// A field of `INFO`. Slow: it formats the whole section.
///
/// Not `redis_module`'s `ServerInfo::field`, which leaks each string that it returns.
pub fn info(ctx: &Ctx, section: &CStr, field: &CStr) -> Option<String> {
    // SAFETY: the field's text belongs to `data`, and is copied before that is freed.
    unsafe {
        let data = api!(RedisModule_GetServerInfo(ctx.raw, section.as_ptr()));
        let text = api!(RedisModule_ServerInfoGetFieldC(data, field.as_ptr()));
        let text = (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy().into_owned());
        api!(RedisModule_FreeServerInfo(ctx.raw, data));
        text
    }
}
