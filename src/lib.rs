//! Rate limits, locks, caches, idempotency keys, feeds, leaderboards, queues and topics as native
//! Redis commands. `docs/architecture.md` is the map.

mod commands;
mod error;
mod host;
mod operations;
mod patterns;

use redis_module::configuration::ConfigurationFlags;
use redis_module::{Context, RedisString, Status, redis_module};

use crate::error::Result;
use crate::patterns::state::Kind;
use crate::patterns::with_state;

fn register(ctx: &Context) -> Result {
    host::start(ctx)?;
    for kind in Kind::ALL {
        with_state!(kind, T => host::register_type::<T>(ctx))?;
    }
    host::register_commands(ctx, commands::ALL)
}

fn init(ctx: &Context, _: &[RedisString]) -> Status {
    match host::guarded(|| register(ctx)) {
        Some(Ok(())) => return Status::Ok,
        Some(Err(error)) => host::log_warning(error.text()),
        None => {}
    }
    Status::Err
}

/// As `MODULE LIST` shows it: 0.1.0 is 100.
fn version() -> u32 {
    env!("CARGO_PKG_VERSION").split('.').fold(0, |version, part| version * 100 + part.parse().unwrap_or(0))
}

redis_module! {
    name: "pattern",
    version: version(),
    allocator: (host::Allocator, host::Allocator),
    data_types: [],
    init: init,
    configurations: [
        i64: [],
        string: [],
        bool: [["allow-eviction", &host::ALLOW_EVICTION, false, ConfigurationFlags::DEFAULT, None]],
        enum: [],
        module_args_as_configuration: true,
    ]
}
