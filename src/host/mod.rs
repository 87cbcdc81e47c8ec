//! The server, behind a safe interface. All `unsafe` code is here, and no policy of the product's.
//!
//! The `SAFETY` comments in this layer build on three contracts, which safe code can't break:
//!
//! - **API.** The module API is filled in before any of our code runs, and is called only from
//!   callbacks that hold the server's lock. The exceptions are the allocator and the log, which
//!   any thread may use, and the save callbacks, which have a forked child to themselves.
//! - **Context.** A [`Ctx`] exists only during the callback that received its pointers, and can't
//!   leave its thread. So having one proves that the lock is held, and [`Global`] asks for one.
//! - **Key.** A key has at most one open [`Key`], and no key is open during a [`Ctx::call`]. Both
//!   are checked. So the value behind a handle neither moves nor has another borrower.
#![allow(unsafe_code)]

/// Calls a function of the module API. Panics if this server lacks it.
macro_rules! api {
    ($name:ident($($argument:expr),* $(,)?)) => {
        (redis_module::raw::$name.expect(concat!("the server lacks ", stringify!($name))))($($argument),*)
    };
}

mod alloc;
mod call;
mod chore;
mod client;
mod cluster;
mod context;
mod datatype;
mod defrag;
mod events;
mod footprint;
mod global;
mod guard;
mod key;
mod log;
mod native;
mod register;
mod reply;
mod scan;
mod server;
mod spec;
mod stream;
mod string;
mod timer;
mod user;
mod value;
mod zset;

pub use self::alloc::{Allocator, prefetch};
pub use self::call::{Answer, Arg, OwnedAnswer};
pub use self::chore::{Chore, Next};
pub use self::client::{BlockedClient, WAITING_CLIENTS, watch_streams};
pub use self::context::Ctx;
pub use self::events::Event;
pub use self::footprint::{bytes_of, values_of};
pub use self::global::Global;
pub use self::guard::{guarded, panics};
pub use self::key::{Key, KeyType};
pub use self::log::log_warning;
pub use self::register::{Declaration, EntryPoint, Handler, load};
pub use self::reply::Reply;
pub use self::scan::Scan;
pub use self::server::{calls_of, exact_now, info, is_replica, memory_ratio, now, writes_paused};
pub use self::spec::{Argument, ArgumentKind, KeySpec};
pub use self::stream::{ENTRY_OVERHEAD, Fields, Stream};
pub use self::string::{OwnedStr, Str};
pub use self::value::Value;
pub use self::zset::{ROW_OVERHEAD, SortedSet};

const OK: std::ffi::c_int = 0;
const ERR: std::ffi::c_int = 1;
