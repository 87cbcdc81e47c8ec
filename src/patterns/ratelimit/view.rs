//! What a key holds, read in the same way whichever form it is in.
//!
//! A key's time never runs backward, so a clock that steps back frees nothing: the key's time stands
//! until the clock has caught up. But a key that is further ahead than a count's window was written
//! under a wrong clock, and waiting for that could take days. Such a count is *astray*. It is read as
//! empty, and the next charge drops it and sets the key's time back. A penalty is never forgiven: it
//! moves back with the key's time, which a shut key sets back at its next refusal.
//!
//! A booking moves the key's time forward to the booked moment. Nobody passes before then, so the
//! counts need to know nothing about the time in between.

use super::count::{Count, Meter};
use super::effect::Effect;
use super::window::{Algo, CountId};
use crate::patterns::state::{Expiry, Field, Fields};
use crate::patterns::time::{Span, Stamp, Time};

pub const MAX_COUNTS: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct View<'a> {
    /// When the latest charge or refund was made.
    pub clock: Stamp,
    /// The latest booked moment, or 0 if the latest charge was not a booking.
    pub booked: Stamp,
    pub shut_until: Time,
    pub counts: &'a [Count],
}

impl<'a> View<'a> {
    #[inline]
    pub fn is_astray(self, window: Span, now: Stamp) -> bool {
        self.clock > now && self.clock > now + window
    }

    /// The moment at which the counts stand.
    #[inline]
    pub fn time(self, now: Stamp) -> Stamp {
        now.max(self.clock).max(self.booked)
    }

    /// When the penalty ends, if the key is shut.
    #[inline(always)]
    pub fn penalty(self, now: Stamp) -> Option<Time> {
        if self.shut_until == Time::ZERO || self.shut_until.stamp() <= now.max(self.clock) {
            return None;
        }
        Some(if self.has_strayed(now) { self.penalty_from(now) } else { self.shut_until })
    }

    /// When the penalty would end if the key's time were set back to `now`.
    pub fn penalty_from(self, now: Stamp) -> Time {
        now.time() + self.shut_until.since(self.clock.time())
    }

    /// Whether the key is further ahead than its shortest window.
    #[inline(never)]
    pub fn has_strayed(self, now: Stamp) -> bool {
        self.is_astray(self.counts.iter().map(|count| count.id.window).min().unwrap_or_default(), now)
    }

    #[inline(always)]
    pub fn count(self, id: CountId, at: Stamp) -> Option<&'a Count> {
        self.counts.iter().find(|count| count.id == id && count.is_live(at))
    }

    /// The counts that hold something at `at`, for a caller whose clock shows `now`.
    pub fn live_counts(self, now: Stamp, at: Stamp) -> impl Iterator<Item = &'a Count> + Clone {
        self.counts.iter().filter(move |count| count.is_live(at) && !self.is_astray(count.id.window, now))
    }

    #[inline]
    pub fn has_room(self, ids: impl Iterator<Item = CountId> + Clone, now: Stamp, at: Stamp) -> bool {
        self.counts.len() + ids.clone().count() <= MAX_COUNTS || {
            let live = self.live_counts(now, at);
            let new = ids.filter(|&id| live.clone().all(|count| count.id != id));
            new.count() + live.count() <= MAX_COUNTS
        }
    }

    pub fn snapshot(self, emit: &mut dyn FnMut(&Effect)) {
        if self.shut_until > Time::ZERO {
            emit(&Effect::Shut { until: self.shut_until });
        }
        for &Count { id, ref meter, .. } in self.counts {
            let window = id.window;
            match *meter {
                Meter::Tally(tally) if id.phase > 0 => {
                    emit(&Effect::Period { id, start: tally.start, used: tally.current })
                }
                Meter::Tally(tally) => emit(&Effect::Tally { weighted: id.algo == Algo::Approx, window, tally }),
                Meter::Bucket(bucket) => emit(&Effect::Bucket { window, bucket }),
                Meter::Log(ref log) => log.chunks().for_each(|entries| emit(&Effect::Entries { window, entries })),
            }
        }
        // Last, since alone they would leave the value empty.
        if self.expiry() != Expiry::Empty {
            emit(&Effect::Clock { at: self.clock });
            if self.booked > self.clock {
                emit(&Effect::Booked { until: self.booked });
            }
        }
    }

    #[inline(always)]
    pub fn expiry(self) -> Expiry {
        let mut end = if self.shut_until.stamp() > self.clock { self.shut_until } else { Time::ZERO };
        for count in self.counts {
            end = end.max(count.expires());
        }
        if end == Time::ZERO { Expiry::Empty } else { Expiry::At(end) }
    }

    /// Shows what is stored, even if it is astray.
    pub fn describe(self, now: Stamp) -> Fields<'static> {
        let at = self.time(now);
        let counts = self.live_counts(at, at).map(|count| {
            let (previous, began) = count.history(at.time());
            vec![
                ("algo", Field::text(count.id.algo.name())),
                ("window_ms", Field::span(count.id.window)),
                ("used", Field::Number(count.spent(at))),
                ("reset_after_ms", Field::span(count.lapses.since(now.time()))),
                ("previous", Field::Number(previous)),
                ("age_ms", Field::span(began.map_or(Span::ZERO, |began| now.time().since(began)))),
            ]
        });
        vec![
            ("counts", Field::List(counts.collect())),
            ("penalty_ms", Field::span(self.penalty(now).unwrap_or_default().since(now.time()))),
            ("booked_ms", Field::span(self.booked.time().since(now.time()))),
        ]
    }
}
