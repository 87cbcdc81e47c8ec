//! `QUEUEPUSH`, `QUEUEPUSHMANY` and `QUEUEREPEAT`.

use std::ffi::CStr;
use std::iter::once;

use jiff::tz::TimeZone;

use super::counting::PUSHED;
use super::numbers::numbered;
use crate::error::{Error, Result};
use crate::executor::{Call, Decision, Names, One, Rule, command};
use crate::grammar::{
    Args, Bytes, Counted, Flag, INSERTS, KeyName, Label, MAX_PAGE, Pause, Period, Positive, Signed, Syntax, UPDATES,
    ZoneName, grammar,
};
use crate::host::{Argument, Str};
use crate::patterns::queue::{BadCron, JobOptions, MAX_CRON, MAX_SCHEDULE_ID, PushRefusal, Queue, Seqs, Timing};
use crate::patterns::time::Span;

grammar! {
    struct RunOptions {
        [PRIORITY priority: Signed]
        [TRIES tries: Positive]
        [BACKOFF backoff as duration: Pause]
        [GROUP group: Label]
    }
}

impl<'a> RunOptions<'a> {
    #[inline(always)]
    fn resolved(&self, id: &'a [u8]) -> JobOptions<'a> {
        let default = JobOptions::DEFAULT;
        JobOptions {
            id,
            priority: self.priority.unwrap_or(default.priority),
            tries: self.tries.map_or(default.tries, |tries| tries.try_into().unwrap_or(u32::MAX)),
            backoff: self.backoff.unwrap_or(default.backoff),
            group: self.group.unwrap_or_default(),
            ..default
        }
    }
}

grammar! {
    struct PushOptions {
        [DELAY delay as duration: Pause]
        [SEQUENCE sequence: Label]
        [MAXLEN max_len as length: Positive]
        ..run: RunOptions
    }
}

impl<'a> PushOptions<'a> {
    #[inline(always)]
    fn resolved(&self, id: &'a [u8]) -> JobOptions<'a> {
        let (options, sequence) = (self.run.resolved(id), self.sequence.unwrap_or_default());
        JobOptions { delay: self.delay, sequence, max_len: self.max_len.unwrap_or(options.max_len), ..options }
    }
}

#[cold]
fn refused(refusal: PushRefusal, options: &JobOptions) -> Error {
    match refusal {
        PushRefusal::Full => Error::new(format_args!(
            "FULL the queue would pass its MAXLEN of {} jobs, dead letters included",
            options.max_len
        )),
        PushRefusal::OtherTies => Error::new("ERR REPLACE must give the job's own GROUP and SEQUENCE"),
        PushRefusal::NoNumbersLeft => Error::new("ERR no job number is left below 2^53"),
        PushRefusal::Duplicate => unreachable!("a duplicate is answered with nil"),
    }
}

/// The new jobs' numbers, or `None` for a duplicate.
#[inline(always)]
fn stage_push<'c>(
    queue: &mut One<'c, Queue>,
    payloads: impl ExactSizeIterator<Item = &'c [u8]>,
    options: &JobOptions<'c>,
    call: &Call,
) -> Result<Option<Seqs>> {
    match numbered(call, |numbers| queue.push(payloads, options, numbers)) {
        Ok((seqs, effect)) => {
            if let Some(effect) = effect {
                queue.stage_growth(effect);
            }
            Ok(Some(seqs))
        }
        Err(PushRefusal::Duplicate) => Ok(None),
        Err(refusal) => Err(refused(refusal, options)),
    }
}

command! {
    /// Adds a job to a queue, or replaces the one with its id.
    QUEUEPUSH since "0.1.0", "write fast", "O(log N) for N jobs";
    struct QueuePush {
        key: KeyName<INSERTS>,
        payload: Bytes,
        [ID id: Label]
        [REPLACE replace: Flag]
        ..options: PushOptions
    }
}

impl<'c> Rule<'c> for QueuePush<'_> {
    type Keys = One<'c, Queue>;
    type Answer = Option<Seqs>;
    const EVENT: &'static CStr = c"pattern.queuepush";

    fn check(&self) -> Result {
        if self.replace && self.id.is_none() { Err(Error::new("ERR REPLACE needs an ID")) } else { Ok(()) }
    }

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, queue: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Self::Answer>> {
        let options = JobOptions { replace: self.replace, ..self.options.resolved(self.id.unwrap_or_default()) };
        stage_push(queue, once(self.payload), &options, call).map(Decision::Answer)
    }

    fn reply(&'c self, seqs: Self::Answer, _: &Self::Keys, call: &Call) {
        let Some(seqs) = seqs else { return call.reply().nil() };
        PUSHED.add(seqs.len() as u64);
        let mut digits = itoa::Buffer::new();
        call.reply().bytes(self.id.unwrap_or_else(|| digits.format(seqs[0]).as_bytes()));
    }
}

/// Any bytes, in a list whose count is called `numjobs`.
struct JobPayload;

impl Syntax for JobPayload {
    type Value<'a> = &'a [u8];
    const COUNT_NAME: &'static str = "numjobs";

    fn parse<'a>(args: &mut Args<'a>, name: &'static str) -> Result<&'a [u8]> {
        Bytes::parse(args, name)
    }

    fn describe(name: &'static str) -> Vec<Argument> {
        Bytes::describe(name)
    }
}

command! {
    /// Adds several jobs to a queue, all or none.
    QUEUEPUSHMANY since "0.2.0", "write", "O(M log N) for N jobs, of which M are added";
    struct QueuePushMany {
        key: KeyName<INSERTS>,
        payloads as payload: Counted<JobPayload, 1, MAX_PAGE>,
        ..options: PushOptions
    }
}

impl<'c> Rule<'c> for QueuePushMany<'_> {
    type Keys = One<'c, Queue>;
    type Answer = Seqs;
    const EVENT: &'static CStr = c"pattern.queuepush";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, queue: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Seqs>> {
        let seqs = stage_push(queue, self.payloads.iter().map(Str::bytes), &self.options.resolved(&[]), call)?;
        Ok(Decision::Answer(seqs.expect("a job without an id is no duplicate")))
    }

    fn reply(&'c self, seqs: Seqs, _: &Self::Keys, call: &Call) {
        PUSHED.add(seqs.len() as u64);
        call.reply().array(seqs.len());
        seqs.iter().for_each(|&seq| call.reply().bytes(itoa::Buffer::new().format(seq).as_bytes()));
    }
}

command! {
    /// Creates or changes a schedule that adds a job at each tick. It needs EVERY or CRON.
    QUEUEREPEAT since "0.2.0", "write nondeterministic_output", "O(log N) for N schedules";
    struct QueueRepeat {
        key: KeyName<UPDATES>,
        id: Label,
        payload: Bytes,
        [EVERY every as duration: Period | CRON cron as expression: Bytes]
        [ZONE zone as name: ZoneName]
        ..options: RunOptions
    }
}

impl QueueRepeat<'_> {
    fn timing(&self) -> Result<Timing> {
        match (self.every, self.cron, &self.zone) {
            (Some(period), _, None) => Ok(Timing::Every(period)),
            (Some(_), _, Some(_)) => Err(Error::new("ERR ZONE needs CRON")),
            (None, None, _) => Err(Error::new("ERR a schedule needs EVERY or CRON")),
            (None, Some(text), zone) => Timing::cron(text, zone.as_ref().unwrap_or(&TimeZone::UTC)).map_err(|bad| match bad {
                BadCron::NeverMatches => Error::invalid("CRON", text, "an expression that matches some day"),
                BadCron::Malformed => Error::invalid(
                    "CRON",
                    text,
                    format_args!("five fields (minute, hour, day, month, weekday) in one argument of at most {MAX_CRON} bytes"),
                ),
            }),
        }
    }
}

impl<'c> Rule<'c> for QueueRepeat<'_> {
    type Keys = One<'c, Queue>;
    type Answer = Span;
    const EVENT: &'static CStr = c"pattern.queuerepeat";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, queue: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Span>> {
        if self.id.len() > MAX_SCHEDULE_ID {
            return Err(Error::invalid("id", self.id, format_args!("1 to {MAX_SCHEDULE_ID} bytes")));
        }
        let (options, timing) = (self.options.resolved(self.id), self.timing()?);
        let decision = numbered(call, |numbers| queue.repeat(self.payload, &options, timing, numbers));
        let (next, effect) = decision.map_err(|refusal| refused(refusal, &options))?;
        if let Some(effect) = effect {
            queue.stage_growth(effect);
        }
        Ok(Decision::Answer(next.since(call.now)))
    }

    fn reply(&'c self, until_next: Span, _: &Self::Keys, call: &Call) {
        call.reply().number(until_next.0);
    }
}
