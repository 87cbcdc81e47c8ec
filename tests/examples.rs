//! Runs the programs in `examples` with their real clients. `make test-examples` installs those.

use std::process::Command;

use kit::{Cluster, Server, project_root};

const PYTHON: &str = "target/python/bin/python";

/// A command, and what it must print.
const EXAMPLES: [(&[&str], &str); 5] = [
    (
        &[PYTHON, "examples/python/rate_limit_middleware.py"],
        "200 OK RateLimit: \"burst\";r=2;t=10\n200 OK RateLimit: \"burst\";r=1;t=10\n200 OK RateLimit: \"burst\";r=0;t=10\n\
         429 Too Many Requests RateLimit: \"burst\";r=0;t=10 Retry-After: 10\n",
    ),
    (&[PYTHON, "examples/python/cache_aside.py"], "loading\n20 readers got 10\nloading\nafter the update: 12\n"),
    (
        &[PYTHON, "examples/python/webhook_consumer.py"],
        "charging 10\n200 charged\n200 charged\n422 this id was used for another event\n",
    ),
    (&["node", "examples/node/dist/feed.js"], "post:5 post:4\npost:3 post:2\npost:1\n5 posts\n"),
    (
        &["node", "examples/node/dist/worker.js"],
        "sent reset on attempt 1\nsent digest on attempt 1\nsent flaky on attempt 2\ngave up on bounce\n",
    ),
];
const RUST: (&[&str], &str) = (
    &[env!("CARGO"), "run", "--quiet", "--package", "lock-example"],
    "report started\nreport finished 20 steps\nreport started\nreport finished 20 steps\n",
);

fn check(nodes: &[Server], examples: &[(&[&str], &str)]) {
    for (protocol, (words, expected)) in
        ["2", "3"].into_iter().flat_map(|protocol| examples.iter().map(move |example| (protocol, example)))
    {
        nodes.iter().for_each(|node| _ = node.client().run("FLUSHALL"));
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(project_root());
        command.env("REDIS_PORT", nodes[0].port.to_string()).env("REDIS_PROTOCOL", protocol);
        let output = command.env("REDIS_CLUSTER", if nodes.len() > 1 { "1" } else { "" }).output().unwrap();
        assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
        assert_eq!(String::from_utf8_lossy(&output.stdout), *expected, "{words:?} in RESP{protocol}");
    }
}

#[test]
fn every_example_runs_on_one_server() {
    check(&[Server::start()], &[&EXAMPLES[..], &[RUST]].concat());
}

#[test]
fn redis_py_and_ioredis_go_straight_to_the_right_node() {
    let cluster = Cluster::start(3, false, &[]);
    check(&cluster.nodes, &EXAMPLES);
    assert!(cluster.nodes.iter().all(|node| node.client().try_info("errorstats", "errorstat_MOVED").is_none()));
}

#[test]
fn redis_py_resends_a_wait_that_outlasts_its_timeout() {
    let server = Server::start();
    let script = "import redis, sys
client = redis.Redis(host='127.0.0.1', port=int(sys.argv[1]), socket_timeout=0.2)
client.execute_command('PATTERN.LOCK', 'k', '1s')
print(client.execute_command('PATTERN.LOCK', 'k', '1s', 'WAIT', '1h', 'TOKEN', 'mine')[0])";
    let output =
        Command::new(project_root().join(PYTHON)).args(["-c", script, &server.port.to_string()]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "b'mine'\n");
    assert!(server.client().calls("pattern.lock") > 2);
}
