//! The server's log.

use std::fmt::Display;

use redis_module::MODULE_CONTEXT;

/// Any thread may call this.
pub fn log_warning(message: impl Display) {
    // The wrapper passes its message as a `printf` format, and panics on a NUL.
    MODULE_CONTEXT.log_warning(&message.to_string().replace(char::is_control, " ").replace('%', "%%"));
}
