//! Random histories of reads, loads, failures and invalidations, checked against the cache's promises.
//!
//! A value is the number of the step at which its load began.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::world::{LEASE, World};
use super::{Fill, Outcome, Status};
use crate::patterns::lease::Release;
use crate::patterns::testing::seeded;
use crate::patterns::time::{MINUTE, SECOND, Span, Stamp, Time};

/// The tags that each key is stored with.
const TAGS: [&[u8]; 3] = [&[0, 1], &[1], &[]];

#[derive(Clone, Debug)]
pub enum Step {
    Get { key: usize, draw: f64 },
    Fill { load: Index, ttl: u64, stale: u64, fallback: u64, has_room: bool },
    Release { load: Index, untried: bool, retry_after: Option<u64> },
    Extend { load: Index },
    Invalidate { key: usize, stale: u64 },
    InvalidateTag(u8),
    Evict { key: usize },
    EvictTag(u8),
    Sleep(u64),
    Reload,
}

pub fn steps() -> impl Strategy<Value = Vec<Step>> {
    let (key, load, tag) = (|| 0..TAGS.len(), any::<Index>, || 0..2_u8);
    let (ttl, extra) = (select(&[1, 5000, 60_000, 3_600_000][..]), || select(&[0, 0, 2000, 50_000][..]));
    let step = prop_oneof![
        12 => (key(), 0.0..1.0).prop_map(|(key, draw)| Step::Get { key, draw }),
        6 => (load(), ttl, extra(), extra(), prop::bool::weighted(0.9))
            .prop_map(|(load, ttl, stale, fallback, has_room)| Step::Fill { load, ttl, stale, fallback, has_room }),
        2 => (load(), prop::bool::weighted(0.3), prop::option::weighted(0.3, extra()))
            .prop_map(|(load, untried, retry_after)| Step::Release { load, untried, retry_after }),
        1 => load().prop_map(|load| Step::Extend { load }),
        1 => (key(), extra()).prop_map(|(key, stale)| Step::Invalidate { key, stale }),
        3 => tag().prop_map(Step::InvalidateTag),
        1 => prop_oneof![key().prop_map(|key| Step::Evict { key }), tag().prop_map(Step::EvictTag)],
        5 => select(&[1, 300, 999, 3000, 10_000, 30_000, 600_000][..]).prop_map(Step::Sleep),
        1 => Just(Step::Reload),
    ];
    prop::collection::vec(step, 0..200)
}

/// A caller who got a token, and has neither stored nor released.
struct Loader {
    key: usize,
    token: Vec<u8>,
    step: usize,
    since: Time,
    until: Time,
}

/// The last value that was stored.
#[derive(Clone, Copy)]
struct Stored {
    step: usize,
    fresh_until: Time,
    usable_until: Time,
    fallback_until: Time,
}

/// What the callers of one key have seen and done.
#[derive(Default)]
struct Record {
    /// The step of each invalidation, and until when it lets older values be served.
    invalidations: Vec<(usize, Time)>,
    /// The latest step that may have cost the key its value or its tokens.
    disturbed: usize,
    stored: Option<Stored>,
    /// The step at which the newest load began and the end of its lease, until the load is over.
    lease: Option<(usize, Time)>,
    has_failed: bool,
    paused_until: Time,
    /// The step and the serial of each caller who was told `busy`, as if all were still waiting.
    waiters: Vec<(usize, Stamp)>,
}

#[derive(Default)]
pub struct Model {
    pub world: World,
    records: [Record; 3],
    loaders: Vec<Loader>,
    step: usize,
}

impl Record {
    /// The invalidations that came after a load began and before a read did.
    fn between(&self, load: usize, read: usize) -> impl Iterator<Item = Time> {
        self.invalidations.iter().filter(move |(step, _)| (load..read).contains(step)).map(|&(_, until)| until)
    }
}

impl Model {
    pub fn run(steps: &[Step]) -> Self {
        let mut model = Self::default();
        for step in steps {
            model.step += 1;
            let now = model.world.now;
            model.records.iter_mut().for_each(|record| record.has_failed |= record.lease.is_some_and(|l| l.1 <= now));
            model.take(step);
        }
        model.world.reload();
        model
    }

    fn take(&mut self, step: &Step) {
        let now = self.world.now;
        match *step {
            Step::Get { key, draw } => self.get(key, draw),
            Step::Fill { load, ttl, stale, fallback, has_room } => {
                let fill = Fill { ttl: Span(ttl), stale: Span(stale), fallback: Span(fallback), ..Fill::default() };
                self.pick(load).inspect(|loader| self.fill(loader, fill, has_room));
            }
            Step::Release { load, untried, retry_after } => {
                let how = Release { untried, retry_after: retry_after.map(Span), ..Release::default() };
                self.pick(load).inspect(|loader| self.release(loader, &how));
            }
            Step::Extend { load } => {
                let Some(mut loader) = self.pick(load) else { return };
                if self.world.extend(loader.key, &loader.token, MINUTE * 15) {
                    loader.until = now + MINUTE * 15;
                    self.records[loader.key].lease = Some((loader.step, loader.until));
                }
                self.loaders.push(loader);
            }
            Step::Invalidate { key, stale } => {
                self.world.invalidate(key, Span(stale));
                self.records[key].invalidations.push((self.step, now + Span(stale)));
                self.disturb(key).lease = None;
            }
            Step::InvalidateTag(tag) => {
                self.world.invalidate_tag(tag);
                for key in (0..TAGS.len()).filter(|&key| TAGS[key].contains(&tag)) {
                    let step = self.step;
                    self.disturb(key).invalidations.push((step, Time::ZERO));
                }
            }
            Step::Evict { key } => {
                self.world.entries[key].delete();
                self.disturb(key).lease = None;
            }
            Step::EvictTag(tag) if !self.world.tags[usize::from(tag)].state.guards_loads(now) => {
                self.world.tags[usize::from(tag)].delete();
                (0..TAGS.len()).filter(|&key| TAGS[key].contains(&tag)).for_each(|key| _ = self.disturb(key));
            }
            Step::EvictTag(_) => {}
            Step::Sleep(span) => self.world.sleep(Span(span)),
            Step::Reload => self.world.reload(),
        }
    }

    /// Mostly one of the latest, whose tokens are likely to be good.
    fn pick(&mut self, index: Index) -> Option<Loader> {
        let recent = self.loaders.len().min(4);
        (recent > 0).then(|| self.loaders.remove(self.loaders.len() - 1 - index.index(recent)))
    }

    fn disturb(&mut self, key: usize) -> &mut Record {
        let record = &mut self.records[key];
        (record.disturbed, record.paused_until) = (self.step, Time::ZERO);
        record
    }

    fn get(&mut self, key: usize, draw: f64) {
        let (now, record) = (self.world.now, &mut self.records[key]);
        let (peeked, last_resort) = (self.world.peek(key), self.world.last_resort(key));
        let is_sure_hit = self.world.read(key).is_sure_hit();
        let (status, value, token) = self.world.get(key, draw);
        assert!(status == Status::Hit || !is_sure_hit);
        assert_eq!(peeked.map(|(value, _)| value), value, "a peek gives what a read would");
        assert_eq!(value.is_some(), matches!(status, Status::Hit | Status::Stale | Status::Refresh));

        for loaded in [&value, &last_resort].into_iter().flatten() {
            let allowed = |until| now < until && status != Status::Hit;
            assert!(record.between(loaded.parse().unwrap(), self.step).all(allowed), "an invalidated value was served");
            assert!(now < record.stored.unwrap().fallback_until, "a value outlived its time");
        }
        if let Some(stored) = record.stored {
            let is_open = now < stored.usable_until || record.has_failed || now < record.paused_until;
            let is_intact = stored.step >= record.disturbed && now < stored.fallback_until;
            assert!(if value.is_some() { is_open } else { !(is_open && is_intact) }, "{status:?}: open is {is_open}");
            assert!(status != Status::Hit || now < stored.fresh_until);
        }

        let is_loading = record.lease.is_some_and(|(_, until)| now < until);
        assert!(status != Status::Busy || is_loading, "a caller was told to wait for nobody");
        if let Some(token) = token {
            assert!(!is_loading && now >= record.paused_until, "a load began beside another, or during a pause");
            record.lease = Some((self.step, now + LEASE));
            self.loaders.push(Loader { key, token, step: self.step, since: now, until: now + LEASE });
        } else if status == Status::Busy {
            record.waiters.push((self.step, self.world.next_serial()));
        }
    }

    fn fill(&mut self, loader: &Loader, fill: Fill<'_>, has_room: bool) {
        let (now, value) = (self.world.now, loader.step.to_string());
        let fill = Fill { value: value.as_bytes(), token: Some(&loader.token), ..fill };
        let outcome = self.world.fill(loader.key, &fill, TAGS[loader.key], has_room);
        let (step, record) = (self.step, &mut self.records[loader.key]);
        if loader.step > record.disturbed && now < loader.until + MINUTE && now < loader.since + MINUTE * 10 {
            assert_eq!(outcome, if has_room { Outcome::Stored } else { Outcome::Dropped }, "a good load was wasted");
        }
        match outcome {
            Outcome::Void => {}
            Outcome::Overtaken(before) => {
                let is_known = record.between(loader.step, step).count() < 4 && now < loader.since + MINUTE * 10;
                for &(began, serial) in &record.waiters {
                    let is_right = record.between(loader.step, began).next().is_none();
                    assert!(if serial < before { is_right } else { !(is_right && is_known) && began > loader.step });
                }
                record.lease.take_if(|&mut (began, until)| began == loader.step && now < until);
            }
            Outcome::Stored | Outcome::Dropped => {
                assert_eq!(record.between(loader.step, step).next(), None, "an invalidated load got through");
                let (fresh_until, usable_until) = (now + fill.ttl, now + fill.ttl + fill.stale);
                let stored = Stored { step, fresh_until, usable_until, fallback_until: usable_until + fill.fallback };
                let record = self.disturb(loader.key);
                (record.stored, record.lease, record.has_failed) = (has_room.then_some(stored), None, false);
            }
        }
    }

    fn release(&mut self, loader: &Loader, how: &Release<'_>) {
        let (now, record) = (self.world.now, &mut self.records[loader.key]);
        let is_live = record.lease.take_if(|&mut (began, until)| began == loader.step && now < until).is_some();
        assert_eq!(self.world.release(loader.key, &loader.token, how), is_live);
        record.has_failed |= is_live && !how.untried;
        // The failure of a load that an invalidation overtook says nothing about the next.
        if is_live && loader.step > record.disturbed {
            let intact = record.stored.filter(|stored| stored.step >= record.disturbed && !how.untried);
            let by_default = intact.map_or(now, |stored| stored.fallback_until.min(now + SECOND));
            record.paused_until = how.retry_after.map_or(by_default, |pause| now + pause);
        }
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn no_read_gets_a_value_whose_load_began_before_an_earlier_invalidation(steps in steps()) {
        Model::run(&steps);
    }
}
