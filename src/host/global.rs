//! State that lives as long as the module.

use std::cell::RefCell;

use super::context::Ctx;

/// A value guarded by the server's lock. Re-entering it panics.
pub struct Global<T>(RefCell<T>);

// SAFETY: every user holds the server's lock, so no two threads touch the value at once, and the
// lock orders their accesses.
unsafe impl<T> Sync for Global<T> {}

impl<T> Global<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    /// The context is the proof that the lock is held.
    #[inline(always)]
    pub fn with<R>(&self, _: &Ctx, action: impl FnOnce(&mut T) -> R) -> R {
        action(&mut self.0.borrow_mut())
    }
}
