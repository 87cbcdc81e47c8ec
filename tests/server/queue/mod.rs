mod bounds;
mod jobs;
mod schedules;
mod workers;

use kit::{Client, Reply, Server, now_ms, run, until};

const HOUR: i64 = 3_600_000;

/// Runs each call, which leaves out `PATTERN.`, and checks its reply.
#[track_caller]
fn expect(c: &mut Client, calls: &[(&str, &str)]) {
    for &(call, reply) in calls {
        assert_eq!(run!(c, "PATTERN.{call}"), reply, "{call}");
    }
}

fn push_all(c: &mut Client, jobs: &[&str]) {
    c.all(jobs.iter().map(|job| format!("PATTERN.QUEUEPUSH q {job}")));
}

/// Pops a job, checks its payload, and returns its token.
#[track_caller]
fn take(c: &mut Client, payload: &str) -> String {
    let job = &c.run("PATTERN.QUEUEPOP q LEASE 1h")[0];
    assert_eq!(job[1], payload);
    job[2].text()
}

/// The payloads of all the jobs that a pop can take.
fn take_all(c: &mut Client) -> Reply {
    c.run("PATTERN.QUEUEPOP q COUNT 100 LEASE 1h").column(1)
}

/// Some fields of a map.
fn fields(map: &Reply, names: &str) -> Reply {
    Reply::Array(names.split(' ').map(|name| map[name].clone()).collect())
}

fn census(c: &mut Client) -> [i64; 4] {
    let state = c.run("PATTERN.INSPECT q");
    ["ready", "delayed", "leased", "dead"].map(|name| state[name].int())
}

#[test]
fn jobs_come_by_priority_then_arrival_and_an_empty_queue_leaves_no_key() {
    let server = Server::start();
    let mut c = server.client();
    let ids = c.all(["a", "b PRIORITY -1", "c PRIORITY 5", "d"].map(|job| format!("PATTERN.QUEUEPUSH q {job}")));
    let jobs = c.run("PATTERN.QUEUEPOP q COUNT 9");
    assert!(jobs.column(1) == "[c, a, d, b]" && jobs.column(3) == "[1, 1, 1, 1]" && jobs[0][0] == ids[2]);
    assert_eq!((census(&mut c), c.run("PTTL q").int()), ([0, 0, 4, 0], -1));
    c.assert_no_write("q", |c| {
        assert_eq!(
            c.pipeline(["PATTERN.QUEUEPOP q", "PATTERN.QUEUEACK q wrong", "PATTERN.QUEUEDEAD q PURGE"]),
            ["[]", "0", "[]"]
        );
    });
    let tokens: Vec<_> = jobs.column(2).items().iter().map(Reply::text).collect();
    assert_eq!(run!(c, "PATTERN.QUEUEACK q {} {}", tokens.join(" "), tokens[0]), "4");
    assert_eq!(c.run("DBSIZE"), "0");
}

#[test]
fn a_released_job_keeps_its_priority_and_its_old_token_is_void_once_it_is_out_again() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["PATTERN.QUEUEPUSH q ordinary", "PATTERN.QUEUEPUSH q urgent PRIORITY 9 BACKOFF 0"]);
    let first = c.run("PATTERN.QUEUEPOP q")[0][2].text();
    assert_eq!(run!(c, "PATTERN.RELEASE q {first}"), "1");
    let again = c.run("PATTERN.QUEUEPOP q");
    assert!(again[0][1] == "urgent" && again[0][3] == "2");
    assert_eq!(run!(c, "PATTERN.QUEUEACK q {first}"), "0");
    assert_eq!(run!(c, "PATTERN.RELEASE q {}", again[0][2]), "1");
    assert_eq!(run!(c, "PATTERN.QUEUEACK q {}", again[0][2]), "1");
}

#[test]
fn a_waiter_gets_a_job_that_is_due_sooner_than_the_one_it_waited_for() {
    let server = Server::start();
    let mut c = server.client();
    c.run("PATTERN.QUEUEPUSH q later DELAY 6h");
    let mut worker = server.waiter("PATTERN.QUEUEPOP q WAIT 1h");
    let due = now_ms() + 100;
    c.run("PATTERN.QUEUEPUSH q sooner DELAY 100ms");
    assert!(worker.receive()[0][1] == "sooner" && now_ms() >= due);
    assert_eq!(census(&mut c), [0, 1, 1, 0]);
}

#[test]
fn workers_wait_in_order_on_a_missing_key() {
    let server = Server::start();
    let (replica, mut c) = (server.replica(&[]), server.client());
    let [mut first, mut second, third] = [(); 3].map(|()| server.waiter("PATTERN.QUEUEPOP q WAIT 1h"));
    c.all(["FLUSHALL", "PATTERN.QUEUEPUSH q a"]);
    assert_eq!(run!(c, "PATTERN.QUEUEACK q {}", first.receive()[0][2]), "1");
    let pushes = ["PATTERN.QUEUEPUSH q b", "PATTERN.QUEUEPOP q"];
    assert_eq!(c.transaction(pushes)[1], "[]");
    assert_eq!(c.run("PTTL q"), "-1");
    assert_eq!(run!(c, "PATTERN.QUEUEACK q {}", second.receive()[0][2]), "1");
    server.sync(&replica);
    assert_eq!(server.digest(), replica.digest());
    drop(third);
    [server, replica].iter().for_each(|server| server.client().until_reply("DBSIZE", "0"));
}

#[test]
fn a_job_whose_leases_run_out_is_retried_and_then_dead() {
    let server = Server::start();
    let mut c = server.client();
    assert_eq!(c.run("PATTERN.QUEUEPUSH q job ID j TRIES 3 BACKOFF 5ms"), "j");
    for attempt in 1..=3 {
        assert_eq!(c.run("PATTERN.QUEUEPOP q LEASE 5ms WAIT 1h")[0][3].int(), attempt);
    }
    until("the job is dead", || census(&mut c) == [0, 0, 0, 1]);
    c.assert_no_write("q", |c| {
        assert_eq!(c.run("PATTERN.QUEUEDEAD q LIST"), "[[j, job, 3]]");
        assert_eq!(c.run("PATTERN.QUEUEPUSH q other MAXLEN 1").code(), "FULL");
    });
    assert_eq!(c.run("PATTERN.QUEUEDEAD q RETRY"), "[[j, job, 3]]");
    for attempt in 1..=3 {
        let job = c.run("PATTERN.QUEUEPOP q WAIT 1h");
        assert_eq!((job[0][3].int(), run!(c, "PATTERN.RELEASE q {}", job[0][2]).int()), (attempt, 1));
    }
    assert_eq!(c.pipeline(["PATTERN.QUEUEDEAD q PURGE", "DBSIZE"]), ["[[j, job, 3]]", "0"]);
    assert_eq!(["jobs_failed", "jobs_dead"].map(|name| c.counter(name)), [6, 2]);
}

#[test]
fn a_million_jobs_save_reload_rewrite_and_unlink() {
    let server = Server::with(&["aof-use-rdb-preamble no"]);
    let mut c = server.client();
    let empty = c.used_memory();
    let fill = "for n = 1, 50000 do redis.call('PATTERN.QUEUEPUSH', 'q', '0123456789abcdef', 'PRIORITY', n % 5) end";
    (0..20).for_each(|_| _ = c.call(&[b"EVAL", fill.as_bytes(), b"0"]).ok());
    assert_eq!(c.run("PATTERN.QUEUEPUSH q one-too-many").code(), "FULL");
    let per_job = (c.used_memory() - empty) / 1_000_000 - 16;
    assert!(per_job <= 128, "{per_job} bytes a job beyond its payload");
    assert!((c.run("MEMORY USAGE q").int() / 1_000_000 - 16 - per_job).abs() < 8);

    c.run("PATTERN.QUEUEPOP q COUNT 10000 LEASE 1h");
    let digest = server.digest();
    c.run("DEBUG RELOAD").ok();
    assert_eq!(server.digest(), digest);
    c.run("CONFIG SET appendonly yes");
    until("the AOF is written", || {
        c.info("persistence", "aof_rewrites") > 0 && c.info("persistence", "aof_rewrite_in_progress") == 0
    });
    c.run("DEBUG LOADAOF").ok();
    assert_eq!((server.digest(), census(&mut c)), (digest, [990_000, 0, 10_000, 0]));
    c.run("UNLINK q");
    until("it is freed in the background", || {
        c.info("memory", "lazyfreed_objects") > 0 && c.counter("queue_keys") == 0
    });
}

#[test]
fn no_plain_job_passes_an_urgent_one_among_a_fifth_of_a_million_that_fall_due_together() {
    let server = Server::with_clock(&[]);
    let mut c = server.client();
    let batch = |payload: &str, count| {
        format!("PATTERN.QUEUEPUSHMANY q {count} {} DELAY 1h", format!("{payload} ").repeat(count))
    };
    c.all((0..200).flat_map(|_| [batch("plain", 990), batch("urgent", 10) + " PRIORITY 9"]));
    server.step_clock(2 * HOUR);
    for payload in ["urgent", "urgent", "plain"] {
        let popped = c.run("PATTERN.QUEUEPOP q COUNT 1000 LEASE 1h").column(1);
        assert_eq!(popped.items(), [payload; 1000]);
    }
}
