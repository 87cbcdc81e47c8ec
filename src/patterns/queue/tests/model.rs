//! The queue's promises, on a plain list. It doesn't pick jobs: it says whether a pick was allowed.

use std::collections::{HashMap, HashSet};

use super::*;

/// No pause in the model reaches 10 ms, so none has jitter.
pub const BACKOFF: Span = Span(2);
pub const PERIOD: Span = Span(25);
pub const SCHEDULE: &str = "tick";

#[derive(Clone, Default)]
pub struct NaiveJob {
    pub id: String,
    pub payload: String,
    pub priority: i64,
    pub tries: u32,
    pub backoff: Span,
    pub group: &'static str,
    /// [`SCHEDULE`] for a run.
    pub sequence: &'static str,
    /// When it joined its sequence. It leaves when it is known to be dead.
    pub joined: Option<usize>,
    pub attempts: u32,
    pub token: Option<Token>,
    pub leased_until: Time,
    pub due: Time,
    pub dies_at: Option<Time>,
    /// Its worker has an older payload, and the new one must not start before this.
    pub replaced: Option<Time>,
    pub reason: &'static str,
}

impl NaiveJob {
    pub fn is_dead(&self, now: Time) -> bool {
        self.dies_at.is_some_and(|at| at <= now)
    }

    /// Says what becomes of the job if its run fails at `end`.
    pub fn fail_at(&mut self, end: Time, pause: Option<Span>) {
        self.leased_until = end;
        self.dies_at = (self.attempts >= self.tries).then_some(end);
        self.due = match self.replaced {
            Some(start) => start.max(end + pause.unwrap_or_default()),
            None => end + pause.unwrap_or(self.backoff * 2_u64.pow(self.attempts - 1)),
        };
    }

    pub fn end_run(&mut self) {
        self.leased_until = Time::ZERO;
        if self.replaced.take().is_some() {
            self.token = None;
        }
    }
}

#[derive(Default)]
pub struct QueueModel {
    /// In order of push.
    pub jobs: Vec<NaiveJob>,
    pub settings: QueueSettings,
    pub deliveries: Vec<Time>,
    /// The next tick, and what its run is made from.
    pub schedule: Option<(Time, NaiveJob)>,
    pub last_dead_run: Option<String>,
    pub joins: usize,
    /// For a group that waits for its turn at a priority, the groups that have gone first.
    pub passed_by: HashMap<(&'static str, i64), HashSet<&'static str>>,
}

impl QueueModel {
    pub fn position(&self, id: &str) -> Option<usize> {
        self.jobs.iter().position(|job| job.id == id)
    }

    pub fn add(&mut self, job: NaiveJob) {
        self.jobs.push(job);
        self.rejoin(self.jobs.len() - 1);
    }

    pub fn rejoin(&mut self, index: usize) {
        self.joins += 1;
        self.jobs[index].joined = Some(self.joins);
    }

    pub fn revive(&mut self, index: usize, due: Time) {
        let job = &mut self.jobs[index];
        (job.attempts, job.due, job.dies_at) = (0, due, None);
        self.rejoin(index);
    }

    /// Takes a dead job out of its sequence. A schedule keeps one dead run.
    pub fn bury(&mut self, index: usize, now: Time) {
        let job = &mut self.jobs[index];
        job.joined = None;
        if job.sequence == SCHEDULE {
            let (id, earlier) = (job.id.clone(), self.last_dead_run.replace(job.id.clone()));
            self.jobs.retain(|run| run.id == id || !run.is_dead(now) || Some(&run.id) != earlier.as_ref());
        }
    }

    pub fn state(&self, job: &NaiveJob, now: Time) -> JobState {
        let is_ahead =
            |other: &NaiveJob| other.sequence == job.sequence && other.joined.is_some() && other.joined < job.joined;
        match () {
            () if now < job.leased_until => JobState::Leased,
            () if job.is_dead(now) => JobState::Dead,
            () if now < job.due || (!job.sequence.is_empty() && self.jobs.iter().any(is_ahead)) => JobState::Delayed,
            () => JobState::Ready,
        }
    }

    fn leases(&self, group: Option<&str>, now: Time) -> u64 {
        self.jobs.iter().filter(|job| now < job.leased_until && group.is_none_or(|group| group == job.group)).count()
            as u64
    }

    pub fn is_open(&self, now: Time) -> bool {
        let QueueSettings { paused, concurrency, rate_limit, rate_window, .. } = self.settings;
        let recent = self.deliveries.iter().filter(|&&at| now < at + rate_window).count() as u64;
        !paused && is_below(self.leases(None, now), concurrency) && is_below(recent, rate_limit)
    }

    /// The jobs that their state and their group's bound let out.
    pub fn candidates(&self, now: Time) -> Vec<&NaiveJob> {
        let has_room =
            |group: &str| group.is_empty() || is_below(self.leases(Some(group), now), self.settings.group_concurrency);
        self.jobs.iter().filter(|job| self.state(job, now) == JobState::Ready && has_room(job.group)).collect()
    }

    pub fn tick_after(&self, now: Time) -> Option<Time> {
        let &(next, _) = self.schedule.as_ref()?;
        (0..).map(|ticks| next + PERIOD * ticks).find(|&tick| tick > now)
    }

    pub fn is_tick_due(&self, now: Time) -> bool {
        let is_busy = self.jobs.iter().any(|job| job.sequence == SCHEDULE && job.joined.is_some());
        self.schedule.as_ref().is_some_and(|&(next, _)| next <= now && !is_busy)
    }

    /// What a pop notices first.
    pub fn catch_up(&mut self, now: Time) {
        while let Some(index) = self.jobs.iter().position(|job| job.is_dead(now) && job.joined.is_some()) {
            self.bury(index, now);
        }
        self.jobs.iter_mut().filter(|job| job.leased_until <= now).for_each(NaiveJob::end_run);
        if self.is_tick_due(now) {
            let after = self.tick_after(now).unwrap();
            let (next, template) = self.schedule.as_mut().unwrap();
            let run = NaiveJob { id: format!("{SCHEDULE}:{}", next.0), ..template.clone() };
            *next = after;
            self.add(run);
        }
    }

    /// Checks that the job could go out next, and leases it.
    pub fn hand_out(&mut self, &Handed { ref id, token }: &Handed, lease: Span, now: Time) {
        assert!(self.is_open(now), "a bound of the queue was passed");
        let candidates = self.candidates(now);
        let job = candidates
            .iter()
            .find(|job| job.id == *id)
            .expect("the job is ready, first in its sequence, and its group has room");
        let (group, priority) = (job.group, job.priority);
        assert!(candidates.iter().all(|other| other.priority <= priority), "a higher priority was passed");
        let rivals = || candidates.iter().filter(|other| other.priority == priority);
        assert_eq!(
            rivals().find(|other| other.group == group).unwrap().id,
            *id,
            "an older job of the group was passed"
        );

        let waiting: HashSet<_> = candidates.iter().map(|job| (job.group, job.priority)).collect();
        self.passed_by.retain(|lane, _| waiting.contains(lane) && *lane != (group, priority));
        for lane in waiting.into_iter().filter(|&(other, level)| level == priority && other != group) {
            assert!(
                self.passed_by.entry(lane).or_default().insert(group),
                "{group:?} went twice while {lane:?} waited"
            );
        }

        let index = self.position(id).unwrap();
        let job = &mut self.jobs[index];
        (job.attempts, job.token) = (job.attempts + 1, Some(token));
        job.fail_at(now + lease, None);
        if self.settings.rate_limit > 0 {
            self.deliveries.push(now);
        }
    }
}

fn is_below(count: u64, bound: u64) -> bool {
    bound == 0 || count < bound
}
