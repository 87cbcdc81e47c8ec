//! The slowest single call on very large values, as the server's slow log times it.

use kit::{Client, now_ms, run, until_past};

use crate::table::Table;
use crate::{Options, rig};

const JOBS: usize = 1_000_000;
/// Microseconds.
const LOGGED_FROM: i64 = 20;

/// A case, its number of calls, and the slowest of them in milliseconds.
type Outcome = (String, usize, f64);

fn slowest(client: &mut Client, case: &str, work: impl FnOnce(&mut Client) -> usize) -> Outcome {
    client.run("SLOWLOG RESET");
    let calls = work(client);
    let log = client.run("SLOWLOG GET -1");
    let ours = log.items().iter().filter(|entry| entry[3][0].text().starts_with("PATTERN."));
    (case.into(), calls, ours.map(|entry| entry[2].int()).fold(LOGGED_FROM, i64::max) as f64 / 1e3)
}

/// Pops every job, 100 at a time.
fn drain(client: &mut Client, lease: &str, mut each: impl FnMut(&mut Client, &kit::Reply)) -> usize {
    for _ in 0..JOBS / 100 {
        let jobs = run!(client, "PATTERN.QUEUEPOP q COUNT 100 LEASE {lease}");
        assert_eq!(jobs.items().len(), 100);
        each(client, &jobs);
    }
    JOBS / 100
}

/// The slow log uses the wall clock, so a pause of the whole machine shows in one run out of several.
pub fn run(_: &Options) -> Vec<Table> {
    let (runs, mut table) =
        ([(); 3].map(|()| run_once()), Table::new("stalls", "Case | Calls | Slowest in each of three runs, ms"));
    for (index, (case, calls, _)) in runs[0].iter().enumerate() {
        table.row(format!(
            "{case} | {calls} | {}",
            runs.each_ref().map(|run| format!("{:.2}", run[index].2)).join(", ")
        ));
    }
    vec![table]
}

fn run_once() -> Vec<Outcome> {
    let server = rig::server(&[&format!("slowlog-log-slower-than {LOGGED_FROM}"), "slowlog-max-len 100000"]);
    let (client, mut outcomes) = (&mut server.client(), Vec::new());
    let mut case = |client: &mut Client, name: &str, work: &mut dyn FnMut(&mut Client) -> usize| {
        outcomes.push(slowest(client, name, work))
    };

    let window = 2_000_000;
    let edge = now_ms() + 3000;
    rig::load_window(client, "k", window, edge as u64 - window - 990_000, 1_000_000);
    until_past(edge);
    let call = format!("PATTERN.RATELIMIT k 1000000 {window}ms");
    case(client, "window of a million, 99% lapsed at once", &mut |client| client.all(vec![&call; 1000]).len());
    rig::load_window(client, "full", window, now_ms() as u64 - 1_000_000, 1_000_000);
    let refusals = (1..=1000).map(|step| format!("PATTERN.RATELIMIT full 1000000 {window}ms COST {}", step * 997));
    case(client, "full window of a million, refusing any cost", &mut |client| client.all(refusals.clone()).len());
    case(client, "refund of a million", &mut |client| client.all(["PATTERN.REFUND full 1000000"]).len());

    client.run("PATTERN.LOCK readers 1h SHARED");
    rig::repeat(client, 1_000_000, "redis.call('PATTERN.LOCK', 'readers', 8, 'SHARED', 'OWNER', 'reader')");
    until_past(now_ms() + 8000);
    case(client, "shared lock whose million holders lapsed at once", &mut |client| {
        client.all(vec!["PATTERN.LOCK readers 1h SHARED"; 1000]).len()
    });
    client.run("DEL readers");

    let due = now_ms() + 8000;
    let push = |n: usize| {
        format!(
            "PATTERN.QUEUEPUSH q payload ID job-{n} PRIORITY {} BACKOFF 1ms DELAY {}ms",
            n * 7919 % 1000,
            (due - now_ms()).max(1)
        )
    };
    case(client, "queue growing to a million delayed jobs with ids", &mut |client| {
        client.all((0..JOBS).map(push)).len()
    });
    until_past(due + 1000);
    let inspect = &mut |client: &mut Client| {
        client.all(["PATTERN.INSPECT q", "PATTERN.QUEUEDEAD q LIST", "MEMORY USAGE q"]).len()
    };
    case(client, "inspecting them", inspect);
    case(client, "all due together, popping 100 a call", &mut |client| drain(client, "12", |_, _| ()));
    until_past(now_ms() + 12_100);
    let acknowledge = |client: &mut Client, jobs: &kit::Reply| {
        let tokens: Vec<_> = jobs.items().iter().map(|job| job[2].text()).collect();
        assert_eq!(run!(client, "PATTERN.QUEUEACK q {}", tokens.join(" ")), "100");
    };
    case(client, "all leases lapsed, popping and acknowledging 100 a call", &mut |client| {
        2 * drain(client, "1h", acknowledge)
    });
    rig::repeat(client, JOBS, "redis.call('PATTERN.QUEUEPUSH', 'q', 'payload')");
    for count in [1000, 10_000] {
        let pops = vec![format!("PATTERN.QUEUEPOP q COUNT {count}"); 10];
        case(client, &format!("a million ready, popping {count} a call"), &mut |client| client.all(&pops).len());
    }
    outcomes
}
