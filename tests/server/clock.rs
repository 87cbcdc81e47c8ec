//! The kit's clock, which other tests rely on.

use kit::{Server, now_ms};

#[test]
fn a_stepped_clock_moves_the_servers_deadlines_and_outlasts_a_restart() {
    const DAY: i64 = 86_400_000;
    let mut server = Server::with_clock(&[]);
    let mut c = server.client();
    c.all(["PATTERN.LOCK short 1h", "PATTERN.LOCK long 3d"]);
    server.step_clock(DAY);
    assert!(!c.run("PATTERN.LOCK short 1h").is_nil() && c.run("PATTERN.LOCK long 1h").is_nil());
    server.step_clock(-3 * DAY);
    server.restart();
    let behind = now_ms() - 1000 * server.client().run("TIME")[0].text().parse::<i64>().unwrap();
    assert!((behind - 2 * DAY).abs() < DAY / 24, "{behind}");
}
