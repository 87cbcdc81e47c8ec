//! Every feature mixed, beside the model.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::calls::{GROUPS, QueueCall, calls};
use super::model::{BACKOFF, NaiveJob, PERIOD, QueueModel, SCHEDULE};
use super::*;
use crate::patterns::testing::{fuzz, saved, seeded};

const MAX_LEN: u64 = 40;

struct Trial {
    shop: Shop,
    model: QueueModel,
    tokens: Vec<Token>,
}

impl Trial {
    fn run(calls: &[QueueCall]) -> Self {
        let mut trial = Self { shop: Shop::new(), model: QueueModel::default(), tokens: vec![token_for(1, 1)] };
        for (step, call) in calls.iter().enumerate() {
            trial.perform(call, step.to_string());
            trial.compare();
        }
        trial.shop.queue.check_and_reload();
        trial
    }

    /// The token, the job that was last handed out with it, and that job again if its lease is live.
    fn token(&self, pick: usize) -> (Token, Option<usize>, Option<usize>) {
        let token = self.tokens[self.tokens.len().saturating_sub(pick + 1)];
        let owner = self.model.jobs.iter().position(|job| job.token.is_some_and(|own| own.id() == token.id()));
        (token, owner, owner.filter(|&owner| self.shop.now < self.model.jobs[owner].leased_until))
    }

    /// A job's id, and its position unless it is leased. Its group may lose its turn by what follows.
    fn job(&mut self, pick: usize) -> (String, Option<usize>) {
        let Some(index) = pick.checked_rem(self.model.jobs.len()) else { return ("none".into(), None) };
        let job = &self.model.jobs[index];
        self.model.passed_by.retain(|lane, _| lane.0 != job.group);
        (job.id.clone(), Some(index).filter(|_| job.leased_until <= self.shop.now))
    }

    fn perform(&mut self, call: &QueueCall, payload: String) {
        let now = self.shop.now;
        match *call {
            QueueCall::Push { id, ties: [group, sequence], priority, delay, tries, replace } => {
                let due = now + delay.unwrap_or_default();
                let job = NaiveJob {
                    id: id.into(),
                    payload,
                    priority,
                    tries,
                    backoff: BACKOFF,
                    group,
                    sequence,
                    due,
                    ..NaiveJob::default()
                };
                self.push(job, delay, replace);
            }
            QueueCall::Pop(count, lease) => self.pop(count, lease),
            QueueCall::Ack(pick) => {
                let (token, owner, _) = self.token(pick);
                assert_eq!(self.shop.ack(token), owner.is_some());
                let Some(index) = owner else { return };
                let job = &mut self.model.jobs[index];
                self.model.passed_by.retain(|lane, _| lane.0 != job.group || now < job.leased_until);
                match job.replaced {
                    Some(start) => (job.due, ()) = (start, job.end_run()),
                    None => _ = self.model.jobs.remove(index),
                }
            }
            QueueCall::Extend(pick, lease) => {
                let ((token, _, holder), queue) = (self.token(pick), &mut self.shop.queue);
                assert_eq!(queue.commit_any(queue.state.extend(token.text(), now, now + lease)), holder.is_some());
                assert_eq!(queue.state.deadline(token.text(), now), holder.map(|_| now + lease));
                holder.inspect(|&index| self.model.jobs[index].fail_at(now + lease, None));
            }
            QueueCall::Release(pick, how) => {
                let (token, _, holder) = self.token(pick);
                assert_eq!(self.shop.release(token, how), holder.is_some());
                holder.inspect(|&index| self.release(index, how));
            }
            QueueCall::Edit(pick, delay, priority) => {
                let (id, index) = self.job(pick);
                let edit = self.shop.queue.state.edit(id.as_bytes(), delay, priority, now);
                assert_eq!(edit.map(|effect| self.shop.queue.commit_any(effect)).is_some(), index.is_some());
                let Some(index) = index else { return };
                let was_ready = self.model.state(&self.model.jobs[index], now) == JobState::Ready;
                let job = &mut self.model.jobs[index];
                job.priority = priority.unwrap_or(job.priority);
                match delay.filter(|&delay| !(was_ready && delay == Span::ZERO)) {
                    Some(delay) if job.is_dead(now) => self.model.revive(index, now + delay),
                    Some(delay) => (job.due, ()) = (now + delay, job.end_run()),
                    None => {}
                }
            }
            QueueCall::Cancel(pick) => {
                let (id, index) = self.job(pick);
                assert_eq!(self.cancel(&id), index.map(|index| self.model.jobs.remove(index)).is_some());
            }
            QueueCall::Dead { retry } => {
                let mut dead: Vec<_> = self.model.jobs.iter().filter(|job| job.is_dead(now)).cloned().collect();
                dead.sort_by_key(|job| job.dies_at);
                let seqs = self.shop.queue.state.dead(2, now);
                assert!(
                    seqs.iter()
                        .map(|&seq| id_of(self.shop.queue.state.job(seq)))
                        .eq(dead.iter().take(2).map(|job| job.id.clone()))
                );
                self.shop.queue.commit(&if retry { Effect::Retry(seqs) } else { Effect::Remove(seqs) });
                for job in dead.iter().take(2) {
                    let index = self.model.position(&job.id).unwrap();
                    if retry { self.model.revive(index, now) } else { _ = self.model.jobs.remove(index) }
                }
            }
            QueueCall::Repeat(None) => {
                self.model.last_dead_run = None;
                assert_eq!(self.cancel(SCHEDULE), self.model.schedule.take().is_some());
            }
            QueueCall::Repeat(Some((priority, group))) => {
                let options = JobOptions {
                    id: SCHEDULE.as_bytes(),
                    priority,
                    tries: 2,
                    backoff: Span::ZERO,
                    group: group.as_bytes(),
                    ..JOB
                };
                let next = self.model.schedule.as_ref().map_or(now + PERIOD, |&(next, _)| next);
                assert_eq!(self.shop.repeat(&payload, options, Timing::Every(PERIOD)), next);
                self.model.schedule = Some((
                    next,
                    NaiveJob { payload, priority, tries: 2, group, sequence: SCHEDULE, ..NaiveJob::default() },
                ));
            }
            QueueCall::Configure(settings) => {
                self.shop.configure(settings);
                self.model.settings = settings;
                self.model.deliveries.retain(|_| settings.rate_limit > 0);
            }
            QueueCall::Wait(span) => self.shop.now += span,
            QueueCall::Reload => {
                self.shop.queue.check_and_reload();
                self.model.passed_by.clear();
            }
        }
    }

    fn cancel(&mut self, id: &str) -> bool {
        let seqs = self.shop.queue.state.cancelled(once(id.as_bytes()), self.shop.now);
        self.shop.queue.commit_any(seqs.map(Effect::Remove))
    }

    fn push(&mut self, new: NaiveJob, delay: Option<Span>, replace: bool) {
        let (NaiveJob { priority, tries, backoff, .. }, now) = (new.clone(), self.shop.now);
        let [id, group, sequence] = [&new.id, new.group, new.sequence].map(str::as_bytes);
        let pushed = self.shop.push(
            &new.payload,
            JobOptions { id, priority, delay, tries, backoff, max_len: MAX_LEN, group, sequence, replace },
        );
        let namesake =
            self.model.position(&new.id).map(|index| (index, self.model.state(&self.model.jobs[index], now)));
        match namesake {
            None if self.model.jobs.len() as u64 >= MAX_LEN => assert_eq!(pushed, Err(PushRefusal::Full)),
            None | Some((_, JobState::Dead)) => {
                self.model.jobs.retain(|job| job.id != new.id);
                self.model.add(NaiveJob { id: id_of(self.shop.queue.state.job(pushed.unwrap()[0])), ..new });
            }
            Some(_) if !replace => assert_eq!(pushed, Err(PushRefusal::Duplicate)),
            Some((index, state)) => {
                let job = &mut self.model.jobs[index];
                if (job.group, job.sequence) != (new.group, new.sequence) {
                    return assert_eq!(pushed, Err(PushRefusal::OtherTies));
                }
                pushed.unwrap();
                self.model.passed_by.retain(|lane, _| lane.0 != job.group);
                (job.payload, job.priority, job.tries, job.attempts) = (new.payload, priority, tries, 0);
                if state == JobState::Leased {
                    job.replaced = Some(delay.map_or(job.replaced.unwrap_or_default(), |delay| now + delay));
                    job.fail_at(job.leased_until, None);
                } else {
                    job.end_run();
                    job.token = None;
                    job.due = delay.filter(|_| state == JobState::Delayed).map_or(job.due, |delay| now + delay);
                }
            }
        }
    }

    fn pop(&mut self, count: usize, lease: Span) {
        let (now, model) = (self.shop.now, &mut self.model);
        if model.is_open(now) {
            model.catch_up(now);
        }
        let writes = self.shop.queue.log.len();
        let popped = self.shop.try_pop(count, lease);
        for handed in popped.iter().flatten() {
            model.hand_out(handed, lease, now);
            self.tokens.push(handed.token);
        }
        let has_work = |now| model.is_open(now) && (!model.candidates(now).is_empty() || model.is_tick_due(now));
        match popped {
            Ok(jobs) => assert!(jobs.len() == count || !has_work(now), "a job was kept back"),
            Err(retry_at) => {
                let has_written = self.shop.queue.log.len() > writes;
                assert!(has_written || retry_at.is_none_or(|at| at > now), "a waiter would spin");
                let last_asleep = retry_at.map_or(now + Span(1000), |at| now.max(at - Span(1)));
                assert!(!has_work(now) && !has_work(last_asleep), "a waiter would oversleep");
            }
        }
    }

    fn release(&mut self, index: usize, how: Release) {
        let (now, tick) = (self.shop.now, self.model.tick_after(self.shop.now));
        let job = &mut self.model.jobs[index];
        job.fail_at(now, how.retry_after);
        if how.untried && job.replaced.is_none() {
            (job.attempts, job.dies_at, job.due) = (job.attempts - 1, None, now + how.retry_after.unwrap_or_default());
        } else if how.is_final && job.replaced.is_none() {
            job.dies_at = Some(now);
        }
        job.due = tick.filter(|_| job.sequence == SCHEDULE).map_or(job.due, |tick| tick.min(job.due));
        job.reason = how.reason.map_or(job.reason, |_| "why");
        job.end_run();
        if job.is_dead(now) {
            self.model.bury(index, now);
        }
    }

    /// No job is lost, and each is shown as the model has it.
    fn compare(&mut self) {
        let (queue, model, now) = (&self.shop.queue.state, &self.model, self.shop.now);
        let states = [
            ("ready", JobState::Ready),
            ("delayed", JobState::Delayed),
            ("leased", JobState::Leased),
            ("dead", JobState::Dead),
        ];
        for (name, state) in states {
            let expected: Vec<_> = model.jobs.iter().filter(|job| model.state(job, now) == state).collect();
            let (listed, _) = queue.list(state, 0, 100, now);
            assert_eq!(
                Vec::from_iter(listed.iter().map(|job| id_of(job))),
                Vec::from_iter(expected.iter().map(|job| job.id.clone())),
                "{name}"
            );
            let tick = usize::from(state == JobState::Ready && model.is_tick_due(now));
            assert_eq!(self.shop.shown(name), (expected.len() + tick) as u64, "{name}");
            for (job, naive) in listed.iter().zip(expected) {
                assert_eq!(
                    (job.payload(), job.priority, job.attempts, &job.ties().reason[..]),
                    (naive.payload.as_bytes(), naive.priority, naive.attempts, naive.reason.as_bytes())
                );
            }
        }
        let groups = GROUPS[1..].iter().filter(|&&group| model.jobs.iter().any(|job| job.group == group));
        assert_eq!(self.shop.shown("groups"), groups.count() as u64);
        let waiting: Vec<_> = model.candidates(now).iter().map(|job| (job.group, job.priority)).collect();
        self.model.passed_by.retain(|lane, _| waiting.contains(lane));
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_queue_keeps_its_promises(calls in calls()) {
        Trial::run(&calls);
    }

    #[test]
    fn without_the_newer_features_it_keeps_them_in_version_1(mut calls in calls()) {
        calls.retain_mut(|call| match call {
            QueueCall::Push { id, ties, replace, .. } => {
                (*id, *ties, *replace) = ("", ["", ""], false);
                true
            }
            QueueCall::Release(_, how) => !how.untried && how.reason.is_none(),
            call => !matches!(call, QueueCall::Edit(..) | QueueCall::Repeat(_) | QueueCall::Configure(_)),
        });
        let queue = Trial::run(&calls).shop.queue;
        prop_assert!(queue.log.iter().chain(&saved(&queue.state)).all(|payload| payload[0] == 1));
    }
}

#[test]
fn the_decoder_survives_fuzzing() {
    let mut runner = TestRunner::deterministic();
    let queues = (0..8).map(|_| Trial::run(&calls().new_tree(&mut runner).unwrap().current()).shop.queue);
    let corpus: Vec<_> = queues.flat_map(|queue| [saved(&queue.state), queue.log].concat()).collect();
    fuzz::<Queue>(&corpus, |queue, now| {
        let mut shop = Shop { now, ..Shop::new() };
        queue.snapshot(&mut |effect| shop.queue.commit(effect));
        _ = shop.push("job", JobOptions { id: b"a", replace: true, ..JOB });
        for handed in shop.pop(5, Span(1)) {
            shop.release(handed.token, Release::default());
        }
        shop.queue.commit(&Effect::Retry(shop.queue.state.dead(5, now)));
    });
}
