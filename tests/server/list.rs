use kit::{Cluster, Server, run, until};

fn wait_ten_minutes(server: &Server) {
    server.step_clock(600_000);
    let (mut c, second) = (server.client(), server.now_ms() / 1000);
    until("the server has read the clock", || c.run("TIME")[0].text().parse::<i64>().unwrap() >= second);
}

#[test]
fn locks_come_by_their_oldest_holder_with_what_inspect_shows() {
    let server = Server::with_clock(&[]);
    let mut c = server.client();
    assert_eq!(c.run("PATTERN.LIST LOCKS"), "[]");
    for call in ["b 9h SHARED OWNER first", "c 9h", "lapsed 1s", "a 9h", "b 9h SHARED"] {
        run!(c, "PATTERN.LOCK {call}").ok();
        wait_ten_minutes(&server);
    }
    c.all(["SET plain v", "PATTERN.QUEUEPUSH queue job"]);
    let _waiter = server.waiter("PATTERN.LOCK b 1h WAIT 9h");
    c.assert_no_write("b", |c| assert_eq!(c.run("pattern.list locks TOP 2").column(0), "[b, c]"));
    let (rows, inspected) = (c.run("PATTERN.LIST LOCKS"), c.run("PATTERN.INSPECT b"));
    assert_eq!(rows.column(0), "[b, c, a]");
    for field in ["type", "held", "waiters"] {
        assert_eq!(rows[0][1][field], inspected[field]);
    }
    assert_eq!(rows[0][1]["holders"][0]["owner"], "first");
}

#[test]
fn queues_come_by_their_oldest_ready_job() {
    let server = Server::with_clock(&[]);
    let mut c = server.client().resp3();
    for call in ["delayed j DELAY 9h", "z j", "a j", "z j"] {
        run!(c, "PATTERN.QUEUEPUSH {call}").ok();
        wait_ten_minutes(&server);
    }
    let rows = c.run("PATTERN.LIST QUEUES");
    assert!(rows.column(0) == "[z, a, delayed]" && rows[0][1]["ready"] == "2", "{rows}");
}

#[test]
fn limits_come_by_their_refusals_and_twenty_by_default() {
    let server = Server::start();
    let mut c = server.client();
    c.all((0..30).flat_map(|n| vec![format!("PATTERN.RATELIMIT user:{n} 1 1h"); n + 1]));
    let rows = c.run("PATTERN.LIST LIMITS");
    assert!(rows.items().len() == 20 && rows[0][0] == "user:29" && rows[0][1]["refused"] == "29", "{rows}");
    assert_eq!(c.run("PATTERN.LIST LIMITS MATCH user:? TOP 2").column(0), "[user:9, user:8]");
}

#[test]
fn it_keeps_to_the_callers_database_and_acl_and_refuses_bad_calls() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["PATTERN.LOCK mine:0 1h", "SELECT 1", "PATTERN.LOCK mine:1 1h", "PATTERN.LOCK secret 1h"]);
    c.all(["ACL SETUSER app on nopass ~mine:* +@all", "AUTH app x"]);
    assert_eq!(c.run("PATTERN.LIST LOCKS").column(0), "[mine:1]");
    for call in ["CACHES", "LOCKS TOP 0", "LOCKS TOP 1001", "LOCKS MATCH"] {
        assert_eq!(run!(c, "PATTERN.LIST {call}").code(), "ERR", "{call}");
    }
    assert!(c.transaction(["PATTERN.LIST LOCKS"])[0].to_string().contains("PATTERN.LIST can't run inside MULTI"));
}

#[test]
fn each_node_of_a_cluster_lists_its_own_keys() {
    let cluster = Cluster::start(3, false, &[]);
    let listed = cluster.nodes.iter().map(|node| {
        let mut c = node.client();
        let replies = c.pipeline((0..100).map(|n| format!("PATTERN.LOCK k{n} 1h")));
        let listed = c.run("PATTERN.LIST LOCKS TOP 100").items().len();
        assert_eq!(listed, replies.iter().filter(|reply| !reply.is_error()).count());
        listed
    });
    assert_eq!(listed.sum::<usize>(), 100);
}
