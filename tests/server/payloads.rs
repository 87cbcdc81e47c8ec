//! Damaged payloads are refused, and the server lives.

use kit::{Client, Reply, Server, run};

use crate::fixtures::perform_latest;
use crate::persistence::{SAMPLES, stored_keys};

/// Every shorter prefix, and every single byte changed in two ways.
fn damaged(whole: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let flip = |(at, bits): (usize, u8)| [&whole[..at], &[whole[at] ^ bits], &whole[at + 1..]].concat();
    (0..whole.len())
        .map(|len| whole[..len].to_vec())
        .chain((0..whole.len()).flat_map(|at| [(at, 1), (at, 0x80)]).map(flip))
}

/// The key and payload of each `PATTERN.APPLY` in the server's AOF.
pub fn logged_payloads(server: &Server) -> Vec<(Vec<u8>, Vec<u8>)> {
    let log = std::fs::read(server.dir().join("appendonlydir/appendonly.aof.1.incr.aof")).unwrap();
    let mut log = &log[..];
    let commands = std::iter::from_fn(|| Reply::read(&mut log).ok());
    commands
        .filter(|command| command[0] == "PATTERN.APPLY")
        .map(|apply| (apply[1].bytes().into(), apply[2].bytes().into()))
        .collect()
}

fn apply(c: &mut Client, key: &[u8], payload: &[u8]) -> Reply {
    c.call(&[b"PATTERN.APPLY", key, payload])
}

/// Gives a payload a valid checksum again.
fn resealed(payload: &[u8]) -> Vec<u8> {
    let body = &payload[..payload.len() - 4];
    [body, &(xxhash_rust::xxh3::xxh3_64(body) as u32).to_le_bytes()].concat()
}

#[test]
fn a_damaged_effect_is_refused() {
    let server = perform_latest();
    let mut c = server.client();
    c.all(SAMPLES);
    let (payloads, digest) = (logged_payloads(&server), server.digest());
    assert!([1, 2].iter().all(|version| payloads.iter().any(|(_, payload)| payload[0] == *version)));
    c.assert_no_write("lock", |c| {
        for (key, payload) in &payloads {
            let calls = damaged(payload).map(|payload| vec![b"PATTERN.APPLY".into(), key.clone(), payload]);
            assert!(c.pipeline(calls).iter().all(|reply| reply.code() == "ERR"));
            assert_eq!(apply(c, b"feed", payload).code(), "WRONGTYPE");
            let future = resealed(&[&[u8::MAX], &payload[1..]].concat());
            assert!(apply(c, key, &future).to_string().contains("version is newer than this module reads"));
        }
    });
    assert_eq!(server.digest(), digest);
}

#[test]
fn a_damaged_dump_is_refused() {
    let server = perform_latest();
    let mut c = server.client();
    c.all(SAMPLES);
    // So that the damage gets past the server's own checksum and reaches the module.
    c.run("DEBUG SET-SKIP-CHECKSUM-VALIDATION 1").ok();
    let locks = c.counter("lock_keys");
    for key in stored_keys(&mut c) {
        let dump = run!(c, "DUMP {key}").bytes().to_vec();
        let (body, footer) = dump.split_at(dump.len() - 10);
        // The type and the module's id come first, and the server's end marker last.
        let (head, ours) = body[..body.len() - 1].split_at(10);
        let restore =
            |ours: Vec<u8>| vec![b"RESTORE".into(), b"new".into(), b"0".into(), [head, &ours, &[0], footer].concat()];
        assert!(c.pipeline(damaged(ours).map(restore)).iter().all(Reply::is_error), "{key}");
        let mut future = dump.clone();
        future[9] = u8::MAX;
        assert!(c.call(&[b"RESTORE", b"new", b"0", &future]).is_error());
    }
    assert!(server.log().contains("version is newer than this module reads"));
    assert_eq!(c.counter("lock_keys"), locks);
}

#[test]
fn a_fence_from_a_faster_clock_raises_the_next() {
    let server = Server::with(&["appendonly yes", "appendfsync always"]);
    let replica = server.replica(&[]);
    let mut c = server.client();
    let fence = c.run("PATTERN.LOCK k 1h")[1].int().cast_unsigned();
    let (_, grant) = logged_payloads(&server).remove(0);
    let [old, new] = [fence, 2 * fence].map(|fence| postcard::to_stdvec(&fence).unwrap());
    let at = grant.windows(old.len()).position(|window| window == old).unwrap();
    apply(&mut c, b"ahead", &resealed(&[&grant[..at], &new, &grant[at + old.len()..]].concat())).ok();
    let reloaded = server.replica(&[]);
    c.run("FLUSHALL");
    server.sync(&replica);
    for server in [&replica, &reloaded, &server] {
        server.client().run("REPLICAOF NO ONE");
        assert_eq!(server.client().run("PATTERN.LOCK other 30")[1].int().cast_unsigned(), 2 * fence + 1);
    }
}
