//! Walks a database a few keys at a time, without counting as a use of any.

use std::ffi::c_void;
use std::mem::ManuallyDrop;

use redis_module::raw::{RedisModuleCtx, RedisModuleKey, RedisModuleScanCursor, RedisModuleString};

use super::{Ctx, Key, Str, guarded};

pub struct Scan(*mut RedisModuleScanCursor);

type Visitor<'a> = (&'a Ctx<'a>, &'a mut dyn FnMut(&Key<'_>));

impl Scan {
    pub fn new() -> Self {
        // SAFETY: the API contract.
        Self(unsafe { api!(RedisModule_ScanCursorCreate()) })
    }

    /// Visits the next few keys, expired ones included. False once the walk is over.
    ///
    /// `visit` must not open, call or change any key.
    pub fn step(&mut self, ctx: &Ctx<'_>, mut visit: impl FnMut(&Key<'_>)) -> bool {
        unsafe extern "C" fn each(
            _: *mut RedisModuleCtx,
            name: *mut RedisModuleString,
            key: *mut RedisModuleKey,
            data: *mut c_void,
        ) {
            // SAFETY: `data` is the visitor below. The name and the handle are the server's, lent for this call.
            unsafe {
                let (ctx, visit) = &mut *data.cast::<Visitor<'_>>();
                let key = ManuallyDrop::new(Key::lent(ctx, Str::at(&name), key));
                guarded(|| visit(&key));
            }
        }
        let mut visitor: Visitor<'_> = (ctx, &mut visit);
        // SAFETY: the context and the cursor are live, and `visitor` outlives the call.
        unsafe { api!(RedisModule_Scan(ctx.raw, self.0, Some(each), (&raw mut visitor).cast())) != 0 }
    }
}

impl Drop for Scan {
    fn drop(&mut self) {
        // SAFETY: the cursor is ours.
        unsafe { api!(RedisModule_ScanCursorDestroy(self.0)) }
    }
}
