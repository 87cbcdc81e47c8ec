//! An open key of any type.

use std::ffi::{CStr, c_int, c_void};
use std::{ptr, slice};

use redis_module::raw::{self, RedisModuleKey};
use smallvec::SmallVec;

use super::datatype::{kind_of, type_of};
use super::{Ctx, Str};
use crate::error::{Error, Result};
use crate::patterns::state::{Kind, State};
use crate::patterns::time::{MAX_INTEGER, Millis};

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
    events: SmallVec<[(c_int, &'static CStr); 3]>,
}

impl<'a> Key<'a> {
    pub fn read(ctx: &'a Ctx<'a>, name: &'a Str) -> Self {
        Self::open(ctx, name, raw::REDISMODULE_READ)
    }

    /// Reads without counting as a use of the key.
    pub fn peek(ctx: &'a Ctx<'a>, name: &'a Str) -> Self {
        Self::open(ctx, name, raw::REDISMODULE_READ | raw::REDISMODULE_OPEN_KEY_NOTOUCH)
    }

    pub fn write(ctx: &'a Ctx<'a>, name: &'a Str) -> Self {
        Self::open(ctx, name, raw::REDISMODULE_READ | raw::REDISMODULE_WRITE)
    }

    #[inline(always)]
    fn open(ctx: &'a Ctx<'a>, name: &'a Str, mode: u32) -> Self {
        // SAFETY: the context and the name outlive the handle.
        let raw = unsafe { api!(RedisModule_OpenKey(ctx.raw, name.raw(), mode.cast_signed())) };
        Self { ctx, name, raw, mode, events: SmallVec::new() }
    }

    /// # Safety
    /// `raw` must be an open handle to `name`, and the result must not be dropped.
    pub(super) unsafe fn lent(ctx: &'a Ctx<'a>, name: &'a Str, raw: *mut RedisModuleKey) -> Self {
        Self { ctx, name, raw, mode: raw::REDISMODULE_READ, events: SmallVec::new() }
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
    pub(super) fn value_pointer<T: State>(&self) -> *mut T {
        // SAFETY: the handle is open or null.
        unsafe {
            let is_ours = api!(RedisModule_ModuleTypeGetType(self.raw)) == type_of(T::KIND);
            if is_ours { api!(RedisModule_ModuleTypeGetValue(self.raw)).cast() } else { ptr::null_mut() }
        }
    }

    pub fn value<T: State>(&self) -> Option<&T> {
        // SAFETY: values of `T`'s type are boxes of `T`, and the key contract keeps this one still.
        unsafe { self.value_pointer::<T>().as_ref() }
    }

    /// Gives `value` to the server, which drops the key's expiry.
    pub(super) fn store<T: State>(&mut self, value: *mut T) {
        // SAFETY: the handle is open, and the type's callbacks expect a box of `T`.
        unsafe { api!(RedisModule_ModuleTypeSetValue(self.raw, type_of(T::KIND), value.cast::<c_void>())) };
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

    pub fn expiry(&self) -> Option<Millis> {
        if self.key_type() == KeyType::Missing {
            return None;
        }
        // SAFETY: the handle is open and not empty; an empty one would crash Redis 8.8.
        unsafe { api!(RedisModule_GetAbsExpire(self.raw)) }.try_into().ok()
    }

    /// Neither replicated nor announced.
    pub(super) fn set_expiry(&mut self, at: Option<Millis>) {
        let at = at.map_or(-1, |at| at.clamp(1, MAX_INTEGER).cast_signed());
        // SAFETY: the handle is open for writing. The server refuses an empty key.
        unsafe { api!(RedisModule_SetAbsExpire(self.raw, at)) };
    }

    /// Neither replicated nor announced. Large values are freed in the background.
    pub(super) fn unlink(&mut self) {
        // SAFETY: the handle is open for writing, and `&mut self` ends every borrow of the value.
        unsafe { api!(RedisModule_UnlinkKey(self.raw)) };
    }

    pub(super) fn note(&mut self, class: c_int, event: &'static CStr) {
        self.events.push((class, event));
    }

    /// Runs `action` with the key closed, as a call that touches it requires.
    pub(super) fn closed<R>(&mut self, action: impl FnOnce(&'a Ctx<'a>, &'a Str) -> R) -> R {
        self.close();
        let result = action(self.ctx, self.name);
        *self = Self::open(self.ctx, self.name, self.mode);
        result
    }

    /// Announces after closing, since other modules' listeners may open the key.
    fn close(&mut self) {
        let (ctx, name) = (self.ctx.raw, self.name.raw());
        // SAFETY: the handle is open or null, and is not used again. The context and name are live.
        unsafe {
            api!(RedisModule_CloseKey(std::mem::replace(&mut self.raw, ptr::null_mut())));
            if !self.events.is_empty() {
                api!(RedisModule_SignalModifiedKey(ctx, name));
            }
            for &(class, event) in &self.events {
                api!(RedisModule_NotifyKeyspaceEvent(ctx, class, event.as_ptr(), name));
            }
        }
        self.events.clear();
    }
}

impl Drop for Key<'_> {
    fn drop(&mut self) {
        self.close();
    }
}
