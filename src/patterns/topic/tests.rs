use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;

use super::consume::MAX_CLEARED;
use super::fake::FakeStream;
use super::*;
use crate::patterns::testing::seeded;
use crate::patterns::time::{DAY, HOUR, MINUTE, SECOND, Stamp, Time};

const NOW: Stamp = Stamp(1_800_000_000_000_000);
const CALL: Visit = Visit {
    topic: 1,
    group: b"g",
    consumer: b"c",
    count: 1,
    retry_after: DAY,
    tries: None,
    from_now: false,
    seen: None,
    now: Time::ZERO,
    has_turn: true,
    waiting_since: None,
};

struct World {
    stream: FakeStream,
    notebook: Notebook,
}

impl World {
    fn with(messages: usize) -> (Self, Vec<Id>) {
        let mut stream = FakeStream { now: NOW, ..FakeStream::default() };
        let ids = (0..messages).map(|_| stream.publish()).collect();
        (Self { stream, notebook: Notebook::new() }, ids)
    }

    fn visit(&mut self, request: &Visit<'static>) -> Result<Finding<()>, &'static str> {
        self.stream.caller = str::from_utf8(request.consumer).unwrap();
        Visit { now: self.stream.now.time(), ..*request }.pay(&mut self.stream, &mut self.notebook)
    }

    fn consume(&mut self, request: &Visit<'static>) -> (bool, Vec<(Id, u64)>) {
        let Finding::News(batch) = self.visit(request).unwrap() else { return (false, Vec::new()) };
        (batch.gap, batch.messages.into_iter().map(|(entry, attempt)| (entry.id, attempt)).collect())
    }

    /// Waits as the scheduler would, and returns the attempts that came and how long that took.
    fn wait(&mut self, request: &Visit<'static>) -> (Vec<u64>, Span) {
        let start = self.stream.now.time();
        loop {
            match self.visit(request).unwrap() {
                Finding::News(batch) => {
                    return (
                        batch.messages.iter().map(|message| message.1).collect(),
                        self.stream.now.time().since(start),
                    );
                }
                Finding::Nothing { retry_at: Some(at) } if at < start + HOUR => self.stream.now = at.stamp(),
                _ => return (Vec::new(), HOUR),
            }
        }
    }
}

#[test]
fn an_id_says_which_came_before_it() {
    let (now, ms) = (NOW.time(), NOW.time().0);
    for (last, is_same_ms) in
        [((0, 0), false), ((ms - 1, 7), false), ((ms - 1, u64::MAX), false), ((ms, 7), true), ((ms + DAY.0, 7), true)]
    {
        let last = Id { ms: last.0, seq: last.1 };
        let next = last.successor(now).unwrap();
        assert_eq!((next.ms, next.seq == 8), (ms.max(last.ms), is_same_ms));
        assert!(last.is_just_before(next) && !Id { seq: last.seq ^ 1, ..last }.is_just_before(next));
        assert_eq!(Id::parse(&next.text()), Some(next));
    }
    assert_eq!(Id::MAX.successor(now), None);
    assert_eq!(Id::ZERO.successor(now).unwrap().seq, 558_826_336_407_205, "stored streams rely on this hash");
}

#[test]
fn one_reply_reports_a_trim_under_any_number_of_pending_messages() {
    let (mut world, _) = World::with(3 * MAX_CLEARED + 10);
    world.consume(&Visit { count: usize::MAX / 2, ..CALL });
    world.stream.trim(5);
    assert_eq!([(); 2].map(|()| world.consume(&CALL).0), [true, false]);
    world.stream.trim(4);
    assert_eq!([(); 3].map(|()| world.consume(&CALL).0), [true, false, false], "a second trim meanwhile");
    assert_eq!(world.stream.pending.len(), 4);
}

#[test]
fn each_caller_gets_overdue_messages_by_its_own_options() {
    let (mut world, ids) = World::with(3000);
    world.consume(&Visit { count: 2999, ..CALL });
    world.stream.pending.get_mut(&ids[2500]).unwrap().1 = NOW.time() - MINUTE;
    let patient = Visit { has_turn: false, ..CALL };
    let hasty = Visit { retry_after: SECOND * 30, ..patient };
    // A patient consumer that calls far more often doesn't take the search past the message.
    let found = (0..12).flat_map(|_| [&patient, &patient, &patient, &hasty]).flat_map(|call| world.consume(call).1);
    assert_eq!(found.collect::<Vec<_>>(), [(ids[2500], 2)]);
    assert_eq!(world.wait(&hasty), (vec![2], SECOND * 30));
}

#[test]
fn a_waiter_comes_back_for_what_others_were_given_meanwhile() {
    let (mut world, _) = World::with(0);
    let outcome = world.visit(&Visit { retry_after: SECOND, ..CALL });
    assert!(matches!(outcome, Ok(Finding::Nothing { retry_at }) if retry_at == Some(NOW.time() + SECOND)));
}

#[test]
fn a_message_is_buried_after_its_tries_and_a_call_that_fails_to_changes_nothing() {
    let (mut world, ids) = World::with(2);
    let call = Visit { count: 2, retry_after: SECOND, tries: Some(2), ..CALL };
    assert_eq!([world.wait(&call), world.wait(&call)], [(vec![1, 1], Span::ZERO), (vec![2, 2], SECOND)]);
    (world.stream.now, world.stream.dead_limit) = (NOW + MINUTE, Some(1));
    assert_eq!(world.consume(&call), (false, vec![]));
    assert_eq!(world.stream.dead, [(ids[0], 2)]);
    world.stream.publish();
    assert!(world.visit(&call).is_err());
    assert!(world.stream.pending.keys().eq([&ids[1]]));
}

#[test]
fn seen_reports_a_lost_group_or_a_lost_tail_once() {
    let (mut world, ids) = World::with(2);
    let gaps = |world: &mut World, seen| [(); 2].map(|()| world.consume(&Visit { seen: Some(seen), ..CALL }).0);
    assert_eq!(gaps(&mut world, Id::ZERO), [false; 2]);
    world.stream.acknowledge(&ids).unwrap();
    world.stream.delete(ids[1]);
    assert_eq!([gaps(&mut world, ids[0]), gaps(&mut world, ids[1])], [[false; 2]; 2]);
    let [beyond, further] = [1, 2].map(|n| Id { seq: ids[1].seq + n, ..ids[1] });
    assert_eq!(gaps(&mut world, beyond), [true, false]);
    world.stream.now += SECOND;
    world.stream.publish();
    assert_eq!(gaps(&mut world, further), [true, false], "the topic has gone on since");
    world.stream = World::with(0).0.stream;
    assert_eq!(gaps(&mut world, further), [true, false], "the topic is gone");
}

#[test]
fn a_waiter_recreates_its_group_only_in_a_stream_that_was_replaced() {
    let (mut world, _) = World::with(1);
    let call = Visit { from_now: true, waiting_since: Some(NOW.time()), ..CALL };
    world.consume(&CALL);
    world.stream.position = None;
    world.stream.now += SECOND;
    world.stream.publish();
    for cap in [2, 1, 0] {
        world.stream.trim(cap);
        assert!(matches!(world.visit(&call), Ok(Finding::Destroyed)) && world.stream.position.is_none());
    }
    world.stream = FakeStream { now: world.stream.now, ..FakeStream::default() };
    assert!(matches!(world.visit(&call), Ok(Finding::Nothing { retry_at: None })) && !world.stream.exists);
    let id = world.stream.publish();
    assert_eq!(world.consume(&call), (false, vec![(id, 1)]));
}

#[test]
fn a_consumer_is_removed_after_an_hour_with_no_call_and_nothing_pending() {
    let (mut world, ids) = World::with(4);
    let call = |world: &mut World, name: &'static str| world.consume(&Visit { consumer: name.as_bytes(), ..CALL });
    for name in ["busy", "caller", "gone", "polling"] {
        call(&mut world, name);
    }
    world.stream.acknowledge(&ids[1..]).unwrap();
    world.stream.now += HOUR - MINUTE;
    call(&mut world, "polling");
    assert_eq!(world.stream.consumers.len(), 4);
    world.stream.now += MINUTE;
    call(&mut world, "caller");
    assert!(world.stream.consumers.keys().eq(&["busy", "caller", "polling"]));
}

#[test]
fn thousands_of_groups_are_surveyed_rarely_and_no_gap_is_missed_meanwhile() {
    let (mut world, _) = World::with(1);
    world.stream.other_groups = 10_000;
    for _ in 0..20 {
        let ids: Vec<_> = world.consume(&CALL).1.iter().map(|message| message.0).collect();
        world.stream.acknowledge(&ids).unwrap();
        (0..3).for_each(|_| _ = world.stream.publish());
        world.stream.trim(2);
        let (gap, messages) = world.consume(&CALL);
        world.stream.acknowledge(&[messages[0].0]).unwrap();
        assert!(gap);
    }
    assert_eq!(world.stream.surveys, 1);
}

#[derive(Clone, Debug)]
enum Event {
    Publish { cap: usize },
    Consume { count: usize },
    Finish { nth: usize, and_delete: bool },
    Replay { nth: usize, count: usize },
    Pass(u64),
    Restart,
    NativeAdd,
    NativeTrim { cap: usize },
    NativeRead,
}

fn events(with_native: bool) -> impl Strategy<Value = Vec<Event>> {
    let native = prop_oneof![
        3 => Just(Event::NativeAdd),
        1 => (0..4_usize).prop_map(|cap| Event::NativeTrim { cap }),
        1 => Just(Event::NativeRead),
    ];
    let event = prop_oneof![
        5 => (1..6_usize).prop_map(|cap| Event::Publish { cap }),
        4 => (1..4_usize).prop_map(|count| Event::Consume { count }),
        6 => (0..4_usize, any::<bool>()).prop_map(|(nth, and_delete)| Event::Finish { nth, and_delete }),
        2 => (0..6_usize, 1..4_usize).prop_map(|(nth, count)| Event::Replay { nth, count }),
        3 => (0..3_u64).prop_map(Event::Pass),
        1 => Just(Event::Restart),
        4 => native.prop_map(move |event| if with_native { event } else { Event::Pass(1) }),
    ];
    vec(event, 1..80)
}

/// The promise: a reply has a gap if something that its reader had not finished is gone, and the reader
/// has not been told. If `is_exact`, it has none otherwise.
fn check_gaps(events: Vec<Event>, is_exact: bool) -> Result<(), TestCaseError> {
    let (mut world, _) = World::with(0);
    world.consume(&CALL);
    let (mut published, mut unfinished, mut is_untold) = (vec![Id::ZERO], BTreeSet::new(), false);
    for event in events {
        let stream = &mut world.stream;
        let (mut added, mut cap) = (None, usize::MAX);
        match event {
            Event::Publish { cap: given } => (added, cap) = (Some(stream.publish()), given),
            Event::NativeAdd => added = Some(stream.add_natively()),
            Event::NativeTrim { cap: given } => cap = given,
            Event::Pass(millis) => stream.now += Span(millis),
            Event::Restart => (world.notebook, stream.noted) = (Notebook::new(), Id::ZERO),
            // A native read can skip a loss, and tells nobody.
            Event::NativeRead if is_untold => {}
            Event::NativeRead => _ = stream.deliver_new(1),
            Event::Finish { nth, and_delete } => {
                let id = stream.pending.keys().nth(nth).copied().filter(|id| stream.ids.contains(id));
                id.into_iter().for_each(|id| _ = (unfinished.remove(&id), stream.acknowledge(&[id])));
                id.into_iter().filter(|_| and_delete).for_each(|id| stream.delete(id));
            }
            Event::Consume { count } => {
                let (gap, _) = world.consume(&Visit { count, ..CALL });
                prop_assert!(gap == is_untold || (gap && !is_exact), "the group's gap is {}", gap);
                is_untold = false;
            }
            Event::Replay { nth, count } => {
                let mut seen = published[published.len().saturating_sub(1 + nth)];
                let (mut was_told, mut has_missed) = (false, false);
                loop {
                    let Replayed { gap, entries } = replay(stream, seen, count).unwrap();
                    let end = entries.last().map_or(Id::MAX, |entry| entry.id);
                    let missed = published.iter().any(|id| seen < *id && *id <= end && !stream.ids.contains(id));
                    prop_assert!(!is_exact || gap == missed);
                    (was_told, has_missed, seen) = (was_told || gap, has_missed || missed, end);
                    if entries.is_empty() {
                        break;
                    }
                }
                prop_assert!(was_told || !has_missed);
            }
        }
        published.extend(added);
        unfinished.extend(added);
        is_untold |= world.stream.trim(cap).iter().filter(|id| unfinished.remove(id)).count() > 0;
    }
    Ok(())
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_gap_is_exact_under_the_cap_and_deletions_of_finished_messages(events in events(false)) {
        check_gaps(events, true)?;
    }

    #[test]
    fn no_loss_is_missed_among_native_commands(events in events(true)) {
        check_gaps(events, false)?;
    }
}
