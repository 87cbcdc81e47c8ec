use kit::{Client, Server, run, until};
use serde_json::Value;

fn report(c: &mut Client, options: &str) -> Value {
    serde_json::from_slice(run!(c, "PATTERN.AUDIT FORMAT JSON {options}").bytes()).unwrap()
}

fn findings(c: &mut Client) -> Vec<String> {
    report(c, "")["findings"].as_array().unwrap().iter().map(|finding| finding["id"].as_str().unwrap().into()).collect()
}

#[test]
fn it_totals_each_prefix_of_the_current_database() {
    let server = Server::start();
    let mut c = server.client();
    c.all([
        "SET elsewhere v",
        "SELECT 1",
        "SET user:a:1 v",
        "SET user:a:2 v EX 999",
        "SETRANGE user:b:1 5000 v",
        "PATTERN.LOCK lock:1 1h",
    ]);
    let usage: i64 = ["user:a:1", "user:a:2", "user:b:1"].map(|key| run!(c, "MEMORY USAGE {key}").int()).iter().sum();
    let all = report(&mut c, "");
    assert_eq!((&all["keys"], &all["prefixes"][1]["prefix"]), (&4.into(), &"lock".into()));
    assert_eq!(
        all["prefixes"][0],
        serde_json::json!({"prefix": "user", "keys": 3, "bytes": usage, "no_ttl": 2, "biggest": "user:b:1"})
    );
    let deeper = report(&mut c, "DEPTH 2 TOP 1 MATCH user:*");
    assert!(deeper["keys"] == 3 && deeper["prefixes"][0]["prefix"] == "user:b" && deeper["prefixes"][1].is_null());
    assert!(c.run("PATTERN.AUDIT")[2].text().starts_with("user "));
    assert!(c.transaction(["PATTERN.AUDIT"])[0].is_error());
}

#[test]
fn match_means_what_it_means_to_keys() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["a", "ab", "abc", "b-c", "a*", "[x", "^", "aXbXc", "\\"].map(|key| format!("SET {key} v")));
    for pattern in [
        "*", "a*", "a?", "*c", "a*b*c", "[ab]*", "[^a]*", "[a-b]-c", "[b-a]", "a\\*", "\\[x", "[\\^]", "**b", "?",
        "[a", "\\",
    ] {
        assert_eq!(
            report(&mut c, &format!("MATCH {pattern}"))["keys"],
            run!(c, "KEYS {pattern}").items().len(),
            "{pattern}"
        );
    }
}

#[test]
fn each_finding_appears_with_its_cause() {
    let server = Server::with(&["maxmemory 100mb"]);
    let mut c = server.client();
    assert!(findings(&mut c).is_empty());
    c.all((0..100).map(|n| format!("SET session:{n} v")));
    c.all(["PATTERN.QUEUEPUSH q job", "SETRANGE big 60000 v", "KEYS x", "CONFIG SET maxmemory-policy allkeys-lfu"]);
    assert_eq!(
        findings(&mut c),
        ["eviction-policy", "never-expires", "big-values", "keys-command", "queue-not-persisted"]
    );
    c.all(["CONFIG SET maxmemory 0", "FLUSHALL", "CONFIG RESETSTAT"]);
    assert_eq!(findings(&mut c), ["no-maxmemory"]);
}

#[test]
fn under_a_volatile_policy_locks_and_records_are_neither_at_risk_nor_a_leak() {
    let server = Server::with(&["maxmemory 100mb", "maxmemory-policy volatile-lfu"]);
    let mut c = server.client();
    c.all((0..100).flat_map(|n| [format!("PATTERN.LOCK lock:{n} 1h"), format!("PATTERN.IDEMBEGIN once:{n} LEASE 1h")]));
    assert_eq!(c.run("TTL lock:0"), "-1");
    assert_eq!(findings(&mut c), [""; 0]);
    assert_eq!(report(&mut c, "")["prefixes"][0]["no_ttl"], 0);
}

#[test]
fn binary_names_reach_the_report_as_printable_text() {
    let server = Server::start();
    let mut c = server.client();
    c.call(&[b"SETRANGE", b"\x1b[2J\r\n\0\xff\"%s:k", b"60000", b"v"]);
    c.call(&[b"SET", &[b'x'; 100_000], b"v"]);
    assert_eq!(report(&mut c, "")["prefixes"][1]["prefix"], r#"\x1b[2J\r\n\x00\xff\"%s"#);
    let lines = c.run("PATTERN.AUDIT");
    assert!(
        lines
            .items()
            .iter()
            .all(|line| line.bytes().len() < 400 && line.bytes().iter().all(|byte| (b' '..=b'~').contains(byte)))
    );
}

#[test]
fn it_shows_no_key_that_the_callers_acl_hides() {
    let server = Server::start();
    let mut c = server.client();
    c.all([
        "SET mine:1 v",
        "SETRANGE secret:1 60000 v",
        "SET inbox:1 v",
        "ACL SETUSER app on nopass ~mine:* %W~inbox:* +@all",
        "AUTH app x",
    ]);
    let seen = report(&mut c, "");
    assert!(seen["keys"] == 1 && !seen.to_string().contains("secret"));
}

#[test]
fn a_large_scan_stays_bounded_lets_others_in_and_stops_with_its_caller() {
    let server = Server::start();
    let mut c = server.client();
    c.run("DEBUG POPULATE 300000").ok();
    let scanned = |c: &mut Client| c.calls("memory|usage");
    let before = c.used_memory();
    let mut auditor = server.waiter("PATTERN.AUDIT DEPTH 2 FORMAT JSON");
    until("the scan is well under way", || scanned(&mut c) > 100_000);
    assert!(c.used_memory() - before < 2_000_000);
    let whole: Value = serde_json::from_slice(auditor.receive().bytes()).unwrap();
    assert!(whole["keys"] == 300_000 && whole["findings"].to_string().contains("many-prefixes"));

    c.run("CONFIG RESETSTAT");
    let mut leaver = server.client();
    leaver.send("PATTERN.AUDIT");
    drop(leaver);
    assert_eq!(report(&mut c, "MATCH none")["keys"], 0);
    assert!(scanned(&mut c) < 50_000);
}
