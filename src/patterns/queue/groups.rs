//! Groups: within a priority, those that have a ready job take turns.
//!
//! A turn is a number, and the lowest goes next. A group draws a new one when it is served, and when
//! it starts to offer a priority. Turns only guide decisions, so they are not stored: a queue that is
//! loaded starts a new round, in order of push.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::effect::Seqs;
use super::job::{JobRank, NameHash, Urgency};
use super::timelines::Filing;
use crate::patterns::sorted::{Keyed, Score, Sorted};
use crate::patterns::state::Mover;

/// How much of one group's index a step of defragmentation moves, so that a huge group can't stall it.
const RUNS_RELOCATED: usize = 8;

/// One group's ready jobs.
pub type ReadyJobs = Sorted<JobRank>;

#[derive(Clone)]
struct GroupJobs {
    name: NameHash,
    jobs: usize,
    leases: u64,
    ready: ReadyJobs,
    /// At the priority of its best ready job.
    turn: u64,
}

impl Keyed for GroupJobs {
    type Key = NameHash;
    fn key(&self) -> NameHash {
        self.name
    }
}

impl GroupJobs {
    fn offer(&self) -> Option<Offer> {
        let &(urgency, _) = self.ready.first()?;
        Some(Offer { urgency, turn: self.turn, group: self.name, leases: self.leases })
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Offer {
    urgency: Urgency,
    turn: u64,
    group: NameHash,
    leases: u64,
}

impl Keyed for Offer {
    type Key = (Urgency, u64);
    fn key(&self) -> Self::Key {
        (self.urgency, self.turn)
    }
}

/// Lets a pop pass over the groups that are at their bound, so a new bound needs no new index.
impl Score<Offer> for u64 {
    fn of(offer: &Offer) -> u64 {
        offer.leases
    }
}

/// A group's turn at one priority, put aside while it has more urgent jobs.
#[derive(Clone)]
struct TurnAside {
    owner: (Option<NameHash>, Urgency),
    turn: u64,
}

impl Keyed for TurnAside {
    type Key = (Option<NameHash>, Urgency);
    fn key(&self) -> Self::Key {
        self.owner
    }
}

#[derive(Clone, Default)]
struct Turns {
    last: u64,
    aside: Sorted<TurnAside>,
}

impl Turns {
    fn draw(&mut self) -> u64 {
        self.last += 1;
        self.last
    }

    /// Brings a group's ready jobs and turn up to date with a change to one of its jobs.
    fn refile(&mut self, ready: &mut ReadyJobs, turn: &mut u64, before: Option<&Filing>, after: Option<&Filing>) {
        let (old, new) = (before.and_then(Filing::ready_rank), after.and_then(Filing::ready_rank));
        if old == new {
            return;
        }
        let group = before.or(after).and_then(|filing| filing.group);
        let best = |ready: &ReadyJobs| ready.first().map(|&(urgency, _)| urgency);
        let has = |ready: &ReadyJobs, urgency| ready.iter_from((urgency, 0)).next().is_some_and(|job| job.0 == urgency);
        let was_best = best(ready);
        rerank(ready, old, new);
        if after.is_some_and(Filing::is_leased) {
            *turn = self.draw();
        }
        if best(ready) != was_best {
            if let Some(urgency) = was_best.filter(|&urgency| has(ready, urgency)) {
                self.aside.insert(TurnAside { owner: (group, urgency), turn: *turn });
            }
            let resumed = best(ready).and_then(|urgency| self.aside.remove((group, urgency)));
            *turn = resumed.map_or_else(|| self.draw(), |aside| aside.turn);
        }
        if let Some((urgency, _)) = old.filter(|&(urgency, _)| Some(urgency) != was_best && !has(ready, urgency)) {
            self.aside.remove((group, urgency));
        }
    }
}

#[inline(always)]
pub fn rerank(ready: &mut ReadyJobs, old: Option<JobRank>, new: Option<JobRank>) {
    if let Some(rank) = old {
        ready.remove(rank).expect("a ready job is ranked");
    }
    if let Some(rank) = new {
        ready.insert(rank);
    }
}

/// The jobs without a group are one more group, whose ready jobs the queue itself keeps.
#[derive(Clone, Default)]
pub struct Groups {
    named: Sorted<GroupJobs>,
    /// One for each named group that has a ready job.
    offers: Sorted<Offer, u64>,
    turns: Turns,
    ungrouped_turn: u64,
    /// In all the named groups.
    ready: usize,
}

impl Groups {
    pub fn len(&self) -> usize {
        self.named.len()
    }

    pub fn ready(&self) -> usize {
        self.ready
    }

    /// A job that comes has no `before`, and one that goes no `after`.
    pub fn refile(&mut self, ungrouped: &mut ReadyJobs, before: Option<&Filing>, after: Option<&Filing>) {
        let Some(name) = before.or(after).and_then(|filing| filing.group) else {
            return self.turns.refile(ungrouped, &mut self.ungrouped_turn, before, after);
        };
        if before.is_none() && self.named.get(name).is_none() {
            self.named.insert(GroupJobs { name, jobs: 0, leases: 0, ready: ReadyJobs::default(), turn: 0 });
        }
        let leases = |filing: Option<&Filing>| u64::from(filing.is_some_and(Filing::is_leased));
        let changed = self.named.update(name, |group| {
            let (offer, ready_elsewhere) = (group.offer(), self.ready - group.ready.len());
            group.jobs = group.jobs + usize::from(after.is_some()) - usize::from(before.is_some());
            group.leases = group.leases + leases(after) - leases(before);
            self.turns.refile(&mut group.ready, &mut group.turn, before, after);
            self.ready = ready_elsewhere + group.ready.len();
            (offer, group.offer(), group.jobs)
        });
        let (old, new, jobs) = changed.expect("a job's group is known");
        if let Some(old) = old.filter(|old| Some(old.key()) != new.map(|new| new.key())) {
            self.offers.remove(old.key()).expect("a group with a ready job has an offer");
        }
        if let Some(new) = new.filter(|&new| Some(new) != old) {
            self.offers.insert(new);
        }
        if jobs == 0 {
            self.named.remove(name);
        }
    }

    /// The next `count` ready jobs, giving no named group more than `bound` leases. It draws turns as
    /// [`Groups::refile`] will when they are handed out.
    pub fn deal(&self, ungrouped: &ReadyJobs, count: usize, bound: u64) -> Seqs {
        let mut offers = self.offers.iter_below(bound).peekable();
        // For each group reached so far: its name, its ready jobs that are left, and how many more it may have.
        let mut hands = vec![(None, ungrouped.iter().peekable(), u64::MAX)];
        let mut order = BinaryHeap::from_iter(ungrouped.first().map(|job| Reverse(((job.0, self.ungrouped_turn), 0))));
        let (mut dealt, mut last_turn) = (Seqs::new(), self.turns.last);
        while dealt.len() < count {
            let is_next = |offer: &&Offer| order.peek().is_none_or(|Reverse((key, _))| offer.key() < *key);
            let index = if let Some(offer) = offers.next_if(is_next) {
                let group = self.named.get(offer.group).expect("an offer has a group");
                hands.push((Some(offer.group), group.ready.iter().peekable(), bound - offer.leases));
                hands.len() - 1
            } else if let Some(Reverse((_, index))) = order.pop() {
                index
            } else {
                break;
            };
            let (group, jobs, room) = &mut hands[index];
            let &(urgency, seq) = jobs.next().expect("a group in the order has a ready job");
            dealt.push(seq);
            *room -= 1;
            if let Some(&&(next, _)) = jobs.peek().filter(|_| *room > 0) {
                last_turn += 1;
                let aside = (next != urgency).then(|| self.turns.aside.get((*group, next))).flatten();
                order.push(Reverse(((next, aside.map_or(last_turn, |aside| aside.turn)), index)));
            }
        }
        dealt
    }

    pub fn heap_bytes(&self) -> usize {
        let ready: usize = self.named.iter().map(|group| group.ready.heap_bytes()).sum();
        ready + self.named.heap_bytes() + self.offers.heap_bytes() + self.turns.aside.heap_bytes()
    }

    pub fn relocate_run(&mut self, mover: &mut impl Mover, run: usize) {
        self.named.relocate_run(mover, run, |mover, GroupJobs { ready, .. }| {
            (0..ready.runs().min(RUNS_RELOCATED)).for_each(|run| ready.relocate_run(mover, run, |_, _| ()));
        });
        self.offers.relocate_run(mover, run, |_, _| ());
        self.turns.aside.relocate_run(mover, run, |_, _| ());
    }
}
