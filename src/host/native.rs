//! Whether the server has the commands that ours are built from, which `rename-command` can take away.
//!
//! A call to a missing command fails, and replicating one is skipped with no error. Either would come
//! after something had changed, so a command asks first.

use std::ffi::CStr;
use std::io::{self, ErrorKind};
use std::sync::OnceLock;

use super::context::Ctx;
use super::string::OwnedStr;
use crate::error::{Error, Result};

const USED: &str = "PEXPIREAT PUBLISH XACK XADD XCLAIM XGROUP XINFO XPENDING XREADGROUP \
                    ZADD ZCOUNT ZRANK ZREM ZREMRANGEBYRANK ZREMRANGEBYSCORE ZREVRANK";

/// Commands are renamed only at start-up.
static MISSING: OnceLock<Vec<&str>> = OnceLock::new();

impl Ctx<'_> {
    #[inline]
    pub fn require_commands(&self, names: &[&CStr]) -> Result {
        debug_assert!(names.iter().all(|name| USED.split(' ').any(|used| used.as_bytes() == name.to_bytes())));
        let missing = MISSING.get_or_init(|| USED.split(' ').filter(|name| self.lacks(name)).collect());
        missing.iter().find(|missing| names.iter().any(|name| name.to_bytes() == missing.as_bytes())).map_or(
            Ok(()),
            |name| {
                Err(Error::new(format_args!(
                    "ERR this call needs the server's {name} command, which was renamed or removed"
                )))
            },
        )
    }

    fn lacks(&self, name: &str) -> bool {
        let name = OwnedStr::new(name.as_bytes());
        // SAFETY: the context and the name are live. A name alone has no keys, so there is no list to free.
        unsafe { api!(RedisModule_GetCommandKeys(self.raw, &mut name.raw(), 1, &mut 0)) };
        io::Error::last_os_error().kind() == ErrorKind::NotFound
    }
}
