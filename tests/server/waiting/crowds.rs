//! Very many waiters at once. The benchmarks time these; here they are counted.

use kit::{Client, Server, now_ms, run, until_past};

fn crowd(server: &Server, size: usize, command: impl Fn(usize) -> String) -> Vec<Client> {
    let mut clients: Vec<_> = (0..size).map(|_| server.client()).collect();
    clients.iter_mut().enumerate().for_each(|(n, client)| client.send(command(n)));
    server.client().until_waiters(size as i64);
    clients
}

#[test]
fn one_message_reaches_every_groups_waiter_with_one_try_each() {
    let server = Server::start();
    let mut c = server.client();
    let mut groups = crowd(&server, 300, |n| format!("PATTERN.CONSUME t group:{n} c WAIT 1h RETRYAFTER 1h"));
    c.all(["CONFIG RESETSTAT", "PATTERN.PUBLISH t 9 m"]);
    groups.iter_mut().for_each(|group| assert_eq!(group.receive()[1][0][1], "[message, m]"));
    assert!(c.calls("pattern.probe") <= 300);
}

#[test]
fn lines_that_fall_due_in_a_pause_are_all_served_after_it() {
    let server = Server::start();
    let mut c = server.client();
    c.all((0..300).map(|n| format!("PATTERN.LOCK k{n} 1h TOKEN a")));
    let mut waiters = crowd(&server, 300, |n| format!("PATTERN.LOCK k{n} 1h WAIT 1h TOKEN b"));
    c.transaction((0..300).map(|n| format!("PATTERN.RELEASE k{n} a")).chain(["CLIENT PAUSE 600000 WRITE".into()]));
    until_past(now_ms() + 100);
    assert_eq!((c.counter("waiters"), c.calls("pattern.probe")), (300, 0));
    c.run("CLIENT UNPAUSE");
    waiters.iter_mut().for_each(|waiter| assert_eq!(waiter.receive()[0], "b"));
}

#[test]
fn other_clients_are_served_while_a_large_value_goes_out_to_its_waiters() {
    let server = Server::start();
    let mut c = server.client();
    let token = c.run("PATTERN.CACHEGET k LEASE 1h")[2].text();
    let mut readers = crowd(&server, 100, |_| "PATTERN.CACHEGET k WAIT 1h".into());
    assert_eq!(run!(c, "PATTERN.CACHESET k {} 1h TOKEN {token}", "v".repeat(1 << 20)), "1");
    let seen: Vec<_> = std::iter::repeat_with(|| c.counter("waiters")).take_while(|&waiters| waiters > 0).collect();
    assert!(seen.iter().any(|&waiters| waiters < 100), "all were served in one pass: {seen:?}");
    readers.iter_mut().for_each(|reader| assert_eq!(reader.receive()[1].bytes().len(), 1 << 20));
}
