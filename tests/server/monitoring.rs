//! The files in `monitoring` give Prometheus what docs/monitoring.md says.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};

use kit::{Cluster, Reply, Server, poll, project_root, until};
use serde_json::Value;

fn shipped(name: &str) -> String {
    fs::read_to_string(project_root().join(name)).unwrap()
}

fn script() -> String {
    shipped("monitoring/exporter.lua").replace(r#"{ "jobs" }"#, r#"{ "jobs", "app:{mail} é", "idle" }"#)
}

fn run_script(server: &Server) -> Reply {
    server.client().call(&[b"EVAL", script().as_bytes(), b"0", b"0"]).ok()
}

#[test]
fn the_script_works_on_a_full_or_paused_primary_and_on_a_replica() {
    let server = Server::start();
    let replica = server.replica(&[]);
    let mut c = server.client();
    c.all(["PATTERN.QUEUEPUSH jobs a", "PATTERN.QUEUEPUSH jobs b DELAY 1h", "PATTERN.QUEUEPUSH other c"]);
    server.sync(&replica);
    c.all(["CONFIG SET maxmemory 1", "CLIENT PAUSE 600000 WRITE"]);
    let metrics = run_script(&server);
    let names =
        ["jobs_pushed", "queue_ready:jobs", "queue_delayed:jobs", "queue_ready:idle", "queue_keys", "queues_watched"];
    assert_eq!(names.map(|name| metrics[&*format!("pattern_{name}")].text()), ["3", "1", "1", "0", "2", "1"]);
    c.run("CLIENT UNPAUSE");
    let metrics = run_script(&replica);
    assert!(metrics["pattern_queue_keys"] == "2" && metrics.get("pattern_queue_ready:jobs").is_none());
}

#[test]
fn in_a_cluster_each_queue_is_reported_once() {
    let cluster = Cluster::start(3, false, &[]);
    for node in &cluster.nodes {
        node.client().pipeline(["PATTERN.QUEUEPUSH jobs a", "PATTERN.QUEUEPUSH idle a"]);
    }
    let metrics: Vec<_> = cluster.nodes.iter().map(run_script).collect();
    for (queue, ready) in [("jobs", "1"), ("idle", "1"), ("app:{mail} é", "0")] {
        let name = format!("pattern_queue_ready:{queue}");
        let pairs = metrics.iter().flat_map(|metrics| metrics.items().chunks(2));
        let reports: Vec<_> = pairs.filter(|pair| pair[0].text() == name).map(|pair| pair[1].text()).collect();
        assert_eq!(reports, [ready], "{queue}");
    }
}

/// A program that serves HTTP on loopback. Dropping it ends the process.
struct Service {
    process: Child,
    address: String,
}

impl Service {
    /// The program logs `ready` once it listens.
    fn start(program: &str, dir: &Path, arguments: &[&str], ready: &str) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let (mut command, log) = (Command::new(program), dir.join(program));
        command.args(arguments).args(["--web.listen-address", &address]).current_dir(dir);
        let service = Self { process: command.stderr(File::create(&log).unwrap()).spawn().unwrap(), address };
        until(ready, || fs::read_to_string(&log).unwrap().contains(ready));
        service
    }

    /// The first sample of a Prometheus query that needs no escaping.
    fn query(&self, query: &str) -> Option<Value> {
        let (mut socket, mut response) = (TcpStream::connect(&self.address).unwrap(), String::new());
        write!(socket, "GET /api/v1/query?query={query} HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut response).unwrap();
        let body: Value = serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap();
        body["data"]["result"].get(0).cloned()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[test]
#[ignore = "needs the exporter and Prometheus, which `make test-monitoring` gets"]
fn prometheus_gets_every_metric_through_the_real_exporter() {
    let server = Server::start();
    let (mut c, dir) = (server.client(), server.dir());
    let manual = shipped("docs/monitoring.md");
    c.run(manual.lines().find_map(|line| line.strip_prefix("> ")).unwrap()).ok();
    c.all([
        "PATTERN.QUEUEPUSH jobs a",
        "PATTERN.QUEUEPUSH jobs b",
        "PATTERN.RATELIMIT k 1 1h",
        "ACL SETUSER default off",
    ]);
    c.call(&[b"PATTERN.QUEUEPUSH", "app:{mail} é".as_bytes(), b"c", b"DELAY", b"1h"]).ok();

    fs::write(dir.join("exporter.lua"), script()).unwrap();
    let target = format!("--redis.addr=127.0.0.1:{}", server.port);
    let arguments = [&target, "--script=exporter.lua", "--redis.user=exporter", "--redis.password=change-me"];
    let exporter = Service::start("prometheus-redis-exporter", dir, &arguments, "Providing metrics");
    let (config, alerts) = (shipped("monitoring/prometheus.yml"), shipped("monitoring/alerts.yml"));
    fs::write(dir.join("prometheus.yml"), config.replace("localhost:9121", &exporter.address).replace("15s", "1s"))
        .unwrap();
    fs::write(dir.join("alerts.yml"), &alerts).unwrap();
    let prometheus = Service::start("prometheus", dir, &["--config.file=prometheus.yml"], "Server is ready");

    poll("Prometheus has scraped", || prometheus.query("redis_up"));
    let value =
        |query: &str| prometheus.query(query).expect(query)["value"][1].as_str().unwrap().parse::<u64>().unwrap();
    assert_eq!([value("pattern_ratelimit_allowed"), value("pattern_queue_ready{queue='jobs'}")], [1, 2]);
    assert!(value("pattern_queue_oldest_ready_ms{queue='jobs'}") > 0);
    let labels = &prometheus.query("pattern_queue_delayed==1").unwrap()["metric"];
    assert!(labels["queue"] == "app:{mail} é" && labels["key"].is_null(), "{labels}");
    let named = c.run("INFO pattern").text() + &alerts;
    let words = named.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words.filter(|word| word.starts_with("pattern_")).for_each(|name| _ = value(name));
    let log = fs::read_to_string(dir.join("prometheus-redis-exporter")).unwrap();
    assert!(!log.contains("level=error"), "{log}");
}
