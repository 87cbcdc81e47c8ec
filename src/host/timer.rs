//! Work for later. Each action gets a context of its own, so its writes replicate on their own.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use redis_module::raw::{RedisModuleCtx, RedisModuleTimerID};

use super::context::Caller;
use super::server::DETACHED;
use super::{Ctx, guarded};
use crate::patterns::time::{MAX_SPAN, Millis};

type Action = Box<dyn FnOnce(&Ctx<'_>)>;
/// Emptied when the timer starts to fire. The server holds one count of the `Rc` until then.
type Pending = Cell<Option<Action>>;

/// Dropping it cancels the action.
#[must_use]
pub struct Timer {
    id: RedisModuleTimerID,
    pending: Rc<Pending>,
}

impl Timer {
    /// With a delay of 0, the action runs after the commands of this turn of the event loop.
    pub fn after(delay: Millis, action: impl FnOnce(&Ctx<'_>) + 'static) -> Self {
        let pending = Rc::new(Cell::new(Some(Box::new(action) as Action)));
        Self { id: create(delay, Rc::clone(&pending)), pending }
    }

    /// A timer that can't be cancelled.
    pub fn spawn(delay: Millis, action: impl FnOnce(&Ctx<'_>) + 'static) {
        create(delay, Rc::new(Cell::new(Some(Box::new(action)))));
    }
}

fn create(delay: Millis, pending: Rc<Pending>) -> RedisModuleTimerID {
    let (delay, data) = (delay.min(MAX_SPAN).cast_signed(), Rc::into_raw(pending).cast_mut().cast());
    // SAFETY: the detached context is live, and `fire` or `drop` takes back the count in `data`.
    unsafe { api!(RedisModule_CreateTimer(DETACHED.load(Relaxed), delay, Some(fire), data)) }
}

unsafe extern "C" fn fire(raw: *mut RedisModuleCtx, data: *mut c_void) {
    // SAFETY: `data` is the count from `create`, and the context lives for this callback.
    let (pending, ctx) = unsafe { (Rc::<Pending>::from_raw(data.cast()), Ctx::new(raw, raw, Caller::Timer)) };
    guarded(|| pending.take().map(|action| action(&ctx)));
}

impl Drop for Timer {
    fn drop(&mut self) {
        // Stopping a timer that is firing frees it twice, and one that has fired may have lent its id on.
        if self.pending.take().is_some() {
            // SAFETY: the timer has not fired, so the id is its own and its count is still out.
            unsafe {
                if api!(RedisModule_StopTimer(DETACHED.load(Relaxed), self.id, ptr::null_mut())) == super::OK {
                    Rc::decrement_strong_count(Rc::as_ptr(&self.pending));
                }
            }
        }
    }
}

/// Runs `action` after the commands of the next turn of the event loop, with no idle wait.
///
/// By then the server has dropped the clients that it found disconnected in this turn.
pub fn soon(action: impl FnOnce(&Ctx<'_>) + 'static) {
    unsafe extern "C" fn next_turn(data: *mut c_void) {
        // SAFETY: `data` is the box made below, and the server calls this once.
        let action = unsafe { Box::<Action>::from_raw(data.cast()) };
        guarded(|| Timer::spawn(0, action));
    }
    let data: *mut Action = Box::into_raw(Box::new(Box::new(action)));
    // SAFETY: `next_turn` takes the box back.
    unsafe { api!(RedisModule_EventLoopAddOneShot(Some(next_turn), data.cast())) };
}
