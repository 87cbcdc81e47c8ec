//! Mixed traffic through a real cluster client, while slots move, primaries fail and replicas resync.
//!
//! `SEED` picks the faults and the traffic. `ROUNDS` is how often each kind of fault happens.

mod delivery;
mod families;
mod faults;
mod history;
mod sentinel;
mod worker;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, panic, thread};

use kit::Cluster;
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use crate::families::FAMILIES;
use crate::faults::{FAULTS, Faults};
use crate::history::History;
use crate::worker::Worker;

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
                worker.events
            })
        };
        let workers: Vec<_> =
            (0..).zip(FAMILIES.iter().flat_map(|family| family.workers).copied()).map(start).collect();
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

    let mut drainer = Worker::new(&ports, 0);
    for tag in TAGS {
        drainer.tag = tag;
        FAMILIES.iter().for_each(|family| (family.drain)(&mut drainer));
    }
    events.extend(drainer.events);
    faults.assert_replicas_match();
    let history = History { events, loss_windows: faults.loss_windows };
    let lengths: Vec<_> = history.loss_windows.iter().map(|window| window.to - window.from).collect();
    println!("{} events, and loss windows of {lengths:?} ms", history.events.len());
    FAMILIES.iter().for_each(|family| (family.check)(&history));
}
