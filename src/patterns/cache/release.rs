//! The calls on a load's lease.

use super::effect::Effect;
use super::entry::Cache;
use crate::patterns::lease::{Lease, Release, TokenId};
use crate::patterns::time::{SECOND, Span, Time};

/// How long nobody loads after a failure, if there is a value to serve meanwhile.
const PAUSE: Span = SECOND;

impl Cache {
    fn lease_of(&self, token: &[u8], now: Time) -> Option<Lease> {
        self.lease(now).filter(|lease| lease.token == TokenId::of(token))
    }

    pub(super) fn deadline(&self, token: &[u8], now: Time) -> Option<Time> {
        Some(self.lease_of(token, now)?.until)
    }

    pub(super) fn extend<'a>(&self, token: &'a [u8], now: Time, until: Time) -> Option<Effect<'a>> {
        Some(Effect::Extend(Lease { until, ..self.lease_of(token, now)? }))
    }

    pub(super) fn release<'a>(&self, token: &[u8], how: &Release<'a>, now: Time) -> Option<Effect<'a>> {
        let (token, has_failed) = (self.lease_of(token, now)?.token, !how.untried);
        let until = match how.retry_after {
            Some(pause) => now + pause,
            // Only a caller who asks for it makes others fail without a try of their own.
            None if has_failed => self.held_until().min(now + PAUSE),
            None => now,
        };
        let leaves_a_mark = until > now || (has_failed && self.has_fallback());
        Some(if leaves_a_mark {
            Effect::Pause { token: Some(token), until, has_failed }
        } else {
            Effect::Release(token)
        })
    }
}
