//! An open key of one of our types.

use std::ffi::CStr;
use std::ptr::NonNull;

use redis_module::raw;

use super::alloc::prefetch;
use super::context::Ctx;
use super::datatype::{APPLY, type_of};
use super::footprint::{adopt, charged, dispose};
use super::global::Global;
use super::key::Key;
use crate::patterns::codec::{self, Message};
use crate::patterns::state::Invalid;
use crate::patterns::stored::{Kind, Stored};
use crate::patterns::time::Time;

/// Reused for encoding, unless a large value has grown it.
static BUFFER: Global<Vec<u8>> = Global::new(Vec::new());
const BUFFER_KEPT: usize = 128 << 10;

/// One empty value of each type, made on first use and never freed. It spares an allocation to
/// calls that find no key, or that delete one.
static BLANKS: Global<[Option<NonNull<()>>; Kind::ALL.len()]> = Global::new([None; Kind::ALL.len()]);

fn blank<T: Stored>(ctx: &Ctx) -> NonNull<T> {
    let make = || NonNull::from(Box::leak(Box::<T>::default())).cast();
    BLANKS.with(ctx, |blanks| *blanks[T::KIND as usize].get_or_insert_with(make)).cast()
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Key,
    /// It is the type's blank, which is only ever read.
    Nobody,
    /// It is a draft, which [`Value::save`] puts in the key.
    Us,
}

/// The key's value, or else an empty one that stands in for it.
pub struct Value<'a, T: Stored> {
    key: Key<'a>,
    /// The server may move its record of a key, but never our box.
    state: NonNull<T>,
    owner: Owner,
}

impl<'a, T: Stored> Value<'a, T> {
    /// Reads as empty unless the key holds a `T`.
    #[inline(always)]
    pub fn of(key: Key<'a>) -> Self {
        let Some(state) = NonNull::new(key.value_pointer::<T>()) else {
            return Self { state: blank(key.ctx), key, owner: Owner::Nobody };
        };
        let value = Self { key, state, owner: Owner::Key };
        prefetch(value.get());
        value
    }

    #[inline(always)]
    pub fn get(&self) -> &T {
        // SAFETY: a draft is ours, a blank is never changed, and the key contract keeps a key's value still.
        unsafe { self.state.as_ref() }
    }

    pub fn key(&self) -> &Key<'a> {
        &self.key
    }

    /// Neither replicated nor announced.
    pub fn set_expiry(&mut self, at: Option<Time>) {
        self.key.set_expiry(at);
    }

    /// Deletes the key, after which the value reads as empty. Neither replicated nor announced.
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

    /// Whether what [`Value::get`] gives is in the key.
    pub fn is_stored(&self) -> bool {
        self.owner == Owner::Key
    }

    /// Hides the key's value behind an empty one.
    pub fn start_over(&mut self) {
        let old = std::mem::replace(&mut self.state, blank(self.key.ctx));
        if std::mem::replace(&mut self.owner, Owner::Nobody) == Owner::Us {
            // SAFETY: the draft was ours, and `&mut self` ends every borrow of it.
            unsafe { dispose(old) };
        }
    }

    #[inline(always)]
    pub fn apply(&mut self, effect: &T::Effect<'_>) -> Result<(), Invalid> {
        if self.owner == Owner::Nobody {
            self.start_draft();
        }
        // SAFETY: the value is ours or the key's, and `&mut self` ends every borrow that it gave out.
        charged::<T, _>(|| unsafe { self.state.as_mut() }.apply(effect))
    }

    /// Puts the value in the key. One that it hid is replaced in place, so the key is not removed.
    pub fn save(&mut self) {
        assert!(!self.is_stored() && self.key.is_writable(), "a value is saved once, in a key open for writing");
        if self.owner == Owner::Nobody {
            self.start_draft();
        }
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
        self.owner = Owner::Key;
    }

    fn start_draft(&mut self) {
        (self.state, self.owner) = (adopt(T::default(), self.key.name().bytes()), Owner::Us);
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
        if self.owner == Owner::Us {
            // SAFETY: the draft is ours.
            unsafe { dispose(self.state) };
        }
    }
}
