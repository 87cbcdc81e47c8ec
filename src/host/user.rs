//! A client's ACL user.

use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::sync::LazyLock;

use redis_module::raw::{self, RedisModuleString, RedisModuleUser};

use super::context::Ctx;
use super::string::{OwnedStr, Str};

type CheckInDatabase =
    unsafe extern "C" fn(*mut RedisModuleUser, *mut *mut RedisModuleString, c_int, c_int, *mut c_int) -> c_int;

/// Valkey's check, which knows the database. Its older one refuses any user with a `db=` rule.
static CHECK_IN_DATABASE: LazyLock<Option<CheckInDatabase>> = LazyLock::new(|| {
    let mut check: Option<CheckInDatabase> = None;
    // SAFETY: the server writes a function of that type, or nothing if it has none by that name.
    unsafe { api!(RedisModule_GetApi(c"ValkeyModule_ACLCheckPermissions".as_ptr(), (&raw mut check).cast())) };
    check
});

/// Must not outlive the callback that looked it up, since the user can be deleted after that.
pub struct User<'a>(NonNull<RedisModuleUser>, std::marker::PhantomData<&'a Ctx<'a>>);

impl Ctx<'_> {
    /// The name of the calling client's user. Only for a client that may block, which always has one.
    pub fn user_name(&self) -> OwnedStr {
        self.try_user_name().expect("a client that may block has a user")
    }

    /// `None` for a caller with no user, such as another module, whose name would crash some servers.
    fn try_user_name(&self) -> Option<OwnedStr> {
        // SAFETY: the context is live. `C` makes a call fail if there is no user, and any user may
        // run `HELLO`. So the name is asked only of a client that has one, and the new string is ours.
        unsafe {
            if !self.may_block() {
                let reply = NonNull::new(api!(RedisModule_Call(self.raw, c"HELLO".as_ptr(), c"C".as_ptr())))?;
                api!(RedisModule_FreeCallReply(reply.as_ptr()));
            }
            Some(OwnedStr::adopt(api!(RedisModule_GetCurrentUserName(self.raw))))
        }
    }

    /// The server could check this itself, if the command declared its channel. But Redis 8.8 then
    /// takes the channel for the command's key, and routes and stores by the wrong slot.
    pub fn may_publish(&self, channel: &Str) -> bool {
        let publish = raw::REDISMODULE_CMD_CHANNEL_PUBLISH.cast_signed();
        self.try_user_name().and_then(|name| self.user(&name)).is_some_and(|user| {
            // SAFETY: the user and the name are live.
            unsafe {
                api!(RedisModule_ACLCheckChannelPermissions(user.0.as_ptr(), channel.raw(), publish)) == super::OK
            }
        })
    }

    pub fn user(&self, name: &Str) -> Option<User<'_>> {
        // SAFETY: the name is live.
        let user = unsafe { api!(RedisModule_GetModuleUserFromUserName(name.raw())) };
        Some(User(NonNull::new(user)?, std::marker::PhantomData))
    }
}

impl User<'_> {
    /// `argv` starts with the command's name.
    pub fn may_run(&self, argv: &[Str], db: i32) -> bool {
        let (user, start, len) = (self.0.as_ptr(), argv.as_ptr().cast_mut().cast(), argv.len() as i32);
        // SAFETY: the user and the strings are live, and the server doesn't change the array.
        let verdict = unsafe {
            match *CHECK_IN_DATABASE {
                Some(check) => check(user, start, len, db, ptr::null_mut()),
                None => api!(RedisModule_ACLCheckCommandPermissions(user, start, len)),
            }
        };
        verdict == super::OK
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
