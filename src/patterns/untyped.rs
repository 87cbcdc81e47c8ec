//! Times as bare numbers, for the rules that don't use the types in `time.rs` yet.

pub use super::time::MAX_INTEGER;

pub type Millis = u64;
pub type Micros = u64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
#[cfg(test)]
pub const DAY: Millis = 24 * HOUR;
pub const MAX_SPAN: Millis = super::time::Span::MAX.0;
#[cfg(test)]
pub const START: Millis = super::testing::START.0;

pub fn millis(time: Micros) -> Millis {
    time / 1000
}

pub fn micros(time: Millis) -> Micros {
    time.saturating_mul(1000)
}
