//! An open key of one of our types.

use std::ffi::CStr;
use std::ptr::NonNull;

use redis_module::raw;

use super::alloc::prefetch;
use super::datatype::{APPLY, type_of};
use super::footprint::{adopt, charged, dispose};
use super::global::Global;
use super::key::Key;
use crate::patterns::codec::{self, Message};
use crate::patterns::state::Invalid;
use crate::patterns::stored::Stored;
use crate::patterns::time::Time;

/// Reused for encoding, unless a large value has grown it.
static BUFFER: Global<Vec<u8>> = Global::new(Vec::new());
const BUFFER_KEPT: usize = 128 << 10;

/// The key's value, or else a draft: a value of our own that [`Value::save`] puts in the key.
pub struct Value<'a, T: Stored> {
    key: Key<'a>,
    /// Points into `key` unless it is a draft. The server's copy of a key may move, but never our box.
    state: NonNull<T>,
    is_draft: bool,
}

impl<'a, T: Stored> Value<'a, T> {
    /// Starts an empty draft unless the key holds a `T`.
    #[inline(always)]
    pub fn of(key: Key<'a>) -> Self {
        let stored = NonNull::new(key.value_pointer::<T>());
        let state = stored.unwrap_or_else(|| adopt(T::default(), key.name().bytes()));
        let value = Self { key, state, is_draft: stored.is_none() };
        prefetch(value.get());
        value
    }

    #[inline(always)]
    pub fn get(&self) -> &T {
        // SAFETY: a draft is ours, and the key contract keeps a key's value still.
        unsafe { self.state.as_ref() }
    }

    pub fn key(&self) -> &Key<'a> {
        &self.key
    }

    /// Neither replicated nor announced.
    pub fn set_expiry(&mut self, at: Option<Time>) {
        self.key.set_expiry(at);
    }

    /// Makes a key that was opened for reading writable. If it expired meanwhile, the value is an empty draft.
    pub fn reopen_for_writing(&mut self) {
        // Reopening can free the value, so `state` must not point to it then.
        let was_draft = self.is_draft;
        if !was_draft {
            self.start_over();
        }
        self.key.reopen_for_writing();
        if let Some(stored) = NonNull::new(self.key.value_pointer::<T>()).filter(|_| !was_draft) {
            // SAFETY: the draft is the one made above, and `&mut self` ends every borrow of it.
            unsafe { dispose(std::mem::replace(&mut self.state, stored)) };
            self.is_draft = false;
        }
    }

    /// Deletes the key, and leaves an empty draft. Neither replicated nor announced.
    pub fn unlink(&mut self) {
        self.start_over();
        self.key.unlink();
    }

    /// Tells replicas and the AOF to delete the key.
    pub fn announce_deletion(&mut self) {
        // SAFETY: `s` takes a live string.
        unsafe {
            api!(RedisModule_Replicate(self.key.ctx.raw, c"UNLINK".as_ptr(), c"s".as_ptr(), self.key.name.raw()))
        };
    }

    pub fn is_draft(&self) -> bool {
        self.is_draft
    }

    /// Hides the key's value behind an empty draft.
    pub fn start_over(&mut self) {
        let old = std::mem::replace(&mut self.state, adopt(T::default(), self.key.name().bytes()));
        if std::mem::replace(&mut self.is_draft, true) {
            // SAFETY: the old draft was ours, and `&mut self` ends every borrow of it.
            unsafe { dispose(old) };
        }
    }

    #[inline(always)]
    pub fn apply(&mut self, effect: &T::Effect<'_>) -> Result<(), Invalid> {
        // SAFETY: as in `get`, and `&mut self` ends every borrow that it gave out.
        charged::<T, _>(|| unsafe { self.state.as_mut() }.apply(effect))
    }

    /// Puts the draft in the key. A value that it hid is replaced in place, so the key is not removed.
    pub fn save(&mut self) {
        assert!(self.is_draft && self.key.is_writable(), "only a draft is saved, and only in a key open for writing");
        // SAFETY: the handle is open for writing, and the type's callbacks expect a box from `adopt`.
        // A hidden value has no borrower, and the draft is not used after it has been disposed of.
        unsafe {
            if let Some(hidden) = NonNull::new(self.key.value_pointer::<T>()) {
                hidden.swap(self.state);
                dispose(std::mem::replace(&mut self.state, hidden));
            } else {
                api!(RedisModule_ModuleTypeSetValue(self.key.raw, type_of(T::KIND), self.state.as_ptr().cast()));
            }
        }
        self.is_draft = false;
    }

    /// Sends `PATTERN.APPLY` to replicas and the AOF, and fires `event` when the key closes.
    #[inline(always)]
    pub fn announce(&mut self, message: &Message<&T::Effect<'_>>, event: &'static CStr) {
        BUFFER.with(self.key.ctx, |buffer| {
            let payload = codec::seal::<T>(message, buffer);
            let (ctx, name) = (self.key.ctx.raw, self.key.name.raw());
            // SAFETY: `s` takes a live string, and `b` a pointer and a length.
            unsafe {
                api!(RedisModule_Replicate(ctx, APPLY.as_ptr(), c"sb".as_ptr(), name, payload.as_ptr(), payload.len()))
            };
            if buffer.len() > BUFFER_KEPT {
                *buffer = Vec::new();
            }
        });
        self.key.note(raw::REDISMODULE_NOTIFY_MODULE, event);
    }
}

impl<T: Stored> Drop for Value<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_draft {
            // SAFETY: the draft is ours.
            unsafe { dispose(self.state) };
        }
    }
}
