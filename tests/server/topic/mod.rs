mod gaps;
mod limits;

use kit::{Client, Server, now_ms, run, until_past};

fn publish(c: &mut Client, cap: usize, messages: &str) -> Vec<String> {
    messages.split(' ').map(|message| run!(c, "PATTERN.PUBLISH t {cap} {message}").text()).collect()
}

/// The gap, then each message with its attempt if it has one.
fn summary(batch: &kit::Reply) -> String {
    let entries = batch[1]
        .items()
        .iter()
        .map(|entry| format!(" {}{}", entry[1][1], entry.items().get(2).map(ToString::to_string).unwrap_or_default()));
    format!("{}{}", batch[0], entries.collect::<String>())
}

fn consume(c: &mut Client, options: &str) -> String {
    summary(&run!(c, "PATTERN.CONSUME t g {options}"))
}

/// Each pending entry's id, consumer and deliveries.
pub fn pending(c: &mut Client, key: &str, group: &str) -> Vec<String> {
    let rows = run!(c, "XPENDING {key} {group} - + 100000");
    if rows.is_error() {
        Vec::new()
    } else {
        rows.items().iter().map(|row| format!("{} {} {}", row[0], row[1], row[3])).collect()
    }
}

#[test]
fn replay_returns_what_was_missed_and_says_when_it_cannot() {
    let server = Server::start();
    let mut c = server.client();
    assert_eq!(c.run("PATTERN.REPLAY t 0"), "[0, []]");
    let ids = publish(&mut c, 3, "a b c");
    assert_eq!(
        run!(c, "PATTERN.REPLAY t {} COUNT 1", ids[0]).to_string(),
        format!("[0, [[{}, [message, b]]]]", ids[1])
    );
    assert_eq!(summary(&c.run("PATTERN.REPLAY t 0")), "0 a b c");
    let last = publish(&mut c, 3, "d e").remove(1);
    assert_eq!(c.run("XLEN t"), "3");
    let largest = format!("{0}-{0}", u64::MAX);
    for (from, batch) in [("0", "1 c d e"), (&ids[0], "1 c d e"), (&ids[2], "0 d e"), (&last, "0"), (&largest, "0")] {
        assert_eq!(summary(&run!(c, "PATTERN.REPLAY t {from}")), batch, "from {from}");
    }
    c.run("DEL t");
    assert_eq!(run!(c, "PATTERN.REPLAY t {last}"), "[1, []]");
}

#[test]
fn a_channel_reaches_subscribers_on_replicas_too_under_the_callers_acl() {
    let server = Server::start();
    let (replica, mut c) = (server.replica(&[]), server.client());
    let mut subscribers = [server.client(), replica.client()];
    subscribers.iter_mut().for_each(|subscriber| _ = subscriber.run("SUBSCRIBE news"));
    c.all(["ACL SETUSER app on nopass ~* resetchannels &news +@all", "AUTH app x"]);
    c.assert_no_write("t", |c| assert_eq!(c.run("PATTERN.PUBLISH t 9 m channel secret").code(), "NOPERM"));
    for (channel, is_denied) in [("secret", true), ("news", false)] {
        let script = format!("return redis.pcall('PATTERN.PUBLISH', 'u', 9, 'm', 'CHANNEL', '{channel}')");
        let scripted = c.call(&[b"EVAL", script.as_bytes(), b"0"]);
        let queued = c.transaction([format!("PATTERN.PUBLISH u 9 m CHANNEL {channel}")])[0].clone();
        assert_eq!([scripted, queued].map(|reply| reply.to_string().contains("NOPERM")), [is_denied; 2]);
    }
    subscribers
        .iter_mut()
        .for_each(|subscriber| (0..2).for_each(|_| assert!(subscriber.receive()[2].text().ends_with(" m"))));
    c.run("PATTERN.PUBLISH t 9 CHANNEL").ok();
    let id = c.run("PATTERN.PUBLISH t 9 hello CHANNEL news");
    subscribers.iter_mut().for_each(|subscriber| assert_eq!(subscriber.receive()[2].text(), format!("{id} hello")));
}

#[test]
fn a_group_redelivers_then_buries_and_a_replica_has_the_same_pending_list() {
    let server = Server::start();
    let (replica, mut c) = (server.replica(&[]), server.client());
    let ids = publish(&mut c, 9, "a b c");
    assert_eq!(consume(&mut c, "one COUNT 2"), "0 a1 b1");
    assert_eq!(run!(c, "XACK t g {}", ids[1]), "1");
    let retry = "two COUNT 9 RETRYAFTER 1ms TRIES 2 DEAD dead";
    for expected in ["0 a2 c1", "0 c2", "0"] {
        until_past(now_ms() + 1);
        assert_eq!(consume(&mut c, retry), expected);
        server.sync(&replica);
        assert_eq!(pending(&mut c, "t", "g"), pending(&mut replica.client(), "t", "g"));
    }
    let letter =
        |message, id| format!("[message, {message}, origin-key, t, origin-id, {id}, origin-group, g, attempts, 2]");
    let letters = format!("[{}, {}]", letter("a", &ids[0]), letter("c", &ids[2]));
    assert_eq!(c.run("XRANGE dead - +").column(1).to_string(), letters);
    assert_eq!(server.digest(), replica.digest());
    c.assert_no_write("t", |c| assert_eq!(consume(c, retry), "0"));
}

#[test]
fn a_consumer_hears_of_entries_that_the_cap_took() {
    let server = Server::start();
    let mut c = server.client();
    publish(&mut c, 2, "a b");
    assert_eq!(consume(&mut c, "one COUNT 2"), "0 a1 b1");
    publish(&mut c, 2, "c");
    assert_eq!(consume(&mut c, "one"), "1 c1", "an entry that it held");
    assert_eq!((consume(&mut c, "one"), pending(&mut c, "t", "g").len()), ("0".into(), 2));

    c.run("DEL t");
    let first = publish(&mut c, 2, "a").remove(0);
    consume(&mut c, "one");
    run!(c, "XACK t g {first}");
    let ids = publish(&mut c, 2, "b c d");
    assert_eq!(consume(&mut c, "one COUNT 9"), "1 c1 d1", "an entry that it never got");
    run!(c, "XDEL t {}", ids[2]);
    until_past(now_ms() + 1);
    assert_eq!(consume(&mut c, "one COUNT 9 RETRYAFTER 1ms"), "1 c2", "an entry deleted by hand");
}

#[test]
fn each_group_has_its_own_line() {
    let server = Server::start();
    let mut c = server.client();
    publish(&mut c, 9, "old");
    let [mut first, mut second, mut other] = ["g one", "g two", "h one"]
        .map(|who| server.waiter(format!("PATTERN.CONSUME t {who} WAIT 1h RETRYAFTER 1h FROM NOW")));
    publish(&mut c, 9, "a");
    assert_eq!([summary(&first.receive()), summary(&other.receive())], ["0 a1", "0 a1"]);
    assert_eq!(c.transaction(["XADD t * message b", "PATTERN.CONSUME t g newcomer"])[1], "[0, []]");
    assert_eq!(summary(&second.receive()), "0 b1");
}

#[test]
fn a_waiter_wakes_for_a_retry_and_outlasts_a_delete() {
    let server = Server::start();
    let mut c = server.client();
    publish(&mut c, 9, "a");
    consume(&mut c, "crashed");
    assert_eq!(consume(&mut c, "two WAIT 1h RETRYAFTER 50ms"), "0 a2");

    let mut waiter = server.waiter("PATTERN.CONSUME t g two WAIT 1h RETRYAFTER 1h FROM NOW");
    c.run("FLUSHALL").ok();
    // A later waiter that has come and gone shows that the server has had time to run this one.
    assert_eq!(c.run("PATTERN.QUEUEPOP other WAIT 10ms"), "[]");
    assert_eq!((c.run("EXISTS t").int(), c.counter("waiters")), (0, 1));
    publish(&mut c, 9, "b");
    assert_eq!(summary(&waiter.receive()), "0 b1");
}

#[test]
fn an_overdue_entry_is_found_behind_thousands_that_are_not() {
    let server = Server::start();
    let mut c = server.client();
    let ids = c.all((0..3000).map(|n| format!("PATTERN.PUBLISH t 9999 m{n}:")));
    consume(&mut c, "one COUNT 3000");
    c.all(ids.iter().map(|id| format!("XCLAIM t g two 0 {id}")));
    run!(c, "XCLAIM t g two 0 {} IDLE 7200000 JUSTID", ids[2500]).ok();
    assert_eq!(consume(&mut c, "three RETRYAFTER 1h WAIT 1h"), "0 m2500:3");
}

#[test]
fn an_entry_kept_alive_by_a_heartbeat_hides_no_other() {
    let server = Server::start();
    let mut c = server.client();
    let ids = publish(&mut c, 9, "a b c");
    consume(&mut c, "one COUNT 3");
    c.all([format!("XCLAIM t g one 0 {} IDLE 7200000 JUSTID", ids[1]), format!("XCLAIM t g one 0 {} JUSTID", ids[0])]);
    assert_eq!(consume(&mut c, "two RETRYAFTER 1h"), "0 b2");
    if server.has_command("xnack") {
        run!(c, "XNACK t g FAIL IDS 1 {}", ids[2]).ok();
        assert_eq!(consume(&mut c, "two RETRYAFTER 1h WAIT 1h"), "0 c2");
    }
}

#[test]
fn a_waiter_rests_once_it_has_seen_the_whole_pending_list() {
    let server = Server::start();
    let mut c = server.client();
    c.all(vec!["PATTERN.PUBLISH t 999 m"; 600]);
    c.all(["PATTERN.CONSUME t g one COUNT 600", "CONFIG RESETSTAT"]);
    assert_eq!(consume(&mut c, "two RETRYAFTER 1h WAIT 500ms"), "0");
    assert!(c.calls("xpending") <= 10);
}

#[test]
fn a_call_that_only_buries_fires_a_notification() {
    let server = Server::with(&["notify-keyspace-events Kt"]);
    let (mut c, mut listener) = (server.client(), server.client());
    c.all(["PATTERN.PUBLISH t 9 m", "PATTERN.CONSUME t g c"]);
    listener.run("SUBSCRIBE __keyspace@0__:t");
    kit::until("the entry is buried", || {
        assert_eq!(c.run("PATTERN.CONSUME t g c RETRYAFTER 1ms TRIES 1 DEAD dead"), "[0, []]");
        c.run("XLEN dead") == "1"
    });
    assert_eq!(listener.receive()[2], "pattern.consume");
}

#[test]
fn ack_is_applied_once_on_arrival() {
    let server = Server::start();
    let mut c = server.client();
    let ids = publish(&mut c, 9, "a b");
    assert_eq!(consume(&mut c, "one ACK 0"), "0 a1");
    c.run("SET text v");
    c.assert_no_write("t", |c| {
        for options in [format!("ACK 2 {} x", ids[0]), format!("ACK 1 {} TRIES 1 DEAD text", ids[0])] {
            assert!(run!(c, "PATTERN.CONSUME t g one {options}").is_error(), "{options}");
        }
    });
    assert_eq!(consume(&mut c, &format!("one ACK 2 {} 1-1", ids[0])), "0 b1");
    let mut waiter = server.waiter(format!("PATTERN.CONSUME t g one WAIT 1h RETRYAFTER 1h ACK 1 {}", ids[1]));
    assert!(pending(&mut c, "t", "g").is_empty());
    run!(c, "XCLAIM t g two 0 {} FORCE", ids[1]).ok();
    publish(&mut c, 9, "c");
    assert_eq!(summary(&waiter.receive()), "0 c1");
    assert_eq!(pending(&mut c, "t", "g").len(), 2);
}

#[test]
fn a_waiter_behind_a_patient_one_gets_overdue_messages_by_its_own_options() {
    let server = Server::start();
    let mut c = server.client();
    let options = ["first RETRYAFTER 1h", "patient RETRYAFTER 1h", "hasty RETRYAFTER 20ms"];
    let [mut first, mut patient, mut hasty] =
        options.map(|who| server.waiter(format!("PATTERN.CONSUME t g {who} WAIT 1h")));
    publish(&mut c, 9, "a");
    assert_eq!([summary(&first.receive()), summary(&hasty.receive())], ["0 a1", "0 a2"]);
    let _undertaker = server.waiter("PATTERN.CONSUME t g last WAIT 1h RETRYAFTER 20ms TRIES 2 DEAD dead");
    c.until_reply("XLEN dead", "1");
    publish(&mut c, 9, "b");
    assert_eq!(summary(&patient.receive()), "0 b1");
}

#[test]
fn waiters_hear_that_their_group_was_destroyed() {
    let server = Server::start();
    let mut c = server.client();
    for then in ["PING", "PATTERN.PUBLISH t 1 m"] {
        let mut waiters =
            ["one", "two"].map(|who| server.waiter(format!("PATTERN.CONSUME t g {who} WAIT 1h FROM NOW")));
        c.transaction(["XGROUP DESTROY t g", then]);
        waiters.iter_mut().for_each(|waiter| assert_eq!(waiter.receive().code(), "NOGROUP"));
        assert_eq!(c.run("XINFO GROUPS t"), "[]");
        publish(&mut c, 1, "old");
    }
}

#[test]
fn a_consumer_that_has_been_gone_for_an_hour_is_removed_on_replicas_too() {
    let server = Server::with_clock(&["repl-timeout 86400", "repl-ping-replica-period 43200"]);
    let (replica, mut c) = (server.replica(&[]), server.client());
    let ids = publish(&mut c, 9, "a b c d");
    let mut call = |name| consume(&mut c, &format!("{name} RETRYAFTER 1d"));
    assert_eq!(["busy", "caller", "gone", "polling"].map(&mut call), ["0 a1", "0 b1", "0 c1", "0 d1"]);
    run!(server.client(), "XACK t g {}", ids[1..].join(" ")).ok();
    for (name, left) in [("polling", "[busy, caller, gone, polling]"), ("caller", "[busy, caller, polling]")] {
        server.step_clock(35 * 60_000);
        assert_eq!(call(name), "0");
        server.sync(&replica);
        for server in [&server, &replica] {
            assert_eq!(server.client().run("XINFO CONSUMERS t g").column(1), left);
        }
    }
}
