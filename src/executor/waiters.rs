//! Parks callers who must wait, and takes the steps that the scheduler gives for them.

use std::collections::BTreeMap;
use std::time::Instant;

use self_cell::self_cell;

use super::call::Call;
use super::request::{Blocked, Outcome, Request};
use crate::error::{Error, Result};
use crate::host::{self, BlockedClient, Ctx, Global, Next, OwnedStr, Str};
use crate::patterns::scheduler::{Stand, Step, Ticket};
use crate::patterns::state::Waiters;
use crate::patterns::stored::Kind;
use crate::patterns::time::{Span, Time};
use crate::upkeep::lines::{self, INBOXES, Inbox, SCHEDULER, SERVING};
use crate::upkeep::{expiry, fence};

/// The server has no event for the end of a pause, so it is asked this often while a waiter is due.
const PAUSE_POLL: Span = Span(10);
/// The wall clock has been set if it moves this much more, or less, than a steady one.
const CLOCK_STEP: u64 = 50;

type BoxedRequest<'a> = Box<dyn Request + 'a>;

self_cell! {
    /// A command's name and arguments, and the request that borrows from them.
    struct KeptRequest {
        owner: Vec<OwnedStr>,
        #[not_covariant]
        dependent: BoxedRequest,
    }
}

struct Waiter {
    client: BlockedClient,
    db: i32,
    user: OwnedStr,
    request: KeptRequest,
}

static WAITERS: Global<BTreeMap<Ticket, Waiter>> = Global::new(BTreeMap::new());

/// The scheduler's time: the wall clock, less the steps that it has been set by. So a `WAIT` lasts
/// as long as was asked, and a lease's deadline still maps to an exact millisecond.
struct SteadyClock {
    last: Option<(Instant, Time)>,
    steps: i64,
}

static CLOCK: Global<SteadyClock> = Global::new(SteadyClock { last: None, steps: 0 });

fn steady(ctx: &Ctx, wall: Time) -> Time {
    CLOCK.with(ctx, |clock| Time(wall.0.saturating_add_signed(-clock.steps)))
}

/// Reads the clock. If it has been set, any lease may have ended, so every waiter is tried again.
fn steady_now(ctx: &Ctx) -> Time {
    let (instant, wall) = (Instant::now(), host::exact_now(ctx).time());
    let step = CLOCK.with(ctx, |clock| {
        let (then, wall_then) = clock.last.replace((instant, wall))?;
        let expected = wall_then + Span((instant - then).as_millis() as u64);
        let step = wall.0.wrapping_sub(expected.0).cast_signed();
        (step.unsigned_abs() > CLOCK_STEP).then(|| clock.steps = clock.steps.saturating_add(step))
    });
    step.inspect(|()| lines::change(ctx, |scheduler| scheduler.wake_all()));
    steady(ctx, wall)
}

/// Blocks the caller, and puts it at the end of its lines. False if it can't wait.
pub(super) fn park(call: &Call, argv: &[Str], blocked: &Blocked, parse: fn(&[Str]) -> Result<BoxedRequest>) -> bool {
    let ctx = call.ctx;
    if blocked.wait == Span::ZERO || !ctx.may_block() {
        return false;
    }
    let argv = argv.iter().map(OwnedStr::from).collect();
    let Ok(request) = KeptRequest::try_new(argv, |argv| parse(OwnedStr::borrow_all(argv))) else { return false };
    // The clock is rounded down, so one more millisecond makes sure of the whole wait.
    let (user, until, stand) = (ctx.user_name(), steady_now(ctx) + blocked.wait + Span(1), stand(ctx, blocked));
    let Some(client) = BlockedClient::new(ctx, blocked.lines.iter().map(|line| line.key)) else { return false };
    let ticket = client.id();
    let inbox =
        Inbox { since: call.stamp, serial: fence::next(call.stamp).unwrap_or(u64::MAX), values: BTreeMap::new() };
    INBOXES.with(ctx, |inboxes| inboxes.insert(ticket, inbox));
    WAITERS.with(ctx, |waiters| waiters.insert(ticket, Waiter { client, db: ctx.db(), user, request }));
    let is_sooner = SCHEDULER.with(ctx, |scheduler| {
        let alarm = scheduler.alarm();
        scheduler.join(ticket, until, blocked.token, stand);
        scheduler.alarm() != alarm
    });
    if is_sooner {
        SERVING.wake(ctx);
    }
    true
}

/// Also keeps the keys that the waiter needs from expiring, and has its streams watched.
fn stand(ctx: &Ctx, blocked: &Blocked) -> Stand {
    for line in &blocked.lines {
        match line.kind.map(|kind| kind.profile().waiters) {
            Some(Waiters::NeedTheKey) if line.len(ctx) == 0 => expiry::keep(ctx, line.key),
            Some(_) => {}
            None => host::watch_streams(ctx),
        }
    }
    let lines = blocked.lines.iter().map(|line| line.name(ctx.db())[..].into()).collect();
    Stand { lines, retry_at: blocked.retry_at.map(|at| steady(ctx, at)) }
}

/// Takes one step.
pub fn serve(ctx: &Ctx) -> Next {
    let (now, may_try) = (steady_now(ctx), !host::writes_paused(ctx));
    match SCHEDULER.with(ctx, |scheduler| scheduler.next(now, may_try)) {
        Some(Step::Try(ticket)) => attend(ctx, ticket, attempt),
        Some(Step::TimeOut(ticket)) => attend(ctx, ticket, give_up),
        Some(Step::Dismiss(ticket)) => attend(ctx, ticket, |_, _| Err(Error::key_removed())),
        Some(Step::Close(name)) => {
            let is_kept = |&(_, kind, _): &(_, Kind, _)| kind.profile().waiters == Waiters::NeedTheKey;
            if let Some((_, _, key)) = lines::parts_of(&name).filter(is_kept).filter(|&(db, ..)| ctx.select(db)) {
                expiry::settle(ctx, &OwnedStr::new(key));
            }
        }
        None => {}
    }
    SCHEDULER.with(ctx, |scheduler| {
        let sleep = scheduler.alarm().map(|at| at.since(now));
        match sleep {
            _ if scheduler.has_steps(may_try) || sleep == Some(Span::ZERO) => Next::More,
            _ if scheduler.has_tries_pending() && may_try => Next::Yield,
            Some(sleep) if scheduler.has_tries_pending() => Next::Sleep(sleep.min(PAUSE_POLL)),
            Some(sleep) => Next::Sleep(sleep),
            None => Next::Done,
        }
    })
}

enum Progress {
    Served,
    GaveUp,
    Stays(Stand),
}

fn attempt(waiter: &Waiter, call: &Call) -> Result<Progress> {
    waiter.request.with_dependent(|_, request| match request.attempt(call)? {
        Outcome::Answered => Ok(Progress::Served),
        Outcome::Blocked(blocked) => Ok(Progress::Stays(stand(call.ctx, &blocked))),
    })
}

fn give_up(waiter: &Waiter, call: &Call) -> Result<Progress> {
    waiter.request.with_dependent(|_, request| request.give_up(call)).map(|()| Progress::GaveUp)
}

/// Runs `action` for a waiter, with the replies going to its client.
fn attend(ctx: &Ctx, ticket: Ticket, action: fn(&Waiter, &Call) -> Result<Progress>) {
    // The waiter is taken out meanwhile, since what it does can call back into this module.
    let waiter = WAITERS.with(ctx, |waiters| waiters.remove(&ticket));
    let progress = waiter.as_ref().and_then(|waiter| {
        ctx.select(waiter.db);
        waiter.client.serve(ctx, |ctx| act(ctx, ticket, waiter, action))?
    });
    match waiter.zip(progress) {
        Some((waiter, Progress::Stays(stand))) => {
            WAITERS.with(ctx, |waiters| waiters.insert(ticket, waiter));
            SCHEDULER.with(ctx, |scheduler| scheduler.stay(ticket, stand));
        }
        outcome => remove(ctx, ticket, matches!(outcome, Some((_, Progress::Served)))),
    }
}

/// `None` if the reply is an error.
fn act(ctx: &Ctx, ticket: Ticket, waiter: &Waiter, action: fn(&Waiter, &Call) -> Result<Progress>) -> Option<Progress> {
    ctx.answer_with(|| {
        // A user that another module made can't be found by name. A deleted one's clients are disconnected.
        let argv = OwnedStr::borrow_all(waiter.request.borrow_owner());
        if ctx.user(&waiter.user).is_some_and(|user| !user.may_run(argv, waiter.db)) {
            return Err(Error::new("NOPERM this user lost its permissions while it waited"));
        }
        let inbox = INBOXES.with(ctx, |inboxes| inboxes.get(&ticket).cloned()).ok_or_else(Error::internal)?;
        action(waiter, &Call::for_waiter(ctx, ticket, &inbox))
    })
}

fn remove(ctx: &Ctx, ticket: Ticket, was_served: bool) {
    INBOXES.with(ctx, |inboxes| inboxes.remove(&ticket));
    SCHEDULER.with(ctx, |scheduler| scheduler.leave(ticket, was_served));
}

/// The server has taken a client away. With `must_reply`, it expects the answer to a wait that ran out.
pub fn client_left(ctx: &Ctx, ticket: Ticket, must_reply: bool) {
    let Some(waiter) = WAITERS.with(ctx, |waiters| waiters.remove(&ticket)) else { return };
    if must_reply {
        act(ctx, ticket, &waiter, give_up);
    }
    remove(ctx, ticket, false);
    SERVING.wake(ctx);
}

/// A timer sleeps too long if the wall clock is set back, so the server's steady tick looks too.
pub fn tick(ctx: &Ctx) {
    if SCHEDULER.with(ctx, |scheduler| scheduler.len() > 0) {
        SERVING.wake(ctx);
    }
}
