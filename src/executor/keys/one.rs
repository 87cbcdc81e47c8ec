//! One open key of a stored type, and what committing an effect to it involves.

use std::ffi::CStr;
use std::ops::Deref;

use super::set::{KeySet, Names, Opening};
use crate::error::{Error, Result};
use crate::executor::call::Call;
use crate::host::{Ctx, Key, KeyType, Str, Value};
use crate::patterns::codec::Message;
use crate::patterns::state::{Expiry, Loss, Waiters};
use crate::patterns::stored::Stored;
use crate::patterns::time::MINUTE;
use crate::upkeep::lines::Line;
use crate::upkeep::{evictor, expiry, fence, room};

/// When an effect needs memory to be free.
#[derive(Clone, Copy, PartialEq)]
enum NeedsRoom {
    ForANewKey,
    Always,
    Never,
}

/// Reads as the key's value. A key that is missing, or whose value has lapsed, reads as the default.
pub struct One<'c, T: Stored> {
    value: Value<'c, T>,
    /// The expiry of the value that is in the key, if there is one, even if it has lapsed.
    stored_expiry: Option<Expiry>,
    staged: Option<(T::Effect<'c>, NeedsRoom)>,
}

impl<T: Stored> Deref for One<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.value.get()
    }
}

impl<'c, T: Stored> One<'c, T> {
    #[inline(always)]
    pub fn of(key: Key<'c>, opening: Opening, call: &Call) -> Result<Self> {
        let mut one = Self::as_stored(key, opening)?;
        if one.stored_expiry.is_some_and(|expiry| expiry.has_passed(call.now)) {
            one.value.start_over();
        }
        Ok(one)
    }

    #[inline(always)]
    fn as_stored(key: Key<'c>, opening: Opening) -> Result<Self> {
        let value = Value::<T>::of(key);
        if !value.is_stored() {
            match value.key().key_type() {
                KeyType::Missing => {}
                KeyType::String if opening == Opening::WriteOrString => {}
                _ => return Err(Error::wrong_type()),
            }
        }
        Ok(Self { stored_expiry: value.is_stored().then(|| value.get().expiry()), value, staged: None })
    }

    pub fn name(&self) -> &'c Str {
        self.value.key().name()
    }

    pub fn line(&self) -> Line<'c> {
        Line::of(T::KIND, self.name())
    }

    /// What the key holds if that is a string. No effect may be staged then.
    #[inline(always)]
    pub fn string(&self) -> Option<&[u8]> {
        self.stored_expiry.is_none().then(|| self.value.key().string())?
    }

    /// Stages the key's one effect. A full server refuses it only if it would create the key.
    #[inline(always)]
    pub fn stage(&mut self, effect: T::Effect<'c>) {
        self.staged = Some((effect, NeedsRoom::ForANewKey));
    }

    /// Stages an effect that adds something, such as a job, which a full server refuses.
    #[inline(always)]
    pub fn stage_growth(&mut self, effect: T::Effect<'c>) {
        self.staged = Some((effect, NeedsRoom::Always));
    }

    /// Stages an effect that is never refused for memory.
    #[inline(always)]
    pub fn stage_regardless(&mut self, effect: T::Effect<'c>) {
        self.staged = Some((effect, NeedsRoom::Never));
    }

    /// Applies what a primary or the AOF sends, or what a client pipes in from a log. No rule decides anything.
    pub fn replay(key: Key<'c>, message: &Message<T::Effect<'_>>, call: &Call) -> Result {
        let (mut one, ctx) = (Self::as_stored(key, Opening::Write)?, call.ctx);
        let is_piped = !ctx.is_replaying();
        if is_piped {
            room::admit(ctx, one.name(), T::KIND)?;
        }
        let (effect, is_kept_empty) = match message {
            Message::Change(effect) => (Some(effect), false),
            Message::ChangeAndKeep(effect) => (Some(effect), true),
            Message::Touch => (None, true),
        };
        one.apply(effect, is_kept_empty, ctx, c"pattern.apply")?;
        effect.and_then(T::fence).into_iter().for_each(fence::saw);
        // A piped log is history: a later effect may renew what has lapsed by now.
        let grace = call.now + MINUTE;
        if is_piped && one.stored_expiry.is_some_and(|expiry| expiry == Expiry::Empty || expiry.has_passed(grace)) {
            one.set_ttl(ctx, Expiry::At(grace), expiry::is_kept(ctx, one.name(), T::KIND));
        }
        Ok(())
    }

    #[inline(always)]
    fn apply(&mut self, effect: Option<&T::Effect<'_>>, keep: bool, ctx: &Ctx, event: &'static CStr) -> Result {
        if let Some(effect) = effect {
            self.value.apply(effect)?;
        }
        let (is_new, expiry) = (!self.value.is_stored(), self.expiry());
        if is_new && self.stored_expiry.is_some() {
            // A replica reads no clock, so it must be told that the lapsed value is gone.
            self.value.announce_deletion();
        }
        let has_waiters = self.line().wake(ctx);
        let is_kept = has_waiters && T::PROFILE.waiters == Waiters::NeedTheKey;
        if expiry == Expiry::Empty && !keep && !is_kept {
            self.value.unlink();
            self.stored_expiry = None;
        } else {
            if is_new {
                self.value.save();
                if T::PROFILE.loss == Loss::GivesWay {
                    evictor::enlist(ctx, self.value.key());
                }
            }
            if self.stored_expiry.unwrap_or(Expiry::Never) != expiry {
                self.set_ttl(ctx, expiry, is_kept);
            }
            self.stored_expiry = Some(expiry);
        }
        let message = match effect {
            Some(effect) if keep || is_kept => Message::ChangeAndKeep(effect),
            Some(effect) => Message::Change(effect),
            None => Message::Touch,
        };
        self.value.announce(&message, event);
        Ok(())
    }

    #[inline(always)]
    fn set_ttl(&mut self, ctx: &Ctx, expiry: Expiry, is_kept: bool) {
        self.stored_expiry.inspect(|&old| expiry::forget(ctx, || ctx.db(), self.name(), T::KIND, old));
        self.value.set_expiry(expiry::arrange(ctx, self.name(), T::KIND, expiry, is_kept));
    }
}

impl<'c, T: Stored> KeySet<'c> for One<'c, T> {
    #[inline(always)]
    fn open(call: &'c Call<'c>, names: Names<'c>, opening: Opening) -> Result<Self> {
        let open = if opening == Opening::Read { Key::read } else { Key::write };
        Self::of(open(call.ctx, names.first)?, opening, call)
    }

    #[inline(always)]
    fn admit(&self, call: &Call) -> Result {
        let Some((_, needs_room)) = self.staged else { return Ok(()) };
        call.may_write(self.name())?;
        let is_new = self.stored_expiry.is_none();
        if is_new {
            room::check_safe_from_eviction(call.ctx, T::KIND)?;
        }
        match needs_room {
            NeedsRoom::ForANewKey if !is_new => Ok(()),
            NeedsRoom::Never => Ok(()),
            NeedsRoom::ForANewKey | NeedsRoom::Always => room::admit(call.ctx, self.name(), T::KIND),
        }
    }

    #[inline(always)]
    fn commit(&mut self, call: &Call, event: &'static CStr) -> Result {
        let Some((effect, _)) = self.staged.take() else { return Ok(()) };
        assert!(self.value.key().is_writable(), "a rule staged an effect on a key that it opened for reading");
        self.apply(Some(&effect), false, call.ctx, event)
    }
}
