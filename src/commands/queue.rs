//! `QUEUEPUSH`, `QUEUEPOP`, `QUEUEACK` and `QUEUEDEAD`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smallvec::SmallVec;

use super::args::{Args, Span};
use crate::error::{Error, Result};
use crate::host::{self, Ctx, Lane, Reply, Slot, Str, Wait};
use crate::operations::Counter;
use crate::patterns::queue::{Effect, Job, Push, Queue, Refusal, Seqs, token_for};
use crate::patterns::time::{MINUTE, SECOND};

static LAST_JOB_NUMBER: AtomicU64 = AtomicU64::new(0);

pub fn push(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let (key, payload) = (args.string("key")?, args.bytes("payload")?);
    let mut push = Push { payload, id: &[], priority: 0, delay: 0, tries: 20, backoff: SECOND, max_len: 1_000_000 };
    while let Some(option) = args.option(&["PRIORITY", "DELAY", "ID", "TRIES", "BACKOFF", "MAXLEN"])? {
        match option {
            "PRIORITY" => push.priority = args.signed(option)?,
            "DELAY" => push.delay = args.duration(option, Span::PAUSE)?,
            "ID" => push.id = args.label(option)?,
            "TRIES" => push.tries = args.positive(option)?.try_into().unwrap_or(u32::MAX),
            "BACKOFF" => push.backoff = args.duration(option, Span::PAUSE)?,
            _ => push.max_len = args.positive(option)?,
        }
    }

    let mut slot = Slot::<Queue>::open(ctx, key)?;
    let (number, effect) = match slot.state().push(&push, LAST_JOB_NUMBER.load(Relaxed), host::now()) {
        Ok(accepted) => accepted,
        Err(Refusal::Duplicate) => {
            ctx.reply().nil();
            return Ok(());
        }
        Err(Refusal::Full) => {
            return Err(Error::new(format_args!(
                "FULL the queue has reached its MAXLEN of {} jobs, dead letters included",
                push.max_len
            )));
        }
        Err(Refusal::NoNumbersLeft) => return Err(Error::new("ERR no job number is left below 2^53")),
    };
    ctx.check_room(key, || true)?;
    slot.commit(&effect, c"pattern.queuepush")?;
    LAST_JOB_NUMBER.store(number, Relaxed);
    Counter::JobsPushed.add(1);
    let mut digits = itoa::Buffer::new();
    ctx.reply().bytes(if push.id.is_empty() { digits.format(number).as_bytes() } else { push.id });
    Ok(())
}

pub fn pop(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let key = args.string("key")?;
    let (mut lease, mut count, mut at_most) = (MINUTE, 1, 0);
    while let Some(option) = args.option(&["LEASE", "COUNT", "WAIT"])? {
        match option {
            "LEASE" => lease = args.duration(option, Span::LEASE)?,
            "COUNT" => count = args.count(option)?,
            _ => at_most = args.duration(option, Span::PAUSE)?,
        }
    }

    let mut slot = Slot::<Queue>::open(ctx, key)?;
    let (lane, now) = (Lane::of::<Queue>(), host::now_ms());
    let Some(mut pop) =
        ctx.has_turn(key, lane).then(|| slot.state().pop(count, now)).filter(|pop| !pop.taken.is_empty())
    else {
        let retry_at = slot.state().next_due();
        drop(slot);
        return ctx.wait(key, &Wait { lane, at_most, retry_at, token: None, give_up: |reply| reply.array(0) });
    };
    let tokens: SmallVec<[_; 1]> = pop.taken.iter().map(|&seq| token_for(seq, rand::random())).collect();
    slot.commit(&pop.effect(&tokens, now + lease), c"pattern.queuepop")?;
    Counter::JobsDelivered.add(tokens.len() as u64);

    let reply = ctx.reply();
    reply.array(tokens.len());
    for (job, token) in jobs(slot.state(), &pop.taken).zip(&tokens) {
        reply.array(4);
        id_and_payload(reply, job);
        reply.bytes(token.text());
        reply.number(job.progress().attempts.into());
    }
    Ok(())
}

pub fn ack(ctx: &Ctx, args: &[Str]) -> Result {
    let mut args = Args::new(args);
    let key = args.string("key")?;
    let tokens = args.rest();
    while !args.rest().is_empty() {
        args.label("token")?;
    }

    let mut slot = Slot::<Queue>::open(ctx, key)?;
    let finished = slot.state().acknowledged(tokens.iter().map(Str::bytes));
    let count = finished.len() as u64;
    if count > 0 {
        slot.commit(&Effect::Remove(finished), c"pattern.queueack")?;
        Counter::JobsAcknowledged.add(count);
    }
    ctx.reply().number(count);
    Ok(())
}

pub fn dead(ctx: &Ctx, args: &[Str]) -> Result {
    type Action = Option<(fn(Seqs) -> Effect<'static>, Counter)>;
    const ACTIONS: [(&str, Action); 3] = [
        ("LIST", None),
        ("RETRY", Some((Effect::Retry, Counter::DeadLettersRetried))),
        ("PURGE", Some((Effect::Remove, Counter::DeadLettersPurged))),
    ];
    let mut args = Args::new(args);
    let (key, action, mut count) = (args.string("key")?, args.choice("action", &ACTIONS)?, 100);
    while let Some(option) = args.option(&["COUNT"])? {
        count = args.count(option)?;
    }

    let mut slot = Slot::<Queue>::open(ctx, key)?;
    let dead = slot.state().dead(count, host::now_ms());
    // The reply comes first, while the jobs are there. Neither effect can fail on a key that exists.
    let reply = ctx.reply();
    reply.array(dead.len());
    for job in jobs(slot.state(), &dead) {
        reply.array(3);
        id_and_payload(reply, job);
        reply.number(job.progress().attempts.into());
    }
    if let Some((effect, counter)) = action.filter(|_| !dead.is_empty()) {
        counter.add(dead.len() as u64);
        slot.commit(&effect(dead), c"pattern.queuedead")?;
    }
    Ok(())
}

fn jobs<'a>(queue: &'a Queue, seqs: &'a Seqs) -> impl Iterator<Item = &'a Job> {
    seqs.iter().filter_map(|&seq| queue.job(seq))
}

fn id_and_payload(reply: &Reply, job: &Job) {
    reply.bytes(job.id(&mut itoa::Buffer::new()));
    reply.bytes(job.payload());
}
