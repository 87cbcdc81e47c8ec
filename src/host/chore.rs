//! Background work in small steps, with the clients' commands in between.
//!
//! Each step has a timer to itself, because the writes of one timer replicate as one transaction,
//! which can't span cluster slots. A timer that a timer starts fires a millisecond later, so the
//! timers for one turn of the event loop, a burst, are all started beforehand.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::context::Ctx;
use super::global::Global;
use super::reply::REPLIED_BYTES;
use super::timer::{Timer, next_turn};
use crate::patterns::time::Span;

/// How long a burst may hold up the clients.
const BURST: Duration = Duration::from_millis(1);
const HURRIED_BURST: Duration = Duration::from_millis(20);
/// The server sends a burst's replies after it, which takes far longer than writing them did.
const BURST_BYTES: usize = 512 * 1024;
const MOST_STEPS: usize = 2048;
/// The server sorts timers by the wall clock, but sleeps until the first by a steady one. After
/// the wall clock steps forward, a longer timer would therefore hold up all that are started later.
const LONGEST_SLEEP: Span = Span(100);

/// What a step asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    /// Another step, as soon as the clients have had their share.
    More,
    /// Another step, even if that holds up the clients.
    Hurry,
    /// Another step in the next turn of the event loop.
    Yield,
    /// Another step after this long at most.
    Sleep(Span),
    Done,
}

struct Progress {
    /// A burst is arranged for the next turn.
    is_awake: bool,
    /// The burst's timers.
    steps: Vec<Timer>,
    /// The time and `REPLIED_BYTES` when the burst's first step began.
    started: Option<(Instant, usize)>,
    is_burst_over: bool,
    /// How many steps the next burst gets.
    width: usize,
    alarm: Option<Timer>,
}

pub struct Chore {
    step: OnceLock<fn(&Ctx) -> Next>,
    progress: Global<Progress>,
}

impl Chore {
    pub const fn new() -> Self {
        let progress =
            Progress { is_awake: false, steps: Vec::new(), started: None, is_burst_over: true, width: 1, alarm: None };
        Self { step: OnceLock::new(), progress: Global::new(progress) }
    }

    /// Call before the first wake-up. Only the first call counts.
    pub fn define(&self, step: fn(&Ctx) -> Next) {
        self.step.get_or_init(|| step);
    }

    /// Takes a step after the commands of the next turn of the event loop.
    pub fn wake(&'static self, ctx: &Ctx) {
        if !self.progress.with(ctx, |progress| std::mem::replace(&mut progress.is_awake, true)) {
            next_turn(ctx, |ctx| self.start_burst(ctx));
        }
    }

    /// Takes a step after `delay` at most, in place of any that was asked for in this way before.
    pub fn wake_after(&'static self, ctx: &Ctx, delay: Span) {
        let alarm = Timer::after(ctx, delay.min(LONGEST_SLEEP), |ctx| self.wake(ctx));
        self.progress.with(ctx, |progress| progress.alarm = Some(alarm));
    }

    fn start_burst(&'static self, ctx: &Ctx) {
        self.progress.with(ctx, |progress| {
            (progress.is_awake, progress.started, progress.is_burst_over) = (false, None, false);
            progress.steps.clear();
            let width = std::mem::replace(&mut progress.width, 1);
            progress.steps.extend((0..width).map(|_| Timer::after(ctx, Span::ZERO, |ctx| self.take_step(ctx))));
        });
    }

    fn take_step(&'static self, ctx: &Ctx) {
        let begin = |progress: &mut Progress| {
            (!progress.is_burst_over)
                .then(|| *progress.started.get_or_insert_with(|| (Instant::now(), REPLIED_BYTES.load(Relaxed))))
        };
        let Some(((started, replied), step)) = self.progress.with(ctx, begin).zip(self.step.get()) else { return };
        let next = step(ctx);
        let has_much_to_send = REPLIED_BYTES.load(Relaxed).wrapping_sub(replied) >= BURST_BYTES;
        self.progress.with(ctx, |progress| {
            // The next burst is twice as wide as the part of this one that had work.
            let (width, time) = match next {
                Next::More => (progress.width + 2, BURST),
                Next::Hurry => (progress.width + 64, HURRIED_BURST),
                Next::Yield | Next::Sleep(_) | Next::Done => (progress.width, Duration::ZERO),
            };
            (progress.width, progress.is_burst_over) =
                (width.min(MOST_STEPS), has_much_to_send || started.elapsed() >= time);
        });
        match next {
            Next::More | Next::Hurry | Next::Yield => self.wake(ctx),
            Next::Sleep(delay) => self.wake_after(ctx, delay),
            Next::Done => {}
        }
    }
}
