//! What a call asks, and what it is told.

use jiff::tz::TimeZone;

use super::effect::Effect;
use super::value::RateLimit;
use super::view::MAX_COUNTS;
use super::window::{Algo, Window};
use crate::patterns::time::{MAX_INTEGER, Span, Stamp};

#[derive(Clone, Copy, Debug)]
pub struct Limit {
    /// Which of the call's keys it is on. Limits on one key have one cost, and differ in algorithm or window.
    pub key: usize,
    pub limit: u64,
    pub window: Window,
    pub algo: Algo,
    /// 0 stands for `limit`.
    pub burst: u64,
    pub cost: u64,
    /// 0 for none.
    pub penalty: Span,
}

impl Limit {
    #[inline]
    pub(super) fn capacity(&self) -> u64 {
        if self.burst == 0 || self.limit == 0 { self.limit } else { self.burst }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Spend,
    Peek,
    Force,
    /// With the longest wait. Only for `SLIDING` and `GCRA` limits, on one key and with no penalty.
    Reserve(Span),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub allowed: bool,
    pub remaining: u64,
    /// Until the call would pass, or until its booking. `None` if it never can.
    pub wait: Option<Span>,
    pub reset_after: Span,
    pub index: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Overflow {
    #[error("too many windows: a key keeps at most {MAX_COUNTS} live counts, one per algorithm and window")]
    Counts,
    #[error("FORCE can't take a count above {MAX_INTEGER} units")]
    Units,
    #[error("FORCE can't grow a SLIDING log beyond 16 MB: use ALGO APPROX or ALGO GCRA")]
    Log,
}

/// The open keys of a call, by [`Limit::key`].
pub trait Keys {
    fn value(&self, key: usize) -> &RateLimit;
    fn name(&self, key: usize) -> &[u8];
    /// At most once for a key. Nothing that was staged may be committed if the call then fails.
    fn stage(&mut self, key: usize, effect: Effect);
}

/// What all the limits of a call have in common.
#[derive(Clone, Copy)]
pub struct Judge<'a> {
    pub mode: Mode,
    pub zone: Option<&'a TimeZone>,
    pub now: Stamp,
}
