use kit::{Server, run};

#[test]
fn work_is_done_once_and_its_result_is_kept() {
    let server = Server::start();
    let mut c = server.client();
    let token = c.run("PATTERN.IDEMBEGIN k")[2].text();
    assert!(c.run("TTL k").int() > 86_400);
    c.assert_no_write("k", |c| {
        assert_eq!(c.pipeline(["PATTERN.IDEMBEGIN k", "PATTERN.IDEMCOMMIT k wrong r"]), ["[busy, nil, nil]", "0"]);
    });
    assert_eq!(run!(c, "PATTERN.IDEMCOMMIT k {token} \"\""), "1");
    c.assert_no_write("k", |c| {
        assert_eq!(run!(c, "PATTERN.IDEMCOMMIT k {token} second"), "1");
        assert_eq!(c.run("PATTERN.IDEMBEGIN k KEEP 1"), "[done, \"\", nil]");
        assert_eq!(run!(c, "PATTERN.RELEASE k {token}"), "0");
    });
    assert_eq!(c.run("PATTERN.INSPECT k")["state"], "done");
    c.run("PATTERN.IDEMBEGIN k KEEP 7d");
    assert!(c.run("TTL k").int() >= 7 * 86_400);
}

#[test]
fn a_late_commit_counts_unless_another_took_over() {
    let server = Server::start();
    let mut c = server.client();
    for key in ["late", "replaced"] {
        assert_eq!(run!(c, "PATTERN.IDEMBEGIN {key} LEASE 1ms TOKEN a"), "[new, nil, a]");
        kit::until("the lease is over", || run!(c, "PATTERN.INSPECT {key}")["state"] == "abandoned");
    }
    let late = ["PATTERN.IDEMCOMMIT late a A", "PATTERN.IDEMBEGIN late", "PATTERN.IDEMBEGIN late"];
    assert_eq!(c.pipeline(late), ["1", "[done, A, nil]", "[done, A, nil]"]);
    let replaced =
        ["PATTERN.IDEMBEGIN replaced TOKEN b", "PATTERN.IDEMBEGIN replaced", "PATTERN.IDEMCOMMIT replaced a A"];
    assert_eq!(c.pipeline(replaced), ["[takeover, nil, b]", "[busy, nil, nil]", "0"]);
}

#[test]
fn one_waiter_takes_over_and_the_rest_get_its_result() {
    let server = Server::start();
    let mut c = server.client();
    c.run("PATTERN.IDEMBEGIN k LEASE 1h TOKEN a");
    let [mut b, mut other] =
        ["b", "c"].map(|token| server.waiter(format!("PATTERN.IDEMBEGIN k WAIT 1h TOKEN {token}")));
    assert_eq!(c.run("PATTERN.EXTEND k a 10ms"), "1");
    assert_eq!(b.receive(), "[takeover, nil, b]");
    assert_eq!(c.pipeline(["PATTERN.IDEMCOMMIT k a A", "PATTERN.IDEMCOMMIT k b B"]), ["0", "1"]);
    assert_eq!(other.receive(), "[done, B, nil]");
}

#[test]
fn a_key_reused_for_another_request_is_a_mismatch() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["PATTERN.IDEMBEGIN k FINGERPRINT F TOKEN t", "PATTERN.IDEMCOMMIT k t result"]);
    assert_eq!(c.run("PATTERN.IDEMBEGIN k FINGERPRINT F"), "[done, result, nil]");
    c.assert_no_write("k", |c| assert_eq!(c.run("PATTERN.IDEMBEGIN k FINGERPRINT G KEEP 30d").code(), "MISMATCH"));
}

#[test]
fn a_string_is_a_finished_record() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["SET number 1", "SET text processed"]);
    let calls = ["PATTERN.IDEMBEGIN number", "PATTERN.IDEMBEGIN text FINGERPRINT f", "PATTERN.IDEMCOMMIT text t r"];
    c.assert_no_write("number", |c| assert_eq!(c.pipeline(calls), ["[done, 1, nil]", "[done, processed, nil]", "0"]));
}

#[test]
fn an_untried_first_attempt_is_forgotten_but_a_takeover_is_not() {
    let server = Server::start();
    let mut c = server.client();
    c.run("PATTERN.IDEMBEGIN k FINGERPRINT invalid TOKEN a LEASE 1h");
    assert_eq!(c.pipeline(["PATTERN.RELEASE k a UNTRIED", "EXISTS k"]), ["1", "0"]);
    assert_eq!(c.run("PATTERN.IDEMBEGIN k FINGERPRINT mended TOKEN b LEASE 1h"), "[new, nil, b]");
    let mut next = server.waiter("PATTERN.IDEMBEGIN k TOKEN c WAIT 1h LEASE 1h");
    assert_eq!(c.run("PATTERN.RELEASE k b UNTRIED RETRYAFTER 1h REASON ignored"), "1");
    assert_eq!(next.receive(), "[new, nil, c]");
    let calls = ["RELEASE k c", "IDEMBEGIN k TOKEN d LEASE 1h", "RELEASE k d UNTRIED", "IDEMBEGIN k TOKEN e"];
    assert_eq!(c.all(calls.map(|call| format!("PATTERN.{call}")))[3], "[takeover, nil, e]");
}

#[test]
fn a_resend_never_shortens_its_lease() {
    let server = Server::start();
    let mut c = server.client();
    assert_eq!(
        c.all(["1h", "1ms"].map(|lease| format!("PATTERN.IDEMBEGIN k TOKEN a LEASE {lease}"))),
        ["[new, nil, a]"; 2]
    );
    assert!(c.run("PATTERN.LEASETTL k a").int() > 3_000_000);
}
