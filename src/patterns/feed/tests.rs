use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use proptest::collection::vec;
use proptest::prelude::*;

use super::merge::MAX_LOOKUPS;
use super::*;
use crate::patterns::scored::fake::FakeSet;
use crate::patterns::testing::seeded;

const NOW: Stamp = Stamp(1_800_000_000_000_000);
const AT: f64 = NOW.0 as f64;
const DAY: u64 = 86_400_000_000;

impl From<Infallible> for Refusal {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

impl Feeds for Vec<FakeSet> {
    type Set = FakeSet;
    type Error = Refusal;

    fn count(&self) -> usize {
        self.len()
    }

    fn with<R>(&mut self, feed: usize, read: impl FnOnce(&mut FakeSet) -> R) -> Result<R, Refusal> {
        Ok(read(&mut self[feed]))
    }
}

fn push(member: &str) -> Push<'_, str> {
    Push { member, cap: 3, max_age: None, at: None, only_new: false, only_existing: false, now: NOW }
}

fn query(count: usize, from: End, cursor: Option<&Cursor>) -> Query<'_> {
    Query { count, from, cursor, since: None, max_age: None, now: NOW }
}

#[test]
fn a_push_lands_on_top_whatever_the_clock_says() {
    for (top, score) in [
        (None, Some(AT)),
        (Some(AT - 1.0), Some(AT)),
        (Some(AT), Some(AT + 1.0)),
        (Some(AT + 10_000_000.0), Some(AT + 10_000_001.0)),
        (Some(1_700_000_000.5), Some(AT)),
        (Some(f64::NEG_INFINITY), Some(AT)),
        (Some(1.8e18), Some(1.8e18 + 256.0)),
        (Some(f64::MAX), None),
        (Some(f64::INFINITY), None),
    ] {
        let planned = push("m").plan(&mut FakeSet::of(top.map(|top| ("top", top))));
        assert_eq!(planned, score.map(Some).ok_or(Refusal::NothingAbove), "{top:?}");
    }
}

#[test]
fn a_push_that_could_change_nothing_has_no_score() {
    let mut feed = FakeSet::of([("a", AT - 3e6), ("b", AT - 2e6), ("c", AT - 1e6)]);
    let ago = |micros: u64| Some(Stamp(NOW.0 - micros));
    for (push, score) in [
        (Push { only_new: true, ..push("a") }, None),
        (Push { only_new: true, only_existing: true, ..push("d") }, Some(AT)),
        (Push { at: ago(2_000_000), ..push("c") }, None),
        (Push { at: ago(500_000), ..push("a") }, Some(AT - 5e5)),
        (Push { at: ago(4_000_000), ..push("d") }, None),
        (Push { at: ago(4_000_000), cap: 4, ..push("d") }, Some(AT - 4e6)),
        (Push { at: ago(4_000_000), cap: 4, max_age: Some(Span(3_999)), ..push("d") }, None),
    ] {
        assert_eq!(push.plan(&mut feed), Ok(score));
    }
    assert_eq!(Push { only_existing: true, ..push("a") }.plan(&mut FakeSet::default()), Ok(None));
}

#[test]
fn a_feed_that_is_ahead_of_the_clock_takes_its_own_stamps() {
    let (own, later) = (Stamp(NOW.0 + DAY), Stamp(NOW.0 + 2 * DAY));
    let (ahead, usual) = (FakeSet::of([("a", own.0 as f64)]), FakeSet::of([("a", AT)]));
    for (feed, stamp, is_taken) in [(&ahead, own, true), (&ahead, later, false), (&usual, own, false)] {
        let refusal = |option| (!is_taken).then_some(Refusal::Ahead(option, stamp));
        let since = Query { since: Some(stamp), ..query(1, End::High, None) };
        assert_eq!(page(&mut feed.clone(), &since).err(), refusal("SINCE"));
        assert_eq!(merge(&mut vec![usual.clone(), feed.clone(), usual.clone()], &since).err(), refusal("SINCE"));
        assert_eq!(Push { at: Some(stamp), ..push("m") }.plan(&mut feed.clone()).err(), refusal("AT"));
    }
}

#[test]
fn only_a_push_that_frees_more_than_it_adds_shrinks_a_feed() {
    let mut feed = FakeSet::of([("aa", 1.0), ("bb", 2.0), ("cc", 3.0)]);
    for (cap, member, shrinks) in [(3, "m", false), (2, "mmmm", true), (2, "mmmmm", false), (1, "mmmmm", true)] {
        assert_eq!(feed.shrinks(End::Low, cap, member), shrinks, "{cap} {member}");
    }
}

#[test]
fn cursors_carry_any_position_and_refuse_anything_else() {
    for position in [(1.5, &b""[..]), (f64::NEG_INFINITY, b"\0\xff")] {
        assert_eq!(Cursor::decode(&Cursor::encode(position)).unwrap().position(), position);
    }
    for text in ["", "0", "00112233", "zz00000000000000", "7ff8000000000000"] {
        assert_eq!(Cursor::decode(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn a_merge_of_copies_keeps_to_its_lookups_and_still_ends() {
    for (from, spread) in [(End::High, 0.0), (End::High, 1.0), (End::Low, 0.0), (End::Low, 1.0)] {
        let copy = |feed: u32| FakeSet::of((0..250).map(|n| (n, AT + spread * f64::from(feed * 250 + n))));
        let mut feeds: Vec<_> = (0..100).map(copy).collect();
        let (mut cursor, mut read, mut pages) = (None, 0, 0);
        while pages == 0 || cursor.is_some() {
            let page = merge(&mut feeds, &query(10_000, from, cursor.as_ref())).unwrap();
            assert!(feeds.iter().map(|feed| feed.lookups.take()).sum::<usize>() <= MAX_LOOKUPS);
            (read, pages) = (read + page.rows.len(), pages + 1);
            cursor = page.next.map(|text| Cursor::decode(&text).unwrap());
        }
        assert!(read == 250 && pages > 1, "{read} members in {pages} pages");
    }
}

/// Each member at its newest stamp.
fn union(feeds: &[FakeSet]) -> BTreeMap<String, u64> {
    let mut newest = BTreeMap::new();
    for row in feeds.iter().flat_map(|feed| &feed.rows) {
        let stamp = newest.entry(row.member.clone()).or_insert(0);
        *stamp = (row.score as u64).max(*stamp);
    }
    newest
}

proptest! {
    #![proptest_config(seeded(200))]

    /// Between pages, a member is pushed to some feed or removed from it.
    #[test]
    fn paging_shows_each_member_that_stays_put_once_at_its_newest_stamp(
        contents in vec(vec((0..150_u32, 0..1000_u64), 0..120), 1..5),
        stamps in prop_oneof![Just(1_u64), Just(5), Just(1000)],
        from in prop_oneof![Just(End::High), Just(End::Low)],
        since in proptest::option::of(0..1000_u64),
        steps in vec((1..30_usize, 0..5_usize, 0..150_u32, any::<bool>()), 1..20),
    ) {
        let stamp = |n: u64| NOW.0 - 1000 + n % stamps;
        let mut feeds = vec![FakeSet::default(); contents.len()];
        for (feed, rows) in feeds.iter_mut().zip(contents) {
            rows.into_iter().for_each(|(member, at)| feed.add(&member.to_string(), stamp(at) as f64));
        }
        let since = since.map(|since| Stamp(stamp(since) - 1));
        let mut expected: Vec<_> = union(&feeds).into_iter().map(|(member, stamp)| (stamp, member)).collect();
        expected.retain(|row| since.is_none_or(|since| row.0 > since.0));
        expected.sort_by(|a, b| from.pick(a.cmp(b), b.cmp(a)));

        let (mut cursor, mut read, mut changed) = (None, Vec::new(), BTreeSet::new());
        for (number, &(count, feed, member, is_push)) in steps.iter().cycle().enumerate() {
            let query = Query { since, ..query(count, from, cursor.as_ref()) };
            let Page { rows, next } = merge(&mut feeds, &query).unwrap();
            if let [only] = &mut feeds[..] {
                let alone = page::<_, Refusal>(only, &query).unwrap();
                prop_assert_eq!((&alone.rows, &alone.next), (&rows, &next));
            }
            let newest = union(&feeds);
            prop_assert!(rows.iter().all(|row| newest[&row.member] == row.score as u64));
            prop_assert!(rows.len() == count || (rows.len() < count && next.is_none()));
            read.extend(rows.into_iter().map(|row| (row.score as u64, row.member)));
            let Some(next) = next else { break };
            cursor = Cursor::decode(&next);
            if number < steps.len() {
                let (feed, member) = (feed % feeds.len(), member.to_string());
                match push(&member).plan(&mut feeds[feed]).unwrap().filter(|_| is_push) {
                    Some(score) => feeds[feed].add(&member, score),
                    None => feeds[feed].remove(&member),
                }
                changed.insert(member);
            }
        }
        prop_assert!(read.is_sorted_by(|a, b| from.is_nearer(a, b)));
        read.retain(|row| !changed.contains(&row.1));
        expected.retain(|row| !changed.contains(&row.1));
        prop_assert_eq!(read, expected);
    }
}
