//! The server's timers. Each action gets a context of its own, so its writes replicate on their own.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use redis_module::raw::{RedisModuleCtx, RedisModuleTimerID};

use super::context::{Ctx, DETACHED};
use super::guard::guarded;
use crate::patterns::time::Span;

type Action = Box<dyn FnOnce(&Ctx)>;
/// Emptied when the timer starts to fire. The server holds one count of the `Rc` until then.
type Pending = Cell<Option<Action>>;

/// Dropping it cancels the action.
#[must_use]
pub struct Timer {
    id: RedisModuleTimerID,
    pending: Rc<Pending>,
}

impl Timer {
    /// With no delay, the action runs after the commands of this turn of the event loop.
    pub fn after(_: &Ctx, delay: Span, action: impl FnOnce(&Ctx) + 'static) -> Self {
        let pending = Rc::new(Cell::new(Some(Box::new(action) as Action)));
        let (delay, data) = (delay.min(Span::MAX).0.cast_signed(), Rc::into_raw(Rc::clone(&pending)));
        // SAFETY: the detached context is live, and `fire` or `drop` takes back the count in `data`.
        let id =
            unsafe { api!(RedisModule_CreateTimer(DETACHED.load(Relaxed), delay, Some(fire), data.cast_mut().cast())) };
        Self { id, pending }
    }
}

unsafe extern "C" fn fire(raw: *mut RedisModuleCtx, data: *mut c_void) {
    // SAFETY: `data` is the count from `after`, and the context lives for this callback.
    let (pending, ctx) = unsafe { (Rc::<Pending>::from_raw(data.cast()), Ctx::new(raw, raw)) };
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

/// Runs `action` in the next turn of the event loop, with no idle wait. It must not write.
pub fn next_turn(_: &Ctx, action: impl FnOnce(&Ctx) + 'static) {
    unsafe extern "C" fn run(data: *mut c_void) {
        // SAFETY: `data` is the box made below. The server calls this once, with its lock.
        let (action, ctx) = unsafe { (Box::<Action>::from_raw(data.cast()), Ctx::detached()) };
        guarded(|| action(&ctx));
    }
    let data: *mut Action = Box::into_raw(Box::new(Box::new(action)));
    // SAFETY: `run` takes the box back.
    unsafe { api!(RedisModule_EventLoopAddOneShot(Some(run), data.cast())) };
}
