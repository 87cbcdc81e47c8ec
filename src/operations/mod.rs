//! What the module does with no command: counters, warnings and the cache sweep.

mod eviction;
mod metrics;
pub mod sweep;

pub use self::metrics::Counter;
