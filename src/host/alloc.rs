//! Allocates from the server, so that `maxmemory`, `INFO memory` and defragmentation see it all.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use redis_module::alloc::RedisAlloc;

thread_local! {
    static NET_ALLOCATED: Cell<isize> = const { Cell::new(0) };
}

/// Bytes that this thread has allocated, less those that it has freed. Only differences mean anything.
#[inline(always)]
pub(super) fn net_allocated() -> isize {
    NET_ALLOCATED.get()
}

fn count(bytes: isize) {
    NET_ALLOCATED.with(|net| net.set(net.get().wrapping_add(bytes)));
}

/// What jemalloc sets aside for `size` bytes: a multiple of 16, and one of four sizes per doubling.
pub(super) const fn size_class(size: usize) -> isize {
    let step = (1 << (size | 64).ilog2()) / 4;
    (size.wrapping_add(step - 1) & !(step - 1)).cast_signed()
}

/// [`RedisAlloc`], with growth in place. Unit tests run with no server, on the system's allocator.
pub struct Allocator;

// SAFETY: each build sends every request to one allocator. The server's aligns a block to any
// power of two up to 16 that divides its size, and both paths round sizes up to the alignment.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(size_class(layout.size()));
        // SAFETY: the caller's contract is passed on.
        unsafe { if cfg!(test) { System.alloc(layout) } else { RedisAlloc.alloc(layout) } }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(size_class(layout.size()).wrapping_neg());
        // SAFETY: the caller's contract is passed on.
        unsafe { if cfg!(test) { System.dealloc(block, layout) } else { RedisAlloc.dealloc(block, layout) } }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size_class(size).wrapping_sub(size_class(layout.size())));
        // SAFETY: `block` came from `alloc`, so outside tests the server's allocator is there.
        unsafe {
            if cfg!(test) {
                return System.realloc(block, layout, size);
            }
            api!(RedisModule_Realloc(block.cast(), size.next_multiple_of(layout.align()))).cast()
        }
    }
}

/// Starts loading memory that is about to be read. The server does so for its own types only.
#[inline]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn prefetch<T: ?Sized>(data: &T) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of_val(data).min(256) + 48).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch never faults, whatever the address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(data).cast::<i8>().wrapping_add(offset)) };
    }
}
