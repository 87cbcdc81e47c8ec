//! The slowest calls of rate limits.

use super::Stalls;
use crate::rig::load_window;

pub fn run(stalls: &mut Stalls) {
    let (window, now) = (2_000_000, stalls.server.now_ms().cast_unsigned());
    load_window(&mut stalls.client, "k", window, now - 1_000_000, 1_000_000);
    stalls.server.set_clock((now + window - 10_000).cast_signed());
    let call = format!("PATTERN.RATELIMIT k 1000000 {window}ms");
    stalls.case("window of a million, 99% lapsed at once", |client| client.all(vec![&call; 1000]));

    load_window(&mut stalls.client, "full", window, stalls.server.now_ms().cast_unsigned() - 1_000_000, 1_000_000);
    let refusals = (1..=1000).map(|step| format!("PATTERN.RATELIMIT full 1000000 {window}ms COST {}", step * 997));
    stalls.case("full window of a million, refusing any cost", |client| client.all(refusals));
    stalls.case("refund of a million", |client| client.all(["PATTERN.REFUND full 1000000"]));

    let now = stalls.server.now_ms().cast_unsigned();
    load_window(&mut stalls.client, "late", window, now - 1000, 1);
    let receipt = stalls.client.run(format!("PATTERN.RATELIMIT late 1000000 {window}ms COST 1000 RECEIPT"))[5].text();
    load_window(&mut stalls.client, "late", window, now + 60_000, 1_000_000);
    let refund = format!("PATTERN.REFUND late 1 RECEIPT {receipt}");
    stalls.case("refund by receipt, a million requests later", |client| client.all(vec![&refund; 1000]));
}
