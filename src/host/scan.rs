//! Walks a database a few keys at a time, without counting as a use of any.

use std::ffi::c_void;
use std::mem::ManuallyDrop;

use redis_module::raw::{RedisModuleCtx, RedisModuleKey, RedisModuleScanCursor, RedisModuleString};

use super::context::Ctx;
use super::guard::guarded;
use super::key::{Key, require_none_open, with_keys_barred};
use super::server::exact_now;
use super::string::Str;
use crate::patterns::time::Span;

/// A key this close to expiring is left out. Opening it afterwards could delete it, and deletes from
/// several slots in one timer would replicate as one transaction, which a cluster can't take.
const EXPIRING: Span = Span(10);

/// Not `redis_module`'s `KeysCursor`, which leaks the name of each key that it visits.
pub struct Scan(*mut RedisModuleScanCursor);

type Visitor<'a> = (&'a Ctx<'a>, &'a mut dyn FnMut(&Key<'_>));

impl Scan {
    pub fn new() -> Self {
        // SAFETY: the API contract.
        Self(unsafe { api!(RedisModule_ScanCursorCreate()) })
    }

    /// Visits the next few keys. False once the walk is over.
    ///
    /// Every key must be closed, and `visit` can't open one or make a call.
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
        require_none_open(ctx);
        let horizon = exact_now(ctx).time() + EXPIRING;
        let mut visit = |key: &Key<'_>| {
            if key.expiry().is_none_or(|at| at > horizon) {
                visit(key);
            }
        };
        let mut visitor: Visitor<'_> = (ctx, &mut visit);
        // SAFETY: the context and the cursor are live, and `visitor` outlives the call.
        with_keys_barred(ctx, || unsafe {
            api!(RedisModule_Scan(ctx.raw, self.0, Some(each), (&raw mut visitor).cast())) != 0
        })
    }
}

impl Drop for Scan {
    fn drop(&mut self) {
        // SAFETY: the cursor is ours.
        unsafe { api!(RedisModule_ScanCursorDestroy(self.0)) }
    }
}
