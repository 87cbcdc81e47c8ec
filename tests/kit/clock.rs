//! A library to preload into a server, which moves its wall clock and leaves the monotonic one alone.
//!
//! `CLOCK_OFFSET_FILE` names a file that holds the offset in milliseconds, as a native `i64`. The file
//! is mapped, so a change shows at once. libfaketime can't do this job: it allocates while it reads
//! the clock, and jemalloc reads the clock while it starts.

use std::ffi::{c_char, c_int, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use std::{env, mem, ptr};

/// A `timespec` or a `timeval` on 64-bit Linux: seconds, and then nanoseconds or microseconds.
type Reading = [i64; 2];
type ReadClock = unsafe extern "C" fn(c_int, *mut Reading) -> c_int;

const CLOCK_REALTIME: c_int = 0;
const PROT_READ: c_int = 1;
const MAP_SHARED: c_int = 1;
const RTLD_NEXT: *mut c_void = usize::MAX as _;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn mmap(at: *mut c_void, len: usize, protection: c_int, flags: c_int, file: c_int, from: i64) -> *mut c_void;
}

// SAFETY: the C library has this function, with this signature.
static REAL: LazyLock<ReadClock> =
    LazyLock::new(|| unsafe { mem::transmute(dlsym(RTLD_NEXT, c"clock_gettime".as_ptr())) });
static OFFSET: OnceLock<&AtomicI64> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = map_offset;

extern "C" fn map_offset() {
    let file = File::open(env::var_os("CLOCK_OFFSET_FILE").unwrap()).unwrap();
    // SAFETY: the file has eight bytes, and the mapping is never removed.
    OFFSET.get_or_init(|| unsafe { &*mmap(ptr::null_mut(), 8, PROT_READ, MAP_SHARED, file.as_raw_fd(), 0).cast() });
}

fn wall_clock() -> Reading {
    let mut real = [0; 2];
    // SAFETY: the pointer is to a local.
    unsafe { REAL(CLOCK_REALTIME, &mut real) };
    let offset = OFFSET.get().map_or(0, |offset| offset.load(Relaxed));
    let nanos = real[1] + offset.rem_euclid(1000) * 1_000_000;
    [real[0] + offset.div_euclid(1000) + nanos / 1_000_000_000, nanos % 1_000_000_000]
}

#[unsafe(no_mangle)]
extern "C" fn clock_gettime(clock: c_int, out: &mut Reading) -> c_int {
    if clock != CLOCK_REALTIME {
        // SAFETY: the caller's arguments are passed on unchanged.
        return unsafe { REAL(clock, out) };
    }
    *out = wall_clock();
    0
}

#[unsafe(no_mangle)]
extern "C" fn gettimeofday(out: Option<&mut Reading>, zone: Option<&mut [c_int; 2]>) -> c_int {
    let [seconds, nanos] = wall_clock();
    out.into_iter().for_each(|out| *out = [seconds, nanos / 1000]);
    zone.into_iter().for_each(|zone| *zone = [0; 2]);
    0
}

#[unsafe(no_mangle)]
extern "C" fn time(out: Option<&mut i64>) -> i64 {
    let [seconds, _] = wall_clock();
    out.into_iter().for_each(|out| *out = seconds);
    seconds
}
