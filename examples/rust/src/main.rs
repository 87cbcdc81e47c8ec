//! A lock with a heartbeat: a short lease that is extended while the work goes on, so that a crash
//! frees the lock quickly. Reads `REDIS_PORT` and `REDIS_PROTOCOL`.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use redis::{Client, RedisResult, cmd};

const LEASE: &str = "1500ms";
const HEARTBEAT: Duration = Duration::from_millis(300);

/// Runs `work` under the lock, or returns `None` if the lock stays taken for ten seconds.
///
/// `work` gets the fence, to pass to whatever it writes, and a check to call between steps: once
/// that is false, someone else may hold the lock.
fn with_lock<T>(client: &Client, key: &str, work: impl FnOnce(u64, &dyn Fn() -> bool) -> T) -> RedisResult<Option<T>> {
    let mut connection = client.get_connection()?;
    let grant: Option<(String, u64)> = cmd("PATTERN.LOCK").arg((key, LEASE, "WAIT", "10s")).query(&mut connection)?;
    let Some((token, fence)) = grant else { return Ok(None) };
    // A server that stops answering must end the heartbeat before the lease ends.
    connection.set_read_timeout(Some(2 * HEARTBEAT))?;

    thread::scope(|scope| {
        let (working, stopped) = mpsc::channel::<()>();
        let heartbeat = scope.spawn(move || {
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                if !cmd("PATTERN.EXTEND").arg((key, &token, LEASE)).query::<bool>(&mut connection)? {
                    break;
                }
            }
            cmd("PATTERN.RELEASE").arg((key, &token)).exec(&mut connection)
        });
        let result = work(fence, &|| !heartbeat.is_finished());
        drop(working);
        heartbeat.join().expect("the heartbeat doesn't panic").map(|()| Some(result))
    })
}

fn main() -> RedisResult<()> {
    let setting = |name, default: &str| env::var(name).unwrap_or(default.into());
    let client = Client::open(format!(
        "redis://127.0.0.1:{}?protocol={}",
        setting("REDIS_PORT", "6379"),
        setting("REDIS_PROTOCOL", "3")
    ))?;
    // Each report takes longer than the lease, and they still take turns.
    let report = |_fence, is_held: &dyn Fn() -> bool| {
        println!("report started");
        let steps = (0..20).take_while(|_| is_held()).map(|_| thread::sleep(Duration::from_millis(100))).count();
        println!("report finished {steps} steps");
    };
    thread::scope(|scope| {
        let other = scope.spawn(|| with_lock(&client, "job:report", report));
        with_lock(&client, "job:report", report)?;
        other.join().expect("the report doesn't panic").map(drop)
    })
}
