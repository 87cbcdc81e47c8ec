//! Runs the Rust example with its real client. Each package in `clients` has tests of its own.

use std::process::Command;

use kit::{Server, project_root};

#[test]
fn the_rust_example_runs_in_both_protocols() {
    let server = Server::start();
    for protocol in ["2", "3"] {
        let mut command = Command::new(env!("CARGO"));
        command.args(["run", "--quiet", "--package", "lock-example"]).current_dir(project_root());
        let output =
            command.env("REDIS_PORT", server.port.to_string()).env("REDIS_PROTOCOL", protocol).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let expected = "report started\nreport finished 20 steps\n".repeat(2);
        assert_eq!(String::from_utf8_lossy(&output.stdout), expected, "in RESP{protocol}");
    }
}
