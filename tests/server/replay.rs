//! A restart loses nothing, however the default user is limited, and nobody gains by that.

use std::{fs, thread};

use kit::{Client, Config, Server, Words, now_ms, until, until_past};

const ADMIN: &str = "user admin on >secret ~* &* +@all";

fn admin(mut client: Client) -> Client {
    client.run("AUTH admin secret").ok();
    client
}

/// Each selector's words are sorted, since Redis 7.0 lists commands in another order after each start.
fn data_and_acl(c: &mut Client) -> (String, Vec<Vec<String>>) {
    let sorted = |selector: &str| {
        let mut words: Vec<String> = selector.split(' ').map(String::from).collect();
        words.sort();
        words
    };
    let users = c.run("ACL LIST").to_string();
    (c.run("DEBUG DIGEST").text(), users.split(['(', ')', ',', ']']).map(sorted).collect())
}

#[test]
fn a_limited_default_user_loses_no_write_and_keeps_its_rules() {
    for rules in [
        "off",
        "on nopass ~k* +@all",
        "on nopass ~* &* +@all -@write -pattern.apply",
        "on >other ~* &* +@all -@dangerous -select",
        r"off ~a (%R~b* &news +get +subscribe) (~c +@hash -hdel)",
    ] {
        let mut server = Server::with(&["appendonly yes", ADMIN, &format!("user default {rules}")]);
        let mut c = admin(server.client());
        c.all(["DEBUG SET-ACTIVE-EXPIRE 0", "SELECT 3", "PATTERN.FEEDPUSH feed 5 a TTL 1h", "PATTERN.LOCK lock 1ms"]);
        until_past(now_ms() + 2);
        c.all(["PATTERN.LOCK lock 1h", "PATTERN.RATELIMITALL 2 a b 5 1h 5 1h"]);
        c.transaction(["SELECT 4", "SET gone v", "FLUSHDB", "PATTERN.QUEUEPUSH jobs j", "INCR n"]).ok();
        let before = data_and_acl(&mut c);
        server.restart();
        assert_eq!(data_and_acl(&mut admin(server.client())), before, "{rules}");
        assert!(!server.log().contains("could not adjust"), "{}", server.log());
    }
}

#[test]
fn selectors_with_any_bytes_come_back_as_they_were() {
    let server = Server::with(&["appendonly yes", ADMIN, "user default off"]);
    let mut c = admin(server.client());
    c.call(&[b"ACL", b"SETUSER", b"default", br#"("~a\"b'c\\d\xff)" ~(e) +get)"#, b"(+select|1)"]).ok();
    let before = c.run("ACL LIST");
    c.run("DEBUG LOADAOF").ok();
    assert_eq!(c.run("ACL LIST"), before);
}

/// Restarts a server whose replay takes until `meanwhile` has run. That gets a connection as the admin.
fn during_a_replay<T: Send>(server: &mut Server, meanwhile: impl FnOnce(&mut Client) -> T + Send) -> T {
    let mut c = admin(server.client());
    c.all((0..50_000).map(|_| "INCR n"));
    c.transaction(["INCR last", "INCR last"]).ok();

    server.stop();
    let config = server.dir().join("server.conf");
    fs::write(&config, fs::read_to_string(&config).unwrap() + "\nkey-load-delay 100\n").unwrap();
    let (port, log) = (server.port, server.dir().join("log"));
    thread::scope(|scope| {
        let visitor = scope.spawn(move || {
            until("it listens again", || fs::read_to_string(&log).unwrap().matches("Server initialized").count() == 2);
            let mut c = admin(Client::try_connect(port).unwrap());
            let outcome = meanwhile(&mut c);
            assert_eq!(c.info("persistence", "loading"), 1);
            c.run("CONFIG SET key-load-delay 0").ok();
            outcome
        });
        server.restart();
        visitor.join().unwrap()
    })
}

#[test]
fn a_client_gains_nothing_during_the_replay() {
    let mut server = Server::with(&["appendonly yes", ADMIN, "user default on nopass ~k* +ping +get +multi +exec"]);
    let port = server.port;
    let (mut stray, mut bystander) = during_a_replay(&mut server, |_| {
        let [mut stray, mut bystander] = [(); 2].map(|()| Client::try_connect(port).unwrap());
        let calls = [
            "CONFIG GET dir",
            "ACL SETUSER x",
            "INFO",
            "PUBLISH c m",
            "SHUTDOWN",
            "SET k v",
            "GET n",
            "MULTI",
            "SET k v",
        ];
        let replies = bystander.pipeline(calls);
        let codes: Vec<_> = replies.iter().filter(|reply| reply.is_error()).map(|reply| reply.code()).collect();
        assert_eq!(codes, ["NOPERM", "NOPERM", "NOPERM", "NOPERM", "NOPERM", "LOADING", "LOADING", "LOADING"]);
        stray.run("SELECT 5");
        (stray, bystander)
    });
    assert_eq!(bystander.run("EXEC").code(), "EXECABORT");
    assert_eq!(bystander.run("SET k v").code(), "NOPERM");
    assert!(stray.try_run("GET k").is_err(), "it is still in a database that it may not select");
    assert_eq!(admin(server.client()).run("GET last"), "2");
}

#[test]
fn what_an_operator_changes_and_saves_during_the_replay_is_kept_without_the_loan() {
    let users = format!("{ADMIN}\nuser default off\n");
    let in_file = Config {
        files: vec![("users.acl".into(), users.clone().into())],
        ..Config::new(&["appendonly yes", "aclfile users.acl"])
    };
    for (config, save, file) in [
        (in_file, "ACL SAVE", "users.acl"),
        (Config::new(&["appendonly yes", &users]), "CONFIG REWRITE", "server.conf"),
    ] {
        let mut server = config.start();
        let port = server.port;
        during_a_replay(&mut server, |c| {
            assert_eq!(Client::try_connect(port).unwrap().run("SELECT 1").code(), "NOAUTH");
            c.all(["ACL SETUSER default (~new +get)".words(), save.words()]);
        });
        let saved = fs::read_to_string(server.dir().join(file)).unwrap();
        let saved = saved.lines().find(|line| line.starts_with("user default")).unwrap();
        assert!(saved.contains("~new") && !saved.contains("+@all"), "{saved}");
        assert!(admin(server.client()).run("ACL LIST").items().iter().any(|user| *user == saved));
    }
}
