//! `QUEUEPOP`, `QUEUEPOPANY` and `QUEUEACK`.

use std::ffi::CStr;

use smallvec::SmallVec;

use super::counting::{ACKNOWLEDGED, DELIVERED, stage_counted};
use super::numbers::numbered;
use crate::error::Result;
use crate::executor::{Blocked, Call, Decision, Many, Names, One, Rule, command};
use crate::grammar::{
    Count, Counted, DELETES, KeyName, KeyNames, Label, LeaseTime, MAX_PAGE, Pause, READS_AND_UPDATES, Rest, grammar,
};
use crate::host::{Reply, Str};
use crate::patterns::lease::Token;
use crate::patterns::queue::{CATCH_UP_STEPS, Queue, Seqs, token_for};
use crate::patterns::time::MINUTE;

const MAX_QUEUES: u64 = 64;

grammar! {
    struct PopOptions {
        [LEASE lease as duration: LeaseTime]
        [COUNT count: Count]
        [WAIT wait as duration: Pause]
    }
}

/// What a pop took, and from which of its queues.
struct Leased {
    queue: usize,
    jobs: Seqs,
    tokens: SmallVec<[Token; 1]>,
}

impl PopOptions<'_> {
    /// Takes from the first queue that has a job. Each has its own rounds for catching up, so that a
    /// later queue is touched only if the earlier ones have given nothing.
    #[inline(always)]
    fn decide<'c>(&self, queues: &mut [One<'c, Queue>], round: u32, call: &Call) -> Result<Decision<'c, Leased>> {
        let (count, mut retry_at) = (self.count.unwrap_or(1) as usize, None);
        for (index, queue) in queues.iter_mut().enumerate().filter(|(_, queue)| call.has_turn(queue.line())) {
            let step = round.checked_sub(index as u32 * CATCH_UP_STEPS);
            if step < Some(CATCH_UP_STEPS) && queue.is_behind(call.now) {
                let effect = step.and_then(|step| numbered(call, |numbers| queue.catch_up(step, count, numbers)));
                effect.map(|effect| stage_counted(queue, effect, call)).transpose()?;
                return Ok(Decision::Again);
            }
            match queue.take(count, call.now) {
                Ok(mut taking) => {
                    let tokens: SmallVec<_> = taking.jobs.iter().map(|&seq| token_for(seq, rand::random())).collect();
                    stage_counted(queue, taking.effect(&tokens, call.now + self.lease.unwrap_or(MINUTE)), call)?;
                    return Ok(Decision::Answer(Leased { queue: index, jobs: taking.jobs, tokens }));
                }
                Err(at) => retry_at = at.into_iter().chain(retry_at).min(),
            }
        }
        Ok(Decision::Blocked(Blocked::on(queues.iter().map(One::line), self.wait, retry_at)))
    }
}

impl Leased {
    #[inline(always)]
    fn send(&self, queue: &Queue, reply: &Reply) {
        DELIVERED.add(self.jobs.len() as u64);
        reply.array(self.jobs.len());
        for (&seq, token) in self.jobs.iter().zip(&self.tokens) {
            let job = queue.job(seq);
            reply.array(4);
            reply.bytes(job.id(&mut itoa::Buffer::new()));
            reply.bytes(job.payload());
            reply.bytes(token.text());
            reply.number(job.attempts.into());
        }
    }
}

/// Returns how many jobs the tokens finish. It counts them, since nothing can refuse that of a call that has just arrived.
#[inline(always)]
fn stage_ack<'c>(queue: &mut One<'c, Queue>, tokens: &'c [Str], call: &Call) -> u64 {
    let Some((count, effect)) = queue.acknowledge(tokens.iter().map(Str::bytes), call.now) else { return 0 };
    queue.stage(effect);
    ACKNOWLEDGED.add(count as u64);
    count as u64
}

command! {
    /// Leases the most urgent jobs that are ready, after finishing any that it is told to.
    QUEUEPOP since "0.1.0", "write fast blocking", "O(M log N) for N jobs, of which M are finished or returned";
    struct QueuePop {
        key: KeyName<READS_AND_UPDATES>,
        [ACK finished as token: Counted<Label, 0, MAX_PAGE>]
        ..options: PopOptions
    }
}

impl<'c> Rule<'c> for QueuePop<'_> {
    type Keys = One<'c, Queue>;
    type Answer = Leased;
    const EVENT: &'static CStr = c"pattern.queuepop";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, queue: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Leased>> {
        let finished = self.finished.filter(|_| call.waiting_since().is_none());
        let Some(round) = call.round().checked_sub(finished.is_some().into()) else {
            stage_ack(queue, finished.unwrap_or_default(), call);
            return Ok(Decision::Again);
        };
        self.options.decide(std::slice::from_mut(queue), round, call)
    }

    fn reply(&'c self, leased: Leased, queue: &Self::Keys, call: &Call) {
        leased.send(queue, call.reply());
    }

    fn give_up(&'c self, call: &Call) -> Result {
        call.reply().array(0);
        Ok(())
    }
}

command! {
    /// Leases jobs from the first of several queues that has any.
    QUEUEPOPANY since "0.2.0", "write fast blocking", "That of QUEUEPOP, plus O(K) for K keys";
    struct QueuePopAny {
        keys as key: KeyNames<READS_AND_UPDATES, MAX_QUEUES>,
        ..options: PopOptions
    }
}

impl<'c> Rule<'c> for QueuePopAny<'_> {
    type Keys = Many<'c, Queue>;
    type Answer = Leased;
    const EVENT: &'static CStr = c"pattern.queuepop";

    fn names(&'c self) -> Names<'c> {
        self.keys.into()
    }

    fn decide(&'c self, queues: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Leased>> {
        self.options.decide(queues, call.round(), call)
    }

    fn reply(&'c self, leased: Leased, queues: &Self::Keys, call: &Call) {
        let (queue, reply) = (&queues[leased.queue], call.reply());
        reply.array(2);
        reply.bytes(queue.name().bytes());
        leased.send(queue, reply);
    }

    fn give_up(&'c self, call: &Call) -> Result {
        call.reply().nil();
        Ok(())
    }
}

command! {
    /// Finishes jobs.
    QUEUEACK since "0.1.0", "write fast", "O(M log N) for N jobs and M tokens";
    struct QueueAck {
        key: KeyName<DELETES>,
        tokens as token: Rest<Label>,
    }
}

impl<'c> Rule<'c> for QueueAck<'_> {
    type Keys = One<'c, Queue>;
    type Answer = u64;
    const EVENT: &'static CStr = c"pattern.queueack";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, queue: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, u64>> {
        Ok(Decision::Answer(stage_ack(queue, self.tokens, call)))
    }

    fn reply(&'c self, count: u64, _: &Self::Keys, call: &Call) {
        call.reply().number(count);
    }
}
