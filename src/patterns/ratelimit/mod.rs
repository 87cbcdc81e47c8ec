//! Rate limits.
//!
//! A key holds a ledger of counts, one for each algorithm and window. `decide` and `refund` read it
//! through a `view` and give effects, and `ledger` applies them.

mod bucket;
mod call;
mod count;
mod decide;
mod effect;
mod finding;
mod ledger;
mod log;
mod lone;
mod receipt;
mod refund;
mod simple;
mod tally;
#[cfg(test)]
mod tests;
mod value;
mod view;
mod window;

pub use self::call::{Judge, Keys, Limit, Mode, Overflow, Verdict};
pub use self::effect::Effect;
pub use self::log::{Entries, Log, MAX_LOG_ENTRIES};
pub use self::receipt::Receipt;
pub use self::value::RateLimit;
pub use self::view::MAX_COUNTS;
pub use self::window::{Algo, Window};
