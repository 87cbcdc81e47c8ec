use rand::{RngExt, rngs::StdRng};

use super::holders::FREED_AT_ONCE;
use super::*;
use crate::patterns::testing::{START, Stored, fuzz, pick, saved, seeds};

impl Stored<Lock> {
    fn lock(&mut self, token: &str, tolerates: u64, ttl: Millis, now: Millis) -> Decision {
        let lease = Lease { until: now + ttl, token: TokenId::of(token.as_bytes()) };
        let decision = self.state.acquire(lease.token, tolerates, true, now);
        match decision {
            Decision::Grant => {
                self.commit(&Effect::Grant { now, lease, fence: now, tolerates, owner: Bytes::new(b"me") })
            }
            Decision::Renew { .. } => self.commit(&Effect::Extend(lease)),
            Decision::Held { .. } => {}
        }
        decision
    }
}

#[test]
fn one_rule_covers_mutex_semaphore_and_shared_locks() {
    const ANY: u64 = ANY_NUMBER;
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
        let mut lock = Stored::<Lock>::default();
        present.iter().enumerate().for_each(|(n, &tolerates)| _ = lock.lock(&n.to_string(), tolerates, 100, START));
        assert_eq!(lock.lock("new", request, 100, START) == Decision::Grant, is_granted, "{present:?} and {request}");
    }
}

#[test]
fn only_a_resend_skips_the_line() {
    let mut lock = Stored::<Lock>::default();
    lock.lock("a", ANY_NUMBER, 100, START);
    let behind_others = |token: &[u8]| lock.state.acquire(TokenId::of(token), ANY_NUMBER, false, START);
    assert_eq!(behind_others(b"a"), Decision::Renew { fence: START });
    assert_eq!(behind_others(b"b"), Decision::Held { retry_at: Some(START + 100) });
}

#[test]
fn a_clock_that_steps_back_revives_no_replaced_holder() {
    let mut lock = Stored::<Lock>::default();
    lock.lock("a", 2, 100, START);
    lock.lock("b", 2, 9000, START);
    assert_eq!(lock.lock("c", 2, 100, START + 100), Decision::Grant);
    assert!(lock.state.extend(b"a", START, START + 500).is_none());
}

#[test]
fn a_crowd_that_lapses_together_is_forgotten_at_once_and_freed_in_steps() {
    let mut lock = Stored::<Lock>::default();
    (0..1000).for_each(|n| _ = lock.lock(&n.to_string(), ANY_NUMBER, 100, START));
    assert_eq!(lock.lock("writer", 1, 100, START + 100), Decision::Grant);
    assert_eq!((lock.state.holders.len(), saved(&lock.state).len()), (1001 - FREED_AT_ONCE, 1));
    assert!((0..1000).all(|n| lock.state.extend(n.to_string().as_bytes(), START, START + 500).is_none()));
    assert!(lock.commit_any(lock.state.release(b"writer", START + 100)));
    assert_eq!(lock.state.holders.len(), 0, "the forgotten keep no key");
}

/// A replica that has loaded a snapshot has none of the forgotten holders that its primary has yet to free.
#[test]
fn forgotten_holders_never_show_however_the_clock_jumps() {
    for (seed, mut rng) in seeds(20) {
        let (mut lock, mut now) = (Lock::default(), START);
        // Token, deadline, tolerance.
        let mut model: Vec<(TokenId, Millis, u64)> = Vec::new();
        for step in 0..3000 {
            let is_jumping = step % 500 >= 490;
            if is_jumping {
                now = now + rng.random_range(0..300) - 100;
            }
            let lease = Lease { until: now + rng.random_range(1..200), token: TokenId(rng.random_range(0..900)) };
            let (token, tolerates) = (lease.token, pick(&mut rng, &[600, ANY_NUMBER]));
            let effect = match rng.random_range(0..8) {
                0 => Effect::Release { now, token },
                1 => Effect::Extend(lease),
                _ => Effect::Grant { now, lease, fence: 1, tolerates, owner: Bytes::new(b"") },
            };
            lock.apply(&effect).unwrap();
            if let Effect::Extend(_) = effect {
                model.iter_mut().filter(|holder| holder.0 == token).for_each(|holder| holder.1 = lease.until);
            } else {
                model.retain(|holder| holder.0 != token && holder.1 > now);
                model.extend(matches!(effect, Effect::Grant { .. }).then_some((token, lease.until, tolerates)));
            }
            if is_jumping {
                model.sort_by_key(|&(token, until, _)| (until, token));
                let held =
                    lock.holders.live(0).map(|holder| (holder.lease.token, holder.lease.until, holder.tolerates));
                assert_eq!(held.collect::<Vec<_>>(), model, "seed {seed}");
                assert_eq!(lock.holders.count_live(0), model.len() as u64, "seed {seed}");
                assert_eq!(lock.holders.last_deadline(), model.last().map(|holder| holder.1), "seed {seed}");
                assert_eq!(lock.holders.all_tolerate(601, 0), model.iter().all(|holder| holder.2 > 600), "seed {seed}");
            }
        }
    }
}

fn agree_with_a_list(seed: u64, rng: &mut StdRng) -> Stored<Lock> {
    let (mut lock, mut now) = (Stored::<Lock>::default(), START);
    // Token, deadline, tolerance, fence.
    let mut model: Vec<(String, Millis, u64, u64)> = Vec::new();
    let (tolerances, tokens): (&[u64], _) =
        if seed.is_multiple_of(4) { (&[ANY_NUMBER, 300], 900) } else { (&[1, 2, 3, 5, ANY_NUMBER], 9) };
    for step in 0..1500 {
        now += rng.random_range(0..3);
        lock.tick(now);
        model.retain(|holder| holder.1 > now);
        let (token, ttl) = (rng.random_range(0..tokens).to_string(), rng.random_range(1..tokens * 3));
        let held = model.iter().position(|holder| holder.0 == token);
        match rng.random_range(0..4) {
            0 => {
                assert_eq!(lock.commit_any(lock.state.release(token.as_bytes(), now)), held.is_some(), "seed {seed}");
                model.retain(|holder| holder.0 != token);
            }
            1 => {
                assert_eq!(
                    lock.commit_any(lock.state.extend(token.as_bytes(), now, now + ttl)),
                    held.is_some(),
                    "seed {seed}"
                );
                held.inspect(|&held| model[held].1 = now + ttl);
            }
            _ => {
                let (tolerates, count) = (pick(rng, tolerances), model.len() as u64 + 1);
                let expected = if let Some(held) = held {
                    model[held].1 = now + ttl;
                    Decision::Renew { fence: model[held].3 }
                } else if count <= tolerates && model.iter().all(|holder| count <= holder.2) {
                    model.push((token.clone(), now + ttl, tolerates, now));
                    Decision::Grant
                } else {
                    Decision::Held { retry_at: model.iter().map(|holder| holder.1).min() }
                };
                assert_eq!(lock.lock(&token, tolerates, ttl, now), expected, "seed {seed}");
            }
        }
        if let Some(last) = model.iter().map(|holder| holder.1).max() {
            assert_eq!(lock.state.expiry(), Expiry::At(last), "seed {seed}");
        }
        if step % 211 == 0 {
            lock.check_and_reload();
        }
    }
    lock
}

#[test]
fn locks_agree_with_a_naive_model() {
    seeds(40).for_each(|(seed, mut rng)| _ = agree_with_a_list(seed, &mut rng));
}

#[test]
fn the_decoder_survives_fuzzing() {
    let lock = seeds(2).map(|(seed, mut rng)| agree_with_a_list(seed, &mut rng)).last().unwrap();
    fuzz::<Lock>(&[saved(&lock.state), lock.log].concat(), |lock, now| {
        _ = lock.acquire(TokenId::of(b"1"), 3, true, now)
    });
}
