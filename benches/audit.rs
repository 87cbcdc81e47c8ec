//! `AUDIT` on 250,000 keys, beside `redis-cli --memkeys`.

use std::thread;
use std::time::Instant;

use kit::Server;

use crate::table::{Table, percentile};
use crate::{Options, rig};

/// How long the scan took, and what another client saw meanwhile.
fn observe(server: &Server, arguments: &[&str]) -> String {
    let start = Instant::now();
    thread::scope(|scope| {
        let scan = scope.spawn(|| {
            let output = server.cli().args(arguments).output().unwrap();
            assert!(String::from_utf8_lossy(&output.stdout).contains("250000"));
            start.elapsed().as_secs_f64()
        });
        let delays = rig::ping_until(server, || scan.is_finished());
        format!("{:.2} | {:.2} | {:.2}", scan.join().unwrap(), percentile(&delays, 0.99), percentile(&delays, 1.0))
    })
}

pub fn run(_: &Options) -> Vec<Table> {
    let server = rig::server(&[]);
    rig::repeat(&mut server.client(), 250_000, "redis.call('SET', 'kind' .. n % 20 .. ':' .. n, 'value')");
    let mut table = Table::unpublished("audit", "Scan | Seconds | Another client's p99, ms | Its worst");
    for arguments in [&["PATTERN.AUDIT"][..], &["PATTERN.AUDIT", "DEPTH", "2"], &["--memkeys"]] {
        table.row(format!("`redis-cli {}` | {}", arguments.join(" "), observe(&server, arguments)));
    }
    vec![table]
}
