//! The rules: a state, a request and the time give a decision and an effect.
//!
//! Nothing here knows the server, reads a clock or draws a random number.

pub mod audit;
pub mod board;
pub mod cache;
pub mod codec;
pub mod feed;
pub mod idempotency;
pub mod lease;
pub mod lock;
pub mod queue;
pub mod ratelimit;
pub mod roster;
pub mod scheduler;
pub mod scored;
mod sorted;
pub mod state;
pub mod stored;
#[cfg(test)]
mod testing;
pub mod time;
pub mod topic;
pub mod usage;
pub mod zone;
