use rand::{RngExt, rngs::StdRng};

use super::decide::Verdict;
use super::*;
use crate::patterns::testing::{Replicated, fuzz, pick, saved, seeds};
use crate::patterns::untyped::START;
use crate::patterns::untyped::{DAY, HOUR, SECOND};

const ALGOS: [Algo; 4] = [Algo::Sliding, Algo::Fixed, Algo::Approx, Algo::Gcra];

type Key = Replicated<RateLimit>;

fn request(algo: Algo, cost: u64) -> Request {
    Request { algo, burst: None, cost, penalty: None, peek: false }
}

fn judge(
    state: &RateLimit,
    request: Request,
    limits: &[(u64, Millis)],
    now: Micros,
) -> Result<(Verdict, Option<Effect>), TooManyCounts> {
    let limits = limits.iter().map(|&(limit, window)| Limit { limit, window });
    let judgement = request.judge(limits.clone().map(|limit| (state, limit)), now);
    Ok((judgement.verdict, judgement.effect(state, limits.enumerate())?))
}

impl Key {
    fn call_at(&mut self, request: Request, limits: &[(u64, Millis)], now: Micros) -> Verdict {
        self.tick(Time(millis(now)));
        let (verdict, effect) = judge(&self.state, request, limits, now).unwrap();
        assert!(effect.is_none() || (!request.peek && (verdict.allowed || request.penalty.is_some())));
        self.commit_any(effect);
        verdict
    }

    fn call(&mut self, request: Request, limits: &[(u64, Millis)], now: Millis) -> Verdict {
        self.call_at(request, limits, micros(now))
    }

    fn refund(&mut self, units: u64, now: Millis) -> u64 {
        let Some((given, effect)) = self.state.refund(units, micros(now)) else { return 0 };
        self.commit(&effect);
        given
    }
}

#[test]
fn a_key_fits_its_size_class() {
    assert!(size_of::<RateLimit>() <= 160, "{}", size_of::<RateLimit>());
}

#[test]
fn refusals_cost_nothing() {
    let mut key = Key::default();
    let passed = (0..40)
        .filter(|second| key.call(request(Algo::Sliding, 1), &[(2, 4 * SECOND)], START + second * SECOND).allowed);
    assert_eq!(passed.count(), 20);
    assert_eq!(key.log.len(), 20);
}

#[test]
fn a_cost_that_does_not_fit_leaves_room_for_one_that_does() {
    for algo in ALGOS {
        let mut key = Key::default();
        let mut call = |cost| key.call(request(algo, cost), &[(10, MINUTE)], START);
        assert!(call(8).allowed);
        assert!(matches!(call(5), Verdict { allowed: false, remaining: 2, retry_after: Some(1..), .. }));
        assert!(matches!(call(2), Verdict { allowed: true, remaining: 0, retry_after: Some(0), .. }));
        assert!(matches!(call(11), Verdict { allowed: false, retry_after: None, .. }));
    }
}

#[test]
fn a_refusal_by_one_limit_charges_none() {
    let (short, long) = ((10, MINUTE), (30, 30 * MINUTE));
    for algo in ALGOS {
        for (limits, index) in [([short, long], 0), ([long, short], 1)] {
            let mut key = Key::default();
            let verdicts: Vec<_> = (0..31).map(|_| key.call(request(algo, 1), &limits, START)).collect();
            assert_eq!(verdicts.iter().filter(|verdict| verdict.allowed).count(), 10);
            assert!(verdicts.iter().all(|verdict| verdict.index == index));
            assert_eq!(key.call(Request { peek: true, ..request(algo, 1) }, &[long], START).remaining, 20);
        }
    }
}

#[test]
fn gcra_neither_gains_nor_loses_at_rates_that_divide_no_clock_tick() {
    for (limit, burst) in [(6000, 6000), (6000, 2), (7, 3), (999_983, 100)] {
        let (mut state, mut admitted) = (RateLimit::default(), 0);
        let request = Request { burst: Some(burst), ..request(Algo::Gcra, 1) };
        let (step, span) = (20, 200_000 * if limit < 10_000 { 10 } else { 1 });
        for elapsed in (0..=span).step_by(step) {
            while let (_, Some(effect)) = judge(&state, request, &[(limit, SECOND)], micros(START) + elapsed).unwrap() {
                state.apply(&effect).unwrap();
                admitted += 1;
            }
            assert_eq!(admitted, burst + limit * elapsed / 1_000_000, "{limit} a second after {elapsed} us");
        }
    }
}

#[test]
fn a_clock_that_steps_back_grants_nothing_extra() {
    for algo in ALGOS {
        let mut key = Key::default();
        let mut call = |now| key.call(request(algo, 1), &[(5, 5 * SECOND)], now);
        assert!((0..5).all(|_| call(START).allowed));
        let retry = call(START).retry_after.unwrap();
        assert_eq!(call(START - 10 * SECOND).retry_after, Some(retry + 10 * SECOND));
        assert!((0..=10).rev().all(|seconds| !call(START - seconds * SECOND).allowed));
    }
}

#[test]
fn worst_case_bursts_are_as_documented() {
    let most_in_one_window = |algo| {
        let (mut key, mut times) = (Key::default(), Vec::new());
        for now in START + 999..START + 3000 {
            while key.call(request(algo, 1), &[(100, SECOND)], now).allowed {
                times.push(now);
            }
        }
        times.iter().map(|&from| times.iter().filter(|&&at| (from..from + SECOND).contains(&at)).count()).max().unwrap()
    };
    assert_eq!(ALGOS.map(most_in_one_window), [100, 200, 199, 199]);
}

#[test]
fn a_penalty_shuts_the_key_once_and_for_everyone() {
    let mut key = Key::default();
    let (plain, limit) = (request(Algo::Sliding, 1), [(1, SECOND)]);
    let strict = Request { penalty: Some(MINUTE), ..plain };
    assert!(key.call(strict, &limit, START).allowed);
    assert_eq!(key.call(Request { peek: true, ..strict }, &limit, START).retry_after, Some(SECOND));
    assert_eq!(key.call(Request { cost: 2, ..strict }, &limit, START).retry_after, None);
    assert_eq!(key.log.len(), 1);

    assert_eq!(key.call(strict, &limit, START).retry_after, Some(MINUTE));
    assert_eq!(key.call(strict, &limit, START + 500).retry_after, Some(MINUTE - 500));
    let other = key.call(request(Algo::Gcra, 1), &[(100, HOUR)], START + 2000);
    assert!(matches!(
        other,
        Verdict { allowed: false, remaining: 0, retry_after: Some(58_000), reset_after: 58_000, .. }
    ));
    assert_eq!(key.log.len(), 2);
    assert!(key.call(plain, &limit, START + MINUTE).allowed);
}

#[test]
fn a_key_has_room_for_eight_live_counts() {
    let mut key = Key::default();
    (1..=8).for_each(|window| _ = key.call(request(Algo::Sliding, 1), &[(5, window * SECOND)], START));
    let ninth = |now| judge(&key.state, request(Algo::Fixed, 1), &[(5, SECOND)], micros(now)).err();
    assert_eq!((ninth(START), ninth(START + SECOND)), (Some(TooManyCounts), None));
}

#[test]
fn a_changed_limit_applies_to_what_is_spent() {
    for algo in ALGOS {
        let mut key = Key::default();
        key.call(request(algo, 6), &[(10, MINUTE)], START);
        assert!(!key.call(request(algo, 1), &[(5, MINUTE)], START).allowed);
        assert_eq!(key.call(request(algo, 1), &[(20, MINUTE)], START).remaining, 13);
    }
}

#[test]
fn a_refund_never_gives_more_than_was_spent() {
    for algo in ALGOS {
        let mut key = Key::default();
        key.call(request(algo, 7), &[(10, MINUTE)], START);
        assert_eq!([key.refund(3, START), key.refund(100, START), key.refund(1, START)], [3, 4, 0]);
        assert_eq!(key.state.expiry(), Expiry::Empty);
    }
}

/// Every admission, kept for ever.
struct Model {
    algo: Algo,
    window: Millis,
    spent: Vec<(Millis, u64)>,
}

impl Model {
    fn sum(&self, from: Millis, to: Millis) -> u64 {
        self.spent.iter().filter(|(at, _)| (from..to).contains(at)).map(|(_, units)| units).sum()
    }

    fn oldest_counted(&self, now: Millis) -> Millis {
        match self.algo {
            Algo::Sliding => now + 1 - self.window,
            Algo::Fixed => now - now % self.window,
            _ => now - now % self.window - self.window,
        }
    }

    fn used(&self, limit: u64, now: Millis) -> u64 {
        let (window, start) = (self.window, now - now % self.window);
        match self.algo {
            Algo::Approx => {
                self.sum(start, now + 1) + (self.sum(start - window, start) * (start + window - now)).div_ceil(window)
            }
            Algo::Gcra => {
                let events = self.spent.iter().copied().chain([(now, 0)]);
                let drain = |(debt, before): (u64, Millis), (at, units)| {
                    (debt.saturating_sub((at - before) * limit) + units * window, at)
                };
                events.fold((0, 0), drain).0.div_ceil(window)
            }
            _ => self.sum(self.oldest_counted(now), now + 1),
        }
    }

    fn refund(&mut self, units: u64, now: Millis) -> u64 {
        let (from, mut left) = (self.oldest_counted(now), units);
        for (_, spent) in self.spent.iter_mut().filter(|(at, _)| *at >= from) {
            let taken = left.min(*spent);
            (*spent, left) = (*spent - taken, left - taken);
        }
        units - left
    }
}

#[test]
fn every_algorithm_agrees_with_a_naive_model() {
    for (seed, mut rng) in seeds(96) {
        let algo = ALGOS[seed as usize % 4];
        let (limit, window) = (pick(&mut rng, &[1, 7, 50, 2000]), pick(&mut rng, &[1, 13, 1000, 20_000]));
        let (mut key, mut model, mut now) = (Key::default(), Model { algo, window, spent: Vec::new() }, START);
        for step in 0..if limit == 2000 { 2500 } else { 300 } {
            let longest = if rng.random_bool(0.002) { 2 * window } else { window * 3 / limit + 1 };
            now += rng.random_range(0..=longest);
            if algo != Algo::Gcra && rng.random_bool(0.02) {
                let units = rng.random_range(1..=limit / 8 + 2);
                assert_eq!(key.refund(units, now), model.refund(units, now), "seed {seed}");
            }
            let cost = if rng.random_bool(0.02) { rng.random_range(1..=limit) } else { pick(&mut rng, &[1, 1, 1, 2]) };
            let used = model.used(limit, now);
            let verdict = key.call(request(algo, cost), &[(limit, window)], now);
            assert_eq!(verdict.allowed, used + cost <= limit, "seed {seed}");
            if verdict.allowed {
                model.spent.push((now, cost));
            }
            assert_eq!(verdict.remaining, limit - model.used(limit, now), "seed {seed}");
            let whole = now + verdict.reset_after;
            assert!(model.used(limit, whole) == 0 && (whole == now || model.used(limit, whole - 1) > 0), "seed {seed}");
            if step % 293 == 0 {
                key.check_and_reload();
            }
        }
    }
}

/// Traffic with every option, on numbers from `sizes`. Checks each advertised retry time.
fn mixed_traffic(seed: u64, rng: &mut StdRng, sizes: &[u64], windows: &[Millis]) -> Key {
    let (mut key, mut now) = (Key::default(), micros(START));
    let algos = [pick(rng, &ALGOS), pick(rng, &ALGOS)];
    for step in 0..150 {
        let first = rng.random_range(0..windows.len());
        let limits: Vec<_> =
            windows[first..].iter().take(rng.random_range(1..=2)).map(|&window| (pick(rng, sizes), window)).collect();
        let algo = pick(rng, &algos);
        let request = Request {
            algo,
            burst: Some(pick(rng, sizes).max(1)).filter(|_| algo == Algo::Gcra && limits.len() == 1 && rng.random()),
            cost: pick(rng, sizes).max(1).min(pick(rng, sizes).max(1)),
            penalty: rng.random_bool(0.1).then(|| pick(rng, windows)),
            peek: rng.random_bool(0.1),
        };
        now = now + rng.random_range(0..3000) - if rng.random_bool(0.03) { 20_000 } else { 0 };
        if rng.random_bool(0.05) {
            key.refund(pick(rng, sizes).max(1), millis(now));
        }
        key.tick(Time(millis(now)));
        let before = saved(&key.state);
        let verdict = key.call_at(request, &limits, now);
        assert!(verdict.remaining.max(verdict.reset_after).max(verdict.retry_after.unwrap_or(0)) <= MAX_INTEGER);
        if !verdict.allowed && request.penalty.is_none() {
            assert_eq!(saved(&key.state), before, "seed {seed}");
        }
        let passes = |wait| judge(&key.state, request, &limits, now + micros(wait)).unwrap().0.allowed;
        match verdict.retry_after {
            Some(0) => assert!(verdict.allowed, "seed {seed}"),
            Some(MAX_INTEGER) => {}
            Some(wait) => assert!(!passes(wait - 1) && passes(wait), "seed {seed}, step {step}: {verdict:?}"),
            None => assert!(!passes(100 * MAX_SPAN), "seed {seed}"),
        }
        if step % 37 == 0 {
            key.check_and_reload();
        }
    }
    key
}

#[test]
fn the_advertised_retry_time_is_exact() {
    seeds(200)
        .for_each(|(seed, mut rng)| _ = mixed_traffic(seed, &mut rng, &[0, 1, 1, 2, 3, 5, 5, 9], &[1, 7, 50, 333]));
}

#[test]
fn no_extreme_overflows() {
    let sizes = [0, 1, 2, MAX_INTEGER / 2, MAX_INTEGER - 1, MAX_INTEGER];
    seeds(200).for_each(|(seed, mut rng)| _ = mixed_traffic(seed, &mut rng, &sizes, &[1, 2, DAY, MAX_SPAN]));
}

#[test]
fn running_totals_may_wrap() {
    let mut key = Key::default();
    for now in START..START + 10_000 {
        let verdict = key.call(request(Algo::Sliding, MAX_INTEGER / 3), &[(MAX_INTEGER, 3)], now);
        assert!(verdict.allowed && (now < START + 2 || verdict.remaining == MAX_INTEGER % 3));
    }
    key.check_and_reload();
}

#[test]
fn a_window_needs_under_four_bytes_a_request_at_any_pace() {
    for gap in [1, 60, 3600, 86_400] {
        let mut key = Key::default();
        for request_number in 0..3000 {
            assert!(key.call(request(Algo::Sliding, 1), &[(1000, 1000 * gap)], START + request_number * gap).allowed);
            let bytes = size_of::<RateLimit>() + key.state.heap_bytes();
            assert!(request_number != 999 || bytes < 3800, "{bytes} bytes at a gap of {gap}");
            assert!(bytes < 4700, "{bytes} bytes at a gap of {gap}");
        }
    }
}

#[test]
fn the_decoder_survives_fuzzing() {
    let keys = seeds(16).map(|(seed, mut rng)| mixed_traffic(seed, &mut rng, &[1, 2, 9], &[7, 50, 333]));
    let corpus: Vec<_> = keys.flat_map(|key| [&saved(&key.state), &key.log[..key.log.len().min(8)]].concat()).collect();
    fuzz::<RateLimit>(&corpus, |state, Time(now)| {
        for (algo, window) in ALGOS.into_iter().flat_map(|algo| [(algo, 7), (algo, 50), (algo, 333)]) {
            let request = Request { penalty: Some(MAX_SPAN), ..request(algo, 1) };
            _ = judge(state, request, &[(MAX_INTEGER, window)], micros(now));
            _ = judge(state, request, &[(1, window)], micros(now));
        }
        state.refund(MAX_INTEGER, micros(now));
    });
}
