//! What every stored type provides, so that one mechanism can store, copy and replicate it.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::{Array, SmallVec};

use super::time::{Micros, Millis};

/// A stored type. The numbers are part of the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    RateLimit = 1,
    Lock = 2,
    Cache = 3,
    Idempotency = 4,
    Queue = 5,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::RateLimit, Self::Lock, Self::Cache, Self::Idempotency, Self::Queue];

    pub fn name(self) -> &'static str {
        match self {
            Self::RateLimit => "ratelimit",
            Self::Lock => "lock",
            Self::Cache => "cache",
            Self::Idempotency => "idempotency",
            Self::Queue => "queue",
        }
    }
}

/// When a value stops mattering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    /// It holds nothing, so its key can go now.
    Empty,
    At(Millis),
    Never,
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
    const KIND: Kind;

    /// One change, with absolute times. Its variants and fields are the stored format: add
    /// variants at the end and change none.
    type Effect<'a>: Serialize + Deserialize<'a>;

    /// Must accept any effect without panicking, and change nothing when it fails.
    fn apply(&mut self, effect: &Self::Effect<'_>) -> Result<(), Invalid>;

    /// Emits the effects that rebuild this value from the default. Equal contents give equal
    /// effects, whatever their layout in memory.
    fn snapshot(&self, emit: &mut dyn FnMut(&Self::Effect<'_>));

    fn expiry(&self) -> Expiry;

    /// What `PATTERN.INSPECT` shows. Never a token.
    fn describe(&self, now: Micros) -> Fields<'_>;

    /// The fence that `effect` hands out, if any.
    fn fence(_effect: &Self::Effect<'_>) -> Option<u64> {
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

pub type Fields<'a> = Vec<(&'static str, Field<'a>)>;

#[derive(Debug, PartialEq)]
pub enum Field<'a> {
    Number(u64),
    Bytes(&'a [u8]),
    List(Vec<Fields<'a>>),
}

impl<'a> Field<'a> {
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
