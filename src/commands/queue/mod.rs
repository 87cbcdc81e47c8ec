//! The queue's commands.

mod config;
mod counting;
mod jobs;
mod numbers;
mod pop;
mod push;

pub use self::counting::count_release;
