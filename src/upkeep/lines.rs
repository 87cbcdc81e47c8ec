//! The lines of waiters on this server's keys: the one [`Scheduler`], and how keys name its lines.

use std::collections::BTreeMap;
use std::rc::Rc;

use smallvec::SmallVec;

use crate::host::{Chore, Ctx, Global, Str};
use crate::patterns::scheduler::{LineName, Scheduler, Ticket};
use crate::patterns::state::Waiters;
use crate::patterns::stored::Kind;
use crate::patterns::time::Stamp;

pub static SCHEDULER: Global<Scheduler> = Global::new(Scheduler::new());
/// Takes the scheduler's steps.
pub static SERVING: Chore = Chore::new();
/// An entry for each waiter.
pub static INBOXES: Global<BTreeMap<Ticket, Inbox>> = Global::new(BTreeMap::new());

#[derive(Clone)]
pub struct Inbox {
    /// When the waiter arrived.
    pub since: Stamp,
    /// The same, as a number from [`super::fence`].
    pub serial: u64,
    /// Values that were handed to it directly, by key.
    pub values: BTreeMap<Rc<[u8]>, Rc<[u8]>>,
}

/// A key has one line for each stored type, and one for each consumer group.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub key: &'a Str,
    pub kind: Option<Kind>,
    group: &'a [u8],
}

/// The database, the type, the key and the group. The key's length comes before it, to keep the last two apart.
type Name = SmallVec<[u8; 96]>;
const HEAD: usize = 4 + 1 + 8;

impl<'a> Line<'a> {
    pub fn of(kind: Kind, key: &'a Str) -> Self {
        Self { key, kind: Some(kind), group: &[] }
    }

    pub fn of_group(key: &'a Str, group: &'a [u8]) -> Self {
        Self { key, kind: None, group }
    }

    pub fn name(self, db: i32) -> Name {
        let (key, kind) = (self.key.bytes(), [self.kind.map_or(u8::MAX, |kind| kind as u8)]);
        let mut name = Name::new();
        let parts = [&db.to_be_bytes()[..], &kind, &(key.len() as u64).to_be_bytes(), key, self.group];
        parts.into_iter().for_each(|part| name.extend_from_slice(part));
        name
    }

    /// Runs `action` with the line's name, unless it is plain that nobody waits in it.
    #[inline(always)]
    fn ask<R>(self, ctx: &Ctx, action: impl FnOnce(&mut Scheduler, &[u8]) -> R) -> Option<R> {
        if self.kind.is_some_and(|kind| kind.profile().waiters == Waiters::Never) {
            return None;
        }
        SCHEDULER.with(ctx, |scheduler| (scheduler.len() > 0).then(|| action(scheduler, &self.name(ctx.db()))))
    }

    #[inline(always)]
    pub fn len(self, ctx: &Ctx) -> usize {
        self.ask(ctx, |scheduler, name| scheduler.line(name).len()).unwrap_or(0)
    }

    #[inline(always)]
    pub fn has_turn(self, ctx: &Ctx, ticket: Ticket) -> bool {
        self.ask(ctx, |scheduler, name| scheduler.has_turn(name, ticket)).unwrap_or(true)
    }

    /// Has the first waiter tried again. False if there is none.
    #[inline(always)]
    pub fn wake(self, ctx: &Ctx) -> bool {
        let has_waiters = self.ask(ctx, Scheduler::wake_line).unwrap_or(false);
        if has_waiters {
            SERVING.wake(ctx);
        }
        has_waiters
    }

    /// Gives `value` to the waiters who arrived before `before`, a number from [`super::fence`], and wakes them.
    pub fn hand_out(self, ctx: &Ctx, value: &[u8], before: u64) {
        let tickets: Vec<_> =
            self.ask(ctx, |scheduler, name| scheduler.line(name).copied().collect()).unwrap_or_default();
        let mut shared = None::<(Rc<[u8]>, _)>;
        for ticket in tickets {
            INBOXES.with(ctx, |inboxes| {
                let Some(inbox) = inboxes.get_mut(&ticket).filter(|inbox| inbox.serial < before) else { return };
                inbox.values.extend([shared.get_or_insert_with(|| (self.key.bytes().into(), value.into())).clone()]);
                change(ctx, |scheduler| scheduler.wake(ticket));
            });
        }
    }
}

/// The database, the type and the key in the name of a stored type's line.
pub fn parts_of(name: &LineName) -> Option<(i32, Kind, &[u8])> {
    let (&[a, b, c, d, kind, ..], key) = name.split_first_chunk::<HEAD>()?;
    Some((i32::from_be_bytes([a, b, c, d]), *Kind::ALL.get(usize::from(kind))?, key))
}

/// Changes the scheduler, and has it take any steps that follow from that.
pub fn change(ctx: &Ctx, action: impl FnOnce(&mut Scheduler)) {
    SCHEDULER.with(ctx, action);
    SERVING.wake(ctx);
}

fn lose_key(scheduler: &mut Scheduler, name: &[u8], kind: Option<Kind>) {
    match kind.map(|kind| kind.profile().waiters) {
        Some(Waiters::NeedTheKey) => scheduler.disband(name),
        _ => _ = scheduler.wake_line(name),
    }
}

#[inline(always)]
pub fn key_removed(ctx: &Ctx, db: i32, key: &Str, kind: Kind) {
    if SCHEDULER.with(ctx, |scheduler| scheduler.len() > 0) {
        let name = Line::of(kind, key).name(db);
        if SCHEDULER.with(ctx, |scheduler| scheduler.line(&name).len() > 0) {
            change(ctx, |scheduler| lose_key(scheduler, &name, Some(kind)));
        }
    }
}

/// For a key that a native command has changed: its one line, or those of all its groups.
pub fn wake_lines_under(ctx: &Ctx, prefix: &[u8]) {
    for name in SCHEDULER.with(ctx, |scheduler| scheduler.lines_under(prefix)) {
        change(ctx, |scheduler| _ = scheduler.wake_line(&name));
    }
}

/// For a value that may have been renamed to any key.
pub fn wake_lines_of(ctx: &Ctx, kind: Kind) {
    let names = SCHEDULER.with(ctx, |scheduler| scheduler.lines_under(&[]));
    for name in names.iter().filter(|name| parts_of(name).is_some_and(|(_, its, _)| its == kind)) {
        wake_lines_under(ctx, name);
    }
}

pub fn databases_emptied(ctx: &Ctx, is_emptied: &dyn Fn(i32) -> bool) {
    let names = SCHEDULER.with(ctx, |scheduler| scheduler.lines_under(&[]));
    for name in names.iter().filter(|name| name.first_chunk().is_some_and(|&db| is_emptied(i32::from_be_bytes(db)))) {
        change(ctx, |scheduler| lose_key(scheduler, name, parts_of(name).map(|(_, kind, _)| kind)));
    }
}
