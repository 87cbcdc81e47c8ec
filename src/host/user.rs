//! A client's ACL user.

use std::ptr::NonNull;

use redis_module::raw::{self, RedisModuleUser};

use super::{Ctx, OwnedStr, Str};

/// Must not outlive the callback that looked it up, since the user can be deleted after that.
pub struct User<'a>(NonNull<RedisModuleUser>, std::marker::PhantomData<&'a Ctx<'a>>);

impl Ctx<'_> {
    /// The name of the calling client's user. Only for a client that may block, which always has one.
    pub fn user_name(&self) -> OwnedStr {
        assert!(self.may_block());
        // SAFETY: the context is live, its client has a user, and the new string is ours.
        unsafe { OwnedStr::adopt(api!(RedisModule_GetCurrentUserName(self.raw))) }
    }

    pub fn user(&self, name: &Str) -> Option<User<'_>> {
        // SAFETY: the name is live.
        let user = unsafe { api!(RedisModule_GetModuleUserFromUserName(name.raw())) };
        Some(User(NonNull::new(user)?, std::marker::PhantomData))
    }
}

impl User<'_> {
    /// `argv` starts with the command's name.
    pub(super) fn may_run(&self, argv: &[Str]) -> bool {
        let (start, len) = (argv.as_ptr().cast_mut().cast(), argv.len() as i32);
        // SAFETY: the user and the strings are live, and the server doesn't change the array.
        unsafe { api!(RedisModule_ACLCheckCommandPermissions(self.0.as_ptr(), start, len)) == super::OK }
    }

    pub fn may_read(&self, key: &Str) -> bool {
        let access = raw::REDISMODULE_CMD_KEY_ACCESS.cast_signed();
        // SAFETY: the user and the name are live.
        unsafe { api!(RedisModule_ACLCheckKeyPermissions(self.0.as_ptr(), key.raw(), access)) == super::OK }
    }
}

impl Drop for User<'_> {
    fn drop(&mut self) {
        // SAFETY: the wrapper is ours. Freeing it leaves the server's user alone.
        unsafe { api!(RedisModule_FreeModuleUser(self.0.as_ptr())) };
    }
}
