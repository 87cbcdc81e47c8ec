//! An ordered collection kept in short runs.
//!
//! It stands in for `BTreeMap` where that falls short: it tells an item's rank, it packs items
//! that arrive in order without slack, and its allocations can be measured and defragmented. No
//! operation moves more than one run of items and the list of runs.

use std::collections::VecDeque;

use super::state::Mover;

const RUN: usize = 128;

pub trait Keyed {
    type Key: Ord + Copy;
    fn key(&self) -> Self::Key;
}

impl<A: Ord + Copy, B: Ord + Copy> Keyed for (A, B) {
    type Key = Self;
    fn key(&self) -> Self {
        *self
    }
}

#[derive(Clone)]
struct Run<T: Keyed> {
    /// Above every key in earlier runs, and at most every key in this one. Unused in the first.
    floor: T::Key,
    items: VecDeque<T>,
}

impl<T: Keyed> Run<T> {
    /// Tries both ends first, since queues are worked from their ends.
    fn search(&self, key: T::Key) -> Result<usize, usize> {
        match (self.items.front(), self.items.back()) {
            (Some(first), _) if first.key() == key => Ok(0),
            (_, Some(last)) if last.key() < key => Err(self.items.len()),
            _ => self.items.binary_search_by_key(&key, T::key),
        }
    }
}

/// Keys are unique. A run is empty only if it is the only one, which spares an allocation to
/// collections that swing between none and one.
#[derive(Clone)]
pub struct Sorted<T: Keyed> {
    runs: VecDeque<Run<T>>,
    len: usize,
}

impl<T: Keyed> Default for Sorted<T> {
    fn default() -> Self {
        Self { runs: VecDeque::new(), len: 0 }
    }
}

impl<T: Keyed> Sorted<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn first(&self) -> Option<&T> {
        self.runs.front()?.items.front()
    }

    pub fn last(&self) -> Option<&T> {
        self.runs.back()?.items.back()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.runs.iter().flat_map(|run| &run.items)
    }

    /// The items whose key is at least `key`.
    pub fn iter_from(&self, key: T::Key) -> impl Iterator<Item = &T> {
        self.runs.range(self.run_for(key)..).flat_map(move |run| {
            let (Ok(start) | Err(start)) = run.search(key);
            run.items.range(start..)
        })
    }

    fn run_for(&self, key: T::Key) -> usize {
        match (self.runs.get(1), self.runs.back()) {
            (Some(_), Some(last)) if last.floor <= key => self.runs.len() - 1,
            (Some(second), _) if second.floor <= key => self.runs.partition_point(|run| run.floor <= key).max(2) - 1,
            _ => 0,
        }
    }

    pub fn get(&self, key: T::Key) -> Option<&T> {
        let run = self.runs.get(self.run_for(key))?;
        run.items.get(run.search(key).ok()?)
    }

    /// The caller must not change the item's key.
    pub fn get_mut(&mut self, key: T::Key) -> Option<&mut T> {
        let index = self.run_for(key);
        let run = self.runs.get_mut(index)?;
        let at = run.search(key).ok()?;
        run.items.get_mut(at)
    }

    /// How many keys are at most `key`.
    pub fn count_through(&self, key: T::Key) -> usize {
        let index = self.run_for(key);
        let before: usize = self.runs.range(..index).map(|run| run.items.len()).sum();
        let within = self.runs.get(index).map(|run| run.search(key).map_or_else(|at| at, |at| at + 1));
        before + within.unwrap_or(0)
    }

    /// Replaces any item with the same key.
    pub fn insert(&mut self, item: T) {
        let key = item.key();
        if self.runs.is_empty() {
            self.runs.reserve_exact(1);
            self.runs.push_back(Run { floor: key, items: VecDeque::new() });
        }
        let index = self.run_for(key);
        let is_last = index + 1 == self.runs.len();
        let run = &mut self.runs[index];
        let at = match run.search(key) {
            Ok(at) => return run.items[at] = item,
            Err(at) => at,
        };
        if run.items.len() < RUN {
            // Keeps the first run's floor below the others, which the binary search relies on.
            run.floor = run.floor.min(key);
            run.items.insert(at, item);
            self.len += 1;
            return;
        }
        let next = if is_last && at == RUN {
            Run { floor: key, items: VecDeque::with_capacity(RUN) }
        } else {
            let items = run.items.split_off(RUN / 2);
            run.items.shrink_to_fit();
            Run { floor: items[0].key(), items }
        };
        self.runs.insert(index + 1, next);
        self.insert(item);
    }

    pub fn remove(&mut self, key: T::Key) -> Option<T> {
        let index = self.run_for(key);
        let is_alone = self.runs.len() == 1;
        let run = self.runs.get_mut(index)?;
        let item = run.items.remove(run.search(key).ok()?)?;
        self.len -= 1;
        if run.items.is_empty() && !is_alone {
            self.runs.remove(index);
            trim_slack(&mut self.runs);
        } else {
            trim_slack(&mut run.items);
        }
        Some(item)
    }

    pub fn heap_bytes(&self) -> usize {
        let slots: usize = self.runs.iter().map(|run| run.items.capacity()).sum();
        slots * size_of::<T>() + self.runs.capacity() * size_of::<Run<T>>()
    }

    pub fn runs(&self) -> usize {
        self.runs.len()
    }

    /// Relocates run number `index`, if there is one, and lets `each` do so for its items.
    pub fn relocate_run<M: Mover>(&mut self, mover: &mut M, index: usize, each: impl Fn(&mut M, &mut T)) {
        if index == 0 {
            mover.deque(&mut self.runs);
        }
        if let Some(run) = self.runs.get_mut(index) {
            mover.deque(&mut run.items);
            run.items.iter_mut().for_each(|item| each(mover, item));
        }
    }
}

fn trim_slack<T>(items: &mut VecDeque<T>) {
    if items.capacity() > 16 && items.len() < items.capacity() / 8 {
        items.shrink_to(items.capacity() / 4);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn behaves_as_a_btree_set() {
        for seed in 0..12 {
            let mut rng = StdRng::seed_from_u64(seed);
            let (mut sorted, mut model) = (Sorted::default(), BTreeSet::new());
            for step in 0..6000_i64 {
                let drift = [0, step, -step][seed as usize % 3];
                let key = (drift + rng.random_range(0..[2, 3000][seed as usize % 2]), ());
                if rng.random_bool(if step < 3000 { 0.8 } else { 0.2 }) {
                    sorted.insert(key);
                    model.insert(key);
                } else {
                    let key = *model.range(key..).next().or(model.first()).unwrap_or(&key);
                    assert_eq!(sorted.remove(key), model.take(&key));
                }
                assert_eq!(sorted.get(key), model.get(&key));
                assert_eq!(sorted.iter_from(key).next(), model.range(key..).next());
                assert_eq!((sorted.len(), sorted.first(), sorted.last()), (model.len(), model.first(), model.last()));
                if step % 50 == 0 {
                    assert_eq!(sorted.count_through(key), model.range(..=key).count());
                    assert!(sorted.iter().eq(&model));
                    assert!(sorted.iter_from(key).eq(model.range(key..)));
                }
            }
        }
    }

    #[test]
    fn items_that_arrive_in_order_leave_little_slack() {
        let mut sorted = Sorted::default();
        (0..100_000_u64).for_each(|n| sorted.insert((n % 3, n)));
        assert!(sorted.heap_bytes() < 100_000 * 19, "{}", sorted.heap_bytes());
    }
}
