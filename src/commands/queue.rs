//! `QUEUEPUSH`, `QUEUEPOP`, `QUEUEACK` and `QUEUEDEAD`.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smallvec::SmallVec;

use crate::counter::{Counter, counters};
use crate::error::{Error, Result};
use crate::executor::{Blocked, Call, Decision, Names, One, Rule, command};
use crate::grammar::{
    Bytes, Count, DELETES, INSERTS, KeyName, Label, LeaseTime, Pause, Positive, READS_AND_UPDATES, Rest, Signed, choice,
};
use crate::host::{Reply, Str};
use crate::patterns::lease::Token;
use crate::patterns::queue::{Effect, Job, Push, Queue, Refusal, Seqs, token_for};
use crate::patterns::time::{MINUTE, SECOND, Time};

counters! {
    PUSHED "jobs_pushed"
    DELIVERED "jobs_delivered"
    ACKNOWLEDGED "jobs_acknowledged"
    RETRIED "dead_letters_retried"
    PURGED "dead_letters_purged"
}

static LAST_JOB_NUMBER: AtomicU64 = AtomicU64::new(0);

command! {
    /// Adds a job to a priority queue.
    QUEUEPUSH since "0.1.0", "write fast", "O(log N) for N jobs";
    struct QueuePush {
        key: KeyName<INSERTS>,
        payload: Bytes,
        [PRIORITY priority: Signed]
        [DELAY delay as duration: Pause]
        [ID id: Label]
        [TRIES tries: Positive]
        [BACKOFF backoff as duration: Pause]
        [MAXLEN max_len as length: Positive]
    }
}

impl<'c> Rule<'c> for QueuePush<'_> {
    type Keys = One<'c, Queue>;
    type Answer = Option<u64>;
    const EVENT: &'static CStr = c"pattern.queuepush";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, queue: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Self::Answer>> {
        let push = Push {
            payload: self.payload,
            id: self.id.unwrap_or_default(),
            priority: self.priority.unwrap_or(0),
            delay: self.delay.unwrap_or_default().0,
            tries: self.tries.unwrap_or(20).try_into().unwrap_or(u32::MAX),
            backoff: self.backoff.unwrap_or(SECOND).0,
            max_len: self.max_len.unwrap_or(1_000_000),
        };
        match queue.push(&push, LAST_JOB_NUMBER.load(Relaxed), call.stamp.0) {
            Ok((number, effect)) => {
                queue.stage_growth(effect);
                Ok(Decision::Answer(Some(number)))
            }
            Err(Refusal::Duplicate) => Ok(Decision::Answer(None)),
            Err(Refusal::Full) => Err(Error::new(format_args!(
                "FULL the queue has reached its MAXLEN of {} jobs, dead letters included",
                push.max_len
            ))),
            Err(Refusal::NoNumbersLeft) => Err(Error::new("ERR no job number is left below 2^53")),
        }
    }

    fn reply(&'c self, number: Self::Answer, _: &Self::Keys, call: &Call) {
        let Some(number) = number else { return call.reply().nil() };
        LAST_JOB_NUMBER.store(number, Relaxed);
        PUSHED.add(1);
        call.reply().bytes(self.id.unwrap_or(itoa::Buffer::new().format(number).as_bytes()));
    }
}

command! {
    /// Leases the most urgent jobs that are ready.
    QUEUEPOP since "0.1.0", "write fast blocking", "O(M log N) for N jobs, of which M are returned";
    struct QueuePop {
        key: KeyName<READS_AND_UPDATES>,
        [LEASE lease as duration: LeaseTime]
        [COUNT count: Count]
        [WAIT wait as duration: Pause]
    }
}

impl<'c> Rule<'c> for QueuePop<'_> {
    type Keys = One<'c, Queue>;
    type Answer = (Seqs, SmallVec<[Token; 1]>);
    const EVENT: &'static CStr = c"pattern.queuepop";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, queue: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Self::Answer>> {
        let has_turn = call.has_turn(queue.line());
        let pop = has_turn.then(|| queue.pop(self.count.unwrap_or(1) as usize, call.now.0));
        let Some(mut pop) = pop.filter(|pop| !pop.taken.is_empty()) else {
            let retry_at = queue.next_due().filter(|_| has_turn).map(Time);
            return Ok(Decision::Blocked(Blocked::on([queue.line()], self.wait, retry_at)));
        };
        let tokens: SmallVec<_> = pop.taken.iter().map(|&seq| token_for(seq, rand::random())).collect();
        queue.stage(pop.effect(&tokens, (call.now + self.lease.unwrap_or(MINUTE)).0));
        Ok(Decision::Answer((pop.taken, tokens)))
    }

    fn reply(&'c self, (taken, tokens): Self::Answer, queue: &Self::Keys, call: &Call) {
        DELIVERED.add(tokens.len() as u64);
        let reply = call.reply();
        reply.array(tokens.len());
        for (job, token) in jobs(queue, &taken).zip(&tokens) {
            reply.array(4);
            id_and_payload(reply, job);
            reply.bytes(token.text());
            reply.number(job.progress().attempts.into());
        }
    }

    fn give_up(&'c self, call: &Call) -> Result {
        call.reply().array(0);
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

    fn decide(&'c self, queue: &mut Self::Keys, _: &'c Call<'c>) -> Result<Decision<'c, u64>> {
        let finished = queue.acknowledged(self.tokens.iter().map(Str::bytes));
        let count = finished.len() as u64;
        if count > 0 {
            queue.stage(Effect::Remove(finished));
        }
        Ok(Decision::Answer(count))
    }

    fn reply(&'c self, count: u64, _: &Self::Keys, call: &Call) {
        ACKNOWLEDGED.add(count);
        call.reply().number(count);
    }
}

choice! {
    DeadAction: Option<(bool, &'static Counter)> {
        LIST => None,
        RETRY => Some((true, &RETRIED)),
        PURGE => Some((false, &PURGED)),
    }
}

command! {
    /// Lists, retries or purges the jobs that ran out of tries.
    QUEUEDEAD since "0.1.0", "write", "O(M log N) for N jobs, of which M are returned";
    struct QueueDead {
        key: KeyName<READS_AND_UPDATES>,
        action: DeadAction,
        [COUNT count: Count]
    }
}

impl<'c> Rule<'c> for QueueDead<'_> {
    type Keys = One<'c, Queue>;
    type Answer = Vec<Job>;
    const EVENT: &'static CStr = c"pattern.queuedead";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, queue: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Vec<Job>>> {
        let dead = queue.dead(self.count.unwrap_or(100) as usize, call.now.0);
        let letters = jobs(queue, &dead).cloned().collect();
        if let Some((retries, _)) = self.action.filter(|_| !dead.is_empty()) {
            queue.stage(if retries { Effect::Retry(dead) } else { Effect::Remove(dead) });
        }
        Ok(Decision::Answer(letters))
    }

    fn reply(&'c self, letters: Vec<Job>, _: &Self::Keys, call: &Call) {
        self.action.inspect(|(_, counter)| counter.add(letters.len() as u64));
        let reply = call.reply();
        reply.array(letters.len());
        for job in &letters {
            reply.array(3);
            id_and_payload(reply, job);
            reply.number(job.progress().attempts.into());
        }
    }
}

fn jobs<'a>(queue: &'a Queue, seqs: &'a Seqs) -> impl Iterator<Item = &'a Job> {
    seqs.iter().filter_map(|&seq| queue.job(seq))
}

fn id_and_payload(reply: &Reply, job: &Job) {
    reply.bytes(job.id(&mut itoa::Buffer::new()));
    reply.bytes(job.payload());
}
