//! Finds the values that reached their keys without a command of ours, and takes up their upkeep.
//!
//! `RESTORE` and `COPY` name the key. After a load, a swap, a rename or a change of policy, the
//! whole keyspace is walked in the background.

use std::collections::VecDeque;

use super::{evictor, expiry};
use crate::host::{self, Chore, Ctx, Global, Key, Next, OwnedStr, Scan, Str};
use crate::patterns::stored::Kind;

/// Buckets of the keyspace visited in one step.
const BUCKETS: usize = 64;
/// From this share of `maxmemory` on, an evicting server may not leave time for a walk in steps.
const ABOUT_TO_EVICT: f64 = 0.9;

struct Survey {
    arrivals: VecDeque<(i32, OwnedStr)>,
    /// The database being walked, and the place in it.
    walk: Option<(i32, Scan)>,
    /// A walk is to start once any that is under way has ended.
    is_wanted: bool,
    /// The keys come from a file, a primary or another policy, so any of them may have a TTL.
    may_find_ttls: bool,
}

static SURVEY: Global<Survey> =
    Global::new(Survey { arrivals: VecDeque::new(), walk: None, is_wanted: false, may_find_ttls: false });
pub static SURVEYING: Chore = Chore::new();

pub fn key_arriving(ctx: &Ctx, db: i32, key: &Str) {
    SURVEY.with(ctx, |survey| survey.arrivals.push_back((db, key.into())));
    SURVEYING.wake(ctx);
}

/// Asks for a walk of the keyspace.
pub fn request(ctx: &Ctx) {
    if Kind::ALL.into_iter().any(|kind| host::values_of(kind) > 0) {
        SURVEY.with(ctx, |survey| survey.is_wanted = true);
        SURVEYING.wake(ctx);
    }
}

/// Forgets what is known of the keys, and walks them all again.
pub fn start_over(ctx: &Ctx) {
    evictor::forget_all(ctx);
    expiry::forget_databases(ctx, &|_| true);
    SURVEY.with(ctx, |survey| (survey.walk, survey.may_find_ttls) = (None, true));
    request(ctx);
}

/// Finishes the walk now if the server could otherwise evict a lock that still has a TTL.
/// That holds up every client, which is better than two holders.
pub fn finish_if_urgent(ctx: &Ctx) {
    let is_exposed = |kind| expiry::module_ends(ctx, kind) && host::values_of(kind) > 0;
    if host::memory_ratio(ctx) > ABOUT_TO_EVICT
        && Kind::ALL.into_iter().any(is_exposed)
        && SURVEY.with(ctx, |survey| survey.may_find_ttls)
    {
        while walk(ctx) {}
    }
}

pub fn step(ctx: &Ctx) -> Next {
    if let Some((db, name)) = SURVEY.with(ctx, |survey| survey.arrivals.pop_front()) {
        if ctx.select(db) {
            expiry::settle(ctx, &name);
            Key::tend(ctx, &name).inspect(|key| evictor::enlist(ctx, key)).ok();
        }
        return Next::More;
    }
    finish_if_urgent(ctx);
    if walk(ctx) { Next::More } else { Next::Done }
}

/// Visits a few keys. False if there was no walk to go on with.
fn walk(ctx: &Ctx) -> bool {
    let resume = |survey: &mut Survey| {
        survey.walk.take().or_else(|| std::mem::take(&mut survey.is_wanted).then(|| (0, Scan::new())))
    };
    let Some((db, mut scan)) = SURVEY.with(ctx, resume) else { return false };
    if !ctx.select(db) {
        SURVEY.with(ctx, |survey| survey.may_find_ttls = false);
        return true;
    }
    let mut corrections = Vec::new();
    let has_more = (0..BUCKETS).all(|_| {
        scan.step(ctx, |key| {
            evictor::enlist(ctx, key);
            corrections.extend(expiry::correction(ctx, key).map(|ttl| (OwnedStr::from(key.name()), ttl)));
        })
    });
    // A key can be visited twice, and opening it again after it has got a past TTL would delete it.
    corrections.sort_by(|(one, _), (other, _)| one.bytes().cmp(other.bytes()));
    corrections.dedup_by(|(one, _), (other, _)| one.bytes() == other.bytes());
    for (name, ttl) in corrections {
        Key::tend(ctx, &name).map(|mut key| key.set_expiry(ttl)).ok();
    }
    SURVEY.with(ctx, |survey| survey.walk = Some(if has_more { (db, scan) } else { (db + 1, Scan::new()) }));
    true
}
