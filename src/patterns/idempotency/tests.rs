use rand::{RngExt, rngs::StdRng};

use super::*;
use crate::patterns::testing::{START, Stored, fuzz, pick, saved, seeds};
use crate::patterns::time::{DAY, HOUR, MINUTE};

impl Stored<Record> {
    fn begin(&mut self, token: &str, keep: Millis, fingerprint: &str, now: Millis) -> Result<Status, Mismatch> {
        self.tick(now);
        let call =
            Begin { token: TokenId::of(token.as_bytes()), lease: MINUTE, keep, fingerprint: fingerprint.as_bytes() };
        let (status, effect) = self.state.begin(&call, true, now)?;
        self.commit_any(effect);
        Ok(status)
    }

    fn finish(&mut self, token: &str, now: Millis) -> bool {
        self.tick(now);
        match self.state.commit(TokenId::of(token.as_bytes()), token.as_bytes(), now) {
            Commit::Accepted(effect) => self.commit_any(Some(effect)),
            Commit::Repeated => true,
            Commit::Refused => false,
        }
    }
}

#[test]
fn a_record_fits_its_size_class() {
    assert_eq!(size_of::<Record>(), 48);
}

#[test]
fn a_resend_gets_the_answer_that_it_missed() {
    let mut record = Stored::<Record>::default();
    let calls = [("a", 0), ("a", 1), ("b", MINUTE), ("b", MINUTE + 1), ("b", MINUTE + 2), ("b", HOUR)];
    let statuses = calls.map(|(token, age)| record.begin(token, DAY, "", START + age).unwrap());
    assert_eq!(
        statuses,
        [Status::New, Status::New, Status::Busy, Status::Takeover, Status::Takeover, Status::Takeover]
    );
}

#[test]
fn fingerprints_must_match_in_every_state() {
    let mut record = Stored::<Record>::default();
    record.begin("a", DAY, "f", START).unwrap();
    assert_eq!(record.begin("a", DAY, "g", START), Err(Mismatch));
    assert_eq!(record.begin("b", DAY, "g", START + HOUR), Err(Mismatch));
    assert_eq!(record.begin("b", DAY, "", START + HOUR), Ok(Status::Takeover));
    assert!(record.finish("b", START + HOUR));
    assert_eq!(record.begin("c", DAY, "g", START + HOUR), Err(Mismatch));
    assert_eq!((record.begin("c", DAY, "f", START + HOUR), record.state.result()), (Ok(Status::Done), &b"b"[..]));
}

#[test]
fn a_sender_that_retries_for_days_stays_deduplicated_with_few_writes() {
    let mut record = Stored::<Record>::default();
    record.begin("a", DAY, "", START).unwrap();
    record.finish("a", START);
    for minute in 0..7 * 24 * 60 {
        assert_eq!(record.begin("b", HOUR, "", START + minute * MINUTE), Ok(Status::Done));
    }
    assert!(record.log.len() <= 2 + 7 * 16, "{} writes", record.log.len());
}

fn interleave(seed: u64, rng: &mut StdRng) -> Stored<Record> {
    let (mut record, mut now) = (Stored::<Record>::default(), START);
    let (mut latest, mut lease_end, mut winner, mut kept_until) = (None, 0, None, 0);
    for _ in 0..60 {
        now += pick(rng, &[0, 1, 20_000, MINUTE]);
        let token = pick(rng, &["a", "b", "c", "d"]);
        let holds = latest == Some(token) && now < lease_end;
        match rng.random_range(0..12) {
            0..6 => {
                let keep = pick(rng, &[HOUR, DAY]);
                let status = record.begin(token, keep, pick(rng, &["", "f"]), now).unwrap();
                match status {
                    _ if winner.is_some() => {
                        assert_eq!((status, Some(record.state.result())), (Status::Done, winner.map(str::as_bytes)))
                    }
                    _ if now < lease_end && !holds => assert_eq!(status, Status::Busy, "seed {seed}"),
                    _ => {
                        assert!(
                            holds || status == if latest.is_none() { Status::New } else { Status::Takeover },
                            "seed {seed}"
                        );
                        (latest, lease_end) = (Some(token), now + MINUTE);
                    }
                }
                kept_until = kept_until.max(now.max(lease_end) + keep);
            }
            6 => {
                assert_eq!(record.finish(token, now), latest == Some(token), "seed {seed}");
                if latest == Some(token) {
                    assert_eq!(*winner.get_or_insert(token), token, "seed {seed}: two commits");
                    lease_end = 0;
                }
            }
            7 | 8 => {
                assert_eq!(record.commit_any(record.state.release(token.as_bytes(), now)), holds, "seed {seed}");
                lease_end = if holds { 0 } else { lease_end };
            }
            9 | 10 => {
                let until = now + pick(rng, &[1, HOUR / 4]);
                assert_eq!(record.commit_any(record.state.extend(token.as_bytes(), now, until)), holds, "seed {seed}");
                lease_end = if holds { until } else { lease_end };
            }
            _ => record.check_and_reload(),
        }
        assert!(record.state.expires >= kept_until, "seed {seed}");
    }
    record
}

#[test]
fn at_most_one_commit_is_accepted() {
    seeds(1000).for_each(|(seed, mut rng)| _ = interleave(seed, &mut rng));
}

#[test]
fn the_decoder_survives_fuzzing() {
    let records = seeds(10).map(|(seed, mut rng)| interleave(seed, &mut rng));
    let corpus: Vec<_> = records.flat_map(|record| [saved(&record.state), record.log].concat()).collect();
    fuzz::<Record>(&corpus, |record, now| {
        _ = record.begin(&Begin { token: TokenId(1), lease: 1, keep: MAX_SPAN, fingerprint: b"f" }, true, now);
    });
}
