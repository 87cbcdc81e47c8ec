//! Waiting in the server, beside clients that poll `SET NX`.

use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use kit::{Client, Server, run};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::table::{Table, median, percentile};
use crate::{Options, rig};

#[derive(Clone, Copy)]
enum Way {
    Wait,
    PollEvery(u64),
}

const WAYS: [(&str, Way); 3] =
    [("`LOCK … WAIT`", Way::Wait), ("poll every 1 ms", Way::PollEvery(1)), ("poll every 100 ms", Way::PollEvery(100))];

impl Way {
    fn acquire(self, client: &mut Client, token: usize, ttl: u64) {
        match self {
            Self::Wait => assert!(!run!(client, "PATTERN.LOCK k {ttl}ms WAIT 1h TOKEN {token}").ok().is_nil()),
            Self::PollEvery(millis) => {
                while run!(client, "SET k {token} NX PX {ttl}").ok().is_nil() {
                    thread::sleep(Duration::from_millis(millis));
                }
            }
        }
    }

    fn release(self, client: &mut Client, token: usize) {
        let command = if let Self::Wait = self { "PATTERN.RELEASE k" } else { "DELEX k IFEQ" };
        assert_eq!(run!(client, "{command} {token}"), "1");
    }
}

fn clock() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64() * 1e3
}

/// Milliseconds from the lock coming free until the next client has its grant.
fn delays(server: &Server, way: Way, by_release: bool) -> Vec<f64> {
    let (samples, spread) = if let Way::PollEvery(100) = way { (40, 100_000) } else { (300, 1000) };
    let ((go, started), (granted, grants)) = (mpsc::channel(), mpsc::channel());
    let (mut holder, mut next, mut rng) = (server.client(), server.client(), StdRng::seed_from_u64(1));
    thread::spawn(move || {
        for () in started {
            way.acquire(&mut next, 2, 60_000);
            let at = clock();
            way.release(&mut next, 2);
            granted.send(at).unwrap();
        }
    });
    let sample = |_| {
        let hold = Duration::from_micros(2000 + rng.random_range(0..spread));
        way.acquire(&mut holder, 1, if by_release { 60_000 } else { 2 + hold.as_millis() as u64 });
        let mut freed = holder.run("PEXPIRETIME k").int() as f64;
        go.send(()).unwrap();
        if by_release {
            thread::sleep(hold);
            freed = clock();
            way.release(&mut holder, 1);
        }
        grants.recv().unwrap() - freed
    };
    (0..samples).map(sample).collect()
}

/// 32 clients each take the lock, hold it for 1 ms, release it and stay away for `away`.
fn contend(server: &Server, way: Way, away: Duration) -> String {
    const SECONDS: f64 = 2.0;
    let (order, start, before) = (Mutex::new(Vec::new()), Instant::now(), rig::cpu(server));
    let is_over = || start.elapsed().as_secs_f64() > SECONDS;
    let cpu = thread::scope(|scope| {
        for id in 0..32 {
            let (mut client, order) = (server.client(), &order);
            scope.spawn(move || {
                while !is_over() {
                    way.acquire(&mut client, id, 60_000);
                    if !is_over() {
                        order.lock().unwrap().push(id);
                        thread::sleep(Duration::from_millis(1));
                    }
                    way.release(&mut client, id);
                    thread::sleep(away);
                }
            });
        }
        thread::sleep(Duration::from_secs_f64(SECONDS).saturating_sub(start.elapsed()));
        (rig::cpu(server) - before) / 1e6
    });
    let order = order.into_inner().unwrap();
    let hand_overs = order.windows(2).filter(|pair| pair[0] != pair[1]).count() as f64;
    let shares: Vec<_> = (0..32)
        .map(|id| 100.0 * order.iter().filter(|&&other| other == id).count() as f64 / order.len() as f64)
        .collect();
    let (least, most) = (percentile(&shares, 0.0), percentile(&shares, 1.0));
    format!(
        "{:.0} | {:.0} | {:.0} | {least:.1}% to {most:.1}%",
        order.len() as f64 / SECONDS,
        hand_overs / SECONDS,
        hand_overs / cpu
    )
}

/// The lock goes round a line of `waiters`, and each rejoins it at the end.
fn long_line(server: &Server, waiters: usize) -> String {
    let (mut observer, mut line): (_, Vec<Client>) =
        (server.client(), (0..=waiters).map(|_| server.client()).collect());
    let join = |client: &mut Client, id: usize| client.send(format!("PATTERN.LOCK k 1h WAIT 1h TOKEN {id}"));
    for (id, client) in line.iter_mut().enumerate() {
        join(client, id);
        observer.until_waiters(id as i64);
    }
    line[0].receive().ok();
    let (mut delays, before) = (Vec::new(), rig::cpu(server));
    for turn in 0..5000 {
        let (holder, next, start) = (turn % line.len(), (turn + 1) % line.len(), Instant::now());
        Way::Wait.release(&mut line[holder], holder);
        assert_eq!(line[next].receive()[0].text(), next.to_string());
        delays.push(rig::micros_since(start) / 1e3);
        join(&mut line[holder], holder);
        // The round trip makes sure that it has joined before the next one does.
        observer.run("PING");
    }
    format!(
        "{waiters} | {:.0} | {:.3} | {:.3}",
        (rig::cpu(server) - before) / 5000.0,
        median(&delays),
        percentile(&delays, 0.99)
    )
}

pub fn run(_: &Options) -> Vec<Table> {
    let mut latency =
        Table::new("wake-up", "Waiting by | Release to grant: median, ms | p99 | Lease end to grant: median, ms | p99");
    let header = "Waiting by | Away, ms | Grants a second | Hand-overs a second | Hand-overs per second of server CPU | Share of each contender";
    let mut contention = Table::unpublished("contention", header);
    let mut lines =
        Table::unpublished("long lines", "Waiters | Server CPU per hand-over, µs | Release to grant: median, ms | p99");
    for (name, way) in WAYS {
        let summary = |by_release| {
            let delays = delays(&rig::server(&[]), way, by_release);
            format!("{:.2} | {:.2}", median(&delays), percentile(&delays, 0.99))
        };
        latency.row(format!("{name} | {} | {}", summary(true), summary(false)));
    }
    for (away, (name, way)) in [0, 1].into_iter().flat_map(|away| WAYS.map(|way| (away, way))) {
        contention.row(format!("{name} | {away} | {}", contend(&rig::server(&[]), way, Duration::from_millis(away))));
    }
    [10, 1000, 5000].into_iter().for_each(|waiters| lines.row(long_line(&rig::server(&[]), waiters)));
    vec![latency, contention, lines]
}
