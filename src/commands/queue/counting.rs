//! The queue's counters. A lease runs out without a write, so it is counted by the call that records it.

use crate::counter::counters;
use crate::error::Result;
use crate::executor::{Call, One};
use crate::patterns::lease::Release;
use crate::patterns::queue::{Effect, Queue};
use crate::patterns::time::Time;

counters! {
    pub PUSHED "jobs_pushed"
    pub DELIVERED "jobs_delivered"
    pub ACKNOWLEDGED "jobs_acknowledged"
    FAILED "jobs_failed"
    DEAD "jobs_dead"
    pub RETRIED "dead_letters_retried"
    pub PURGED "dead_letters_purged"
}

pub fn count_release(queue: &Queue, token: &[u8], how: &Release, now: Time) {
    if let Some(effect) = queue.release(token, how, now).filter(|_| !how.untried) {
        FAILED.add(1);
        DEAD.add(effect.burials() as u64);
    }
}

/// Stages the effect of a pop or of `QUEUEDEAD`, and counts the failures that it is the first to record.
#[inline(always)]
pub fn stage_counted<'c>(queue: &mut One<'c, Queue>, effect: Effect<'c>, call: &Call) -> Result {
    let lapses = queue.lapses_in(&effect, call.now);
    if lapses > 0 {
        // Nothing else can refuse this effect.
        call.may_write(queue.name())?;
        let is_on_dead_letters = matches!(effect, Effect::Retry(_) | Effect::Remove(_));
        FAILED.add(lapses as u64);
        DEAD.add(if is_on_dead_letters { lapses } else { effect.burials() } as u64);
    }
    queue.stage(effect);
    Ok(())
}
