//! The server's strings.

use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::slice;

use redis_module::raw::RedisModuleString;

/// A live string that somebody else owns. Only ever seen by reference.
#[repr(transparent)]
pub struct Str(NonNull<RedisModuleString>);

impl Str {
    /// # Safety
    /// `argv` must point to `argc` strings that live for `'a`.
    pub(super) unsafe fn list<'a>(argv: *mut *mut RedisModuleString, argc: i32) -> &'a [Self] {
        // SAFETY: `Str` is laid out as the pointer, and the caller vouches for the rest.
        unsafe { slice::from_raw_parts(argv.cast(), argc as usize) }
    }

    /// # Safety
    /// The pointer must be to a string that outlives the borrow.
    pub(super) unsafe fn at(raw: &*mut RedisModuleString) -> &Self {
        // SAFETY: `Str` is laid out as the pointer, and the caller vouches for the rest.
        unsafe { &*ptr::from_ref(raw).cast() }
    }

    pub(super) fn raw(&self) -> *mut RedisModuleString {
        self.0.as_ptr()
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        let mut len = 0;
        // SAFETY: the string is live, and its bytes stay put while a callback runs.
        unsafe { slice::from_raw_parts(api!(RedisModule_StringPtrLen(self.raw(), &mut len)).cast(), len) }
    }

    /// Reads a score as `ZADD` does, which refuses NaN.
    pub fn score(&self) -> Option<f64> {
        let mut score = 0.0;
        // SAFETY: the string is live.
        (unsafe { api!(RedisModule_StringToDouble(self.raw(), &mut score)) } == super::OK).then_some(score)
    }
}

#[repr(transparent)]
pub struct OwnedStr(Str);

impl OwnedStr {
    pub fn new(bytes: &[u8]) -> Self {
        // SAFETY: the bytes are copied, and with no context the new string is ours.
        unsafe { Self::adopt(api!(RedisModule_CreateString(ptr::null_mut(), bytes.as_ptr().cast(), bytes.len()))) }
    }

    /// # Safety
    /// `raw` must be a string that is the caller's to free.
    pub(super) unsafe fn adopt(raw: *mut RedisModuleString) -> Self {
        Self(Str(NonNull::new(raw).expect("the server returned a string")))
    }

    pub fn borrow_all(strings: &[Self]) -> &[Str] {
        // SAFETY: `OwnedStr` is laid out as `Str`.
        unsafe { slice::from_raw_parts(strings.as_ptr().cast(), strings.len()) }
    }
}

impl From<&Str> for OwnedStr {
    fn from(string: &Str) -> Self {
        Self::new(string.bytes())
    }
}

impl Deref for OwnedStr {
    type Target = Str;
    fn deref(&self) -> &Str {
        &self.0
    }
}

impl Drop for OwnedStr {
    fn drop(&mut self) {
        // SAFETY: the string is ours, and no context tracks it: we never turn on automatic memory.
        unsafe { api!(RedisModule_FreeString(ptr::null_mut(), self.raw())) }
    }
}
