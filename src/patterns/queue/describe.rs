//! What users are shown of a queue, a job and a schedule.

use super::effect::Timing;
use super::job::{Job, JobState};
use super::repeats::Repeat;
use super::store::{Queue, QueueExtras};
use super::timelines::through;
use crate::patterns::state::{Field, Fields};
use crate::patterns::time::Time;

impl Queue {
    /// A tick that has come counts as a ready job, so that a queue with no workers shows its backlog.
    pub(super) fn summary(&self, now: Time) -> Fields<'_> {
        let (lines, settings) = (&self.timelines, self.settings());
        let extra = |count: &dyn Fn(&QueueExtras) -> usize| self.extras.as_deref().map_or(0, count);
        let ready =
            self.ready.len() + extra(&|extras| extras.groups.ready()) + lines.pending.count_through(through(now));
        let (leased, dead) = (lines.live_leases(now), lines.doomed.count_through(through(now)));
        let tick = self.repeats().and_then(|repeats| repeats.ticks.first());
        let due = lines.pending.first().into_iter().chain(tick).map(|appointment| appointment.at);
        let oldest = due.chain(self.jobs.least_score().map(|since| since.0)).min().unwrap_or(now);
        let count = |count: usize| Field::Number(count as u64);
        vec![
            ("ready", count(ready + extra(&|extras| extras.repeats.ticks.count_through(through(now))))),
            ("delayed", count(self.jobs.len() - ready - leased - dead)),
            ("leased", count(leased)),
            ("dead", count(dead)),
            ("oldest_ready_ms", Field::span(now.since(oldest))),
            ("groups", count(extra(&|extras| extras.groups.len()))),
            ("repeats", count(extra(&|extras| extras.repeats.all.len()))),
            ("paused", count(settings.paused.into())),
            ("concurrency", Field::Number(settings.concurrency)),
            ("group_concurrency", Field::Number(settings.group_concurrency)),
            ("rate_limit", Field::Number(settings.rate_limit)),
            ("rate_window_ms", Field::span(settings.rate_window)),
        ]
    }
}

fn text_or_nil(text: &[u8]) -> Field<'_> {
    if text.is_empty() { Field::Nil } else { Field::Bytes(text) }
}

impl Job {
    pub fn describe<'a>(&'a self, digits: &'a mut itoa::Buffer, now: Time) -> Fields<'a> {
        let ((state, left), ties) = (self.state(now), self.ties());
        let state = match state {
            JobState::Ready => "ready",
            JobState::Delayed => "delayed",
            JobState::Leased => "leased",
            JobState::Dead => "dead",
        };
        vec![
            ("id", Field::Bytes(self.id(digits))),
            ("state", Field::text(state)),
            ("payload", Field::Bytes(self.payload())),
            ("priority", Field::Signed(self.priority)),
            ("attempts", Field::Number(self.attempts.into())),
            ("tries", Field::Number(self.tries.into())),
            ("due_ms", Field::span(left)),
            ("age_ms", Field::span(now.since(self.pushed_at()))),
            ("group", text_or_nil(ties.group)),
            ("sequence", text_or_nil(ties.sequence)),
            ("reason", text_or_nil(ties.reason)),
        ]
    }
}

impl Repeat {
    pub fn describe(&self, now: Time) -> Fields<'_> {
        let (every, cron, zone) = match &self.timing {
            Timing::Every(period) => (Field::span(*period), Field::Nil, Field::Nil),
            Timing::Cron { expression, zone } => (Field::Nil, Field::text(expression), Field::text(zone)),
        };
        vec![
            ("id", Field::Bytes(self.template.given_id())),
            ("payload", Field::Bytes(self.template.payload())),
            ("priority", Field::Signed(self.template.priority)),
            ("tries", Field::Number(self.template.tries.into())),
            ("due_ms", Field::span(self.next.since(now))),
            ("group", text_or_nil(self.template.ties().group)),
            ("every_ms", every),
            ("cron", cron),
            ("zone", zone),
        ]
    }
}
