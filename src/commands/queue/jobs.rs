//! `QUEUEJOB`, `QUEUELIST`, `QUEUEEDIT`, `QUEUECANCEL` and `QUEUEDEAD`.

use std::ffi::CStr;

use super::counting::{PURGED, RETRIED, stage_counted};
use crate::counter::Counter;
use crate::error::Result;
use crate::executor::{Call, Decision, Names, One, Opening, Rule, command};
use crate::grammar::{
    Count, DELETES, KeyName, Label, Pause, READS, READS_AND_UPDATES, Rest, Signed, UPDATES, Within, choice,
};
use crate::host::Str;
use crate::patterns::queue::{Effect, Job, JobState, Queue, Seqs};
use crate::patterns::time::MAX_INTEGER;

const DEFAULT_COUNT: u64 = 100;

command! {
    /// Describes a job.
    QUEUEJOB since "0.2.0", "readonly fast nondeterministic_output", "O(log N) for N jobs";
    struct QueueJob {
        key: KeyName<READS>,
        id: Label,
    }
}

impl<'c> Rule<'c> for QueueJob<'_> {
    type Keys = One<'c, Queue>;
    type Answer = ();
    const OPENING: Opening = Opening::Read;

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, _: &mut Self::Keys, _: &'c Call<'c>) -> Result<Decision<'c, ()>> {
        Ok(Decision::Answer(()))
    }

    fn reply(&'c self, (): (), queue: &Self::Keys, call: &Call) {
        match queue.find(self.id) {
            Some(job) => call.reply().fields(&job.describe(&mut itoa::Buffer::new(), call.now)),
            None => call.reply().nil(),
        }
    }
}

choice! {
    ListedState: Option<JobState> {
        READY => Some(JobState::Ready),
        DELAYED => Some(JobState::Delayed),
        LEASED => Some(JobState::Leased),
        DEAD => Some(JobState::Dead),
        REPEATS => None,
    }
}

command! {
    /// Pages through a queue's jobs in one state, or through its schedules.
    QUEUELIST since "0.2.0", "readonly nondeterministic_output", "O(M) for the M jobs that it looks at, 10,000 at most";
    struct QueueList {
        key: KeyName<READS>,
        state: ListedState,
        [COUNT count: Count]
        [CURSOR cursor: Within<0, MAX_INTEGER>]
    }
}

impl<'c> Rule<'c> for QueueList<'_> {
    type Keys = One<'c, Queue>;
    type Answer = ();
    const OPENING: Opening = Opening::Read;

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, _: &mut Self::Keys, _: &'c Call<'c>) -> Result<Decision<'c, ()>> {
        Ok(Decision::Answer(()))
    }

    fn reply(&'c self, (): (), queue: &Self::Keys, call: &Call) {
        let (from, count, reply) =
            (self.cursor.unwrap_or(0), self.count.unwrap_or(DEFAULT_COUNT) as usize, call.reply());
        let begin = |cursor: Option<u64>, len| {
            let mut digits = itoa::Buffer::new();
            reply.array(2);
            reply.bytes_or_nil(cursor.map(|cursor| digits.format(cursor).as_bytes()));
            reply.array(len);
        };
        if let Some(state) = self.state {
            let (jobs, cursor) = queue.list(state, from, count, call.now);
            begin(cursor, jobs.len());
            jobs.iter().for_each(|job| reply.fields(&job.describe(&mut itoa::Buffer::new(), call.now)));
        } else {
            let (repeats, cursor) = queue.list_repeats(from, count);
            begin(cursor, repeats.len());
            repeats.iter().for_each(|repeat| reply.fields(&repeat.describe(call.now)));
        }
    }
}

command! {
    /// Changes the delay or the priority of a job that is not leased.
    QUEUEEDIT since "0.2.0", "write fast", "O(log N) for N jobs";
    struct QueueEdit {
        key: KeyName<UPDATES>,
        id: Label,
        [DELAY delay as duration: Pause]
        [PRIORITY priority: Signed]
    }
}

impl<'c> Rule<'c> for QueueEdit<'_> {
    type Keys = One<'c, Queue>;
    type Answer = bool;
    const EVENT: &'static CStr = c"pattern.queueedit";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, queue: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, bool>> {
        let Some(effect) = queue.edit(self.id, self.delay, self.priority, call.now) else {
            return Ok(Decision::Answer(false));
        };
        if let Some(effect) = effect {
            queue.stage(effect);
        }
        Ok(Decision::Answer(true))
    }

    fn reply(&'c self, is_found: bool, _: &Self::Keys, call: &Call) {
        call.reply().flag(is_found);
    }
}

command! {
    /// Removes jobs that are not leased, and ends schedules.
    QUEUECANCEL since "0.2.0", "write fast", "O(M log N) for N jobs and M ids";
    struct QueueCancel {
        key: KeyName<DELETES>,
        ids as id: Rest<Label>,
    }
}

impl<'c> Rule<'c> for QueueCancel<'_> {
    type Keys = One<'c, Queue>;
    type Answer = usize;
    const EVENT: &'static CStr = c"pattern.queuecancel";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, queue: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, usize>> {
        let Some(seqs) = queue.cancelled(self.ids.iter().map(Str::bytes), call.now) else {
            return Ok(Decision::Answer(0));
        };
        let count = seqs.len();
        queue.stage(Effect::Remove(seqs));
        Ok(Decision::Answer(count))
    }

    fn reply(&'c self, count: usize, _: &Self::Keys, call: &Call) {
        call.reply().number(count as u64);
    }
}

choice! {
    /// Unless it only lists: whether it retries, and its counter.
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
    /// The letters that stay as they are, or copies of those that don't.
    type Answer = (Seqs, Vec<Job>);
    const EVENT: &'static CStr = c"pattern.queuedead";

    fn names(&'c self) -> Names<'c> {
        self.key.into()
    }

    fn decide(&'c self, queue: &mut Self::Keys, call: &'c Call<'c>) -> Result<Decision<'c, Self::Answer>> {
        let dead = queue.dead(self.count.unwrap_or(DEFAULT_COUNT) as usize, call.now);
        let Some((retries, _)) = self.action.filter(|_| !dead.is_empty()) else {
            return Ok(Decision::Answer((dead, Vec::new())));
        };
        let copies = dead.iter().map(|&seq| queue.job(seq).clone()).collect();
        stage_counted(queue, if retries { Effect::Retry(dead) } else { Effect::Remove(dead) }, call)?;
        Ok(Decision::Answer((Seqs::new(), copies)))
    }

    fn reply(&'c self, (listed, copies): Self::Answer, queue: &Self::Keys, call: &Call) {
        self.action.inspect(|(_, counter)| counter.add(copies.len() as u64));
        let reply = call.reply();
        reply.array(listed.len() + copies.len());
        for job in listed.iter().map(|&seq| queue.job(seq)).chain(&copies) {
            reply.array(3);
            reply.bytes(job.id(&mut itoa::Buffer::new()));
            reply.bytes(job.payload());
            reply.number(job.attempts.into());
        }
    }
}
