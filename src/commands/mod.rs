//! The commands, a file per family. Each declares its grammar, and connects its rules to the executor.

mod apply;
mod audit;
mod board;
mod cache;
mod consume;
mod feed;
mod idempotency;
mod inspect;
mod lease;
mod list;
mod lock;
mod queue;
mod ratelimit;
mod topic;
mod walk;
