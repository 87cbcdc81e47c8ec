//! The slowest calls of idempotency keys.

use super::Stalls;

pub fn run(stalls: &mut Stalls) {
    let commit = format!("PATTERN.IDEMCOMMIT k t {}", "v".repeat(1_000_000));
    stalls.case("committing and replaying a result of 1 MB", |client| {
        client.all(["PATTERN.IDEMBEGIN k TOKEN t", &commit, "PATTERN.IDEMBEGIN k"])
    });
}
