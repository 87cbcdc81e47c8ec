//! The life of a stored value, and how much memory the values of each type take.
//!
//! The server frees some values on another thread, so the totals are atomic.

use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicPtr, AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::alloc::{net_allocated, size_class};
use crate::patterns::stored::{Kind, Stored};

/// What the server spends on a key of a module's type and its TTL, besides the name.
/// A middle figure: Redis 7 spends more, and later servers less.
const KEY_OVERHEAD: f64 = 82.0;

struct Totals {
    values: AtomicUsize,
    /// As allocated, without the keys.
    bytes: AtomicIsize,
    /// The bits of an `f64`. A mean, because a value is freed without its name.
    mean_name_len: AtomicU64,
    /// The latest value to leave its key, until it is freed.
    leaving: AtomicPtr<()>,
    has_survivor: AtomicBool,
}

static TOTALS: [Totals; Kind::ALL.len()] = [const {
    Totals {
        values: AtomicUsize::new(0),
        bytes: AtomicIsize::new(0),
        mean_name_len: AtomicU64::new(0),
        leaving: AtomicPtr::new(ptr::null_mut()),
        has_survivor: AtomicBool::new(false),
    }
}; Kind::ALL.len()];

pub fn values_of(kind: Kind) -> usize {
    TOTALS[kind as usize].values.load(Relaxed)
}

/// The values as allocated, plus an estimate for their keys.
pub fn bytes_of(kind: Kind) -> u64 {
    let totals = &TOTALS[kind as usize];
    let per_key = KEY_OVERHEAD + f64::from_bits(totals.mean_name_len.load(Relaxed));
    (totals.bytes.load(Relaxed) as f64 + per_key * values_of(kind) as f64) as u64
}

/// Runs `action`, and charges `T` with what it allocates and doesn't free.
#[inline(always)]
pub(super) fn charged<T: Stored, R>(action: impl FnOnce() -> R) -> R {
    let before = net_allocated();
    let result = action();
    let grown = net_allocated().wrapping_sub(before);
    if grown != 0 {
        TOTALS[T::KIND as usize].bytes.fetch_add(grown, Relaxed);
    }
    result
}

/// Boxes a value whose own allocations have been charged. [`dispose`] ends it.
pub(super) fn adopt<T: Stored>(value: T, name: &[u8]) -> NonNull<T> {
    let totals = &TOTALS[T::KIND as usize];
    let values = totals.values.fetch_add(1, Relaxed) + 1;
    let mean = f64::from_bits(totals.mean_name_len.load(Relaxed));
    totals.mean_name_len.store((mean + (name.len() as f64 - mean) / values as f64).to_bits(), Relaxed);
    totals.bytes.fetch_add(size_class(size_of::<T>()), Relaxed);
    Box::leak(Box::new(value)).into()
}

/// # Safety
/// `value` must be from [`adopt`], and not be used again.
pub(super) unsafe fn dispose<T: Stored>(value: NonNull<T>) {
    let totals = &TOTALS[T::KIND as usize];
    totals.values.fetch_sub(1, Relaxed);
    if totals.leaving.load(Relaxed) == value.as_ptr().cast() {
        totals.leaving.store(ptr::null_mut(), Relaxed);
    }
    // SAFETY: the caller's contract, and `T` is `Send`.
    charged::<T, _>(|| drop(unsafe { Box::from_raw(value.as_ptr()) }));
}

/// Notes that a value has left its key. A small one is freed at once, unless it was renamed or moved.
pub(super) fn note_leaving(kind: Kind, value: *mut ()) {
    let totals = &TOTALS[kind as usize];
    if !totals.leaving.load(Relaxed).is_null() {
        totals.has_survivor.store(true, Relaxed);
    }
    totals.leaving.store(value, Relaxed);
}

/// The types of which a value has left its key since the last call, and has not been freed.
pub(super) fn take_survivors() -> impl Iterator<Item = Kind> {
    Kind::ALL.into_iter().filter(|&kind| {
        note_leaving(kind, ptr::null_mut());
        let has_survivor = &TOTALS[kind as usize].has_survivor;
        has_survivor.load(Relaxed) && has_survivor.swap(false, Relaxed)
    })
}
