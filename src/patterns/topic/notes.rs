//! What earlier calls have learnt, which spares later calls the server's slow questions.
//!
//! Notes are neither stored nor replicated, and any of them can be dropped. That costs time, or at
//! worst reports a gap twice. It never hides one.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Id;
use super::overdue::Lap;
use crate::patterns::time::Time;

const WAYS: usize = 16;

/// Names a thing within `parent`, which is another digest or a database's number.
pub fn digest(parent: u64, name: &[u8]) -> u64 {
    xxh3_64_with_seed(name, parent)
}

/// A table of fixed size, in which a new value may push out an old one.
///
/// Empty, it is all zeros. So as a `static` it takes no memory until it is used, and can't leak.
pub struct Memo<T, const BUCKETS: usize>([Bucket<T>; BUCKETS]);

#[derive(Clone, Copy)]
struct Bucket<T> {
    digests: [u64; WAYS],
    values: [T; WAYS],
    oldest: usize,
}

impl<T: Copy + Default, const BUCKETS: usize> Memo<T, BUCKETS> {
    /// `blank` must be the default value.
    pub const fn new(blank: T) -> Self {
        Self([Bucket { digests: [0; WAYS], values: [blank; WAYS], oldest: 0 }; BUCKETS])
    }

    pub fn get(&self, digest: u64) -> T {
        let bucket = &self.0[digest as usize % BUCKETS];
        bucket.digests.iter().position(|&other| other == digest).map(|way| bucket.values[way]).unwrap_or_default()
    }

    pub fn entry(&mut self, digest: u64) -> &mut T {
        let bucket = &mut self.0[digest as usize % BUCKETS];
        let way = bucket.digests.iter().position(|&other| other == digest).unwrap_or_else(|| {
            let way = bucket.oldest;
            (bucket.digests[way], bucket.values[way], bucket.oldest) = (digest, T::default(), (way + 1) % WAYS);
            way
        });
        &mut bucket.values[way]
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct GroupNote {
    /// The group was given every message up to this, or told that it is gone. Native commands may
    /// have taken it further.
    pub position: Option<Id>,
    /// While lost messages are being cleared from the pending list: those below this were reported.
    pub reported_below: Option<Id>,
    pub swept: Time,
}

#[derive(Clone, Copy, Default)]
pub(super) struct ConsumerNote {
    /// The last call that gave it nothing. Not every server counts those as activity.
    pub polled: Time,
    /// The `SEEN` that it has had its gap for.
    pub reported: Id,
}

/// Tests have a notebook on the stack.
const SCALE: usize = if cfg!(test) { 1 } else { 256 };

pub struct Notebook {
    pub(super) groups: Memo<GroupNote, { 16 * SCALE }>,
    pub(super) consumers: Memo<ConsumerNote, { 4 * SCALE }>,
    pub(super) laps: Memo<Lap, SCALE>,
    /// By topic: when its groups were surveyed, and when they may be again.
    pub(super) surveys: Memo<(Time, Time), SCALE>,
}

impl Notebook {
    pub const fn new() -> Self {
        Self {
            groups: Memo::new(GroupNote { position: None, reported_below: None, swept: Time::ZERO }),
            consumers: Memo::new(ConsumerNote { polled: Time::ZERO, reported: Id::ZERO }),
            laps: Memo::new(Lap::None),
            surveys: Memo::new((Time::ZERO, Time::ZERO)),
        }
    }
}
