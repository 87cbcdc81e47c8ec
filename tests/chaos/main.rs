//! Mixed traffic through a real cluster client, while slots move, primaries fail and replicas resync.
//!
//! `SEED` picks the faults and the traffic. `ROUNDS` is how often each kind of fault happens.

mod faults;
mod history;
mod workload;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, panic, thread};

use kit::Cluster;
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use crate::faults::{FAULTS, Faults};
use crate::workload::{WORKERS, Worker};

/// Hash tags, two for each of the three shards.
const TAGS: [&str; 6] = ["{b}", "{f}", "{c}", "{g}", "{a}", "{d}"];

#[test]
fn the_promises_hold_under_faults() {
    let setting = |name, default| env::var(name).map_or(default, |value| value.parse::<u64>().unwrap());
    let (seed, rounds) = (setting("SEED", 1), setting("ROUNDS", 1));
    let settings = ["appendonly yes", "cluster-node-timeout 3000", "cluster-replica-validity-factor 0"];
    let mut faults = Faults::new(Cluster::start(3, true, &settings), StdRng::seed_from_u64(seed));
    let (ports, running) = (faults.ports(), AtomicBool::new(true));

    let mut events: Vec<_> = thread::scope(|scope| {
        let start = |(id, step): (u64, fn(&mut Worker))| {
            let (mut worker, running) = (Worker::new(&ports, seed * 100 + id), &running);
            scope.spawn(move || {
                while running.load(Relaxed) {
                    step(&mut worker);
                }
                worker.finish()
            })
        };
        let workers: Vec<_> = (0..).zip(WORKERS).map(start).collect();
        let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| {
            for _ in 0..rounds {
                let mut order = FAULTS;
                order.shuffle(&mut faults.rng);
                order.into_iter().for_each(|(name, fault)| faults.inject(name, fault));
            }
        }));
        running.store(false, Relaxed);
        outcome.unwrap();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });

    events.extend(Worker::new(&ports, 0).drain());
    faults.assert_replicas_match();
    history::check(&events, &faults.loss_windows);
}
