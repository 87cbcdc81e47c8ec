//! Runs every command: parses it, opens its keys, lets its rule decide, admits, commits, and then
//! replies or parks the caller. `docs/architecture.md` follows one call through.

mod call;
mod command;
mod keys;
mod request;
mod rule;
pub mod waiters;

pub use self::call::Call;
pub(crate) use self::command::command;
pub use self::command::{COMMANDS, Command, declare};
pub use self::keys::{KeySet, Many, Names, One, Opening};
pub use self::request::{Blocked, Outcome, Request};
pub use self::rule::{Decision, Rule, execute_on};
