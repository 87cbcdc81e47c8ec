use rand::{RngExt, rngs::StdRng};

use super::*;
use crate::patterns::testing::{Replicated, fuzz, pick, seeds};
use crate::patterns::untyped::START;
use crate::patterns::untyped::{MINUTE, Millis, SECOND};

const LEASE: Millis = 10 * SECOND;

impl Replicated<Cache> {
    fn get(&mut self, token: &str, now: Millis, draw: f64) -> Status {
        let now = Time(now);
        self.tick(now);
        let status = self.state.get(|| true, now, || Some(draw));
        if matches!(status, Status::Miss | Status::Refresh) {
            self.commit(&Cache::grant(Lease { until: now + Span(LEASE), token: TokenId::of(token.as_bytes()) }, now));
        }
        status
    }

    fn set(&mut self, value: &str, ttl: Millis, stale: Millis, token: Option<&str>, now: Millis) -> bool {
        let now = Time(now);
        self.tick(now);
        let fill = Fill {
            value: value.as_bytes(),
            ttl: Span(ttl),
            stale: Span(stale),
            token: token.map(|token| TokenId::of(token.as_bytes())),
        };
        self.commit_any(self.state.fill(&fill, now))
    }
}

#[test]
fn an_entry_fits_its_size_class() {
    assert_eq!(size_of::<Cache>(), 48);
}

#[test]
fn a_value_goes_from_fresh_to_stale_to_gone() {
    let mut cache = Replicated::<Cache>::default();
    cache.set("v", 100, 50, None, START);
    let statuses = [(99, "a"), (100, "b"), (149, "c"), (150, "d"), (100 + LEASE, "e")]
        .map(|(age, token)| cache.get(token, START + age, 0.0));
    assert_eq!(statuses, [Status::Hit, Status::Refresh, Status::Stale, Status::Busy, Status::Miss]);
}

#[test]
fn a_slow_loader_may_fill_for_a_minute_unless_another_was_faster() {
    for (late, rival_fills, is_stored) in
        [(0, false, true), (MINUTE - 1, false, true), (MINUTE, false, false), (0, true, false)]
    {
        let mut cache = Replicated::<Cache>::default();
        cache.get("slow", START, 0.0);
        assert_eq!(cache.get("rival", START + LEASE, 0.0), Status::Miss);
        if rival_fills {
            assert!(cache.set("rival's", MINUTE, 0, Some("rival"), START + LEASE));
        }
        assert_eq!(cache.set("slow's", MINUTE, 0, Some("slow"), START + LEASE + late), is_stored);
    }
}

#[test]
fn early_refresh_follows_the_measured_load_time() {
    for (load_time, left, draw, status) in [
        (100, 100, 0.36, Status::Refresh),
        (100, 100, 0.37, Status::Hit),
        (100, 2000, 0.0, Status::Refresh),
        (100, 2200, 0.0, Status::Hit),
        (1000, 5001, 0.0, Status::Hit),
        (4000, 8000, 0.0, Status::Refresh),
    ] {
        let mut cache = Replicated::<Cache>::default();
        cache.get("a", START - load_time, 0.0);
        cache.set("v", 10 * SECOND, 0, Some("a"), START);
        assert_eq!(cache.get("b", START + 10 * SECOND - left, draw), status, "{load_time} {left} {draw}");
        assert_eq!(cache.get("c", START + 10 * SECOND - left, 0.99), Status::Hit);
    }
}

#[test]
fn jitter_only_shortens() {
    for (ttl, percent, draw, result) in
        [(1000, 10, 0.0, 1000), (1000, 10, 0.9999, 901), (1000, 0, 0.9, 1000), (1, 100, 0.9999, 1)]
    {
        assert_eq!(jittered(Span(ttl), percent, draw), Span(result));
    }
}

#[test]
fn an_invalidated_value_stays_stale_when_the_clock_steps_back() {
    let mut cache = Replicated::<Cache>::default();
    cache.set("v", MINUTE, 0, None, START);
    cache.commit_any(cache.state.invalidate(Span(SECOND), Time(START)));
    assert_eq!(cache.get("a", START - 10 * SECOND, 0.5), Status::Refresh);
}

/// A value is the version that its loader read from the source, which each invalidation raises.
fn interleave(seed: u64, rng: &mut StdRng) -> Replicated<Cache> {
    let (mut cache, mut now, mut version) = (Replicated::<Cache>::default(), START, 0);
    // For each old version, when serving it must end.
    let mut served_until: Vec<Millis> = Vec::new();
    let (mut loaders, mut loading_until) = (Vec::<(String, usize)>::new(), 0);
    for step in 0..600 {
        now += pick(rng, &[0, 0, 1, 300, 3000, 30_000]);
        match rng.random_range(0..10) {
            0..5 => {
                let status = cache.get(&step.to_string(), now, rng.random());
                if let Some(value) = cache.state.value(Time(now)) {
                    let loaded: usize = str::from_utf8(value).unwrap().parse().unwrap();
                    assert!(loaded == version || (status != Status::Hit && now < served_until[loaded]), "seed {seed}");
                }
                assert_eq!(matches!(status, Status::Miss | Status::Busy), cache.state.value(Time(now)).is_none());
                if matches!(status, Status::Miss | Status::Refresh) {
                    assert!(now >= loading_until, "seed {seed}: two loaders");
                    loaders.push((step.to_string(), version));
                    loading_until = now + LEASE;
                } else if status != Status::Hit {
                    assert!(now < loading_until, "seed {seed}: no loader");
                }
            }
            5..8 if !loaders.is_empty() => {
                let (token, loaded) = loaders.remove(rng.random_range(loaders.len().saturating_sub(3)..loaders.len()));
                let is_over = match rng.random_bool(0.8) {
                    true => cache.set(
                        &loaded.to_string(),
                        pick(rng, &[1, 5000, 60_000]),
                        pick(rng, &[0, 20_000]),
                        Some(&token),
                        now,
                    ),
                    false => cache.commit_any(cache.state.release(token.as_bytes(), &Release::default(), Time(now))),
                };
                loading_until = if is_over { 0 } else { loading_until };
            }
            8 => {
                let stale = pick(rng, &[0, 2000, 50_000]);
                cache.commit_any(cache.state.invalidate(Span(stale), Time(now)));
                served_until.push(Millis::MAX);
                served_until.iter_mut().for_each(|until| *until = (now + stale).min(*until));
                (version, loading_until) = (version + 1, 0);
            }
            _ => cache.check_and_reload(),
        }
        assert_ne!(cache.state.expiry(), Expiry::Never);
    }
    cache
}

#[test]
fn a_value_loaded_before_an_invalidation_is_not_served_after_it() {
    seeds(200).for_each(|(seed, mut rng)| _ = interleave(seed, &mut rng));
}

#[test]
fn the_decoder_survives_fuzzing() {
    let corpus: Vec<_> = seeds(1).flat_map(|(seed, mut rng)| interleave(seed, &mut rng).log).collect();
    fuzz::<Cache>(&corpus, |cache, now| {
        cache.get(|| true, now, || Some(0.5));
        cache.invalidate(Span(5), now);
        cache.fill(&Fill { value: b"", ttl: Span(1), stale: Span::ZERO, token: None }, now);
    });
}
