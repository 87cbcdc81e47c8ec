use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use super::Status::*;
use super::model::{Model, steps};
use super::world::{LEASE, World};
use super::*;
use crate::patterns::lease::Release;
use crate::patterns::state::{Expiry, State};
use crate::patterns::testing::{START, fuzz, saved};
use crate::patterns::time::{DAY, HOUR, MINUTE, SECOND, Span, Stamp};

const MS: Span = Span(1);
const PLAIN: Fill<'_> = Fill { value: b"v", ttl: MINUTE, stale: Span::ZERO, fallback: Span::ZERO, token: None };

/// These use the first key.
impl World {
    fn with(fill: Fill<'_>, tags: &[u8]) -> Self {
        let mut world = Self::default();
        assert_eq!(world.fill(0, &fill, tags, true), Outcome::Stored);
        world
    }

    fn status_after(&mut self, span: Span) -> Status {
        self.sleep(span);
        self.get(0, 0.99).0
    }

    fn token(&mut self) -> Vec<u8> {
        self.get(0, 0.0).2.unwrap()
    }

    fn finish(&mut self, token: &[u8], tags: &[u8]) -> Outcome {
        self.fill(0, &Fill { token: Some(token), ..PLAIN }, tags, true)
    }
}

#[test]
fn entries_and_tags_fit_their_size_classes() {
    assert_eq!((size_of::<Cache>(), size_of::<Tag>()), (48, 64));
}

#[test]
fn a_value_goes_from_fresh_to_stale_to_gone() {
    let mut world = World::with(Fill { ttl: Span(100), stale: Span(50), ..PLAIN }, &[]);
    let statuses = [99, 1, 49, 1, LEASE.0 - 50].map(|span| world.status_after(Span(span)));
    assert_eq!(statuses, [Hit, Refresh, Stale, Busy, Miss]);
}

#[test]
fn a_slow_loader_may_fill_for_a_minute_unless_another_was_faster() {
    for (late, rival_fills, outcome) in [
        (Span::ZERO, false, Outcome::Stored),
        (MINUTE - MS, false, Outcome::Stored),
        (MINUTE, false, Outcome::Void),
        (Span::ZERO, true, Outcome::Void),
    ] {
        let mut world = World::default();
        let slow = world.token();
        world.sleep(LEASE);
        let rival = world.token();
        if rival_fills {
            assert_eq!(world.finish(&rival, &[]), Outcome::Stored);
        }
        world.sleep(late);
        assert_eq!(world.finish(&slow, &[]), outcome);
    }
}

#[test]
fn early_refresh_follows_the_measured_load_time() {
    for (load_time, left, draw, status) in [
        (100, 100, 0.36, Refresh),
        (100, 100, 0.37, Hit),
        (100, 2000, 0.0, Refresh),
        (100, 2200, 0.0, Hit),
        (1000, 5001, 0.0, Hit),
        (4000, 8000, 0.0, Refresh),
    ] {
        let mut world = World::default();
        let token = world.token();
        world.sleep(Span(load_time));
        world.fill(0, &Fill { ttl: SECOND * 10, token: Some(&token), ..PLAIN }, &[], true);
        world.sleep(SECOND * 10 - Span(left));
        assert_eq!([world.get(0, draw).0, world.get(0, 0.99).0], [status, Hit], "{load_time} {left} {draw}");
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
fn a_clock_that_steps_back_undoes_no_invalidation() {
    let mut world = World::with(PLAIN, &[]);
    world.invalidate(0, SECOND);
    world.now = START - MINUTE;
    let (status, _, token) = world.get(0, 0.5);
    assert_eq!(status, Refresh);
    world.now = START - HOUR;
    world.invalidate_tag(0);
    assert!(matches!(world.finish(&token.unwrap(), &[0]), Outcome::Overtaken(_)));
}

#[test]
fn a_token_from_a_series_that_was_lost_is_older_than_every_invalidation() {
    let mut world = World { serial: (START + DAY).stamp(), ..World::default() };
    let token = world.token();
    world.serial = Stamp(0);
    world.invalidate_tag(0);
    assert_eq!(world.finish(&token, &[0]), Outcome::Overtaken(START.stamp()));
}

#[test]
fn a_release_pauses_loading_as_its_options_say() {
    let failed = Release::default();
    let (untried, after) =
        (Release { untried: true, ..failed }, |ms| Release { retry_after: Some(Span(ms)), ..failed });
    // How long the value is stale and a fallback, the release, its pause, and the status at its end and after.
    for (stale, fallback, how, pause, during, then) in [
        (5000, 0, failed, 1000, Stale, Refresh),
        (400, 0, failed, 400, Stale, Miss),
        (400, 5000, failed, 1000, Stale, Refresh),
        (0, 400, failed, 400, Stale, Miss),
        (0, 0, failed, 0, Failed, Miss),
        (5000, 0, untried, 0, Stale, Refresh),
        (0, 5000, untried, 0, Stale, Miss),
        (0, 5000, after(0), 0, Stale, Refresh),
        (5000, 0, after(20), 20, Stale, Refresh),
        (400, 0, after(90_000), 90_000, Failed, Miss),
        (0, 5000, Release { untried: true, ..after(20) }, 20, Stale, Miss),
    ] {
        let mut world = World::with(Fill { stale: Span(stale), fallback: Span(fallback), ..PLAIN }, &[0]);
        world.sleep(MINUTE);
        let token = world.token();
        assert!(world.release(0, &token, &how) && !world.release(0, &token, &how));
        if pause > 0 {
            assert_eq!(world.status_after(Span(pause - 1)), during, "{stale} {fallback} {how:?}");
        }
        assert_eq!(world.status_after(Span(pause.min(1))), then, "{stale} {fallback} {how:?}");
    }
}

#[test]
fn a_lease_that_ran_out_keeps_the_fallback_open_after_its_token_is_forgotten() {
    let mut world = World::with(Fill { fallback: DAY, ..PLAIN }, &[]);
    let statuses = [MINUTE, LEASE - MS, MS, MS, HOUR, MS].map(|span| world.status_after(span));
    assert_eq!(statuses, [Miss, Busy, Refresh, Stale, Refresh, Stale]);
}

#[test]
fn a_load_slower_than_a_tags_memory_needs_tags_that_are_older() {
    let slowly = |world: &mut World, span| {
        let token = world.token();
        world.extend(0, &token, HOUR);
        world.sleep(span);
        world.finish(&token, &[0, 1])
    };
    assert_eq!(slowly(&mut World::default(), MINUTE * 10 - MS), Outcome::Stored);
    let mut world = World::default();
    assert!(matches!(slowly(&mut world, MINUTE * 10), Outcome::Overtaken(_)));
    assert_eq!(slowly(&mut world, MINUTE * 15), Outcome::Stored);
}

#[test]
fn a_tag_is_rewritten_only_when_an_entry_would_outlive_it() {
    let mut world = World::with(PLAIN, &[0]);
    for _ in 0..600 {
        world.sleep(Span(100));
        world.fill(0, &PLAIN, &[0], true);
    }
    assert!(world.tags[0].log.len() <= 9);
    assert!(matches!(world.tags[0].state.expiry(), Expiry::At(at) if at >= world.now + MINUTE));
}

#[test]
fn calls_without_tags_fallbacks_or_pauses_keep_to_the_first_format() {
    let mut world = World::default();
    let token = world.token();
    world.extend(0, &token, MINUTE);
    world.release(0, &token, &Release::default());
    let token = world.token();
    world.finish(&token, &[]);
    world.invalidate(0, SECOND);
    world.token();
    let entry = &world.entries[0];
    assert_eq!([&entry.log[..], &saved(&entry.state)].concat().iter().map(|p| p[0]).collect::<Vec<_>>(), [1; 9]);
}

#[test]
fn the_decoders_survive_fuzzing() {
    let mut runner = TestRunner::deterministic();
    let worlds: Vec<_> = (0..20).map(|_| Model::run(&steps().new_tree(&mut runner).unwrap().current()).world).collect();
    let entries: Vec<_> = worlds.iter().flat_map(|world| world.entries[0].log.clone()).collect();
    let tags: Vec<_> = worlds.iter().flat_map(|world| world.tags[0].log.clone()).collect();
    let at = |now| Occasion { now, serial: now.stamp(), random: 1, has_room: true };
    fuzz::<Cache>(&entries, |cache, now| {
        let reading = cache.read(now, |link| link.generation % 2 == 0);
        _ = (reading.get(|| true, || Some(0.5)), reading.peek(), reading.invalidate(SECOND));
        cache.fill(&PLAIN, &[], &at(now));
    });
    fuzz::<Tag>(&tags, |tag, now| {
        _ = (tag.invalidate(now, now.stamp(), 1), tag.overtook(now.stamp(), HOUR), tag.guards_loads(now));
        Cache::default().fill(&PLAIN, &[(b"t", tag)], &at(now));
    });
}
