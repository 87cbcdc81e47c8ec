//! A few calls of each pattern, with what each shows.

use kit::{Reply, Server};

/// A heading, then calls with their remarks. `$token` is the token in the latest reply that had one.
const STOPS: [(&str, &[(&str, &str)]); 7] = [
    (
        "Rate limits: [allowed, remaining, retry after, reset after, which limit]",
        &[
            ("RATELIMIT user:1 2 1m 100 1h", "two limits, all or nothing"),
            ("RATELIMIT user:1 2 1m 100 1h", ""),
            ("RATELIMIT user:1 2 1m 100 1h", "refused, with the exact wait in ms"),
        ],
    ),
    (
        "Locks: [token, fence]",
        &[
            ("LOCK report 200ms", "this holder then vanishes"),
            ("LOCK report 30", "held"),
            ("LOCK report 30 WAIT 5", "granted when the lease ends, with a higher fence"),
            ("RELEASE report $token", ""),
        ],
    ),
    (
        "Idempotency: [status, result, token]",
        &[
            ("IDEMBEGIN charge:7", "do the work"),
            ("IDEMBEGIN charge:7", "a duplicate, meanwhile"),
            ("IDEMCOMMIT charge:7 $token paid", ""),
            ("IDEMBEGIN charge:7", "a duplicate, afterwards"),
        ],
    ),
    (
        "Feeds: [cursor, [[member, stamp], ...]]",
        &[
            ("FEEDPUSH viewed 2 car:1", ""),
            ("FEEDPUSH viewed 2 car:2", ""),
            ("FEEDPUSH viewed 2 car:3", "car:1 falls off"),
            ("FEEDREAD viewed 10", ""),
        ],
    ),
    (
        "Leaderboards: [[rank, member, score], ...]",
        &[
            ("BOARDADD scores 100 p1", ""),
            ("BOARDADD scores 100 p2", ""),
            ("BOARDADD scores 90 p3", ""),
            ("BOARDREAD scores 10", "a tie shares its rank"),
        ],
    ),
    (
        "Queues: [[id, payload, token, attempt], ...]",
        &[
            ("QUEUEPUSH mail digest ID d", ""),
            ("QUEUEPUSH mail reset ID r PRIORITY 9 BACKOFF 0", ""),
            ("QUEUEPOP mail", "the urgent job comes first"),
            ("RELEASE mail $token", "the worker fails"),
            ("QUEUEPOP mail", "so it comes back, still first"),
            ("QUEUEACK mail $token", ""),
        ],
    ),
    (
        "Topics: [gap, entries]",
        &[
            ("PUBLISH orders 1 first", ""),
            ("CONSUME orders billing w1", "delivered, but not acknowledged"),
            ("PUBLISH orders 1 second", "the cap removes it"),
            ("CONSUME orders billing w1", "and the consumer is told"),
        ],
    ),
];

pub fn run(server: &Server) {
    let (mut client, mut token) = (server.client(), String::new());
    for (heading, calls) in STOPS {
        println!("\n{heading}");
        for (call, remark) in calls {
            let reply = client.run(format!("PATTERN.{}", call.replace("$token", &token))).ok();
            token = reply.token().map_or(token, Reply::text);
            let remark = if remark.is_empty() { String::new() } else { format!("   # {remark}") };
            println!("  > PATTERN.{call}\n    {reply}{remark}");
        }
    }
}
