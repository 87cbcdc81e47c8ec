//! `EXTEND` and `RELEASE`, for every type that hands out leases, and the tokens that they take.

use super::args::{Args, Span};
use crate::error::{Error, Result};
use crate::host::{self, Ctx, Key, KeyType, Slot, Str};
use crate::operations::Counter;
use crate::patterns::lease::{Leased, Token};
use crate::patterns::state::Kind;
use crate::patterns::time::Millis;
use crate::patterns::{cache::Cache, idempotency::Record, lock::Lock, queue::Queue};

/// The token that a caller brought, or else 128 bits from a cryptographic generator.
pub enum CallerToken<'a> {
    Brought(&'a [u8]),
    Made(Token),
}

impl<'a> CallerToken<'a> {
    pub fn new(brought: Option<&'a [u8]>) -> Self {
        brought.map_or_else(|| Self::Made(Token::new(rand::random())), Self::Brought)
    }

    pub fn text(&self) -> &[u8] {
        match self {
            Self::Brought(text) => text,
            Self::Made(token) => token.text(),
        }
    }
}

pub fn extend(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let (key, token) = (args.string("key")?, args.label("token")?);
    change(ctx, key, token, Some(args.duration("ttl", Span::LEASE)?))
}

pub fn release(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    change(ctx, args.string("key")?, args.label("token")?, None)
}

/// Extends by `ttl`, or releases if there is none.
fn change(ctx: &Ctx, name: &Str, token: &[u8], ttl: Option<Millis>) -> Result {
    let key = Key::write(ctx, name);
    let was_held = match key.key_type() {
        KeyType::Ours(Kind::Lock) => change_in::<Lock>(key, token, ttl)?,
        KeyType::Ours(Kind::Cache) => change_in::<Cache>(key, token, ttl)?,
        KeyType::Ours(Kind::Idempotency) => change_in::<Record>(key, token, ttl)?,
        KeyType::Ours(Kind::Queue) => change_in::<Queue>(key, token, ttl)?,
        // A string is somebody else's lock, or finished work.
        KeyType::Missing | KeyType::String => false,
        _ => return Err(Error::wrong_type()),
    };
    match (was_held, ttl) {
        (true, Some(_)) => Counter::LeasesExtended,
        (true, None) => Counter::LeasesReleased,
        (false, _) => Counter::LeasesLost,
    }
    .add(1);
    ctx.reply().flag(was_held);
    Ok(())
}

fn change_in<T: Leased>(key: Key, token: &[u8], ttl: Option<Millis>) -> Result<bool> {
    let (mut slot, now) = (Slot::<T>::of(key)?, host::now_ms());
    let (effect, event) = match ttl {
        Some(ttl) => (slot.state().extend(token, now, now + ttl), c"pattern.extend"),
        None => (slot.state().release(token, now), c"pattern.release"),
    };
    effect.map_or(Ok(false), |effect| slot.commit(&effect, event).map(|()| true))
}
