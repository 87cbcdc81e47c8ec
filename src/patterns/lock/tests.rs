use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::holders::FREED_AT_ONCE;
use super::*;
use crate::patterns::testing::{Replicated, START, fuzz, saved, seeded};
use crate::patterns::time::Span;

const ANY: u64 = ANY_NUMBER;

fn claim(token: &str, tolerates: u64, until: Time) -> Claim<'static> {
    Claim { lease: Lease { until, token: TokenId::of(token.as_bytes()) }, tolerates, owner: None }
}

impl Replicated<Lock> {
    /// The fence, if it is granted. A new fence is the number of effects so far, plus one.
    fn take(&mut self, claim: &Claim, now: Time) -> Option<u64> {
        let fence = match judge(&[self.state.standing(claim, || true, now)]) {
            Verdict::Grant => self.log.len() as u64 + 1,
            Verdict::Renew { fence } => fence,
            Verdict::Refuse | Verdict::Wait { .. } => return None,
        };
        self.commit_any(self.state.grant(claim, fence, now));
        Some(fence)
    }

    fn lock(&mut self, token: &str, tolerates: u64, ttl: u64, now: Time) -> Option<u64> {
        self.take(&claim(token, tolerates, now + Span(ttl)), now)
    }

    fn release(&mut self, token: &str, now: Time) -> bool {
        self.commit_any(self.state.release(token.as_bytes(), &Release::default(), now))
    }
}

#[test]
fn one_rule_covers_mutex_semaphore_and_shared_locks() {
    let cases: [(&[u64], u64, bool); 9] = [
        (&[], 1, true),
        (&[1], 1, false),
        (&[1], ANY, false),
        (&[ANY], 1, false),
        (&[ANY, ANY], ANY, true),
        (&[3, 3], 3, true),
        (&[3, 3, 3], 3, false),
        (&[2, ANY], ANY, false),
        (&[ANY, ANY], 2, false),
    ];
    for (present, request, is_granted) in cases {
        let mut lock = Replicated::<Lock>::default();
        present.iter().enumerate().for_each(|(n, &tolerates)| _ = lock.lock(&n.to_string(), tolerates, 100, START));
        assert_eq!(lock.lock("new", request, 100, START).is_some(), is_granted, "{present:?} and {request}");
    }
}

#[test]
fn a_holder_changes_its_mode_only_if_the_others_allow_it() {
    let mut lock = Replicated::<Lock>::default();
    assert_eq!([lock.lock("a", ANY, 100, START), lock.lock("b", ANY, 100, START)], [Some(1), Some(2)]);
    assert_eq!(judge(&[lock.state.standing(&claim("a", 1, START), || true, START)]), Verdict::Refuse);
    assert_eq!([lock.lock("a", 2, 100, START), lock.lock("c", ANY, 100, START)], [Some(1), None]);
    assert!(lock.release("b", START));
    assert_eq!([lock.lock("a", 1, 100, START), lock.lock("c", ANY, 100, START)], [Some(5), None]);
    assert_eq!([lock.lock("a", ANY, 100, START), lock.lock("c", ANY, 100, START)], [Some(5), Some(7)]);
}

#[test]
fn a_holders_label_changes_only_when_one_is_given() {
    let mut lock = Replicated::<Lock>::default();
    let owners = [(Some(&b"one"[..]), 1), (None, ANY), (Some(b"two"), ANY)].map(|(owner, tolerates)| {
        lock.take(&Claim { owner, ..claim("a", tolerates, START + Span(9)) }, START);
        lock.state.holders.live(START).next().unwrap().owner.to_vec()
    });
    assert_eq!(owners, [b"one", b"one", b"two"]);
}

#[test]
fn several_locks_are_judged_as_one() {
    use Standing::*;
    let (free, taken) = (Free { is_shared: false }, Taken { retry_at: Some(START) });
    let holds = |fence| Holds { fence, becomes_exclusive: false };
    for (standings, verdict) in [
        ([free, free, free], Verdict::Grant),
        ([free, taken, taken], Verdict::Wait { holds_back: 2, retry_at: Some(START) }),
        ([holds(3), holds(9), holds(3)], Verdict::Renew { fence: 9 }),
        ([holds(3), free, free], Verdict::Grant),
        ([taken, free, holds(3)], Verdict::Refuse),
        ([holds(3), holds(3), Holds { fence: 3, becomes_exclusive: true }], Verdict::Grant),
        ([free, free, HoldsOtherMode], Verdict::Refuse),
    ] {
        assert_eq!(judge(&standings), verdict, "{standings:?}");
    }
}

#[test]
fn only_a_resend_skips_the_line() {
    let mut lock = Replicated::<Lock>::default();
    lock.lock("a", ANY, 100, START);
    let behind_others = |token| lock.state.standing(&claim(token, ANY, START), || false, START);
    assert_eq!(behind_others("a"), Standing::Holds { fence: 1, becomes_exclusive: false });
    assert_eq!(behind_others("b"), Standing::Taken { retry_at: None });
}

#[test]
fn a_clock_that_steps_back_revives_no_replaced_holder() {
    let mut lock = Replicated::<Lock>::default();
    lock.lock("a", 2, 100, START);
    lock.lock("b", 2, 9000, START);
    assert!(lock.lock("c", 2, 100, START + Span(100)).is_some());
    assert_eq!(lock.state.deadline(b"a", START), None);
}

#[test]
fn a_crowd_that_lapses_together_is_forgotten_at_once_and_freed_in_steps() {
    let (mut lock, later) = (Replicated::<Lock>::default(), START + Span(100));
    (0..1000).for_each(|n| _ = lock.lock(&n.to_string(), ANY, 100, START));
    assert!(lock.lock("writer", 1, 100, later).is_some());
    assert_eq!((lock.state.holders.len(), saved(&lock.state).len()), (1001 - FREED_AT_ONCE, 1));
    assert!((0..1000).all(|n| lock.state.deadline(n.to_string().as_bytes(), START).is_none()));
    assert!(lock.release("writer", later));
    assert_eq!(lock.state.holders.len(), 0, "the forgotten keep no key");
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Lock { tolerates: u64 },
    Extend,
    Release,
}

/// How far the clock moves first, the token, the `ttl` and the call.
type Step = (u64, u64, u64, Action);

fn steps(tokens: u64, tolerances: &'static [u64], pace: u64, len: usize) -> impl Strategy<Value = Vec<Step>> {
    let lock = prop::sample::select(tolerances).prop_map(|tolerates| Action::Lock { tolerates });
    let action = prop_oneof![4 => lock, 1 => Just(Action::Extend), 1 => Just(Action::Release)];
    prop::collection::vec((0..pace, 0..tokens, 1..3 * tokens, action), 1..len)
}

/// What a caller has been told: until when it holds the lock, beside how many, and its fence.
struct Promise {
    token: u64,
    until: Time,
    tolerates: u64,
    fence: u64,
}

/// The model is the list of promises made. A grant is right exactly if it would break none of them.
fn keep_promises(steps: &[Step]) -> Replicated<Lock> {
    let (mut lock, mut now, mut promises, mut highest) =
        (Replicated::<Lock>::default(), START, Vec::<Promise>::new(), 0);
    for (index, &(pause, token, ttl, action)) in steps.iter().enumerate() {
        now += Span(pause);
        lock.tick(now);
        promises.retain(|promise| now < promise.until);
        let (text, until) = (token.to_string(), now + Span(ttl));
        let own = promises.iter().position(|promise| promise.token == token).map(|at| promises.remove(at));
        match action {
            Action::Release => assert_eq!(lock.release(&text, now), own.is_some()),
            Action::Extend => {
                assert_eq!(lock.commit_any(lock.state.extend(text.as_bytes(), now, until)), own.is_some());
                promises.extend(own.map(|own| Promise { until, ..own }));
            }
            Action::Lock { tolerates } => {
                let tolerances = promises.iter().map(|promise| promise.tolerates).chain([tolerates]);
                let granted = lock.lock(&text, tolerates, ttl, now);
                assert_eq!(granted.is_some(), tolerances.min().unwrap() > promises.len() as u64);
                let Some(fence) = granted else {
                    promises.extend(own);
                    continue;
                };
                match own.as_ref().filter(|own| tolerates > 1 || own.tolerates == 1) {
                    Some(own) => assert_eq!(fence, own.fence),
                    None => assert!(fence > std::mem::replace(&mut highest, fence)),
                }
                promises.push(Promise {
                    token,
                    until: own.map_or(until, |own| own.until.max(until)),
                    tolerates,
                    fence,
                });
            }
        }
        let promised = promises.iter().find(|promise| promise.token == token).map(|promise| promise.until);
        assert_eq!(lock.state.deadline(text.as_bytes(), now), promised);
        if let Some(last) = promises.iter().map(|promise| promise.until).max() {
            assert_eq!(lock.state.expiry(), Expiry::At(last));
        }
        if index % 97 == 0 {
            lock.check_and_reload();
        }
    }
    lock
}

fn few_callers() -> impl Strategy<Value = Vec<Step>> {
    steps(6, &[1, 2, 3, ANY], 3, 200)
}

proptest! {
    #![proptest_config(seeded(300))]
    #[test]
    fn a_lock_is_granted_exactly_when_that_breaks_no_promise(steps in few_callers()) {
        keep_promises(&steps);
    }
}

proptest! {
    #![proptest_config(seeded(12))]
    #[test]
    fn so_is_a_lock_with_a_crowd(steps in steps(900, &[300, ANY], 3, 1500)) {
        keep_promises(&steps);
    }

    /// A replica that has loaded a snapshot has none of the forgotten holders that its primary has yet to free.
    #[test]
    fn forgotten_holders_never_show_however_the_clock_jumps(steps in steps(900, &[600, ANY], 300, 3000)) {
        let (mut lock, mut now) = (Lock::default(), START);
        let mut model: Vec<(Lease, u64)> = Vec::new();
        for (index, (jump, token, ttl, action)) in steps.into_iter().enumerate() {
            let is_jumping = index % 500 >= 490;
            if is_jumping {
                now = now + Span(jump) - Span(100);
            }
            let (lease, token) = (Lease { until: now + Span(1 + ttl % 200), token: TokenId(token) }, TokenId(token));
            if let Action::Extend = action {
                model.iter_mut().filter(|(held, _)| held.token == token).for_each(|holder| holder.0 = lease);
            } else {
                model.retain(|(held, _)| held.token != token && held.is_live(now));
            }
            let effect = match action {
                Action::Release => Effect::Release { now, token },
                Action::Extend => Effect::Extend(lease),
                Action::Lock { tolerates } => {
                    model.push((lease, tolerates));
                    Effect::Grant { now, lease, fence: 1, tolerates, owner: Cow::default() }
                }
            };
            lock.apply(&effect).unwrap();
            if is_jumping {
                model.sort();
                let held: Vec<_> = lock.holders.live(Time::ZERO).map(|holder| (holder.lease, holder.tolerates)).collect();
                prop_assert_eq!(&held, &model);
                prop_assert_eq!(lock.holders.count_live(Time::ZERO), model.len() as u64);
                prop_assert_eq!(lock.holders.last_deadline(), model.last().map(|(lease, _)| lease.until));
                prop_assert_eq!(lock.holders.all_tolerate(601, Time::ZERO), model.iter().all(|holder| holder.1 > 600));
            }
        }
    }
}

#[test]
fn the_decoder_survives_fuzzing() {
    let mut runner = TestRunner::deterministic();
    let locks = (0..4).map(|_| keep_promises(&few_callers().new_tree(&mut runner).unwrap().current()));
    let corpus: Vec<_> = locks.flat_map(|lock| [saved(&lock.state), lock.log].concat()).collect();
    fuzz::<Lock>(&corpus, |lock, now| _ = lock.standing(&claim("1", 3, now), || true, now));
}
