//! Serves a line, from a timer.

use std::cell::Cell;

use super::registry::{self, Room, RoomId, Waiter, with_room};
use crate::error::{Error, Result};
use crate::host::context::{Caller, Declined, Retry};
use crate::host::{Ctx, Key, OwnedStr, now_ms, writes_paused};
use crate::patterns::line::{Place, Ticket};
use crate::patterns::time::Millis;

/// The server has no event for the end of a pause, so a line that is due checks this often.
const PAUSE_POLL: Millis = 5;
/// Waiters answered in one pass. A longer line lets other clients in between passes.
const BATCH: usize = 256;

pub fn serve(ctx: &Ctx<'_>, id: RoomId) {
    let Some(db) = with_room(id, |room| room.db) else { return };
    ctx.select(db);
    let now = now_ms();
    let (mut budget, has_written) = (0..BATCH, Cell::new(false));
    let retry_at = loop {
        if budget.next().is_none() {
            break Some(now);
        }
        // Deadlines first: after a stall, a caller who has given up must not be granted anything.
        if let Some((_, Place { waiter, .. })) = take(id, |room| room.line.overdue(now)) {
            let give_up = waiter.give_up;
            dismiss(ctx, waiter, |ctx| {
                give_up(ctx.reply());
                Ok(())
            });
        } else if let Some((_, Place { waiter, .. })) = take(id, |room| room.line.first().filter(|_| room.orphaned)) {
            dismiss(ctx, waiter, |_| Err(Error::key_removed()));
        } else if writes_paused() {
            break Some(now + PAUSE_POLL);
        } else if let Some(Declined { retry_at }) = serve_first(ctx, id, &has_written) {
            break retry_at;
        }
    };
    settle(ctx, id, retry_at, now);
}

/// Arranges the line's next pass, or closes it.
fn settle(ctx: &Ctx<'_>, id: RoomId, retry_at: Option<Millis>, now: Millis) {
    if with_room(id, |room| room.line.len()) == Some(0) {
        if let Some(room) = registry::close(id).filter(|room| !room.orphaned) {
            (room.hold_open)(ctx, &room.key, room.horizon, false);
            // Opening the key deletes it now if only its waiters kept it.
            drop(Key::write(ctx, &room.key));
        }
        return;
    }
    let renewal = with_room(id, |room| {
        (room.retry_at, room.awake) = (retry_at, false);
        let is_renewed = !room.orphaned && room.renew_horizon(now);
        if retry_at.is_some_and(|at| at <= now) {
            room.wake(id)
        } else {
            room.set_alarm(id)
        }
        is_renewed.then(|| (room.hold_open, OwnedStr::new(room.key.bytes()), room.horizon))
    });
    if let Some((hold_open, key, horizon)) = renewal.flatten() {
        hold_open(ctx, &key, horizon, true);
    }
}

/// `None` if a waiter was answered, so that the next should be tried.
fn serve_first(ctx: &Ctx<'_>, id: RoomId, has_written: &Cell<bool>) -> Option<Declined> {
    // A resend of the call last answered skips the line, as it would if it came now.
    if let Some((ticket, place)) = take(id, |room| room.line.first_with(room.last_token?)) {
        match attempt(ctx, id, ticket, place, false, has_written) {
            Some(declined) if declined != Declined::PUT_OFF => _ = with_room(id, |room| room.last_token = None),
            answered_or_put_off => return answered_or_put_off,
        }
    }
    let Some((ticket, place)) = take(id, |room| room.line.first()) else {
        return Some(Declined { retry_at: None });
    };
    let token = place.token;
    let declined = attempt(ctx, id, ticket, place, true, has_written);
    with_room(id, |room| room.last_token = token.filter(|_| declined.is_none()));
    declined
}

fn take(id: RoomId, choose: impl FnOnce(&Room) -> Option<Ticket>) -> Option<(Ticket, Place<Waiter>)> {
    with_room(id, |room| choose(room).and_then(|ticket| Some((ticket, room.line.remove(ticket)?))))?
}

/// Runs a waiter's command, and puts the waiter back in its place if it must go on waiting.
fn attempt(
    ctx: &Ctx<'_>,
    id: RoomId,
    ticket: Ticket,
    place: Place<Waiter>,
    has_turn: bool,
    has_written: &Cell<bool>,
) -> Option<Declined> {
    let Waiter { ref client, handler, ref user, ref argv, since, .. } = place.waiter;
    let argv = OwnedStr::borrow_all(argv);
    let declined = client.run(ctx, Caller::Waiter(Retry { has_turn, since, has_written }), |ctx| {
        // A user that another module made can't be found by name. A deleted one's clients are disconnected.
        if ctx.user(user).is_some_and(|user| !user.may_run(argv)) {
            return Err(Error::new("NOPERM this user lost its permissions while it waited"));
        }
        handler(ctx, &argv[1..])
    });
    match declined {
        Some(_) => _ = with_room(id, |room| room.line.insert(ticket, place)),
        None => release(place.waiter),
    }
    declined
}

fn dismiss(ctx: &Ctx<'_>, waiter: Waiter, answer: impl FnOnce(&Ctx<'_>) -> Result) {
    waiter.client.run(ctx, Caller::Timer, answer);
    release(waiter);
}

fn release(waiter: Waiter) {
    registry::forget(waiter.client.id());
    waiter.client.release();
}
