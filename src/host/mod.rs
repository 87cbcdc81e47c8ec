//! The server, behind a safe interface. All `unsafe` code is here.
//!
//! The `SAFETY` comments in this layer build on three contracts:
//!
//! - **API.** The module API is filled in before any of our code runs, and is called only from
//!   callbacks that hold the server's lock. The exceptions are the allocator and the log, which
//!   any thread may use, and the save callbacks, which have a forked child to themselves.
//! - **Context.** A [`Ctx`] exists only during the callback that received its pointers, and
//!   whatever borrows it ends first.
//! - **Key.** A key has at most one open [`key::Key`], and none during a [`Ctx::call`] that
//!   touches it. So the value behind a handle neither moves nor has another borrower.
#![allow(unsafe_code)]

/// Calls a function of the module API. Panics if this server lacks it.
macro_rules! api {
    ($name:ident($($argument:expr),* $(,)?)) => {
        (redis_module::raw::$name.expect(concat!("the server lacks ", stringify!($name))))($($argument),*)
    };
}

mod admission;
mod alloc;
mod call;
mod cluster;
mod context;
mod datatype;
mod defrag;
mod global;
mod guard;
mod key;
mod register;
mod reply;
mod scan;
mod server;
mod slot;
mod spec;
mod stream;
mod string;
mod timer;
mod user;
mod waiting;
mod zset;

pub use self::admission::{ALLOW_EVICTION, Eviction};
pub use self::alloc::Allocator;
use self::alloc::prefetch;
pub use self::call::{Answer, Arg};
pub use self::context::{Ctx, Handler};
pub use self::datatype::{highest_fence, register_type, values_of};
pub use self::global::Global;
pub use self::guard::{guarded, panics};
pub use self::key::{Key, KeyType};
pub use self::register::{register_commands, start};
pub use self::reply::Reply;
pub use self::scan::Scan;
pub use self::server::{info, log_warning, memory_ratio, now, now_ms, writes_paused};
pub use self::slot::Slot;
pub use self::stream::{Entry, Stream, StreamId};
pub use self::string::{OwnedStr, Str};
pub use self::timer::{Timer, soon};
pub use self::waiting::{Lane, Parked, Wait, waiters_on, waiters_total};
pub use self::zset::{End, Row, SortedSet};

const OK: std::ffi::c_int = 0;
const ERR: std::ffi::c_int = 1;
