//! An upgrade with no downtime, in which this module and the latest release replicate to each other.

use kit::{Config, Server, now_ms, released_module};

use crate::fixtures::{perform, v1};
use crate::payloads::logged_payloads;
use crate::persistence::SAMPLES;

/// Makes every effect of version 1. The clock ends a day ahead, as `v1::assert_whole` needs.
fn use_released_features(server: &Server) {
    perform(&mut server.client(), &v1::IN_THE_PAST);
    server.step_clock(86_400_000);
    perform(&mut server.client(), &v1::IN_THE_FUTURE);
    server.client().all(SAMPLES.map(|call| call.replacen(' ', " sample:", 1)));
}

fn released(settings: &[&str]) -> Config {
    Config { module: released_module(), ..Config::new(settings) }
}

#[test]
fn a_new_replica_follows_a_released_primary_and_takes_over() {
    let primary = released(&[]).clock_at(now_ms()).start();
    let streamed = primary.replica(&[]);
    use_released_features(&primary);
    let loaded = primary.replica(&[]);
    primary.sync(&streamed);
    assert_eq!(streamed.digest(), loaded.digest());
    for replica in [streamed, loaded] {
        let mut c = replica.client();
        c.run("REPLICAOF NO ONE").ok();
        v1::assert_whole(&mut c);
    }
}

#[test]
fn calls_that_use_no_new_feature_write_what_the_release_reads() {
    let primary = Server::with_clock(&["appendonly yes", "appendfsync always"]);
    let follow = || {
        let replica = released(&[&format!("replicaof 127.0.0.1 {}", primary.port)]).start();
        primary.sync(&replica);
        replica
    };
    let streamed = follow();
    use_released_features(&primary);
    let payloads = logged_payloads(&primary);
    let newer = payloads.iter().filter(|(_, payload)| payload[0] != 1);
    assert_eq!(newer.map(|(key, _)| key.escape_ascii().to_string()).collect::<Vec<_>>(), [""; 0]);
    assert!(payloads.len() > 40);
    primary.sync(&streamed);
    for replica in [streamed, follow()] {
        let mut c = replica.client();
        c.run("REPLICAOF NO ONE").ok();
        v1::assert_whole(&mut c);
    }
}
