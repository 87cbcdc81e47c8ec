//! An open key of any type.

use std::ffi::{CStr, c_int};
use std::{ptr, slice};

use redis_module::raw::{self, RedisModuleKey};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::context::Ctx;
use super::datatype::{kind_of, type_of};
use super::global::Global;
use super::string::Str;
use crate::error::{Error, Quoted, Result};
use crate::patterns::stored::{Kind, Stored};
use crate::patterns::time::{MAX_INTEGER, Time};

/// The hashes of the names of the open keys, which enforce the key contract. A list, since a
/// command opens about a thousand at most.
static OPEN: Global<Vec<u64>> = Global::new(Vec::new());

/// Runs `action`, in which any attempt to open a key or to make a call panics.
pub(super) fn with_keys_barred<R>(ctx: &Ctx, action: impl FnOnce() -> R) -> R {
    OPEN.with(ctx, |_| action())
}

pub(super) fn require_none_open(ctx: &Ctx) {
    assert!(OPEN.with(ctx, |open| open.is_empty()), "a key is open during a call that could move its value");
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyType {
    Missing,
    String,
    SortedSet,
    Stream,
    Ours(Kind),
    Other,
}

/// Closing the key announces the changes that were noted on it, and nothing otherwise.
pub struct Key<'a> {
    pub(super) ctx: &'a Ctx<'a>,
    pub(super) name: &'a Str,
    /// Null for a missing key that is open for reading, which the API takes as an empty key.
    pub(super) raw: *mut RedisModuleKey,
    mode: u32,
    /// Its entry in [`OPEN`].
    hash: u64,
    events: SmallVec<[(c_int, &'static CStr); 3]>,
}

const READ: u32 = raw::REDISMODULE_READ;
const WRITE: u32 = READ | raw::REDISMODULE_WRITE;
const NO_TOUCH: u32 = raw::REDISMODULE_OPEN_KEY_NOTOUCH;

#[cold]
fn already_open(name: &Str) -> Error {
    Error::new(format_args!("ERR the key {} can't have two roles in one call", Quoted(name.bytes())))
}

/// Each way of opening fails if the key is open already.
impl<'a> Key<'a> {
    #[inline(always)]
    pub fn read(ctx: &'a Ctx<'a>, name: &'a Str) -> Result<Self> {
        Self::open(ctx, name, READ)
    }

    /// Reads without counting as a use of the key.
    pub fn peek(ctx: &'a Ctx<'a>, name: &'a Str) -> Result<Self> {
        Self::open(ctx, name, READ | NO_TOUCH)
    }

    #[inline(always)]
    pub fn write(ctx: &'a Ctx<'a>, name: &'a Str) -> Result<Self> {
        Self::open(ctx, name, WRITE)
    }

    /// For upkeep: writes without counting as a use of the key, or as a keyspace hit or miss.
    pub fn tend(ctx: &'a Ctx<'a>, name: &'a Str) -> Result<Self> {
        Self::open(ctx, name, WRITE | NO_TOUCH)
    }

    #[inline(always)]
    fn open(ctx: &'a Ctx<'a>, name: &'a Str, mode: u32) -> Result<Self> {
        let hash = xxh3_64(name.bytes());
        if !OPEN.with(ctx, |open| (open.is_empty() || !open.contains(&hash)).then(|| open.push(hash)).is_some()) {
            return Err(already_open(name));
        }
        // SAFETY: the context and the name outlive the handle.
        let raw = unsafe { api!(RedisModule_OpenKey(ctx.raw, name.raw(), mode.cast_signed())) };
        Ok(Self { ctx, name, raw, mode, hash, events: SmallVec::new() })
    }

    /// # Safety
    /// `raw` must be an open handle to `name`, and the result must not be dropped. While it lives,
    /// no key may be opened.
    pub(super) unsafe fn lent(ctx: &'a Ctx<'a>, name: &'a Str, raw: *mut RedisModuleKey) -> Self {
        Self { ctx, name, raw, mode: READ, hash: 0, events: SmallVec::new() }
    }

    pub fn is_writable(&self) -> bool {
        self.mode & WRITE == WRITE
    }

    pub fn name(&self) -> &'a Str {
        self.name
    }

    pub fn key_type(&self) -> KeyType {
        // SAFETY: the handle is open or null.
        match unsafe { api!(RedisModule_KeyType(self.raw)) } as isize {
            raw::REDISMODULE_KEYTYPE_EMPTY => KeyType::Missing,
            raw::REDISMODULE_KEYTYPE_STRING => KeyType::String,
            raw::REDISMODULE_KEYTYPE_ZSET => KeyType::SortedSet,
            raw::REDISMODULE_KEYTYPE_STREAM => KeyType::Stream,
            _ => {
                // SAFETY: as above. It gives null for a key that is no module's.
                let module_type = unsafe { api!(RedisModule_ModuleTypeGetType(self.raw)) };
                kind_of(module_type).map_or(KeyType::Other, KeyType::Ours)
            }
        }
    }

    /// Fails unless the key is missing or of the type `wanted`.
    pub(super) fn expect(self, wanted: KeyType) -> Result<Self> {
        let found = self.key_type();
        if found == wanted || found == KeyType::Missing { Ok(self) } else { Err(Error::wrong_type()) }
    }

    /// Null unless the key holds a `T`.
    #[inline(always)]
    pub(super) fn value_pointer<T: Stored>(&self) -> *mut T {
        // SAFETY: the handle is open or null.
        unsafe {
            let is_ours = api!(RedisModule_ModuleTypeGetType(self.raw)) == type_of(T::KIND);
            if is_ours { api!(RedisModule_ModuleTypeGetValue(self.raw)).cast() } else { ptr::null_mut() }
        }
    }

    pub fn value<T: Stored>(&self) -> Option<&T> {
        // SAFETY: values of `T`'s type are boxes of `T`, and the key contract keeps this one still.
        unsafe { self.value_pointer::<T>().as_ref() }
    }

    pub fn string(&self) -> Option<&[u8]> {
        let mut len = 0;
        // SAFETY: the key is a string, whose bytes stay put until it is written or closed.
        (self.key_type() == KeyType::String).then(|| unsafe {
            slice::from_raw_parts(
                api!(RedisModule_StringDMA(self.raw, &mut len, raw::REDISMODULE_READ.cast_signed())).cast(),
                len,
            )
        })
    }

    /// Members, entries or bytes.
    pub fn len(&self) -> u64 {
        // SAFETY: the handle is open or null.
        unsafe { api!(RedisModule_ValueLength(self.raw)) as u64 }
    }

    pub fn expiry(&self) -> Option<Time> {
        if self.key_type() == KeyType::Missing {
            return None;
        }
        // SAFETY: the handle is open and not empty; an empty one would crash Redis 8.8.
        unsafe { api!(RedisModule_GetAbsExpire(self.raw)) }.try_into().ok().map(Time)
    }

    /// Neither replicated nor announced.
    pub fn set_expiry(&mut self, at: Option<Time>) {
        let at = at.map_or(-1, |at| at.0.clamp(1, MAX_INTEGER).cast_signed());
        // SAFETY: the handle is open. The server refuses a key that is empty or not open for writing.
        (!self.raw.is_null()).then(|| unsafe { api!(RedisModule_SetAbsExpire(self.raw, at)) });
    }

    /// Neither replicated nor announced. Large values are freed in the background.
    pub(super) fn unlink(&mut self) {
        // SAFETY: the handle is open for writing, and `&mut self` ends every borrow of the value.
        unsafe { api!(RedisModule_UnlinkKey(self.raw)) };
    }

    #[inline(always)]
    pub(super) fn note(&mut self, class: c_int, event: &'static CStr) {
        self.events.push((class, event));
    }

    /// Runs `action` with the key closed, as a call requires.
    pub(super) fn closed<R>(&mut self, action: impl FnOnce(&'a Ctx<'a>, &'a Str) -> R) -> R {
        self.close();
        let result = action(self.ctx, self.name);
        let reopened = Self::open(self.ctx, self.name, self.mode).expect("a key that was just closed is not open");
        // Dropping the closed handle would strike the new one off the list.
        std::mem::forget(std::mem::replace(self, reopened));
        result
    }

    /// Announces after closing, since other modules' listeners may open the key.
    #[inline(always)]
    fn close(&mut self) {
        OPEN.with(self.ctx, |open| open.iter().position(|&hash| hash == self.hash).map(|at| open.swap_remove(at)));
        let (ctx, name) = (self.ctx.raw, self.name.raw());
        // SAFETY: the handle is open or null, and is not used again. The context and name are live.
        unsafe {
            api!(RedisModule_CloseKey(std::mem::replace(&mut self.raw, ptr::null_mut())));
            if !self.events.is_empty() {
                api!(RedisModule_SignalModifiedKey(ctx, name));
                for &(class, event) in &self.events {
                    api!(RedisModule_NotifyKeyspaceEvent(ctx, class, event.as_ptr(), name));
                }
                self.events = SmallVec::new();
            }
        }
    }
}

impl Drop for Key<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.close();
    }
}
