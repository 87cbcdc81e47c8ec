//! Nothing that was answered is lost when workers vanish and the server is killed.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use kit::{Client, Reply, Server, until};
use rand::{RngExt, SeedableRng, rngs::StdRng};

/// Takes one item and returns its payload and the command that acknowledges it.
type Take = fn(&mut Client) -> Option<(String, String)>;

struct Pattern {
    push: fn(&str) -> String,
    take: Take,
    dead: fn(&mut Client) -> Vec<String>,
    /// Whether nothing is left to deliver.
    is_drained: fn(&mut Client) -> bool,
}

fn connect(port: u16) -> Client {
    kit::poll("the server is back", || Client::try_connect(port).ok())
}

fn survive(pattern: &Pattern) {
    let mut server = Server::with(&["appendonly yes", "appendfsync always"]);
    let (port, producing, working) = (server.port, AtomicBool::new(true), AtomicBool::new(true));
    let (pushed, done) = (Mutex::new(HashSet::new()), Mutex::new(HashSet::new()));
    let produce = |producer: u64| {
        let mut c = connect(port);
        for n in (0..100_000).take_while(|_| producing.load(Relaxed)) {
            let payload = format!("{}{producer}-{n}", if n % 25 == 0 { "poison" } else { "job" });
            match c.try_run((pattern.push)(&payload)) {
                Ok(Reply::Bytes(_)) => _ = pushed.lock().unwrap().insert(payload),
                _ => c = connect(port),
            }
        }
    };
    let work = |seed: u64| {
        let (mut rng, mut c) = (StdRng::seed_from_u64(seed), connect(port));
        while working.load(Relaxed) {
            match (pattern.take)(&mut c).filter(|(payload, _)| !payload.starts_with("poison") && rng.random_bool(0.9)) {
                // Done before it is acknowledged, as at-least-once delivery asks.
                Some((payload, acknowledge)) => _ = (done.lock().unwrap().insert(payload), c.try_run(acknowledge)),
                None => c = connect(port),
            }
        }
    };
    thread::scope(|scope| {
        let producers = [0, 1].map(|producer| scope.spawn(move || produce(producer)));
        (0..4).for_each(|seed| _ = scope.spawn(move || work(seed)));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            for round in 1..=4 {
                until("more jobs are pushed", || pushed.lock().unwrap().len() > round * 150);
                server.kill();
                server.restart();
            }
            producing.store(false, Relaxed);
            producers.into_iter().for_each(|producer| producer.join().unwrap());
            until("nothing is left to deliver", || (pattern.is_drained)(&mut server.client()));
        }));
        [&producing, &working].iter().for_each(|flag| flag.store(false, Relaxed));
        outcome.unwrap();
    });
    let (done, dead) = (done.into_inner().unwrap(), (pattern.dead)(&mut server.client()));
    assert!(done.len() > 400 && dead.len() > 10);
    let lost: Vec<_> =
        pushed.into_inner().unwrap().into_iter().filter(|job| !done.contains(job) && !dead.contains(job)).collect();
    assert_eq!(lost, [""; 0]);
}

#[test]
fn every_job_ends_acknowledged_or_dead() {
    survive(&Pattern {
        push: |payload| format!("PATTERN.QUEUEPUSH q {payload} TRIES 3 BACKOFF 5ms"),
        take: |c| {
            let Reply::Array(jobs) = c.try_run("PATTERN.QUEUEPOP q LEASE 200ms WAIT 50ms").ok()? else { return None };
            jobs.first().map(|job| (job[1].text(), format!("PATTERN.QUEUEACK q {}", job[2])))
        },
        dead: |c| c.run("PATTERN.QUEUEDEAD q LIST COUNT 10000").items().iter().map(|job| job[1].text()).collect(),
        is_drained: |c| {
            let state = c.run("PATTERN.INSPECT q");
            ["ready", "delayed", "leased"].iter().all(|&name| state[name] == "0")
        },
    });
}

#[test]
fn every_message_ends_acknowledged_or_dead() {
    survive(&Pattern {
        push: |payload| format!("PATTERN.PUBLISH t 1000000 {payload}"),
        take: |c| {
            let Reply::Array(batch) =
                c.try_run("PATTERN.CONSUME t g c RETRYAFTER 200ms WAIT 50ms TRIES 3 DEAD dead").ok()?
            else {
                return None;
            };
            assert_eq!(batch[0], "0");
            batch[1].items().first().map(|entry| (entry[1][1].text(), format!("XACK t g {}", entry[0])))
        },
        dead: |c| c.run("XRANGE dead - +").items().iter().map(|entry| entry[1][1].text()).collect(),
        is_drained: |c| {
            let group = &c.run("XINFO GROUPS t")[0];
            group["pending"] == "0" && group["last-delivered-id"] == c.run("XINFO STREAM t")["last-generated-id"]
        },
    });
}
