//! Lets the server's active defragmentation move our allocations.

use std::mem::{self, ManuallyDrop};

use redis_module::defrag::DefragContext;
use redis_module::raw::RedisModuleDefragCtx;

use crate::patterns::state::{Mover, State};

/// The global allocator is the server's, which copies a block within its size class.
struct Defrag(DefragContext);

impl Mover for Defrag {
    fn vec<T>(&mut self, items: &mut Vec<T>) {
        if items.capacity() * size_of::<T>() > 0 {
            let mut old = ManuallyDrop::new(mem::take(items));
            // SAFETY: the vector has an allocation, and is rebuilt around it with the same sizes.
            *items = unsafe { Vec::from_raw_parts(self.0.defrag_realloc(old.as_mut_ptr()), old.len(), old.capacity()) };
        }
    }

    fn boxed<T>(&mut self, item: Box<T>) -> Box<T> {
        const { assert!(size_of::<T>() > 0) };
        // SAFETY: the box has an allocation, and is rebuilt around it.
        unsafe { Box::from_raw(self.0.defrag_realloc(Box::into_raw(item))) }
    }

    fn out_of_time(&mut self) -> bool {
        self.0.should_stop()
    }
}

/// True if there is more to do.
///
/// # Safety
/// `ctx` must be live, and `value` the only pointer to a boxed `T`.
pub(super) unsafe fn relocate<T: State>(ctx: *mut RedisModuleDefragCtx, value: &mut *mut T) -> bool {
    // SAFETY: the caller's contract.
    let (mut mover, value) = unsafe {
        let mover = Defrag(DefragContext::new(ctx));
        *value = mover.0.defrag_realloc(*value);
        (mover, &mut **value)
    };
    // A small value has no cursor, and both cursor calls then fail harmlessly.
    let from = mover.0.get_cursor().unwrap_or(0);
    value.relocate(&mut mover, from as usize).inspect(|&resume| _ = mover.0.set_cursor(resume as u64)).is_some()
}
