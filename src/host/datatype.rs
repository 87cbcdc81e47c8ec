//! The callbacks of a stored type, written once for every [`State`].
//!
//! The server passes each callback only values of the type that it was registered for, and each
//! of those is a box made by [`adopt`].

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use redis_module::raw::{
    self, RedisModuleDefragCtx, RedisModuleDigest, RedisModuleIO, RedisModuleKeyOptCtx, RedisModuleString,
    RedisModuleType, RedisModuleTypeMethods,
};

use super::context::Ctx;
use super::defrag;
use super::events::{Event, IS_LOADING, tell};
use super::footprint::{adopt, charged, dispose, note_leaving};
use super::guard::guarded;
use super::log::log_warning;
use super::string::Str;
use crate::error::{Error, Result};
use crate::patterns::codec;
use crate::patterns::state::{Invalid, State, require};
use crate::patterns::stored::{Kind, Stored, Visitor};

pub(super) const APPLY: &CStr = c"PATTERN.APPLY";

/// The version of the framing around the payloads in an RDB. Each payload has a version of its own.
const FRAMING: c_int = 1;

static TYPES: [AtomicPtr<RedisModuleType>; Kind::ALL.len()] =
    [const { AtomicPtr::new(ptr::null_mut()) }; Kind::ALL.len()];

#[inline(always)]
pub(super) fn type_of(kind: Kind) -> *mut RedisModuleType {
    TYPES[kind as usize].load(Relaxed)
}

pub(super) fn kind_of(handle: *mut RedisModuleType) -> Option<Kind> {
    Kind::ALL.into_iter().find(|&kind| type_of(kind) == handle)
}

pub(super) fn register_types(ctx: &Ctx) -> Result {
    struct Register<'a>(&'a Ctx<'a>);
    impl Visitor for Register<'_> {
        type Output = Result;
        fn visit<T: Stored>(self) -> Result {
            register_type::<T>(self.0)
        }
    }
    Kind::ALL.into_iter().try_for_each(|kind| kind.visit(Register(ctx)))
}

fn register_type<T: Stored>(ctx: &Ctx) -> Result {
    let mut methods = RedisModuleTypeMethods {
        version: raw::REDISMODULE_TYPE_METHOD_VERSION.into(),
        rdb_load: Some(rdb_load::<T>),
        rdb_save: Some(rdb_save::<T>),
        aof_rewrite: Some(aof_rewrite::<T>),
        mem_usage: Some(mem_usage::<T>),
        digest: Some(digest::<T>),
        free: Some(free::<T>),
        free_effort: Some(free_effort::<T>),
        unlink2: Some(unlink::<T>),
        copy2: Some(copy::<T>),
        defrag: Some(relocate::<T>),
        // SAFETY: the other fields are numbers and optional functions.
        ..unsafe { std::mem::zeroed() }
    };
    let name = T::PROFILE.type_name;
    // SAFETY: the module is loading, and the server copies the name and the methods.
    let handle = unsafe { api!(RedisModule_CreateDataType(ctx.raw, name.as_ptr(), FRAMING, &mut methods)) };
    TYPES[T::KIND as usize].store(handle, Relaxed);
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

unsafe extern "C" fn rdb_load<T: Stored>(io: *mut RedisModuleIO, version: c_int) -> *mut c_void {
    // SAFETY: the server passes an open stream, and holds its lock. The stream has a key's name
    // unless another module is reading the value.
    let load = || unsafe {
        let read = charged::<T, _>(|| read_value::<T>(io, version));
        let (value, fence) =
            read.map_err(|why| log_warning(format_args!("refused a stored {} value: {why}", T::PROFILE.name))).ok()?;
        let (ctx, name) = (Ctx::detached(), api!(RedisModule_GetKeyNameFromIO(io)).cast_mut());
        let key = (!name.is_null()).then(|| Str::at(&name));
        fence.inspect(|&fence| tell(&ctx, Event::FenceRead(fence)));
        if let Some(key) = key.filter(|_| !IS_LOADING.load(Relaxed)) {
            tell(&ctx, Event::Arriving { db: api!(RedisModule_GetDbIdFromIO(io)), key, kind: T::KIND });
        }
        Some(adopt(value, key.map_or(&[], Str::bytes)))
    };
    guarded(load).flatten().map_or(ptr::null_mut(), |value| value.as_ptr().cast())
}

/// # Safety
/// `io` must be open for reading.
unsafe fn read_value<T: State>(
    io: *mut RedisModuleIO,
    version: c_int,
) -> std::result::Result<(T, Option<u64>), Invalid> {
    require(version <= FRAMING, codec::TOO_NEW)?;
    let mut fence = None;
    let value = T::rebuild(|value| {
        loop {
            let mut len = 0;
            // SAFETY: with `HANDLE_IO_ERRORS` a failed read sets a flag, and makes later ones return
            // 0 or null. The buffer is ours, and is freed after its last use.
            unsafe {
                let marker = api!(RedisModule_LoadUnsigned(io));
                require(marker <= 1 && api!(RedisModule_IsIOError(io)) == 0, "it is truncated or altered")?;
                if marker == 0 {
                    return Ok(());
                }
                let buffer = api!(RedisModule_LoadStringBuffer(io, &mut len));
                require(!buffer.is_null(), "it is truncated or altered")?;
                let loaded = codec::load(value, slice::from_raw_parts(buffer.cast(), len));
                api!(RedisModule_Free(buffer.cast()));
                fence = fence.max(loaded?);
            }
        }
    })?;
    Ok((value, fence))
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

unsafe extern "C" fn copy<T: Stored>(keys: *mut RedisModuleKeyOptCtx, value: *const c_void) -> *mut c_void {
    // SAFETY: the server passes a value of this type and the names, and holds its lock.
    let copy = unsafe {
        with_value(value, |value: &T| {
            let name = api!(RedisModule_GetToKeyNameFromOptCtx(keys)).cast_mut();
            let (db, key) = (api!(RedisModule_GetToDbIdFromOptCtx(keys)), Str::at(&name));
            tell(&Ctx::detached(), Event::Arriving { db, key, kind: T::KIND });
            adopt(charged::<T, _>(|| value.clone()), key.bytes())
        })
    };
    copy.map_or(ptr::null_mut(), |copy| copy.as_ptr().cast())
}

unsafe extern "C" fn free<T: Stored>(value: *mut c_void) {
    // SAFETY: the server gives up a value of this type.
    guarded(|| NonNull::<T>::new(value.cast()).map(|value| unsafe { dispose(value) }));
}

/// Runs on the main thread whenever a value leaves its key, except by a flush.
unsafe extern "C" fn unlink<T: Stored>(keys: *mut RedisModuleKeyOptCtx, value: *const c_void) {
    note_leaving(T::KIND, value.cast_mut().cast());
    // SAFETY: the server passes a value of this type and its name, and holds its lock.
    unsafe {
        with_value(value, |value: &T| {
            let name = api!(RedisModule_GetKeyNameFromOptCtx(keys)).cast_mut();
            let (db, key) = (api!(RedisModule_GetDbIdFromOptCtx(keys)), Str::at(&name));
            tell(&Ctx::detached(), Event::Leaving { db, key, kind: T::KIND, expiry: value.expiry() });
        });
    }
}

unsafe extern "C" fn relocate<T: State>(
    ctx: *mut RedisModuleDefragCtx,
    _: *mut RedisModuleString,
    value: *mut *mut c_void,
) -> c_int {
    // SAFETY: the server passes its context and its own pointer to a value of this type.
    guarded(|| unsafe { defrag::relocate::<T>(ctx, &mut *value.cast()) }).unwrap_or(false).into()
}
