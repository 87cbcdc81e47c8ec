use std::cell::Cell;
use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Scored(i64, u8);

impl Keyed for Scored {
    type Key = i64;
    fn key(&self) -> i64 {
        self.0
    }
}

impl Score<Scored> for u8 {
    fn of(item: &Scored) -> u8 {
        item.1
    }
}

struct Still;

impl Mover for Still {
    fn vec<T>(&mut self, _: &mut Vec<T>) {}

    fn boxed<T>(&mut self, item: Box<T>) -> Box<T> {
        item
    }

    fn out_of_time(&mut self) -> bool {
        false
    }
}

proptest! {
    #![proptest_config(crate::patterns::testing::seeded(24))]

    /// Each step inserts, rescores or removes a stretch of keys, so that a few steps build a deep tree.
    #[test]
    fn behaves_as_a_btree_map(
        steps in prop::collection::vec((0..4, -2000..2000_i64, -3..4_i64, 1..600_i64, any::<u8>()), 1..40),
    ) {
        let (mut sorted, mut model) = (Sorted::<Scored, u8>::default(), BTreeMap::new());
        for (action, start, stride, count, score) in steps {
            for key in (0..count).map(|n| start + n * stride) {
                let item = Scored(key, score.saturating_add((key * key % 7) as u8));
                match action {
                    0 => prop_assert_eq!(sorted.remove(key), model.remove(&key)),
                    1 => prop_assert_eq!(
                        sorted.update(key, |old| mem::replace(old, item)),
                        model.get_mut(&key).map(|old| mem::replace(old, item))
                    ),
                    _ => _ = (sorted.insert(item), model.insert(key, item)),
                }
            }
            let through = || model.range(..=start).map(|(_, item)| item);
            prop_assert!(sorted.iter().eq(model.values()));
            prop_assert!(sorted.iter_from(start).eq(model.range(start..).map(|(_, item)| item)));
            prop_assert!(sorted.iter_below(score).eq(model.values().filter(|item| item.1 < score)));
            prop_assert_eq!((sorted.first(), sorted.last()), (model.values().next(), model.values().next_back()));
            prop_assert_eq!((sorted.get(start), sorted.last_through(start)), (model.get(&start), through().next_back()));
            prop_assert_eq!((sorted.len(), sorted.count_through(start)), (model.len(), through().count()));
            prop_assert_eq!(sorted.least_score(), model.values().map(|item| item.1).min());

            let mut best: Vec<_> = through().collect();
            best.sort_by_key(|item| item.1);
            best.truncate(count as usize);
            prop_assert_eq!(sorted.best_through(start, count as usize), best);

            let offered = Cell::new(0);
            (0..sorted.runs()).for_each(|run| sorted.relocate_run(&mut Still, run, |_, _| offered.set(offered.get() + 1)));
            prop_assert_eq!(offered.get(), model.len());
        }
    }
}

#[test]
fn items_that_arrive_in_order_leave_little_slack() {
    let mut sorted: Sorted<_> = Sorted::default();
    (0..100_000_u64).for_each(|n| sorted.insert((n % 3, n)));
    assert!(sorted.heap_bytes() < 100_000 * 19, "{}", sorted.heap_bytes());
}
