//! Who is waiting where. Nothing here calls anything that could call back into it.

use std::collections::BTreeMap;

use super::client::{Blocked, ClientId};
use super::serve::serve;
use super::{Lane, Wait};
use crate::host::{Ctx, Global, Handler, OwnedStr, Reply, Str, Timer, now_ms, soon};
use crate::patterns::lease::TokenId;
use crate::patterns::line::{Line, Place, Ticket};
use crate::patterns::state::Kind;
use crate::patterns::time::{MINUTE, Millis, SECOND};

/// How long a key outlives its last waiter's deadline, in case the server is late.
const GRACE: Millis = SECOND;
/// A key is kept for this long at a time, since the extra time goes with it if it is moved or saved.
const HOLD_STEP: Millis = MINUTE;

pub type HoldOpen = fn(&Ctx<'_>, &Str, Millis, bool);
/// A room is named by the ticket of the waiter who opened it, so no id is used twice.
pub type RoomId = Ticket;

pub struct Waiter {
    pub client: Blocked,
    pub handler: Handler,
    pub user: OwnedStr,
    /// The name and the arguments.
    pub argv: Vec<OwnedStr>,
    pub since: Millis,
    pub give_up: fn(&Reply),
}

/// One line, and what is needed to serve it. It closes when it is served and found empty.
pub struct Room {
    pub db: i32,
    pub key: OwnedStr,
    kind: Option<Kind>,
    group: Box<[u8]>,
    pub hold_open: HoldOpen,
    pub line: Line<Waiter>,
    /// The key is kept from expiring before this.
    pub horizon: Millis,
    /// The horizon that every waiter so far would be content with.
    final_horizon: Millis,
    /// When the first waiter should be tried again.
    pub retry_at: Option<Millis>,
    /// The token that the waiter last answered had brought.
    pub last_token: Option<TokenId>,
    /// The key was taken away. Newcomers no longer find this room.
    pub orphaned: bool,
    /// It is being served, or is about to be.
    pub awake: bool,
    alarm: Option<(Millis, Timer)>,
}

pub struct Registry {
    rooms: BTreeMap<RoomId, Room>,
    by_key: BTreeMap<Box<[u8]>, Vec<RoomId>>,
    by_client: BTreeMap<ClientId, (RoomId, Ticket)>,
    next_ticket: Ticket,
}

static REGISTRY: Global<Registry> = Global::new(Registry {
    rooms: BTreeMap::new(),
    by_key: BTreeMap::new(),
    by_client: BTreeMap::new(),
    next_ticket: 0,
});

impl Room {
    pub fn wake(&mut self, id: RoomId) {
        if !std::mem::replace(&mut self.awake, true) {
            soon(move |ctx| serve(ctx, id));
        }
    }

    fn renewal_time(&self) -> Option<Millis> {
        (self.horizon < self.final_horizon).then(|| self.horizon.saturating_sub(HOLD_STEP / 2))
    }

    /// True if the horizon moved.
    pub fn renew_horizon(&mut self, now: Millis) -> bool {
        let is_due = self.renewal_time().is_some_and(|at| at <= now);
        if is_due {
            self.horizon = self.final_horizon.min(now + HOLD_STEP);
        }
        is_due
    }

    /// An alarm that is already earlier stays: it costs one idle pass, not a timer per change.
    pub fn set_alarm(&mut self, id: RoomId) {
        let Some(at) = [self.retry_at, self.line.next_deadline(), self.renewal_time()].into_iter().flatten().min()
        else {
            return;
        };
        if self.alarm.as_ref().is_none_or(|&(set, _)| at < set) {
            // After a stall, one turn of the event loop finds who has disconnected, and the next drops them.
            let timer = Timer::after(at.saturating_sub(now_ms()), move |_| {
                with_room(id, |room| room.alarm = None);
                soon(move |_| _ = with_room(id, |room| room.wake(id)));
            });
            self.alarm = Some((at, timer));
        }
    }

    fn is_lane(&self, lane: Lane<'_>) -> bool {
        self.kind == lane.kind && *self.group == *lane.group
    }

    fn lose_key(&mut self, id: RoomId) {
        // Queues and topics are waited on while missing as a matter of course.
        self.orphaned |= !matches!(self.kind, None | Some(Kind::Queue));
        self.wake(id);
    }
}

impl Registry {
    /// `db` is asked only if the key's name has waiters.
    fn rooms_on(&self, db: impl Fn() -> i32, key: &Str) -> impl Iterator<Item = (RoomId, &Room)> {
        let ids = if self.by_key.is_empty() { None } else { self.by_key.get(key.bytes()) };
        let rooms = ids.into_iter().flatten().filter_map(|&id| Some((id, self.rooms.get(&id)?)));
        rooms.filter(move |(_, room)| !room.orphaned && room.db == db())
    }

    fn each_room_on(&mut self, db: i32, key: &Str, action: impl Fn(&mut Room, RoomId)) {
        for &id in self.by_key.get(key.bytes()).into_iter().flatten() {
            if let Some(room) = self.rooms.get_mut(&id).filter(|room| room.db == db) {
                action(room, id);
            }
        }
    }
}

pub fn with_room<R>(id: RoomId, action: impl FnOnce(&mut Room) -> R) -> Option<R> {
    REGISTRY.with(|registry| registry.rooms.get_mut(&id).map(action))
}

/// Puts a waiter at the end of its line, and returns the line's horizon.
pub fn join(db: i32, key: &Str, wait: &Wait<'_>, place: Place<Waiter>) -> Millis {
    REGISTRY.with(|registry| {
        let ticket = registry.next_ticket;
        registry.next_ticket += 1;
        let open = registry.rooms_on(|| db, key).find(|(_, room)| room.is_lane(wait.lane));
        let id = open.map_or(ticket, |(id, _)| id);
        let room = registry.rooms.entry(id).or_insert_with(|| {
            registry.by_key.entry(key.bytes().into()).or_default().push(id);
            Room {
                db,
                key: OwnedStr::new(key.bytes()),
                kind: wait.lane.kind,
                group: wait.lane.group.into(),
                hold_open: wait.lane.hold_open,
                line: Line::default(),
                horizon: 0,
                final_horizon: 0,
                retry_at: None,
                last_token: None,
                orphaned: false,
                awake: false,
                alarm: None,
            }
        });
        if room.line.len() == 0 {
            room.retry_at = wait.retry_at;
        }
        room.final_horizon = room.final_horizon.max(place.until + GRACE);
        room.renew_horizon(place.waiter.since);
        registry.by_client.insert(place.waiter.client.id(), (id, ticket));
        room.line.insert(ticket, place);
        room.set_alarm(id);
        room.horizon
    })
}

/// Call before unblocking a waiter that has been taken out of its line.
pub fn forget(client: ClientId) {
    REGISTRY.with(|registry| registry.by_client.remove(&client));
}

pub fn close(id: RoomId) -> Option<Room> {
    REGISTRY.with(|registry| {
        let room = registry.rooms.remove(&id)?;
        let ids = registry.by_key.get_mut(room.key.bytes())?;
        ids.retain(|&other| other != id);
        if ids.is_empty() {
            registry.by_key.remove(room.key.bytes());
        }
        Some(room)
    })
}

pub fn is_occupied(ctx: &Ctx<'_>, key: &Str, lane: Lane<'_>) -> bool {
    REGISTRY
        .with(|registry| registry.rooms_on(|| ctx.db(), key).any(|(_, room)| room.is_lane(lane) && room.line.len() > 0))
}

/// If the key has waiters, the time before which it must not expire.
pub fn keep_alive_until(ctx: &Ctx<'_>, key: &Str, kind: Kind) -> Option<Millis> {
    REGISTRY.with(|registry| {
        let mut rooms = registry.rooms_on(|| ctx.db(), key);
        rooms.find(|(_, room)| room.kind == Some(kind) && room.line.len() > 0).map(|(_, room)| room.horizon)
    })
}

pub fn waiters_on(ctx: &Ctx<'_>, key: &Str) -> usize {
    REGISTRY.with(|registry| registry.rooms_on(|| ctx.db(), key).map(|(_, room)| room.line.len()).sum())
}

pub fn waiters_total() -> usize {
    REGISTRY.with(|registry| registry.by_client.len())
}

pub fn wake(db: i32, key: &Str) {
    REGISTRY.with(|registry| registry.each_room_on(db, key, Room::wake));
}

pub fn key_removed(db: i32, key: &Str) {
    REGISTRY.with(|registry| registry.each_room_on(db, key, Room::lose_key));
}

pub fn keys_removed(from_db: impl Fn(i32) -> bool) {
    REGISTRY.with(|registry| {
        registry.rooms.iter_mut().filter(|(_, room)| from_db(room.db)).for_each(|(&id, room)| room.lose_key(id));
    });
}

pub fn client_signalled(client: ClientId) {
    if let Some((id, _)) = REGISTRY.with(|registry| registry.by_client.get(&client).copied()) {
        with_room(id, |room| room.wake(id));
    }
}

/// Takes a client out of line. `None` if it has been answered.
pub fn client_left(client: ClientId) -> Option<Waiter> {
    let (id, ticket) = REGISTRY.with(|registry| registry.by_client.remove(&client))?;
    let place = with_room(id, |room| {
        if room.line.first() == Some(ticket) {
            room.wake(id);
        }
        room.line.remove(ticket)
    });
    Some(place??.waiter)
}
