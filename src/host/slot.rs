//! A key of one of our types, open for change. The only way to change one is to commit an effect.

use std::ffi::CStr;

use redis_module::raw;

use super::datatype::{APPLY, adopt, saw_fence};
use super::waiting::{keep_alive_until, wake};
use super::{Ctx, Global, Key, KeyType, Str, now_ms, prefetch};
use crate::error::{Error, Result};
use crate::patterns::codec::{self, Message};
use crate::patterns::state::{Expiry, Kind, State};
use crate::patterns::time::{MINUTE, Millis};

/// Reused for encoding, unless a large value has grown it.
static BUFFER: Global<Vec<u8>> = Global::new(Vec::new());
const BUFFER_KEPT: usize = 128 << 10;

/// How long a key waits for its next piped effect.
const PIPE_GRACE: Millis = MINUTE;

pub struct Slot<'a, T> {
    key: Key<'a>,
    /// The key's value, or null while it has none.
    value: *mut T,
    /// Stands in for the value of a missing key.
    blank: Option<T>,
}

impl<'a, T: State> Slot<'a, T> {
    #[inline(always)]
    pub fn open(ctx: &'a Ctx<'a>, name: &'a Str) -> Result<Self> {
        Self::of(Key::write(ctx, name))
    }

    /// `key` must be open for writing.
    #[inline(always)]
    pub fn of(key: Key<'a>) -> Result<Self> {
        let value = key.value_pointer::<T>();
        if !value.is_null() {
            let slot = Self { key, value, blank: None };
            prefetch(slot.state());
            return Ok(slot);
        }
        if key.key_type() != KeyType::Missing {
            return Err(Error::wrong_type());
        }
        // The key that a waiter waited on may be held on another node by now. An empty queue is no such risk.
        if key.ctx.waiting_since().is_some() && T::KIND != Kind::Queue {
            return Err(Error::key_removed());
        }
        Ok(Self { key, value, blank: Some(T::default()) })
    }

    pub fn state(&self) -> &T {
        // SAFETY: with no blank, `value` is the key's, and the key contract keeps it still.
        self.blank.as_ref().unwrap_or_else(|| unsafe { &*self.value })
    }

    pub fn exists(&self) -> bool {
        self.blank.is_none()
    }

    /// Whether the server can take a commit. Asked ahead only when there are several to make.
    pub fn admit(&self) -> Result {
        self.key.ctx.admit_waiter(self.key.name)?;
        if self.exists() { Ok(()) } else { self.key.ctx.admit_key(self.key.name, T::KIND) }
    }

    /// Applies `effect`, replicates it, and fires `event` when the key closes.
    pub fn commit(&mut self, effect: &T::Effect<'_>, event: &'static CStr) -> Result {
        self.admit()?;
        self.commit_admitted(effect, event)
    }

    pub fn commit_admitted(&mut self, effect: &T::Effect<'_>, event: &'static CStr) -> Result {
        let kept_until = keep_alive_until(self.key.ctx, self.key.name, T::KIND);
        let message = if kept_until.is_some() { Message::ChangeAndKeep(effect) } else { Message::Change(effect) };
        self.apply(&message, kept_until, event)
    }

    /// Applies what a primary or the AOF sends, which no limit may refuse.
    pub fn replay(&mut self, message: &Message<T::Effect<'_>>, event: &'static CStr) -> Result {
        let kept_until = keep_alive_until(self.key.ctx, self.key.name, T::KIND);
        let message = match message {
            Message::Change(effect) if kept_until.is_none() => Message::Change(effect),
            Message::Change(effect) | Message::ChangeAndKeep(effect) => Message::ChangeAndKeep(effect),
            Message::Touch => Message::Touch,
        };
        self.apply(&message, kept_until, event)?;
        // A log that a client pipes in is history: a later effect may renew what has expired by now.
        let grace = now_ms() + PIPE_GRACE;
        if self.exists()
            && expires_at(self.state().expiry()).is_some_and(|at| at < grace)
            && !self.key.ctx.is_replaying()
        {
            self.key.set_expiry(Some(grace.max(kept_until.unwrap_or(0))));
        }
        Ok(())
    }

    fn apply(&mut self, message: &Message<&T::Effect<'_>>, kept_until: Option<Millis>, event: &'static CStr) -> Result {
        let before = self.exists().then(|| self.state().expiry());
        if let Message::Change(effect) | Message::ChangeAndKeep(effect) = message {
            // SAFETY: as in `state`, and `&mut self` ends every borrow that it gave out.
            self.blank.as_mut().unwrap_or_else(|| unsafe { &mut *self.value }).apply(effect)?;
            saw_fence(T::fence(effect));
        }
        let after = self.state().expiry();
        if after == Expiry::Empty && matches!(message, Message::Change(_)) {
            self.blank = Some(T::default());
            self.key.unlink();
        } else {
            if let Some(value) = self.blank.take() {
                self.value = adopt(value);
                self.key.store(self.value);
            }
            if before.unwrap_or(Expiry::Never) != after {
                self.key.set_expiry(expires_at(after).map(|at| at.max(kept_until.unwrap_or(0))));
            }
        }
        self.replicate(message);
        self.key.note(raw::REDISMODULE_NOTIFY_MODULE, event);
        if kept_until.is_some() {
            wake(self.key.ctx.db(), self.key.name);
        }
        Ok(())
    }

    fn replicate(&self, message: &Message<&T::Effect<'_>>) {
        BUFFER.with(|buffer| {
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
    }
}

fn expires_at(expiry: Expiry) -> Option<Millis> {
    match expiry {
        Expiry::Empty => Some(0),
        Expiry::At(at) => Some(at),
        Expiry::Never => None,
    }
}

/// If the key's own expiry is before `horizon`, makes it `horizon`, or its own again for `!keep`.
///
/// This is local and needs no replication: a replica never expires a key by itself, and its copy
/// has the expiry that is right once it is promoted and the waiters are gone.
pub(super) fn hold_open<T: State>(ctx: &Ctx<'_>, name: &Str, horizon: Millis, keep: bool) {
    let mut key = Key::write(ctx, name);
    if let Some(own) = key.value::<T>().and_then(|value| expires_at(value.expiry()))
        && own < horizon
    {
        key.set_expiry(Some(if keep { horizon } else { own }));
    }
}
