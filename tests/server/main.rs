//! Tests on real servers: a module per pattern, and one per concern of the server.

mod board;
mod cache;
mod feed;
mod idempotency;
mod lock;
mod queue;
mod ratelimit;
mod topic;

mod arguments;
mod audit;
mod clock;
mod cluster;
mod crash;
mod docs;
mod fixtures;
mod list;
mod memory;
mod monitoring;
mod operations;
mod payloads;
mod persistence;
mod registration;
mod replay;
mod upgrade;

mod waiting;
