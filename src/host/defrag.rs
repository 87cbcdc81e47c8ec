//! Lets the server's active defragmentation move our allocations.

use std::mem::{self, ManuallyDrop};

use redis_module::raw::RedisModuleDefragCtx;

use crate::patterns::state::{Mover, State};

/// Holds a live defragmentation context.
struct Defrag(*mut RedisModuleDefragCtx);

impl Defrag {
    /// # Safety
    /// `block` must be an allocation of the global allocator, used afterwards only through the result.
    unsafe fn moved<T>(&self, block: *mut T) -> *mut T {
        // SAFETY: the global allocator is the server's, which copies the block within its size class.
        let moved = unsafe { api!(RedisModule_DefragAlloc(self.0, block.cast())) };
        if moved.is_null() { block } else { moved.cast() }
    }
}

impl Mover for Defrag {
    fn vec<T>(&mut self, items: &mut Vec<T>) {
        if items.capacity() * size_of::<T>() > 0 {
            let mut old = ManuallyDrop::new(mem::take(items));
            // SAFETY: the vector has an allocation, and is rebuilt around it with the same sizes.
            *items = unsafe { Vec::from_raw_parts(self.moved(old.as_mut_ptr()), old.len(), old.capacity()) };
        }
    }

    fn boxed<T>(&mut self, item: Box<T>) -> Box<T> {
        const { assert!(size_of::<T>() > 0) };
        // SAFETY: the box has an allocation, and is rebuilt around it.
        unsafe { Box::from_raw(self.moved(Box::into_raw(item))) }
    }

    fn out_of_time(&mut self) -> bool {
        // SAFETY: the context is live.
        unsafe { api!(RedisModule_DefragShouldStop(self.0)) != 0 }
    }
}

/// True if there is more to do.
///
/// # Safety
/// `ctx` must be live, and `value` the only pointer to a boxed `T`.
pub(super) unsafe fn relocate<T: State>(ctx: *mut RedisModuleDefragCtx, value: &mut *mut T) -> bool {
    let (mut mover, mut from) = (Defrag(ctx), 0);
    // SAFETY: the caller's contract. A small value has no cursor, and both cursor calls then fail harmlessly.
    unsafe {
        api!(RedisModule_DefragCursorGet(ctx, &mut from));
        *value = mover.moved(*value);
        let resume = (**value).relocate(&mut mover, from as usize);
        resume.inspect(|&resume| _ = api!(RedisModule_DefragCursorSet(ctx, resume as _))).is_some()
    }
}
