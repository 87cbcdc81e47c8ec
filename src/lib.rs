//! Rate limits, locks, caches, idempotency keys, feeds, leaderboards, queues and topics as native
//! Redis commands. `docs/architecture.md` is the map.

mod commands;
mod counter;
mod error;
mod executor;
mod grammar;
mod host;
mod operations;
mod patterns;
mod upkeep;

use redis_module::configuration::ConfigurationFlags;
use redis_module::{Context, RedisString, Status, redis_module};

use crate::error::Result;

fn register(ctx: &Context) -> Result {
    operations::events::start();
    let commands: Vec<_> = executor::COMMANDS.iter().map(|declare| declare()).collect();
    host::load(ctx, &commands, operations::events::handle)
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
        bool: [["allow-eviction", &upkeep::policy::ALLOW_EVICTION, false, ConfigurationFlags::DEFAULT, None]],
        enum: [],
        module_args_as_configuration: true,
    ]
}
