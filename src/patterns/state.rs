//! What every stored type provides, so that one mechanism can store, copy and replicate it.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::mem;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::{Array, SmallVec};

use super::lease::Release;
use super::time::{Span, Stamp, Time};
use super::usage::{Hold, Usage};

/// A stored type's names and policies.
pub struct Profile {
    /// Marks its payloads. Part of the stored format, and not 0.
    pub number: u8,
    /// What `TYPE` shows. Part of the stored format, and nine characters long, as the server requires.
    pub type_name: &'static CStr,
    /// What `INSPECT`, `INFO` and errors call it.
    pub name: &'static str,
    pub loss: Loss,
    pub waiters: Waiters,
}

/// What it means to lose a value before its time, which decides who may evict it.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    /// The server may evict it.
    Tolerable,
    /// The server may evict it, and where the server evicts nothing, the module does. See [`State::usage`].
    GivesWay,
    /// A promise breaks, so it must be out of the reach of eviction.
    BreaksPromise,
}

/// Whether callers wait on a type's keys, and what the removal of the key means to them.
#[derive(Clone, Copy, PartialEq)]
pub enum Waiters {
    Never,
    /// They are sent away, since what they waited for may be held on another server by now.
    NeedTheKey,
    /// They go on waiting.
    OutlastTheKey,
}

/// When a value stops mattering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// It holds nothing, so its key can go now.
    Empty,
    /// From this moment on, commands treat the value as missing, whatever the TTL of its key.
    At(Time),
    Never,
}

impl Expiry {
    pub fn has_passed(self, now: Time) -> bool {
        matches!(self, Self::At(at) if at <= now)
    }
}

/// Why a stored value or an effect was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub &'static str);

pub fn require(holds: bool, otherwise: &'static str) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid(otherwise)) }
}

/// The value under one key. `Default` is what a missing key holds.
///
/// A value changes only through [`State::apply`], and is saved as the effects that rebuild it.
/// Replication, the AOF, RDB files, `DUMP` and digests therefore share one encoding and one
/// validation.
pub trait State: Default + Clone + Send + 'static {
    const PROFILE: Profile;

    /// One change, with absolute times. Its variants and fields are the stored format: add
    /// variants at the end and change none.
    type Effect<'a>: Serialize + Deserialize<'a>;

    /// The lowest format version that reads `effect`, so that an older replica refuses no more than it must.
    fn version(effect: &Self::Effect<'_>) -> u8;

    /// Must accept any effect without panicking, and change nothing when it fails.
    fn apply(&mut self, effect: &Self::Effect<'_>) -> Result<(), Invalid>;

    /// Builds a value with `apply_all`, which applies a whole saved value's effects and reads nothing.
    /// A type can use that to put off work that is cheaper in one go.
    fn rebuild<E>(apply_all: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<Self, E> {
        let mut value = Self::default();
        apply_all(&mut value).map(|()| value)
    }

    /// Emits the effects that rebuild this value from the default. Equal contents give equal
    /// effects, whatever their layout in memory.
    fn snapshot(&self, emit: &mut dyn FnMut(&Self::Effect<'_>));

    fn expiry(&self) -> Expiry;

    /// What `PATTERN.INSPECT` shows. Never a token.
    fn describe(&self, now: Stamp) -> Fields<'_>;

    /// The lease calls, for a type that hands out leases.
    const LEASES: Option<Leases<Self>>;

    /// The fence that `effect` hands out, if any.
    fn fence(_effect: &Self::Effect<'_>) -> Option<u64> {
        None
    }

    /// For a type that gives way: its record of reads, and what keeps it from being evicted now.
    fn usage(&self, _now: Time) -> Option<(&Usage, Hold)> {
        None
    }

    /// Bytes allocated beyond the value's own struct.
    fn heap_bytes(&self) -> usize;

    /// Roughly how many allocations dropping the value frees.
    fn allocations(&self) -> usize;

    /// Offers the value's allocations to the defragmenter, starting at `from` (0 at first).
    /// Returns where to resume if time ran out.
    fn relocate(&mut self, mover: &mut impl Mover, from: usize) -> Option<usize>;
}

/// How a type answers the calls on a lease.
pub struct Leases<T: State> {
    /// The deadline of the token's lease, if that is live.
    pub deadline: fn(&T, token: &[u8], now: Time) -> Option<Time>,
    /// Moves the deadline to `until`. `None` unless the token has a live lease.
    pub extend: Extender<T>,
    /// `None` unless the token has a live lease.
    pub release: Releaser<T>,
}

type Extender<T> = for<'a> fn(&T, token: &'a [u8], now: Time, until: Time) -> Option<<T as State>::Effect<'a>>;
type Releaser<T> = for<'a> fn(&T, token: &[u8], how: &Release<'a>, now: Time) -> Option<<T as State>::Effect<'a>>;

pub type Fields<'a> = Vec<(&'static str, Field<'a>)>;

#[derive(Debug, PartialEq)]
pub enum Field<'a> {
    Nil,
    Number(u64),
    Signed(i64),
    Bytes(&'a [u8]),
    List(Vec<Fields<'a>>),
}

impl<'a> Field<'a> {
    pub fn span(span: Span) -> Self {
        Self::Number(span.0)
    }

    pub fn text(text: &'a str) -> Self {
        Self::Bytes(text.as_bytes())
    }
}

/// Moves allocations to less fragmented memory, leaving their contents alone.
pub trait Mover {
    fn vec<T>(&mut self, items: &mut Vec<T>);
    fn boxed<T>(&mut self, item: Box<T>) -> Box<T>;
    fn out_of_time(&mut self) -> bool;

    /// Runs `step` for each number until time runs out, and returns the first that it left.
    fn in_steps(&mut self, mut steps: Range<usize>, mut step: impl FnMut(&mut Self, usize)) -> Option<usize> {
        while let Some(number) = steps.next() {
            step(self, number);
            if self.out_of_time() {
                return steps.next();
            }
        }
        None
    }

    fn bytes(&mut self, bytes: &mut Box<[u8]>) {
        let mut vec = mem::take(bytes).into_vec();
        self.vec(&mut vec);
        *bytes = vec.into_boxed_slice();
    }

    fn deque<T>(&mut self, items: &mut VecDeque<T>) {
        let mut vec = Vec::from(mem::take(items));
        self.vec(&mut vec);
        *items = vec.into();
    }

    fn small<A: Array>(&mut self, items: &mut SmallVec<A>) {
        if items.spilled() {
            let mut vec = mem::take(items).into_vec();
            self.vec(&mut vec);
            *items = SmallVec::from_vec(vec);
        }
    }
}

pub fn spilled_bytes<A: Array>(items: &SmallVec<A>) -> usize {
    if items.spilled() { items.capacity() * size_of::<A::Item>() } else { 0 }
}
