//! State that lives as long as the module.

use std::cell::RefCell;

/// A value guarded by the server's lock. Re-entering it panics.
///
/// Use it only from commands, timers and event handlers: never from the `Drop` of a stored value,
/// which the server may run on a background thread.
pub struct Global<T>(RefCell<T>);

// SAFETY: every user holds the server's lock (the API contract), so no two threads touch the value
// at once, and the lock orders their accesses.
unsafe impl<T> Sync for Global<T> {}

impl<T> Global<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        action(&mut self.0.borrow_mut())
    }
}
