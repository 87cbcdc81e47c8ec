//! The line of waiters, which every command with `WAIT` shares.

mod contention;
mod crowds;
mod keys;
mod order;
mod server_state;

use kit::{Client, Server};

/// For each kind of lease: a command that takes it on `k`, and what a waiter who gets nothing hears.
const LEASES: [(&str, &str); 3] = [
    ("PATTERN.LOCK k 1h", "nil"),
    ("PATTERN.CACHEGET k LEASE 1h", "[busy, nil, nil]"),
    ("PATTERN.IDEMBEGIN k LEASE 1h", "[busy, nil, nil]"),
];

fn holders(c: &mut Client) -> String {
    let state = c.run("PATTERN.INSPECT k");
    let mut owners: Vec<_> = state["holders"].items().iter().map(|holder| holder["owner"].text()).collect();
    owners.sort();
    owners.concat()
}

fn join(server: &Server, name: &str, options: &str) -> Client {
    server.waiter(format!("PATTERN.LOCK k 1h TOKEN {name} OWNER {name} {options}"))
}
