//! Many unreliable clients on a few locks.

use std::collections::HashMap;
use std::thread;

use kit::{Server, now_ms, run, until_past};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};

struct Hold {
    key: u32,
    tolerates: usize,
    fence: i64,
    /// The lock was certainly held from the fence until this microsecond.
    until: i64,
}

fn contend(server: &Server, seed: u64) -> Vec<Hold> {
    let (mut rng, mut c, mut holds) = (StdRng::seed_from_u64(seed), server.client(), Vec::new());
    for _ in 0..40 {
        let (key, ttl) = (rng.random_range(0..3), rng.random_range(5..25));
        let (mode, tolerates) = [("", 1), ("PERMITS 3", 3), ("SHARED", usize::MAX)][rng.random_range(0..3)];
        c.send(format!(
            "PATTERN.LOCK lock:{key} {ttl}ms WAIT {}ms {mode}",
            [5, 60_000, 60_000][rng.random_range(0..3)]
        ));
        if rng.random_bool(0.1) {
            c = server.client();
            continue;
        }
        let grant = c.receive().ok();
        if grant.is_nil() {
            continue;
        }
        let fence = grant[1].int();
        let mut until = (fence / 1000 + ttl - 1) * 1000;
        if rng.random_bool(0.9) {
            until_past(now_ms() + rng.random_range(-1..1));
            until = until.min(now_ms() * 1000);
            run!(c, "PATTERN.RELEASE lock:{key} {}", grant[0]).ok();
        }
        holds.push(Hold { key, tolerates, fence, until });
    }
    assert!(holds.is_sorted_by(|a, b| a.fence < b.fence));
    holds
}

#[test]
fn fifty_unreliable_clients_never_hold_more_than_is_allowed() {
    let server = Server::start();
    let replica = server.replica(&[]);
    let mut holds: Vec<Hold> = thread::scope(|scope| {
        let server = &server;
        let clients: Vec<_> = (0..50).map(|seed| scope.spawn(move || contend(server, seed))).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    holds.sort_by_key(|hold| hold.fence);
    assert!(holds.len() > 800 && holds.is_sorted_by(|a, b| a.fence < b.fence));
    let (mut present, mut most) = (HashMap::<u32, Vec<&Hold>>::new(), 0);
    for hold in &holds {
        let present = present.entry(hold.key).or_default();
        present.retain(|other| other.until > hold.fence);
        present.push(hold);
        assert!(
            present.iter().all(|holder| present.len() <= holder.tolerates),
            "too many holders at fence {}",
            hold.fence
        );
        most = most.max(present.len());
    }
    assert!(most > 1, "the lock was never shared");
    server.client().until_waiters(0);
    [server, replica].iter().for_each(|server| server.client().until_reply("DBSIZE", "0"));
}

/// Takes some of five accounts, by `LOCKALL` in any order or by `LOCK`s in byte order, and moves
/// a unit between two of them without `MULTI`. A deadlock would outlast the test's patience.
fn transfer(server: &Server, seed: u64) {
    let (mut rng, mut c) = (StdRng::seed_from_u64(seed), server.client());
    for round in 0..30 {
        let (mut keys, token) = (["a", "b", "c", "d", "e"], format!("{seed}-{round}"));
        keys.shuffle(&mut rng);
        let keys = &mut keys[..rng.random_range(2..5)];
        let all = format!("{} {}", keys.len(), keys.join(" "));
        match rng.random_range(0..10) {
            // It leaves while it waits, or else with a lease that must lapse.
            0 => {
                c.another().send(format!("PATTERN.LOCKALL {all} 5ms WAIT 1h"));
                continue;
            }
            1..5 => {
                keys.sort_unstable();
                keys.iter()
                    .for_each(|key| assert_eq!(run!(c, "PATTERN.LOCK {key} 1h WAIT 1h TOKEN {token}")[0], &token[..]));
            }
            _ => assert_eq!(run!(c, "PATTERN.LOCKALL {all} 1h WAIT 1h TOKEN {token}")[0], &token[..]),
        }
        for (key, change) in [(keys[0], -1), (keys[1], 1)] {
            let balance: i64 = run!(c, "HGET balances {key}").text().parse().unwrap();
            run!(c, "HSET balances {key} {}", balance + change);
        }
        assert_eq!(run!(c, "PATTERN.RELEASEALL {all} {token}").int(), keys.len() as i64);
    }
}

#[test]
fn transfers_on_overlapping_locks_all_finish_and_lose_nothing() {
    let server = Server::start();
    let (replica, mut c) = (server.replica(&[]), server.client());
    c.run("HSET balances a 100 b 100 c 100 d 100 e 100");
    thread::scope(|scope| {
        let server = &server;
        (0..16).for_each(|seed| _ = scope.spawn(move || transfer(server, seed)));
    });
    assert_eq!(
        c.run("HVALS balances").items().iter().map(|balance| balance.text().parse::<i64>().unwrap()).sum::<i64>(),
        500
    );
    c.until_waiters(0);
    [server, replica].iter().for_each(|server| server.client().until_reply("DBSIZE", "1"));
}
