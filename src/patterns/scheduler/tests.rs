//! The scheduler alone, and then with the real lock rules and unreliable callers on a fake clock.

use proptest::prelude::*;

use super::*;
use crate::patterns::lease::{Lease, Release};
use crate::patterns::lock::{ANY_NUMBER, Claim, Lock, Verdict, judge};
use crate::patterns::state::State;
use crate::patterns::testing::{START, seeded};
use crate::patterns::time::{DAY, Span};

fn stand(lines: &[u8], retry_at: Option<Time>) -> Stand {
    Stand { lines: lines.iter().map(|&line| [line].into()).collect(), retry_at }
}

/// Every step that is due. A waiter who is tried or answered leaves.
fn drain(scheduler: &mut Scheduler, now: Time, may_try: bool) -> Vec<Step> {
    let mut steps = Vec::new();
    for _ in 0..10 {
        while let Some(step) = scheduler.next(now, may_try) {
            if let Step::Try(ticket) | Step::TimeOut(ticket) | Step::Dismiss(ticket) = step {
                scheduler.leave(ticket, matches!(step, Step::Try(_)));
            }
            steps.push(step);
        }
        scheduler.end_turn();
    }
    steps
}

#[test]
fn a_woken_waiter_is_tried_only_after_the_turn_and_never_past_its_deadline() {
    let mut scheduler = Scheduler::new();
    scheduler.join(1, Time(10), None, stand(b"a", None));
    scheduler.join(2, Time(20), None, stand(b"a", None));
    assert!(scheduler.wake_line(b"a") && !scheduler.wake_line(b"b"));
    assert_eq!((scheduler.next(Time(5), true), scheduler.alarm()), (None, Some(Time(10))));
    assert_eq!(drain(&mut scheduler, Time(10), true), [Step::TimeOut(1), Step::Try(2), Step::Close([b'a'].into())]);
}

#[test]
fn in_a_pause_waiters_only_leave() {
    let mut scheduler = Scheduler::new();
    scheduler.join(1, Time(99), None, stand(b"a", Some(Time(1))));
    scheduler.join(2, Time(5), None, stand(b"a", None));
    assert_eq!(drain(&mut scheduler, Time(5), false), [Step::TimeOut(2)]);
    assert!(scheduler.has_tries_pending() && !scheduler.has_steps(false));
    assert_eq!(drain(&mut scheduler, Time(6), true)[0], Step::Try(1));
}

#[test]
fn a_disbanded_line_holds_back_nobody_on_any_key() {
    let mut scheduler = Scheduler::new();
    scheduler.join(1, Time(99), None, stand(b"ab", None));
    scheduler.join(2, Time(99), None, stand(b"b", None));
    scheduler.disband(b"a");
    assert!(scheduler.has_turn(b"a", NEWCOMER) && scheduler.has_turn(b"b", 2));
    let steps = drain(&mut scheduler, Time(0), true);
    assert!(steps[0] == Step::Dismiss(1) && steps.contains(&Step::Try(2)) && scheduler.len() == 0);
}

#[test]
fn a_resend_of_a_served_call_skips_the_line() {
    let mut scheduler = Scheduler::new();
    for (ticket, token) in [(1, 7), (2, 8), (3, 9), (4, 7)] {
        scheduler.join(ticket, Time(99), Some(TokenId(token)), stand(b"a", None));
    }
    scheduler.leave(1, true);
    assert_eq!([(); 3].map(|()| scheduler.next(Time(0), true)), [Some(Step::Try(2)), Some(Step::Try(4)), None]);
}

const KEYS: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Releases,
    /// Dies with its locks, whose leases then lapse.
    Crashes,
    /// Disconnects if it has waited this long.
    Disconnects(u64),
    TimesOut(u64),
    /// Takes its locks again as soon as it has released them, for as long as anyone else is at work.
    Churns,
}

#[derive(Clone, Debug)]
struct Script {
    arrives: u64,
    /// In byte order.
    keys: Vec<u8>,
    /// One `LOCK` for each key, in place of one `LOCKALL`.
    nests: bool,
    tolerates: u64,
    holds: u64,
    fate: Fate,
}

fn script() -> impl Strategy<Value = Script> {
    let fate = prop_oneof![
        4 => Just(Fate::Releases),
        1 => Just(Fate::Crashes),
        1 => (0..20_u64).prop_map(Fate::Disconnects),
        1 => (1..20_u64).prop_map(Fate::TimesOut),
        2 => Just(Fate::Churns),
    ];
    let keys = prop::collection::btree_set(0..KEYS, 1..=3).prop_map(Vec::from_iter);
    (0..30_u64, keys, any::<bool>(), prop::sample::select(&[1, 1, 2, ANY_NUMBER][..]), 1..9_u64, fate).prop_map(
        |(arrives, keys, nests, tolerates, holds, fate)| Script { arrives, keys, nests, tolerates, holds, fate },
    )
}

struct Caller {
    script: Script,
    /// How many of its keys it has been granted.
    held: usize,
    /// When its leases lapse.
    until: Time,
    ticket: Option<Ticket>,
    /// When it next does something by itself.
    acts_at: Option<Time>,
    is_done: bool,
}

impl Caller {
    fn wanted(&self) -> &[u8] {
        let rest = &self.script.keys[self.held..];
        if self.script.nests { &rest[..1] } else { rest }
    }
}

struct World {
    now: Time,
    locks: [Lock; KEYS as usize],
    scheduler: Scheduler,
    callers: Vec<Caller>,
    next_ticket: Ticket,
}

impl World {
    fn claim(&self, who: usize) -> Claim<'static> {
        let script = &self.callers[who].script;
        // Only a crash ends a lease, so a lapse can't hide a deadlock.
        let dies_next = script.fate == Fate::Crashes;
        let lease =
            Lease { until: self.now + if dies_next { Span(15) } else { DAY }, token: TokenId::of(&[who as u8]) };
        Claim { lease, tolerates: script.tolerates, owner: None }
    }

    fn verdict(&self, who: usize) -> Verdict {
        let (claim, ticket) = (self.claim(who), self.callers[who].ticket.unwrap_or(NEWCOMER));
        let standing =
            |&key: &u8| self.locks[key as usize].standing(&claim, || self.scheduler.has_turn(&[key], ticket), self.now);
        judge(&self.callers[who].wanted().iter().map(standing).collect::<Vec<_>>())
    }

    /// `None` if it was granted.
    fn attempt(&mut self, who: usize) -> Option<Stand> {
        let keys = self.callers[who].wanted().to_vec();
        if let Verdict::Wait { holds_back, retry_at } = self.verdict(who) {
            return Some(stand(&keys[..holds_back], retry_at));
        }
        let (claim, ticket) = (self.claim(who), self.callers[who].ticket.unwrap_or(NEWCOMER));
        for &key in &keys {
            let is_passed = |other: &Caller| other.ticket.is_some_and(|its| its < ticket && other.wanted()[0] == key);
            assert!(!self.callers.iter().any(is_passed), "caller {who} overtook a waiter on its first key");
            let lock = &mut self.locks[key as usize];
            lock.apply(&lock.grant(&claim, 1, self.now).unwrap()).unwrap();
            self.scheduler.wake_line(&[key]);
        }
        let caller = &mut self.callers[who];
        (caller.held, caller.until, caller.ticket) = (caller.held + keys.len(), claim.lease.until, None);
        caller.acts_at = Some(self.now + Span(caller.script.holds));
        for key in keys {
            let holds = |other: &&Caller| other.script.keys[..other.held].contains(&key) && self.now < other.until;
            let holders: Vec<_> = self.callers.iter().filter(holds).map(|holder| holder.script.tolerates).collect();
            assert!(holders.iter().all(|&tolerates| holders.len() as u64 <= tolerates), "too many hold key {key}");
        }
        None
    }

    fn release(&mut self, who: usize) {
        for &key in &self.callers[who].script.keys[..self.callers[who].held] {
            let lock = &mut self.locks[key as usize];
            lock.apply(&lock.release(&[who as u8], &Release::default(), self.now).unwrap()).unwrap();
            self.scheduler.wake_line(&[key]);
        }
        let goes_on = self.callers[who].script.fate == Fate::Churns && !self.is_work_done();
        let caller = &mut self.callers[who];
        (caller.held, caller.ticket, caller.is_done, caller.acts_at) = (0, None, !goes_on, goes_on.then_some(self.now));
    }

    fn is_work_done(&self) -> bool {
        self.callers.iter().all(|caller| caller.is_done || caller.script.fate == Fate::Churns)
    }

    fn act(&mut self, who: usize) {
        let caller = &mut self.callers[who];
        caller.acts_at = None;
        let fate = caller.script.fate;
        if let Some(ticket) = caller.ticket {
            self.scheduler.leave(ticket, false);
            self.release(who);
        } else if caller.held > 0 && fate == Fate::Crashes {
            caller.is_done = true;
        } else if caller.held == caller.script.keys.len() {
            self.release(who);
        } else if let Some(stand) = self.attempt(who) {
            self.next_ticket += 1;
            let wait = if let Fate::TimesOut(wait) = fate { Span(wait) } else { DAY };
            self.scheduler.join(self.next_ticket, self.now + wait, None, stand);
            self.callers[who].ticket = Some(self.next_ticket);
            if let Fate::Disconnects(after) = fate {
                self.callers[who].acts_at = Some(self.now + Span(after));
            }
        }
    }

    /// One turn of the server's event loop: commands, then the scheduler's steps.
    fn turn(&mut self) {
        for who in 0..self.callers.len() {
            if self.callers[who].acts_at.is_some_and(|at| at <= self.now) {
                self.act(who);
            }
        }
        while let Some(step) = self.scheduler.next(self.now, true) {
            let (Step::Try(ticket) | Step::TimeOut(ticket)) = step else { continue };
            let who = self.callers.iter().position(|caller| caller.ticket == Some(ticket)).unwrap();
            if step == Step::TimeOut(ticket) {
                self.scheduler.leave(ticket, false);
                self.release(who);
            } else if let Some(stand) = self.attempt(who) {
                self.scheduler.stay(ticket, stand);
            } else {
                self.scheduler.leave(ticket, true);
            }
        }
        self.scheduler.end_turn();
    }
}

proptest! {
    #![proptest_config(seeded(3000))]
    #[test]
    fn lock_callers_keep_order_and_none_is_forgotten_deadlocked_or_starved(
        scripts in prop::collection::vec(script(), 1..14),
    ) {
        let caller = |script: Script| {
            Caller { acts_at: Some(START + Span(script.arrives)), script, held: 0, until: START, ticket: None, is_done: false }
        };
        let callers = scripts.into_iter().map(caller).collect();
        let mut world = World { now: START, locks: Default::default(), scheduler: Scheduler::new(), callers, next_ticket: 0 };
        while !world.callers.iter().all(|caller| caller.is_done) {
            world.turn();
            if !world.scheduler.has_tries_pending() {
                for who in (0..world.callers.len()).filter(|&who| world.callers[who].ticket.is_some()) {
                    prop_assert_ne!(world.verdict(who), Verdict::Grant, "caller {} sleeps beside a free lock", who);
                }
                let times = world.callers.iter().filter_map(|caller| caller.acts_at).chain(world.scheduler.alarm());
                world.now = times.min().unwrap_or(world.now).max(world.now);
            }
            // Each of a caller's three waits lasts a few rounds of the others' holds at most.
            prop_assert!(world.now < START + Span(3000), "somebody is deadlocked or starved");
        }
        prop_assert_eq!(world.scheduler.len(), 0);
        prop_assert!(world.scheduler.lines_under(&[]).is_empty());
    }
}
