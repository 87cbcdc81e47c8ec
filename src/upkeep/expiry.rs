//! Ends a key when its value has lapsed.
//!
//! As a rule the key's TTL is the value's deadline, and the server ends it. There are two exceptions:
//!
//! - A key whose waiters need it must stay, so its TTL is put off until the line closes.
//! - Under a `volatile-*` policy the server may evict any key that has a TTL. A key that must not
//!   be lost then has none, and is in an index here. At its deadline it gets a TTL in the past.
//!
//! A TTL is never replicated. Each server sets its own from the value, by its own policy.

use std::collections::BTreeSet;

use smallvec::SmallVec;

use super::lines::Line;
use super::policy::{Eviction, Policy};
use crate::host::{self, Chore, Ctx, Global, Key, KeyType, Next, OwnedStr, Str};
use crate::patterns::state::{Expiry, Loss, Waiters};
use crate::patterns::stored::{Kind, Stored, Visitor};
use crate::patterns::time::{MAX_INTEGER, Span, Time};

/// The TTL of a key that is kept for its waiters. Having one keeps its digest equal to a replica's.
const PUT_OFF: Time = Time(MAX_INTEGER);
/// Keys ended in one step outside a cluster. In a cluster it is one, since they may be in different slots.
const ENDED_AT_ONCE: usize = 32;

type Due = (Time, i32, SmallVec<[u8; 24]>);
/// The keys that the module ends. An entry whose key has changed or gone is harmless.
static INDEX: Global<BTreeSet<Due>> = Global::new(BTreeSet::new());
pub static REAPING: Chore = Chore::new();

#[inline(always)]
pub fn module_ends(ctx: &Ctx, kind: Kind) -> bool {
    kind.profile().loss == Loss::BreaksPromise && Policy::current(ctx).eviction == Eviction::KeysWithTtl
}

/// About what the index takes for a type, while the module ends its keys.
pub fn index_bytes(kind: Kind) -> f64 {
    host::values_of(kind) as f64 * size_of::<Due>() as f64 * 2.0
}

fn deadline(expiry: Expiry) -> Option<Time> {
    match expiry {
        Expiry::Empty => Some(Time::ZERO),
        Expiry::At(at) => Some(at),
        Expiry::Never => None,
    }
}

/// The TTL for a value's key. If the module is to end the key, this also puts it in the index.
#[inline(always)]
pub fn arrange(ctx: &Ctx, key: &Str, kind: Kind, expiry: Expiry, is_kept: bool) -> Option<Time> {
    let at = deadline(expiry)?;
    if is_kept {
        return (Policy::current(ctx).eviction != Eviction::KeysWithTtl).then_some(PUT_OFF);
    }
    if !module_ends(ctx, kind) {
        return Some(at);
    }
    INDEX.with(ctx, |index| index.insert((at, ctx.db(), key.bytes().into())));
    None
}

/// Takes a key out of the index, because it is going or its value's expiry is changing.
#[inline(always)]
pub fn forget(ctx: &Ctx, db: impl FnOnce() -> i32, key: &Str, kind: Kind, expiry: Expiry) {
    if let Some(at) = deadline(expiry).filter(|_| module_ends(ctx, kind)) {
        INDEX.with(ctx, |index| index.remove(&(at, db(), key.bytes().into())));
    }
}

pub fn forget_databases(ctx: &Ctx, is_forgotten: &dyn Fn(i32) -> bool) {
    INDEX.with(ctx, |index| index.retain(|&(_, db, _)| !is_forgotten(db)));
}

/// Whether waiters keep this key from ending.
pub fn is_kept(ctx: &Ctx, key: &Str, kind: Kind) -> bool {
    kind.profile().waiters == Waiters::NeedTheKey && Line::of(kind, key).len(ctx) > 0
}

/// The type and the expiry of a key's value, if it is one of ours.
pub fn of_key(key: &Key) -> Option<(Kind, Expiry)> {
    struct ExpiryOf<'k>(&'k Key<'k>);
    impl Visitor for ExpiryOf<'_> {
        type Output = Option<Expiry>;
        fn visit<T: Stored>(self) -> Option<Expiry> {
            self.0.value::<T>().map(T::expiry)
        }
    }
    let KeyType::Ours(kind) = key.key_type() else { return None };
    Some((kind, kind.visit(ExpiryOf(key))?))
}

/// Keeps a key for a waiter who is about to join its line.
pub fn keep(ctx: &Ctx, name: &Str) {
    if let Ok(mut key) = Key::tend(ctx, name)
        && let Some((kind, expiry)) = of_key(&key)
    {
        key.set_expiry(arrange(ctx, name, kind, expiry, true));
    }
}

/// The TTL that a key should have in place of its own, if they differ. Also puts it in the index, if need be.
pub fn correction(ctx: &Ctx, key: &Key) -> Option<Option<Time>> {
    let (kind, expiry) = of_key(key).filter(|&(_, expiry)| expiry != Expiry::Never)?;
    let (wanted, found) = (arrange(ctx, key.name(), kind, expiry, is_kept(ctx, key.name(), kind)), key.expiry());
    // A TTL that the user has shortened stays, unless it would let the server evict the key.
    let is_shortened = found.zip(wanted).is_some_and(|(found, wanted)| found < wanted);
    (found != wanted && !is_shortened).then_some(wanted)
}

/// Brings a key's TTL in line with its value, and ends the key if that has lapsed. Every key must be closed.
pub fn settle(ctx: &Ctx, name: &Str) {
    let Ok(mut key) = Key::tend(ctx, name) else { return };
    let Some((kind, expiry)) = of_key(&key) else { return };
    let has_lapsed = deadline(expiry).is_some_and(|at| at <= host::now(ctx).time());
    if has_lapsed && !is_kept(ctx, name, kind) {
        // The server deletes a key that is opened after its TTL, and tells its replicas. While it
        // may not, as on a replica or in a pause, the key is absent to commands and goes later.
        key.set_expiry(Some(Time::ZERO));
        drop(key);
        drop(Key::tend(ctx, name));
    } else if let Some(ttl) = correction(ctx, &key) {
        key.set_expiry(ttl);
    }
}

/// Starts the reaping if a key in the index is due, or will be before the next tick.
pub fn tick(ctx: &Ctx) {
    if time_to_next(ctx).is_some() {
        REAPING.wake(ctx);
    }
}

fn time_to_next(ctx: &Ctx) -> Option<Span> {
    let next = INDEX.with(ctx, |index| index.first().map(|&(at, ..)| at))?;
    Some(next.since(host::now(ctx).time())).filter(|&wait| wait <= Span(100))
}

pub fn reap(ctx: &Ctx) -> Next {
    for _ in 0..if ctx.is_cluster() { 1 } else { ENDED_AT_ONCE } {
        match time_to_next(ctx) {
            None => return Next::Done,
            Some(Span::ZERO) => {}
            Some(wait) => return Next::Sleep(wait),
        }
        if let Some((_, _, name)) = INDEX.with(ctx, BTreeSet::pop_first).filter(|&(_, db, _)| ctx.select(db)) {
            settle(ctx, &OwnedStr::new(&name));
        }
    }
    Next::More
}
