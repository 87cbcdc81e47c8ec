//! Many readers of one key, whose value runs out while the database is down.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use kit::{Client, Server, run};

const READERS: u32 = 100;
const TTL_MS: u32 = 500;
/// How long the database takes to give its error.
const FAILS_AFTER: Duration = Duration::from_millis(20);
/// Each reader reads this often, for as long as the outage lasts.
const PACE: Duration = Duration::from_millis(100);
const OUTAGE: Duration = Duration::from_secs(4);

static LOADS: AtomicUsize = AtomicUsize::new(0);

fn try_to_load() {
    LOADS.fetch_add(1, Relaxed);
    sleep(FAILS_AFTER);
}

/// Says whether the reader got a value.
type Read = fn(&mut Client) -> bool;

fn cache_aside(client: &mut Client) -> bool {
    let is_cached = !client.run("GET key").is_nil();
    if !is_cached {
        try_to_load();
    }
    is_cached
}

fn module(client: &mut Client) -> bool {
    let reply = client.run("PATTERN.CACHEGET key WAIT 5");
    let Some(token) = reply.token() else { return !reply[1].is_nil() };
    try_to_load();
    run!(client, "PATTERN.RELEASE key {token} RETRYAFTER 1");
    !client.run("PATTERN.CACHEGET key")[1].is_nil()
}

/// Returns how many of one reader's requests failed.
fn reader(server: &Server, read: Read, first: Instant, requests: u32) -> usize {
    let mut client = server.client();
    let fails = |&round: &u32| {
        sleep((first + PACE * round).saturating_duration_since(Instant::now()));
        !read(&mut client)
    };
    (0..requests).filter(fails).count()
}

pub fn run(server: &Server) {
    println!("\nThe database is down for {OUTAGE:?}. {READERS} readers share a value that has {TTL_MS} ms to live.\n");
    println!("{:24}{:>10}{:>18}{:>18}", "", "requests", "loads attempted", "requests failed");
    let ways: [(&str, String, Read); 3] = [
        ("plain cache-aside", format!("SET key value PX {TTL_MS}"), cache_aside),
        ("PATTERN.CACHEGET", format!("PATTERN.CACHESET key value {TTL_MS}ms"), module),
        ("the same, with FALLBACK", format!("PATTERN.CACHESET key value {TTL_MS}ms FALLBACK 1h"), module),
    ];
    let requests = OUTAGE.div_duration_f64(PACE) as u32;
    for (name, store, read) in ways {
        server.client().all(["FLUSHALL", &store]);
        let start = Instant::now();
        let failed: usize = thread::scope(|scope| {
            let spawn = |number| scope.spawn(move || reader(server, read, start + PACE * number / READERS, requests));
            let readers: Vec<_> = (0..READERS).map(spawn).collect();
            readers.into_iter().map(|reader| reader.join().unwrap()).sum()
        });
        println!("{name:24}{:>10}{:>18}{failed:>18}", READERS * requests, LOADS.swap(0, Relaxed));
    }
}
