//! Many readers of one key, against a slow loader.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use kit::{Client, Server, run};

const READERS: u32 = 500;
const LOAD_TIME: Duration = Duration::from_millis(100);
const TTL_MS: u32 = 2000;
/// On the hot key, each reader reads this often, for this long.
const PACE: Duration = Duration::from_millis(200);
const HOT_FOR: Duration = Duration::from_secs(7);

static LOADS: AtomicUsize = AtomicUsize::new(0);

fn load() -> &'static str {
    LOADS.fetch_add(1, Relaxed);
    sleep(LOAD_TIME);
    "value"
}

/// Returns once it has the value, with the token for a refresh if it should make one.
type Read = fn(&mut Client) -> Option<String>;

fn cache_aside(client: &mut Client) -> Option<String> {
    if client.run("GET key").is_nil() {
        run!(client, "SET key {} PX {TTL_MS}", load());
    }
    None
}

fn mutex(client: &mut Client) -> Option<String> {
    while client.run("GET key").is_nil() {
        if client.run("SET mutex 1 NX PX 10000").is_nil() {
            sleep(Duration::from_millis(50));
        } else {
            cache_aside(client);
            client.run("DEL mutex");
        }
    }
    None
}

fn module(client: &mut Client) -> Option<String> {
    let reply = client.run("PATTERN.CACHEGET key WAIT 5");
    match &reply[0].text()[..] {
        "miss" => fill(client, &reply[2].text()),
        "refresh" => return Some(reply[2].text()),
        status => assert_ne!(status, "busy"),
    }
    None
}

fn fill(client: &mut Client, token: &str) {
    run!(client, "PATTERN.CACHESET key {} {TTL_MS}ms TOKEN {token}", load());
}

/// Each reader reads `reads` times. Returns the loads, and the sorted time that each read took.
fn herd(server: &Server, read: Read, reads: u32) -> (usize, Vec<Duration>) {
    let (start, before) = (&Barrier::new(READERS as usize), LOADS.load(Relaxed));
    let reader = |number: u32| {
        let mut client = server.client();
        start.wait();
        let first = Instant::now() + if reads > 1 { PACE * number / READERS } else { Duration::ZERO };
        let timed = |round| {
            sleep((first + PACE * round).saturating_duration_since(Instant::now()));
            let sent = Instant::now();
            let refresh = read(&mut client);
            let took = sent.elapsed();
            // The caller has its value already, so the reload is not part of its wait.
            refresh.inspect(|token| fill(&mut client, token));
            took
        };
        (0..reads).map(timed).collect::<Vec<_>>()
    };
    let mut times: Vec<_> = thread::scope(|scope| {
        let readers: Vec<_> = (0..READERS).map(|number| scope.spawn(move || reader(number))).collect();
        readers.into_iter().flat_map(|reader| reader.join().unwrap()).collect()
    });
    times.sort();
    (LOADS.load(Relaxed) - before, times)
}

pub fn run(server: &Server) {
    println!("{READERS} readers share one key. A load takes {LOAD_TIME:?}, and a value lives for {TTL_MS} ms.\n");
    println!("{:24}{:>20}{:>42}", "", "a cold key", format!("a hot key, for {HOT_FOR:?}"));
    println!("{:24}{:>8}{:>12}{:>12}{:>12}{:>18}", "", "loads", "p99", "loads", "p99", "reads that waited");
    let ways: [(&str, Read); 3] =
        [("plain cache-aside", cache_aside), ("SET NX, sleep and retry", mutex), ("PATTERN.CACHEGET", module)];
    for (name, read) in ways {
        server.client().run("FLUSHALL");
        let p99 = |times: &[Duration]| format!("{:.1} ms", times[times.len() * 99 / 100].as_secs_f64() * 1e3);
        let (cold_loads, cold) = herd(server, read, 1);
        let (hot_loads, hot) = herd(server, read, HOT_FOR.div_duration_f64(PACE) as u32);
        let waited = hot.iter().filter(|&&took| took > LOAD_TIME / 2).count();
        println!("{name:24}{cold_loads:>8}{:>12}{hot_loads:>12}{:>12}{waited:>18}", p99(&cold), p99(&hot));
    }
}
