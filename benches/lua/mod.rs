//! The rivals in Lua: the cheapest scripts we could write with the module's guarantees.
//!
//! Each takes the time from the server, as the module does, except where the job allows a TTL to
//! stand in for it. Tokens come from the client, which saves the script making them.

/// Defines `now`, in milliseconds.
macro_rules! timed {
    ($body:literal) => {
        concat!("local t = redis.call('TIME') local now = t[1] * 1000 + math.floor(t[2] / 1000)\n", $body)
    };
}

mod board;
mod cache;
mod feed;
mod idempotency;
mod lock;
mod queue;
mod ratelimit;
mod topic;

/// Each script's name and source.
pub fn scripts() -> Vec<(&'static str, &'static str)> {
    [
        ratelimit::SCRIPTS,
        lock::SCRIPTS,
        idempotency::SCRIPTS,
        cache::SCRIPTS,
        feed::SCRIPTS,
        board::SCRIPTS,
        queue::SCRIPTS,
        topic::SCRIPTS,
    ]
    .concat()
}

/// The scripts of the `limits` package, read from the folder that `LIMITS_LUA` names.
pub const FROM_LIMITS: [&str; 2] = ["acquire_moving_window", "acquire_sliding_window"];
