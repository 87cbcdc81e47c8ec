//! The callbacks of a stored type, written once for every [`State`].
//!
//! The server passes each callback only values of the type that it was registered for, and each
//! of those is a box made by [`adopt`].

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::{ptr, slice};

use redis_module::Context;
use redis_module::raw::{
    self, RedisModuleDefragCtx, RedisModuleDigest, RedisModuleIO, RedisModuleKeyOptCtx, RedisModuleString,
    RedisModuleType, RedisModuleTypeMethods,
};

use super::{Str, defrag, guarded, log_warning, waiting};
use crate::error::{Error, Result};
use crate::patterns::codec::{self, VERSION};
use crate::patterns::state::{Invalid, Kind, State, require};

pub(super) const APPLY: &CStr = c"PATTERN.APPLY";

struct Registered {
    handle: AtomicPtr<RedisModuleType>,
    /// Falls on whichever thread frees a value.
    values: AtomicUsize,
}

static TYPES: [Registered; Kind::ALL.len()] =
    [const { Registered { handle: AtomicPtr::new(ptr::null_mut()), values: AtomicUsize::new(0) } }; Kind::ALL.len()];

static HIGHEST_FENCE: AtomicU64 = AtomicU64::new(0);

fn registered(kind: Kind) -> &'static Registered {
    &TYPES[kind as usize - 1]
}

pub(super) fn type_of(kind: Kind) -> *mut RedisModuleType {
    registered(kind).handle.load(Relaxed)
}

pub(super) fn kind_of(handle: *mut RedisModuleType) -> Option<Kind> {
    Kind::ALL.into_iter().find(|&kind| type_of(kind) == handle)
}

/// How many values of a type are in memory.
pub fn values_of(kind: Kind) -> usize {
    registered(kind).values.load(Relaxed)
}

/// The highest fence that this server has granted, replicated or loaded.
pub fn highest_fence() -> u64 {
    HIGHEST_FENCE.load(Relaxed)
}

pub(super) fn saw_fence(fence: Option<u64>) {
    if let Some(fence) = fence {
        HIGHEST_FENCE.fetch_max(fence, Relaxed);
    }
}

/// Boxes a value for the server, which ends it with [`free`].
pub(super) fn adopt<T: State>(value: T) -> *mut T {
    registered(T::KIND).values.fetch_add(1, Relaxed);
    Box::into_raw(Box::new(value))
}

/// The names are part of the stored format, and have the nine characters that the server requires.
fn type_name(kind: Kind) -> &'static CStr {
    match kind {
        Kind::RateLimit => c"pat-limit",
        Kind::Lock => c"pat-locks",
        Kind::Cache => c"pat-cache",
        Kind::Idempotency => c"pat-idemp",
        Kind::Queue => c"pat-queue",
    }
}

pub fn register_type<T: State>(ctx: &Context) -> Result {
    let mut methods = RedisModuleTypeMethods {
        version: raw::REDISMODULE_TYPE_METHOD_VERSION.into(),
        rdb_load: Some(rdb_load::<T>),
        rdb_save: Some(rdb_save::<T>),
        aof_rewrite: Some(aof_rewrite::<T>),
        mem_usage: Some(mem_usage::<T>),
        digest: Some(digest::<T>),
        free: Some(free::<T>),
        free_effort: Some(free_effort::<T>),
        unlink2: Some(unlink),
        copy: Some(copy::<T>),
        defrag: Some(relocate::<T>),
        // SAFETY: the other fields are numbers and optional functions.
        ..unsafe { std::mem::zeroed() }
    };
    let name = type_name(T::KIND);
    // SAFETY: the module is loading, and the server copies the name and the methods.
    let handle = unsafe { api!(RedisModule_CreateDataType(ctx.ctx, name.as_ptr(), VERSION.into(), &mut methods)) };
    registered(T::KIND).handle.store(handle, Relaxed);
    if handle.is_null() { Err(Error::new(format_args!("the server refused the type {name:?}"))) } else { Ok(()) }
}

/// Runs `action` on a value that the server passed.
///
/// # Safety
/// `value` must be from `adopt::<T>`, and not freed.
unsafe fn with_value<T: State, R>(value: *const c_void, action: impl FnOnce(&T) -> R) -> Option<R> {
    // SAFETY: the caller's contract.
    guarded(|| action(unsafe { &*value.cast() }))
}

/// In an RDB, a value is its payloads, each after a 1, and then a 0.
unsafe extern "C" fn rdb_save<T: State>(io: *mut RedisModuleIO, value: *mut c_void) {
    // SAFETY: the server passes an open stream and a value of this type.
    unsafe {
        with_value(value, |value: &T| {
            codec::save(value, |payload| {
                api!(RedisModule_SaveUnsigned(io, 1));
                api!(RedisModule_SaveStringBuffer(io, payload.as_ptr().cast(), payload.len()));
            });
            // Left out after a panic, so that a partial value can't load as a whole one.
            api!(RedisModule_SaveUnsigned(io, 0));
        });
    }
}

unsafe extern "C" fn rdb_load<T: State>(io: *mut RedisModuleIO, version: c_int) -> *mut c_void {
    // SAFETY: the server passes an open stream.
    match guarded(|| unsafe { read_value::<T>(io, version) }) {
        Some(Ok(value)) => return adopt(value).cast(),
        Some(Err(invalid)) => log_warning(format_args!("refused a stored {} value: {invalid}", T::KIND.name())),
        None => {}
    }
    ptr::null_mut()
}

/// # Safety
/// `io` must be open for reading.
unsafe fn read_value<T: State>(io: *mut RedisModuleIO, version: c_int) -> std::result::Result<T, Invalid> {
    require(version <= VERSION.into(), codec::TOO_NEW)?;
    let (mut value, mut fence) = (T::default(), None);
    loop {
        let mut len = 0;
        // SAFETY: with `HANDLE_IO_ERRORS` a failed read sets a flag, and makes later ones return
        // 0 or null. The buffer is ours, and is freed after its last use.
        unsafe {
            let marker = api!(RedisModule_LoadUnsigned(io));
            require(marker <= 1 && api!(RedisModule_IsIOError(io)) == 0, "it is truncated or altered")?;
            if marker == 0 {
                saw_fence(fence);
                return Ok(value);
            }
            let buffer = api!(RedisModule_LoadStringBuffer(io, &mut len));
            require(!buffer.is_null(), "it is truncated or altered")?;
            let loaded = codec::load(&mut value, slice::from_raw_parts(buffer.cast(), len));
            api!(RedisModule_Free(buffer.cast()));
            fence = fence.max(loaded?);
        }
    }
}

unsafe extern "C" fn aof_rewrite<T: State>(io: *mut RedisModuleIO, key: *mut RedisModuleString, value: *mut c_void) {
    // SAFETY: the server passes an open stream, the key's name and a value of this type. `s` takes
    // a string, and `b` a pointer and a length.
    unsafe {
        let saved = with_value(value, |value: &T| {
            codec::save(value, |payload| {
                api!(RedisModule_EmitAOF(io, APPLY.as_ptr(), c"sb".as_ptr(), key, payload.as_ptr(), payload.len()));
            });
        });
        if saved.is_none() {
            // Emitting an unknown command is the API's one way to fail a rewrite.
            api!(RedisModule_EmitAOF(io, c"".as_ptr(), c"".as_ptr()));
        }
    }
}

unsafe extern "C" fn digest<T: State>(digest: *mut RedisModuleDigest, value: *mut c_void) {
    // SAFETY: the server passes an open digest and a value of this type.
    unsafe {
        with_value(value, |value: &T| {
            codec::save(value, |payload| {
                api!(RedisModule_DigestAddStringBuffer(digest, payload.as_ptr().cast(), payload.len()))
            });
            api!(RedisModule_DigestEndSequence(digest));
        });
    }
}

unsafe extern "C" fn mem_usage<T: State>(value: *const c_void) -> usize {
    // SAFETY: the server passes a value of this type.
    unsafe { with_value(value, |value: &T| size_of::<T>() + value.heap_bytes()) }.unwrap_or(0)
}

unsafe extern "C" fn free_effort<T: State>(_: *mut RedisModuleString, value: *const c_void) -> usize {
    // SAFETY: the server passes a value of this type.
    unsafe { with_value(value, T::allocations) }.unwrap_or(1)
}

unsafe extern "C" fn copy<T: State>(
    _: *mut RedisModuleString,
    _: *mut RedisModuleString,
    value: *const c_void,
) -> *mut c_void {
    // SAFETY: the server passes a value of this type.
    unsafe { with_value(value, |value: &T| adopt(value.clone()).cast()) }.unwrap_or(ptr::null_mut())
}

unsafe extern "C" fn free<T: State>(value: *mut c_void) {
    registered(T::KIND).values.fetch_sub(1, Relaxed);
    // SAFETY: the server gives up a value of this type, and `T` is `Send`.
    guarded(|| drop(unsafe { Box::<T>::from_raw(value.cast()) }));
}

/// Runs on the main thread whenever a value leaves its key, except by a flush.
unsafe extern "C" fn unlink(ctx: *mut RedisModuleKeyOptCtx, _: *const c_void) {
    // SAFETY: the context and the name in it live for this callback.
    guarded(|| unsafe {
        let name = api!(RedisModule_GetKeyNameFromOptCtx(ctx)).cast_mut();
        waiting::key_removed(api!(RedisModule_GetDbIdFromOptCtx(ctx)), Str::at(&name));
    });
}

unsafe extern "C" fn relocate<T: State>(
    ctx: *mut RedisModuleDefragCtx,
    _: *mut RedisModuleString,
    value: *mut *mut c_void,
) -> c_int {
    // SAFETY: the server passes its context and its own pointer to a value of this type.
    guarded(|| unsafe { defrag::relocate::<T>(ctx, &mut *value.cast()) }).unwrap_or(false).into()
}
