use kit::{Server, now_ms, run};

#[test]
fn only_the_holder_extends_or_releases() {
    let server = Server::start();
    let mut c = server.client();
    let token = c.run("PATTERN.LOCK k 30")[0].text();
    c.assert_no_write("k", |c| {
        assert_eq!(
            c.pipeline(["PATTERN.LOCK k 30", "PATTERN.EXTEND k other 30", "PATTERN.RELEASE k other"]),
            ["nil", "0", "0"]
        );
    });
    assert_eq!(run!(c, "PATTERN.EXTEND k {token} 5m"), "1");
    assert!((200_000..=300_000).contains(&c.run("PTTL k").int()));
    assert_eq!(run!(c, "PATTERN.RELEASE k {token}"), "1");
    assert_eq!(c.run("EXISTS k"), "0");
}

#[test]
fn a_resend_gets_the_same_fence_and_a_late_release_harms_nobody() {
    let server = Server::start();
    let mut c = server.client();
    let first = c.run("PATTERN.LOCK k 30 TOKEN t");
    assert_eq!(c.run("PATTERN.LOCK k 5m TOKEN t"), first);
    assert!(c.run("PTTL k").int() > 30_000);
    assert_eq!(c.run("PATTERN.RELEASE k t"), "1");
    let second = c.run("PATTERN.LOCK k 30");
    assert!(second[1].int() > first[1].int());
    assert_eq!(c.run("PATTERN.RELEASE k t"), "0");
    assert_eq!(c.run("PATTERN.INSPECT k")["holders"][0]["fence"], second[1]);
}

#[test]
fn a_lapsed_lease_is_gone_even_while_its_key_lives() {
    let server = Server::start();
    let mut c = server.client();
    c.all(["PATTERN.LOCK k 1h PERMITS 2 TOKEN long", "PATTERN.LOCK k 20ms PERMITS 2 TOKEN short"]);
    kit::until_past(now_ms() + 20);
    assert_eq!(c.pipeline(["PATTERN.EXTEND k short 30", "PATTERN.RELEASE k short"]), ["0", "0"]);
    assert_eq!(c.run("PATTERN.LOCK k 30 PERMITS 2 TOKEN next")[0], "next");
    assert_eq!(c.run("PATTERN.LOCK k 30 PERMITS 2"), "nil");
}

#[test]
fn many_names_leave_no_key_and_fences_rise_across_a_restart() {
    let mut server = Server::start();
    let mut c = server.client();
    let replies = c.all(
        (0..100_000).flat_map(|n| [format!("PATTERN.LOCK job:{n} 5m TOKEN t"), format!("PATTERN.RELEASE job:{n} t")]),
    );
    let fences: Vec<_> = replies.iter().step_by(2).map(|grant| grant[1].int()).collect();
    assert!(fences.is_sorted_by(|a, b| a < b));
    assert_eq!(c.run("DBSIZE"), "0");
    server.restart();
    assert!(server.client().run("PATTERN.LOCK job:0 30")[1].int() > fences[99_999]);
}

#[test]
fn inspect_shows_holders_and_no_token() {
    let server = Server::start();
    let mut c = server.client().resp3();
    let grant = c.run("PATTERN.LOCK k 30 SHARED OWNER web-1");
    let state = c.run("PATTERN.INSPECT k");
    assert!(matches!(state, kit::Reply::Map(_)) && !state.to_string().contains(&grant[0].text()));
    let holder = &state["holders"][0];
    assert_eq!(
        [&state["type"], &state["held"], &holder["owner"], &holder["permits"]].map(ToString::to_string),
        ["lock", "1", "web-1", "shared"]
    );
    assert!(holder["fence"] == grant[1] && (1..=30_000).contains(&holder["ttl_ms"].int()));
    assert_eq!(c.run("PATTERN.INSPECT missing"), "nil");
}

#[test]
fn a_string_is_somebody_elses_lock() {
    let server = Server::start();
    let mut c = server.client();
    c.run("SET k theirs NX PX 300000");
    assert_eq!(c.pipeline(["PATTERN.LOCK k 30 WAIT 1h", "PATTERN.RELEASE k theirs", "GET k"]), ["nil", "0", "theirs"]);
    c.run("PATTERN.LOCK ours 30");
    assert_eq!(c.run("SET ours theirs NX"), "nil");
}
