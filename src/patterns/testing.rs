//! What the rules' tests share, and the tests that hold for every stored type.

use proptest::test_runner::{Config, RngSeed};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::codec::{self, Message};
use super::state::{Expiry, Mover, State};
use super::time::Time;

/// Some time in 2027.
pub const START: Time = Time(1_800_000_000_000);

/// For `proptest!`: the same cases on every run, unless `PROPTEST_RNG_SEED` picks others.
pub fn seeded(cases: u32) -> Config {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random { Config { rng_seed: RngSeed::Fixed(1), ..config } } else { config }
}

pub fn seeds(count: u64) -> impl Iterator<Item = (u64, StdRng)> {
    (0..count).map(|seed| (seed, StdRng::seed_from_u64(seed)))
}

pub fn pick<T: Copy>(rng: &mut StdRng, choices: &[T]) -> T {
    *choices.choose(rng).unwrap()
}

pub fn saved<T: State>(state: &T) -> Vec<Vec<u8>> {
    let mut payloads = Vec::new();
    codec::save(state, |payload| payloads.push(payload.to_vec()));
    payloads
}

fn reloaded<T: State>(state: &T) -> T {
    T::rebuild(|copy| saved(state).iter().try_for_each(|payload| codec::load(copy, payload).map(drop))).unwrap()
}

/// A key as a server keeps it, beside a replica that gets each effect through the codec.
#[derive(Default)]
pub struct Replicated<T> {
    pub state: T,
    replica: T,
    /// Every payload sent.
    pub log: Vec<Vec<u8>>,
}

impl<T: State> Replicated<T> {
    pub fn commit(&mut self, effect: &T::Effect<'_>) {
        let payload = codec::seal::<T>(&Message::Change(effect), &mut Vec::new()).to_vec();
        self.state.apply(effect).unwrap();
        codec::load(&mut self.replica, &payload).unwrap();
        self.log.push(payload);
        if self.state.expiry() == Expiry::Empty {
            self.delete();
        }
    }

    /// True if there was an effect.
    pub fn commit_any(&mut self, effect: Option<T::Effect<'_>>) -> bool {
        effect.inspect(|effect| self.commit(effect)).is_some()
    }

    pub fn delete(&mut self) {
        (self.state, self.replica) = Default::default();
    }

    /// Ends a lapsed value, as the executor does.
    pub fn tick(&mut self, now: Time) {
        if self.state.expiry().has_passed(now) {
            self.delete();
        }
    }

    /// Checks that the replica is in step, and then goes on from a saved and defragmented copy.
    pub fn check_and_reload(&mut self) {
        assert_eq!(saved(&self.state), saved(&self.replica));
        let mut copy = reloaded(&self.state);
        let mut from = Some(0);
        while let Some(resume) = from {
            from = copy.relocate(&mut Hurried, resume);
        }
        assert_eq!((saved(&copy), copy.expiry()), (saved(&self.state), self.state.expiry()));
        self.state = copy;
    }
}

/// Moves everything, and is always out of time.
struct Hurried;

impl Mover for Hurried {
    fn vec<T>(&mut self, items: &mut Vec<T>) {
        let mut moved = Vec::with_capacity(items.capacity());
        moved.append(items);
        *items = moved;
    }

    fn boxed<T>(&mut self, item: Box<T>) -> Box<T> {
        item
    }

    fn out_of_time(&mut self) -> bool {
        true
    }
}

/// Feeds the decoder mutations of real payloads, with their checksums mended so that they get past
/// it. Whatever it accepts must leave a value that `exercise` can use and that saves and loads.
///
/// `FUZZ_ROUNDS` lengthens the run.
pub fn fuzz<T: State>(corpus: &[Vec<u8>], exercise: impl Fn(&T, Time)) {
    const EXTREMES: [&[u8]; 5] = [
        &[0],
        &[0xff, 0xff, 0xff, 0xff, 0x0f],
        &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x0f],
        &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x1f],
        &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x01],
    ];
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(1000, |rounds| rounds.parse().unwrap());
    let (mut accepted, mut refused) = (0, 0);
    for (seed, mut rng) in seeds(rounds) {
        let mut state = T::default();
        let start = rng.random_range(0..corpus.len());
        for original in corpus.iter().cycle().skip(start).take(16) {
            let original = if rng.random_bool(0.2) { corpus.choose(&mut rng).unwrap() } else { original };
            let mut payload = original[..original.len() - 4].to_vec();
            for _ in 0..rng.random_range(0..3) {
                let at = rng.random_range(2..=payload.len());
                let varint_end = (at..payload.len()).find(|&end| payload[end] < 0x80).map_or(at, |end| end + 1);
                match rng.random_range(0..8) {
                    0 => payload.truncate(at),
                    1 => payload.insert(at, rng.random()),
                    2 | 3 => _ = payload.splice(at..payload.len().min(at + 1), [rng.random()]),
                    _ => _ = payload.splice(at..varint_end, pick(&mut rng, &EXTREMES).iter().copied()),
                }
            }
            codec::append_checksum(&mut payload);
            let before = saved(&state);
            if codec::load(&mut state, &payload).is_err() {
                assert_eq!(saved(&state), before, "seed {seed}: a refused payload changed the value");
                refused += 1;
                continue;
            }
            accepted += 1;
            if state.expiry() == Expiry::Empty {
                state = T::default();
            }
            let copy = reloaded(&state);
            assert_eq!((saved(&copy), copy.expiry()), (saved(&state), state.expiry()), "seed {seed}");
            for now in [Time::ZERO, START, Time(4 * START.0)] {
                state.describe(now.stamp());
                exercise(&state, now);
            }
        }
    }
    assert!(accepted > rounds && refused > rounds, "{accepted} accepted, {refused} refused");
}

#[test]
fn a_payload_from_a_later_version_says_so() {
    let mut payload = vec![codec::VERSION + 1, 1, 0];
    codec::append_checksum(&mut payload);
    assert_eq!(codec::open(&payload).err().unwrap().0, codec::TOO_NEW);
}
