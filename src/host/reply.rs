//! Writes replies, with no allocation. The server picks RESP2 or RESP3.

use std::ffi::{CString, c_long};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use redis_module::raw::RedisModuleCtx;

use super::alloc::prefetch;
use crate::error::Error;
use crate::patterns::state::{Field, Fields};

/// The length of all strings replied so far. It wraps, and only the server's main thread changes it.
pub(super) static REPLIED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Holds a live context, and is only ever lent out by that context's [`super::Ctx`].
pub struct Reply(pub(super) *mut RedisModuleCtx);

/// Defines methods that pass their arguments to one reply function.
macro_rules! replies {
    ($($name:ident($($parameter:ident: $type:ty),*) => $function:ident($($argument:expr),*);)*) => {$(
        pub fn $name(&self, $($parameter: $type),*) {
            // SAFETY: the context is live.
            unsafe { api!($function(self.0, $($argument),*)) };
        }
    )*};
}

impl Reply {
    replies! {
        nil() => RedisModule_ReplyWithNull();
        integer(number: i64) => RedisModule_ReplyWithLongLong(number);
        score(score: f64) => RedisModule_ReplyWithDouble(score);
        array(len: usize) => RedisModule_ReplyWithArray(len as c_long);
        map(len: usize) => RedisModule_ReplyWithMap(len as c_long);
    }

    pub fn bytes(&self, bytes: &[u8]) {
        REPLIED_BYTES.store(REPLIED_BYTES.load(Relaxed).wrapping_add(bytes.len()), Relaxed);
        // SAFETY: the context is live, and the server copies the bytes before it returns.
        unsafe { api!(RedisModule_ReplyWithStringBuffer(self.0, bytes.as_ptr().cast(), bytes.len())) };
    }

    pub fn number(&self, number: u64) {
        self.integer(number.try_into().unwrap_or(i64::MAX));
    }

    pub fn flag(&self, flag: bool) {
        self.integer(flag.into());
    }

    pub fn bytes_or_nil(&self, bytes: Option<&[u8]>) {
        bytes.map_or_else(|| self.nil(), |bytes| self.bytes(bytes));
    }

    /// The shape that `CACHEGET` and `IDEMBEGIN` share.
    pub fn status_value_token(&self, status: &str, value: Option<&[u8]>, token: Option<&[u8]>) {
        value.inspect(|value| prefetch(*value));
        self.array(3);
        self.bytes(status.as_bytes());
        self.bytes_or_nil(value);
        self.bytes_or_nil(token);
    }

    /// A simple string, which `redis-cli` prints without quotes.
    pub fn line(&self, text: &str) {
        // SAFETY: the context is live, and the text has no line break to end the reply early.
        unsafe { api!(RedisModule_ReplyWithSimpleString(self.0, one_line(text).as_ptr())) };
    }

    pub(super) fn error(&self, error: &Error) {
        // SAFETY: as for `line`.
        unsafe { api!(RedisModule_ReplyWithError(self.0, one_line(error.text()).as_ptr())) };
    }

    pub fn fields(&self, fields: &Fields<'_>) {
        self.map(fields.len());
        for (name, field) in fields {
            self.bytes(name.as_bytes());
            match field {
                Field::Number(number) => self.number(*number),
                Field::Nil => self.nil(),
                Field::Signed(number) => self.integer(*number),
                Field::Bytes(bytes) => self.bytes(bytes),
                Field::List(items) => {
                    self.array(items.len());
                    items.iter().for_each(|item| self.fields(item));
                }
            }
        }
    }
}

/// Control characters become spaces.
fn one_line(text: &str) -> CString {
    CString::new(text.replace(char::is_control, " ")).unwrap_or_default()
}
