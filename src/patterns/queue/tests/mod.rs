mod calls;
mod cases;
mod model;
mod properties;
mod schedules;

use std::iter::once;

use super::effect::Seq;
use super::*;
use crate::patterns::lease::{Release, Token};
use crate::patterns::state::Field;
use crate::patterns::testing::{Replicated, START};
use crate::patterns::time::{Span, Time};

const JOB: JobOptions = JobOptions::DEFAULT;

/// A queue and its clock, driven as the commands drive them.
struct Shop {
    queue: Replicated<Queue>,
    now: Time,
    highest: Seq,
    failed: usize,
    dead: usize,
}

struct Handed {
    id: String,
    token: Token,
}

fn id_of(job: &Job) -> String {
    job.id(&mut itoa::Buffer::new()).escape_ascii().to_string()
}

impl Shop {
    fn new() -> Self {
        Self { queue: Replicated::default(), now: START, highest: 0, failed: 0, dead: 0 }
    }

    fn numbered<R>(&mut self, decide: impl FnOnce(&Queue, &mut Numbering) -> R) -> R {
        let mut numbers = Numbering { highest: self.highest, now: self.now.stamp() };
        let decision = decide(&self.queue.state, &mut numbers);
        self.highest = numbers.highest;
        decision
    }

    fn push(&mut self, payload: &str, options: JobOptions) -> Result<Seqs, PushRefusal> {
        let (seqs, effect) = self.numbered(|queue, numbers| queue.push(once(payload.as_bytes()), &options, numbers))?;
        self.queue.commit_any(effect);
        Ok(seqs)
    }

    fn repeat(&mut self, payload: &str, options: JobOptions, timing: Timing) -> Time {
        let decision = self.numbered(|queue, numbers| queue.repeat(payload.as_bytes(), &options, timing, numbers));
        let (next, effect) = decision.unwrap();
        self.queue.commit_any(effect);
        next
    }

    /// The jobs, or when to try again.
    fn try_pop(&mut self, count: usize, lease: Span) -> Result<Vec<Handed>, Option<Time>> {
        for step in 0..CATCH_UP_STEPS {
            if self.queue.state.is_behind(self.now)
                && let Some(effect) = self.numbered(|queue, numbers| queue.catch_up(step, count, numbers))
            {
                self.commit_counted(&effect);
            }
        }
        let (mut taking, secret) = (self.queue.state.take(count, self.now)?, self.queue.log.len() as u64);
        let tokens: Vec<_> = taking.jobs.iter().map(|&seq| token_for(seq, secret)).collect();
        self.commit_counted(&taking.effect(&tokens, self.now + lease));
        let ids = taking.jobs.iter().map(|&seq| id_of(self.queue.state.job(seq)));
        Ok(ids.zip(tokens).map(|(id, token)| Handed { id, token }).collect())
    }

    fn commit_counted(&mut self, effect: &Effect) {
        self.failed += self.queue.state.lapses_in(effect, self.now);
        self.dead += effect.burials();
        self.queue.commit(effect);
    }

    fn pop(&mut self, count: usize, lease: Span) -> Vec<Handed> {
        self.try_pop(count, lease).unwrap_or_default()
    }

    fn ack(&mut self, token: Token) -> bool {
        let finished = self.queue.state.acknowledge([token.text(), token.text()].into_iter(), self.now);
        assert!(finished.as_ref().is_none_or(|&(count, _)| count == 1));
        self.queue.commit_any(finished.map(|(_, effect)| effect))
    }

    fn release(&mut self, token: Token, how: Release) -> bool {
        self.queue.commit_any(self.queue.state.release(token.text(), &how, self.now))
    }

    fn configure(&mut self, settings: QueueSettings) {
        self.queue.commit_any(self.queue.state.configure(settings));
    }

    /// A field of `INSPECT`.
    fn shown(&self, name: &str) -> u64 {
        match self.queue.state.describe(self.now.stamp()).into_iter().find(|field| field.0 == name) {
            Some((_, Field::Number(number))) => number,
            other => panic!("{name} is {other:?}"),
        }
    }
}
