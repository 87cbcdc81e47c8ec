//! The cache gives way: under `noeviction`, the module evicts cache entries to keep some memory free.
//!
//! Entries wait their turn in two rosters, so finding a victim costs the same whatever else the
//! server holds. A new entry is on probation. If it has been read by the time that it comes up, it
//! joins the proven ones, and there each read buys it another round. So keys that are asked for
//! only once can't push out those that are read often.

use super::lines::Line;
use super::policy::Policy;
use super::room;
use crate::counter::counters;
use crate::host::{self, Arg, Chore, Ctx, Global, Key, KeyType, Next, OwnedStr, Str};
use crate::patterns::roster::{Listing, Roster};
use crate::patterns::stored::{Kind, Stored, Visitor};
use crate::patterns::time::Time;
use crate::patterns::usage::{Hold, Usage};

counters! {
    SWEPT "cache_swept"
    SLICES "sweep_slices"
}

/// Victims come from probation while it has more than one in this many of the entries.
const PROBATION_SHARE: usize = 10;
/// Listings looked at in one step.
const LOOKS: usize = 64;
/// The listings of entries that have gone are weeded out once they outnumber the others by this many.
const STALE_ALLOWED: usize = 1024;

const PROBATION: usize = 0;
const PROVEN: usize = 1;

struct Rosters {
    lists: [Roster; 2],
    last_mark: u16,
    /// How many listings of each roster the weeding has yet to look at.
    to_weed: [usize; 2],
    /// Looks since one last found a victim or cooled an entry.
    fruitless: usize,
}

const EMPTY: Rosters = Rosters { lists: [Roster::new(), Roster::new()], last_mark: 0, to_weed: [0; 2], fruitless: 0 };
static ROSTERS: Global<Rosters> = Global::new(EMPTY);
pub static EVICTING: Chore = Chore::new();

/// A value of a type that gives way.
struct Entry<'k> {
    kind: Kind,
    usage: &'k Usage,
    hold: Hold,
    bytes: usize,
}

impl<'k> Entry<'k> {
    fn of(ctx: &Ctx, key: &'k Key) -> Option<Self> {
        struct EntryOf<'k>(&'k Key<'k>, Time);
        impl<'k> Visitor for EntryOf<'k> {
            type Output = Option<Entry<'k>>;
            fn visit<T: Stored>(self) -> Self::Output {
                let value = self.0.value::<T>()?;
                let (usage, hold) = value.usage(self.1)?;
                Some(Entry { kind: T::KIND, usage, hold, bytes: size_of::<T>() + value.heap_bytes() })
            }
        }
        let KeyType::Ours(kind) = key.key_type() else { return None };
        kind.visit(EntryOf(key, host::now(ctx).time()))
    }
}

impl Rosters {
    fn len(&self) -> usize {
        self.lists[PROBATION].len() + self.lists[PROVEN].len()
    }

    /// False once two rounds have found only entries that must stay.
    fn may_have_victims(&self) -> bool {
        self.fruitless < 2 * self.len()
    }

    fn needs_weeding(&mut self) -> bool {
        if self.to_weed == [0; 2]
            && self.len() > 2 * room::giving_way().map(host::values_of).sum::<usize>() + STALE_ALLOWED
        {
            self.to_weed = self.lists.each_ref().map(Roster::len);
        }
        self.to_weed != [0; 2]
    }

    fn pop(&mut self, list: usize) -> Option<(usize, Listing)> {
        self.to_weed[list] = self.to_weed[list].saturating_sub(1);
        Some((list, self.lists[list].pop()?))
    }

    /// While the looks are fruitless the rosters alternate, so that neither hides the other's victims.
    fn next_candidate(&mut self) -> Option<(usize, Listing)> {
        let [probation, proven] = self.lists.each_ref().map(Roster::len);
        let is_probation_due = (probation * PROBATION_SHARE > self.len()) != (self.fruitless % 2 == 1);
        self.pop(if proven == 0 || (probation > 0 && is_probation_due) { PROBATION } else { PROVEN })
    }
}

/// Lists a key that has just got its value, if that is a cache entry. Any earlier listing is void.
#[inline(always)]
pub fn enlist(ctx: &Ctx, key: &Key) {
    if Policy::current(ctx).module_evicts()
        && let Some(entry) = Entry::of(ctx, key)
    {
        ROSTERS.with(ctx, |rosters| {
            (rosters.last_mark, rosters.fruitless) = (rosters.last_mark.wrapping_add(1), 0);
            entry.usage.set_listing(rosters.last_mark);
            rosters.lists[PROBATION].push(ctx.db(), rosters.last_mark, false, key.name().bytes());
        });
    }
}

pub fn forget_all(ctx: &Ctx) {
    ROSTERS.with(ctx, |rosters| *rosters = EMPTY);
}

/// The bytes that the cache should give up, if it can. It may always keep half of what the others leave.
fn excess(ctx: &Ctx, policy: Policy) -> Option<f64> {
    let used = policy.used(ctx);
    let excess = used + policy.headroom().min(room::free(policy, used).max(0.0) / 2.0) - policy.limit;
    (excess > 0.0 && !host::is_replica() && !host::writes_paused(ctx)).then_some(excess)
}

/// Runs after every turn of the event loop, since any command may have used memory.
#[inline(always)]
pub fn watch(ctx: &Ctx) {
    let is_due = |rosters: &mut Rosters| {
        rosters.len() > 0
            && (rosters.needs_weeding() || (rosters.may_have_victims() && excess(ctx, Policy::current(ctx)).is_some()))
    };
    if ROSTERS.with(ctx, is_due) {
        EVICTING.wake(ctx);
    }
}

/// Entries that had to stay may have become free to go.
pub fn tick(ctx: &Ctx) {
    ROSTERS.with(ctx, |rosters| rosters.fruitless = 0);
}

/// Runs `action` on the entry that a listing stands for, unless it has gone.
fn with_entry<R>(ctx: &Ctx, listing: &Listing, name: &Str, action: impl FnOnce(Entry) -> R) -> Option<R> {
    let key = Key::tend(ctx, name).ok()?;
    Entry::of(ctx, &key).filter(|entry| entry.usage.listing() == listing.mark).map(action)
}

enum Look {
    Gone,
    Stays { list: usize, was_spared: bool },
    Victim { bytes: usize },
}

fn judge(ctx: &Ctx, policy: Policy, (list, listing): &(usize, Listing), name: &Str) -> Look {
    let judge_entry = |entry: Entry| {
        let is_spared = match entry.hold {
            Hold::Nothing => false,
            Hold::Load => !listing.was_spared || (host::bytes_of(entry.kind) as f64) < policy.headroom(),
            Hold::Promise => true,
        };
        if is_spared || Line::of(entry.kind, name).len(ctx) > 0 {
            // What must stay for long would take up the whole of probation's share.
            Look::Stays { list: if entry.hold == Hold::Promise { PROVEN } else { *list }, was_spared: true }
        } else if entry.usage.cool() {
            Look::Stays { list: PROVEN, was_spared: false }
        } else {
            Look::Victim { bytes: entry.bytes }
        }
    };
    with_entry(ctx, listing, name, judge_entry).unwrap_or(Look::Gone)
}

pub fn evict(ctx: &Ctx) -> Next {
    let policy = Policy::current(ctx);
    let can_find_victims = ROSTERS.with(ctx, |rosters| rosters.may_have_victims());
    let Some(mut excess) = excess(ctx, policy).filter(|_| can_find_victims) else { return weed(ctx) };
    let next = if excess > policy.headroom() / 2.0 { Next::Hurry } else { Next::More };
    SLICES.add(1);
    // A look can expire its key, and in a cluster two deletes must not share a step.
    let (mut victims, mut db) = (Vec::new(), None);
    for _ in 0..if ctx.is_cluster() { 1 } else { LOOKS } {
        let candidate =
            ROSTERS.with(ctx, |rosters| rosters.may_have_victims().then(|| rosters.next_candidate()).flatten());
        let Some(candidate) = candidate else { break };
        let listing = &candidate.1;
        if db.replace(listing.db).is_some_and(|db| db != listing.db) {
            delete(ctx, &mut victims);
        }
        ctx.select(listing.db);
        let name = OwnedStr::new(&listing.name);
        let look = judge(ctx, policy, &candidate, &name);
        ROSTERS.with(ctx, |rosters| {
            let is_fruitless = matches!(look, Look::Stays { was_spared: true, .. }) && listing.was_spared;
            rosters.fruitless = if is_fruitless { rosters.fruitless + 1 } else { 0 };
            if let Look::Stays { list, was_spared } = look {
                rosters.lists[list].push(listing.db, listing.mark, was_spared, &listing.name);
            }
        });
        if let Look::Victim { bytes } = look {
            excess -= (bytes + listing.name.len()) as f64;
            victims.push((name, candidate.1));
            if excess <= 0.0 {
                break;
            }
        }
    }
    let is_stuck = !delete(ctx, &mut victims) || db.is_none();
    if is_stuck { Next::Done } else { next }
}

/// Deletes keys of the selected database in one command. If the server refuses, they are listed
/// again, and the evictor rests until the next tick.
fn delete(ctx: &Ctx, victims: &mut Vec<(OwnedStr, Listing)>) -> bool {
    let victims = std::mem::take(victims);
    let names: Vec<_> = victims.iter().map(|(name, _)| Arg::Str(name)).collect();
    if names.is_empty() || ctx.write(c"DEL", &names).is_ok() {
        SWEPT.add(names.len() as u64);
        return true;
    }
    ROSTERS.with(ctx, |rosters| {
        for (_, listing) in &victims {
            rosters.lists[PROBATION].push(listing.db, listing.mark, false, &listing.name);
        }
        rosters.fruitless = usize::MAX / 2;
    });
    false
}

/// Drops listings whose entries have gone, and keeps the others in order.
fn weed(ctx: &Ctx) -> Next {
    for _ in 0..if ctx.is_cluster() { 1 } else { LOOKS } {
        let next = |rosters: &mut Rosters| rosters.pop(rosters.to_weed.iter().position(|&left| left > 0)?);
        let Some((list, listing)) = ROSTERS.with(ctx, next) else { return Next::Done };
        ctx.select(listing.db);
        if with_entry(ctx, &listing, &OwnedStr::new(&listing.name), |_| ()).is_some() {
            let Listing { db, mark, was_spared, name } = listing;
            ROSTERS.with(ctx, |rosters| rosters.lists[list].push(db, mark, was_spared, &name));
        }
    }
    Next::More
}
