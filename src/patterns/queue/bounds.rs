//! A queue's settings, and how many jobs they let out.

use super::effect::{Effect, QueueSettings};
use super::store::{Queue, QueueExtras};
use super::timelines::through;
use crate::patterns::ratelimit::Log;
use crate::patterns::state::Invalid;
use crate::patterns::time::Time;

impl Queue {
    pub fn settings(&self) -> QueueSettings {
        self.extras.as_ref().map(|extras| extras.settings).unwrap_or_default()
    }

    pub fn configure<'a>(&self, settings: QueueSettings) -> Option<Effect<'a>> {
        (settings != self.settings()).then_some(Effect::Configure(settings))
    }

    /// How many of `wanted` jobs may go out now. If none, when that may change without a write.
    pub(super) fn allowance(&self, wanted: usize, now: Time) -> Result<usize, Option<Time>> {
        let Some(extras) = &self.extras else { return Ok(wanted) };
        let QueueSettings { paused, concurrency, rate_limit, rate_window, .. } = extras.settings;
        if paused {
            return Err(None);
        }
        let mut room = wanted as u64;
        if concurrency > 0 {
            room = room.min(concurrency.saturating_sub(self.timelines.live_leases(now) as u64));
            if room == 0 {
                return Err(self.timelines.leases.iter_from(through(now)).next().map(|&(until, _)| until));
            }
        }
        if rate_limit > 0 {
            let used = if extras.clock_was_set_back(now) { 0 } else { extras.deliveries.used(rate_window, now) };
            room = room.min(rate_limit.saturating_sub(used));
            if room == 0 {
                return Err(Some(extras.deliveries.falls_to(rate_limit - 1, rate_window)));
            }
        }
        Ok(room as usize)
    }
}

impl QueueExtras {
    /// Deliveries from more than a window ahead were timed by a wrong clock, and would stop the queue until then.
    fn clock_was_set_back(&self, now: Time) -> bool {
        self.deliveries.newest().is_some_and(|newest| newest > now + self.settings.rate_window)
    }

    pub(super) fn count_deliveries(&mut self, count: u64, now: Time) -> Result<(), Invalid> {
        self.deliveries.check_spend(count, now)?;
        if self.clock_was_set_back(now) {
            self.deliveries = Log::default();
        }
        self.deliveries.spend(count, self.settings.rate_window, now);
        Ok(())
    }
}
