use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::*;
use crate::patterns::testing::{Replicated, START, fuzz, saved, seeded};
use crate::patterns::time::{DAY, HOUR, MINUTE};

impl Replicated<Record> {
    fn begin(&mut self, token: &str, keep: Span, fingerprint: &str, now: Time) -> Result<Status, Mismatch> {
        self.tick(now);
        let call =
            Begin { token: TokenId::of(token.as_bytes()), lease: MINUTE, keep, fingerprint: fingerprint.as_bytes() };
        let (status, effect) = self.state.begin(&call, || true, now)?;
        self.commit_any(effect);
        Ok(status)
    }

    fn finish(&mut self, token: &str, now: Time) -> bool {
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
    let mut record = Replicated::<Record>::default();
    let calls = [("a", 0), ("a", 1), ("b", 60_000), ("b", 60_001), ("b", 60_002), ("b", HOUR.0)];
    let statuses = calls.map(|(token, age)| record.begin(token, DAY, "", START + Span(age)).unwrap());
    assert_eq!(
        statuses,
        [Status::New, Status::New, Status::Busy, Status::Takeover, Status::Takeover, Status::Takeover]
    );
}

#[test]
fn fingerprints_must_match_in_every_state() {
    let mut record = Replicated::<Record>::default();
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
    let mut record = Replicated::<Record>::default();
    record.begin("a", DAY, "", START).unwrap();
    record.finish("a", START);
    for minute in 0..7 * 24 * 60 {
        assert_eq!(record.begin("b", HOUR, "", START + MINUTE * minute), Ok(Status::Done));
    }
    assert!(record.log.len() <= 2 + 7 * 16, "{} writes", record.log.len());
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Begin { keep: Span, fingerprint: &'static str },
    Commit,
    Release { untried: bool },
    Extend(Span),
    Reload,
}

/// How far the clock moves first, the token and the call.
fn steps() -> impl Strategy<Value = Vec<(Span, &'static str, Action)>> {
    use prop::sample::select;
    let action = prop_oneof![
        6 => (select(&[HOUR, DAY][..]), select(&["", "f"][..])).prop_map(|(keep, fingerprint)| Action::Begin { keep, fingerprint }),
        1 => Just(Action::Commit),
        3 => any::<bool>().prop_map(|untried| Action::Release { untried }),
        2 => select(&[Span(1), Span(900_000)][..]).prop_map(Action::Extend),
        1 => Just(Action::Reload),
    ];
    prop::collection::vec(
        (select(&[Span(0), Span(1), Span(20_000), MINUTE][..]), select(&["a", "b", "c"][..]), action),
        1..60,
    )
}

/// The model knows who may have worked, who works now, and whose result counts.
fn keep_promises(steps: &[(Span, &'static str, Action)]) -> Replicated<Record> {
    let (mut record, mut now) = (Replicated::<Record>::default(), START);
    let (mut attempts, mut lease_end, mut winner, mut kept_until) = (Vec::new(), Time::ZERO, None, Time::ZERO);
    for &(pause, token, action) in steps {
        now += pause;
        let is_latest = attempts.last() == Some(&token);
        let holds = is_latest && now < lease_end;
        match action {
            Action::Begin { keep, fingerprint } => {
                let status = record.begin(token, keep, fingerprint, now).unwrap();
                if winner.is_some() {
                    assert_eq!((status, Some(record.state.result())), (Status::Done, winner.map(str::as_bytes)));
                } else if now < lease_end && !holds {
                    assert_eq!(status, Status::Busy);
                } else {
                    attempts.extend((!holds).then_some(token));
                    assert_eq!(status, if attempts.len() == 1 { Status::New } else { Status::Takeover });
                    lease_end = lease_end.max(now + MINUTE);
                }
                kept_until = kept_until.max(now.max(lease_end) + keep);
            }
            Action::Commit => {
                assert_eq!(record.finish(token, now), is_latest);
                if is_latest {
                    assert_eq!(*winner.get_or_insert(token), token, "two commits");
                    lease_end = Time::ZERO;
                }
            }
            Action::Release { untried } => {
                let how = Release { untried, ..Release::default() };
                assert_eq!(record.commit_any(record.state.release(token.as_bytes(), &how, now)), holds);
                lease_end = if holds { Time::ZERO } else { lease_end };
                if holds && untried && attempts.len() == 1 {
                    (attempts, kept_until) = (Vec::new(), Time::ZERO);
                    assert_eq!(record.state.expiry(), Expiry::Empty);
                }
            }
            Action::Extend(ttl) => {
                assert_eq!(record.commit_any(record.state.extend(token.as_bytes(), now, now + ttl)), holds);
                lease_end = if holds { now + ttl } else { lease_end };
            }
            Action::Reload => record.check_and_reload(),
        }
        assert!(record.state.expires >= kept_until);
        assert_eq!(record.state.lease_end(now), Some(lease_end).filter(|&end| now < end));
    }
    record
}

proptest! {
    #![proptest_config(seeded(1500))]
    #[test]
    fn one_caller_works_at_a_time_and_at_most_one_commit_is_accepted(steps in steps()) {
        keep_promises(&steps);
    }
}

#[test]
fn the_decoder_survives_fuzzing() {
    let mut runner = TestRunner::deterministic();
    let records = (0..10).map(|_| keep_promises(&steps().new_tree(&mut runner).unwrap().current()));
    let corpus: Vec<_> = records.flat_map(|record| [saved(&record.state), record.log].concat()).collect();
    fuzz::<Record>(&corpus, |record, now| {
        _ = record.begin(
            &Begin { token: TokenId(1), lease: Span(1), keep: Span::MAX, fingerprint: b"f" },
            || true,
            now,
        );
    });
}
