//! A tag: a key whose generation its entries remember, so that changing it invalidates them all.

use serde::{Deserialize, Serialize};

use crate::patterns::state::{Expiry, Field, Fields, Invalid, Leases, Loss, Mover, Profile, State, Waiters, require};
use crate::patterns::time::{MAX_INTEGER, MINUTE, Span, Stamp, Time};
use crate::patterns::usage::{Hold, Usage};

/// How long a tag outlasts an invalidation, so that the loads in flight learn of it.
pub const REMEMBERED: Span = Span(10 * MINUTE.0);

/// Fits the allocator's class of 64 bytes.
#[derive(Clone, Default)]
pub struct Tag {
    history: History,
    usage: Usage,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct History {
    /// Random, so that a tag that is lost and made again matches none of its earlier entries.
    #[serde(with = "postcard::fixint::le")]
    generation: u64,
    /// The server's serial when the key was made.
    born: Stamp,
    /// The serials of the latest invalidations, oldest first, after zeros if there were fewer.
    invalidations: [Stamp; 4],
    /// Zero for a missing key.
    until: Time,
}

#[derive(Serialize, Deserialize)]
pub enum TagEffect {
    Set(History),
}

impl History {
    fn latest_invalidation(&self) -> Stamp {
        let [.., latest] = self.invalidations;
        latest
    }
}

impl Tag {
    fn existing(&self) -> Option<History> {
        Some(self.history).filter(|history| history.until > Time::ZERO)
    }

    /// Whether an entry that was stored under `generation` is still valid. If so, that is a use of the tag.
    pub fn confirms(&self, generation: u64) -> bool {
        self.existing().filter(|history| history.generation == generation).inspect(|_| self.usage.touch()).is_some()
    }

    pub fn invalidate(&self, now: Time, serial: Stamp, random: u64) -> TagEffect {
        let History { born, invalidations: [_, a, b, c], .. } =
            self.existing().unwrap_or(History { born: serial, ..History::default() });
        TagEffect::Set(History { generation: random, born, invalidations: [a, b, c, serial], until: now + REMEMBERED })
    }

    /// The generation for a new entry, and the effect, if it takes one, that keeps the tag for `life`.
    pub(super) fn keep(&self, life: Span, now: Time, serial: Stamp, random: u64) -> (u64, Option<TagEffect>) {
        let history = self.existing().unwrap_or(History { generation: random, born: serial, ..History::default() });
        self.existing().inspect(|_| self.usage.touch());
        // A little longer than needed, so that most fills leave a popular tag unwritten.
        let longer = || TagEffect::Set(History { until: now + life + life / 8, ..history });
        (history.generation, (history.until < now + life).then(longer))
    }

    /// `None` if a load that began at the serial `began`, `age` ago, is safe from this tag.
    /// Otherwise a serial up to which it was: the first invalidation after it began, if that is known.
    pub(super) fn overtook(&self, began: Stamp, age: Span) -> Option<Stamp> {
        let History { born, invalidations, .. } = self.history;
        let has_watched = self.existing().is_some() && born < began;
        // An earlier key may have expired with an invalidation, or later invalidations pushed it out.
        if (!has_watched && age >= REMEMBERED) || invalidations[0] > began {
            return Some(began);
        }
        invalidations.into_iter().find(|&invalidation| invalidation > began)
    }

    /// Whether evicting the tag would hide an invalidation from a load in flight.
    pub(super) fn guards_loads(&self, now: Time) -> bool {
        now < self.history.latest_invalidation().time() + REMEMBERED
    }
}

impl State for Tag {
    const PROFILE: Profile =
        Profile { number: 6, type_name: c"pat-ctags", name: "tag", loss: Loss::GivesWay, waiters: Waiters::Never };
    const LEASES: Option<Leases<Self>> = None;
    type Effect<'a> = TagEffect;

    fn version(_: &TagEffect) -> u8 {
        2
    }

    fn apply(&mut self, &TagEffect::Set(history): &TagEffect) -> Result<(), Invalid> {
        require(history.until > Time::ZERO, "a tag has no deadline")?;
        require(history.invalidations.is_sorted(), "a tag's invalidations are out of order")?;
        require(history.born.max(history.latest_invalidation()).0 <= MAX_INTEGER, "a tag's serial is too large")?;
        self.history = history;
        Ok(())
    }

    fn snapshot(&self, emit: &mut dyn FnMut(&TagEffect)) {
        self.existing().inspect(|&history| emit(&TagEffect::Set(history)));
    }

    fn expiry(&self) -> Expiry {
        self.existing().map_or(Expiry::Empty, |history| Expiry::At(history.until))
    }

    fn describe(&self, now: Stamp) -> Fields<'_> {
        vec![("ttl_ms", Field::span(self.history.until.since(now.time())))]
    }

    fn fence(TagEffect::Set(history): &TagEffect) -> Option<u64> {
        Some(history.born.max(history.latest_invalidation()).0)
    }

    fn usage(&self, now: Time) -> Option<(&Usage, Hold)> {
        Some((&self.usage, if self.guards_loads(now) { Hold::Promise } else { Hold::Nothing }))
    }

    fn heap_bytes(&self) -> usize {
        0
    }

    fn allocations(&self) -> usize {
        1
    }

    fn relocate(&mut self, _: &mut impl Mover, _: usize) -> Option<usize> {
        None
    }
}
