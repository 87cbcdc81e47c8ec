//! `AUDIT` on a million keys, beside `redis-cli --memkeys`.

use std::thread;
use std::time::{Duration, Instant};

use kit::Server;

use crate::table::{Table, percentile};
use crate::{Options, rig};

/// How long the scan took, and what another client, sending `PING` every 2 ms, saw meanwhile.
fn observe(server: &Server, arguments: &[&str]) -> String {
    let (mut bystander, mut delays, start) = (server.client(), Vec::new(), Instant::now());
    thread::scope(|scope| {
        let scan = scope.spawn(|| {
            let output = server.cli().args(arguments).output().unwrap();
            assert!(String::from_utf8_lossy(&output.stdout).contains("1000000"));
            start.elapsed().as_secs_f64()
        });
        while !scan.is_finished() {
            let sent = Instant::now();
            bystander.run("PING").ok();
            delays.push(rig::micros_since(sent) / 1e3);
            thread::sleep(Duration::from_millis(2));
        }
        format!("{:.2} | {:.2} | {:.2}", scan.join().unwrap(), percentile(&delays, 0.99), percentile(&delays, 1.0))
    })
}

pub fn run(_: &Options) -> Vec<Table> {
    let server = rig::server(&[]);
    rig::repeat(&mut server.client(), 1_000_000, "redis.call('SET', 'kind' .. n % 20 .. ':' .. n, 'value')");
    let mut table = Table::new("audit", "Scan | Seconds | Another client's p99, ms | Its worst");
    for arguments in [&["PATTERN.AUDIT"][..], &["PATTERN.AUDIT", "DEPTH", "2"], &["--memkeys"]] {
        table.row(format!("`redis-cli {}` | {}", arguments.join(" "), observe(&server, arguments)));
    }
    vec![table]
}
