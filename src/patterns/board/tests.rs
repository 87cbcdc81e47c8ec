use proptest::collection::vec;
use proptest::prelude::*;

use super::*;
use crate::patterns::scored::fake::FakeSet;
use crate::patterns::testing::seeded;

const EDGE: i64 = 1 << 32;
const PLAIN: Order = Order { best: End::High, first_wins: false };
const FIRST: Order = Order { best: End::High, first_wins: true };

fn add(order: Order, update: Update, member: &str, given: f64) -> Add<'_, str> {
    Add { member, given, update, order, cap: None }
}

#[test]
fn a_member_keeps_the_score_that_the_update_says() {
    use Update::*;
    const EDGE: f64 = self::EDGE as f64;
    for (order, update, current, given, kept) in [
        (PLAIN, Best, None, 5.5, Ok(5.5)),
        (PLAIN, Best, Some(7.0), 5.0, Ok(7.0)),
        (PLAIN, Incr, Some(f64::INFINITY), f64::NEG_INFINITY, Err(Refusal::NotANumber)),
        (FIRST, Incr, Some(6.6), 1.0, Ok(8.0)),
        (FIRST, Set, Some(6.6), 7.0, Ok(6.6)),
        (FIRST, Best, Some(7.0), 5.5, Err(Refusal::NotWhole(5.5))),
        (FIRST, Best, Some(7.0), -EDGE - 1.0, Err(Refusal::NotWhole(-EDGE - 1.0))),
        (FIRST, Best, Some(1e15), 7.0, Err(Refusal::NotWhole(1e15))),
        (FIRST, Set, Some(1e15), 7.0, Ok(7.0)),
        (FIRST, Set, None, f64::INFINITY, Err(Refusal::NotWhole(f64::INFINITY))),
        (FIRST, Incr, Some(-EDGE), 2.0 * EDGE, Ok(EDGE)),
    ] {
        let plan = add(order, update, "m", given).plan(&mut FakeSet::of(current.map(|score| ("m", score))));
        assert_eq!(plan.map(|plan| plan.stored), kept, "{update:?} {current:?} {given}");
    }
}

#[test]
fn an_arrival_goes_behind_the_scores_that_a_board_had() {
    let (edge, step) = (EDGE as f64, 0.5_f64.powi(20));
    for (best, other, score, stored) in [
        (End::High, 100.3, 100.0, 100.0),
        (End::High, 99.75, 100.0, 99.75_f64.next_down()),
        (End::High, 99.5, 100.0, 99.5),
        (End::High, -0.5, 0.0, 0.0),
        (End::Low, 100.5, 100.0, 100.0),
        (End::Low, edge, edge, edge + step),
        (End::Low, edge + 0.5 - 2.0 * step, edge, edge + 0.5 - step),
        (End::Low, edge + 0.5 - step, edge, edge + 0.5 - step),
    ] {
        let plan = add(Order { best, ..FIRST }, Update::Set, "m", score).plan(&mut FakeSet::of([("other", other)]));
        assert_eq!(plan.unwrap().stored, stored, "{best:?} {other}");
    }
}

/// Members and their scores, in the order in which they reached them.
struct Model(Vec<(String, i64)>, Order);

impl Model {
    fn standings(&self) -> Vec<Ranked<String>> {
        let Self(rows, Order { best, first_wins }) = self;
        let mut rows = rows.clone();
        if !first_wins {
            rows.sort_by(|a, b| best.pick(a.0.cmp(&b.0), b.0.cmp(&a.0)));
        }
        rows.sort_by_key(|row| best.pick(row.1, -row.1));
        let rank = |at: usize| if *first_wins { at } else { rows.iter().position(|row| row.1 == rows[at].1).unwrap() };
        let ranked =
            |at: usize| Ranked { rank: rank(at) as u64 + 1, member: rows[at].0.clone(), score: rows[at].1 as f64 };
        (0..rows.len()).map(ranked).collect()
    }

    /// The member's score, or `None` if it is out of range.
    fn add(&mut self, member: &str, given: i64, update: Update, cap: Option<u64>) -> Option<i64> {
        let old = self.0.iter().find(|row| row.0 == member).map(|row| row.1);
        let score = match (update, old) {
            (Update::Best, Some(old)) if !self.1.best.is_nearer(given, old) => old,
            (Update::Incr, Some(old)) => old + given,
            _ => given,
        };
        if self.1.first_wins && (score.abs() > EDGE || (update != Update::Incr && given.abs() > EDGE)) {
            return None;
        }
        if old != Some(score) {
            self.0.retain(|row| row.0 != member);
            self.0.push((member.into(), score));
        }
        for cut in self.standings().iter().skip(cap.map_or(usize::MAX, |cap| cap as usize)) {
            self.0.retain(|row| row.0 != cut.member);
        }
        Some(score)
    }
}

fn orders() -> impl Strategy<Value = Order> {
    let best = prop_oneof![Just(End::High), Just(End::Low)];
    (best, any::<bool>()).prop_map(|(best, first_wins)| Order { best, first_wins })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn updates_rank_as_a_list_in_order_of_arrival_would(
        order in orders(),
        centre in proptest::sample::select(vec![0, -7, 1024, EDGE - 1, 1 - EDGE]),
        calls in vec((0..12_u8, -2..=2_i64, 0..3_usize, proptest::option::weighted(0.2, 1..10_u64)), 1..60),
    ) {
        let (mut board, mut model) = (FakeSet::default(), Model(Vec::new(), order));
        for (member, offset, update, cap) in calls {
            let (member, update) = (member.to_string(), [Update::Best, Update::Set, Update::Incr][update]);
            let (given, cap) = if update == Update::Incr { (offset, None) } else { (centre + offset, cap) };
            let plan = Add { cap, ..add(order, update, &member, given as f64) }.plan(&mut board).ok();
            let score = model.add(&member, given, update, cap);
            prop_assert_eq!(plan.as_ref().map(|plan| order.shown(plan.stored).to_bits()), score.map(|score| (score as f64).to_bits()));
            let Some(plan) = plan else { continue };
            if plan.writes {
                board.add(&member, plan.stored);
            }
            board.trim(order.best.opposite(), cap.unwrap_or(u64::MAX));
            let standings = model.standings();
            if let Some(row) = standings.iter().find(|row| row.member == member) {
                prop_assert_eq!(order.rank(&mut board, &member, plan.stored), Ok(row.rank));
            }
            prop_assert_eq!(order.page(&mut board, &Selection::Offset(0), 99).unwrap().into_vec(), standings);
        }
    }

    #[test]
    fn any_selection_is_a_part_of_the_whole_standings(
        order in orders(),
        scores in vec(0..300_i64, 0..250),
        distinct in proptest::sample::select(vec![1, 4, 300]),
        (at, count) in (0..260_usize, 1..12_usize),
        friends in vec(0..260_usize, 0..20),
    ) {
        let model = Model(scores.iter().enumerate().map(|(n, score)| (n.to_string(), score % distinct)).collect(), order);
        let mut board = FakeSet::default();
        for (member, score) in &model.0 {
            let plan = add(order, Update::Set, member, *score as f64).plan(&mut board).unwrap();
            board.add(member, plan.stored);
        }
        let all = model.standings();
        let page = order.page(&mut board, &Selection::Offset(at as u64), count as u64).unwrap();
        prop_assert!(page.iter().eq(all.iter().skip(at).take(count)));

        let around = order.page(&mut board, &Selection::Around(&at.to_string()), count as u64).unwrap();
        let windows = all.windows(count.min(all.len()).max(1));
        let off_centre = |rows: &[Ranked<String>]| Some(rows.iter().position(|row| row.member == at.to_string())?.abs_diff(count / 2));
        let most_central = windows.filter(|rows| off_centre(rows).is_some()).min_by_key(|rows| off_centre(rows));
        prop_assert_eq!(&around[..], most_central.unwrap_or_default());

        let friends: Vec<_> = friends.iter().map(ToString::to_string).collect();
        let among = order.among(&mut board, friends.iter().map(String::as_str), count).unwrap();
        let expected = all.iter().filter(|row| friends.contains(&row.member)).take(count);
        prop_assert!(among.iter().map(|row| (row.rank, row.member, row.score)).eq(expected.map(|row| (row.rank, &row.member[..], row.score))));
    }
}
