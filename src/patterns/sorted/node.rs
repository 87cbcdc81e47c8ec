//! The tree's nodes. Only the root can be empty. Nodes split when full, shrink when sparse, and never merge.

use std::collections::VecDeque;
use std::mem;
use std::ops::{Bound, Range};

use super::{Keyed, Score};
use crate::patterns::state::Mover;

/// A branch splits at this many children. Tests get deep trees from few items.
const FAN: usize = if cfg!(test) { 4 } else { 64 };

#[derive(Clone)]
pub enum Node<T: Keyed, S> {
    Leaf(VecDeque<T>),
    Branch(Vec<Child<T, S>>),
}

#[derive(Clone)]
pub struct Child<T: Keyed, S> {
    /// Above every key in earlier children, and at most every key in this one. Unused in the first.
    pub floor: T::Key,
    len: usize,
    pub least: S,
    pub node: Node<T, S>,
}

impl<T: Keyed, S: Score<T>> Child<T, S> {
    pub fn new(floor: T::Key, node: Node<T, S>) -> Self {
        Self { floor, len: node.len(), least: node.least(None).expect("a child has items"), node }
    }

    /// Keeps `least` true after an item that scored `old` has gone, or one that scores `new` has come.
    fn rescore(&mut self, old: Option<S>, new: Option<S>) {
        match new {
            _ if size_of::<S>() == 0 => {}
            Some(new) if new <= self.least => self.least = new,
            _ if old == Some(self.least) => self.least = self.node.least(old).expect("a child has items"),
            _ => {}
        }
    }
}

/// How many items pass `test`, given that those come first.
///
/// In a large tree the time goes to cache misses. A binary search waits for each in turn, while
/// the reads within each of these two passes don't depend on each other, so their misses overlap.
#[inline(never)]
fn leading<T>(items: &[T], test: impl Fn(&T) -> bool) -> usize {
    const STRIDE: usize = 8;
    let start = STRIDE * items.chunks_exact(STRIDE).filter(|block| test(&block[STRIDE - 1])).count();
    start + items[start..items.len().min(start + STRIDE - 1)].iter().filter(|item| test(item)).count()
}

/// This and [`count_through`] try both ends first, since queues are worked from their ends.
#[inline(always)]
pub fn child_for<T: Keyed, S>(children: &[Child<T, S>], key: T::Key) -> usize {
    match &children[1..] {
        [second, ..] if key < second.floor => 0,
        [.., last] if last.floor <= key => children.len() - 1,
        rest => leading(rest, |child| child.floor <= key),
    }
}

#[inline(always)]
pub fn count_through<T: Keyed>(items: &VecDeque<T>, key: T::Key) -> usize {
    let is_through = |item: &T| item.key() <= key;
    match items.as_slices() {
        ([first, ..], _) if key <= first.key() => usize::from(key == first.key()),
        ([.., last], []) | (_, [.., last]) if is_through(last) => items.len(),
        (front, back) => {
            let (before, part) = if back.first().is_some_and(is_through) { (front.len(), back) } else { (0, front) };
            before + leading(part, is_through)
        }
    }
}

/// Where the item with `key` is, or else where it would go.
#[inline(always)]
fn search<T: Keyed>(items: &VecDeque<T>, key: T::Key) -> Result<usize, usize> {
    let end = count_through(items, key);
    end.checked_sub(1).filter(|&at| items[at].key() == key).ok_or(end)
}

impl<T: Keyed, S: Score<T>> Node<T, S> {
    /// The most items in a leaf. Large items come in fewer, since a change may move or read them all.
    const RUN: usize = if size_of::<T>() <= 16 { 128 } else { 64 };

    fn len(&self) -> usize {
        match self {
            Self::Leaf(items) => items.len(),
            Self::Branch(children) => children.iter().map(|child| child.len).sum(),
        }
    }

    /// The least score. If the caller knows a `bound` that none is below, finding that ends the search.
    pub fn least(&self, bound: Option<S>) -> Option<S> {
        fn least<S: Ord + Copy>(mut scores: impl Iterator<Item = S>, bound: Option<S>) -> Option<S> {
            let first = scores.next()?;
            let lower = |least: S, score| if Some(least) == bound { Err(least) } else { Ok(least.min(score)) };
            let (Ok(least) | Err(least)) = scores.try_fold(first, lower);
            Some(least)
        }
        match self {
            Self::Leaf(items) => least(items.iter().map(S::of), bound),
            Self::Branch(children) => least(children.iter().map(|child| child.least), bound),
        }
    }

    pub fn last(&self) -> Option<&T> {
        match self {
            Self::Leaf(items) => items.back(),
            Self::Branch(children) => children.last()?.node.last(),
        }
    }

    pub fn last_through(&self, key: T::Key) -> Option<&T> {
        match self {
            Self::Leaf(items) => items.get(count_through(items, key).checked_sub(1)?),
            Self::Branch(children) => {
                let at = child_for(children, key);
                children[at].node.last_through(key).or_else(|| children[..at].last()?.node.last())
            }
        }
    }

    pub fn count_through(&self, key: T::Key) -> usize {
        match self {
            Self::Leaf(items) => count_through(items, key),
            Self::Branch(children) => {
                let at = child_for(children, key);
                children[..at].iter().map(|child| child.len).sum::<usize>() + children[at].node.count_through(key)
            }
        }
    }

    /// The first leaf with an item at or after `from`, and that item's position. It passes over each
    /// child whose least score `enters` refuses.
    pub fn leaf_from(&self, from: Bound<T::Key>, enters: &impl Fn(S) -> bool) -> Option<(&VecDeque<T>, usize)> {
        match self {
            Self::Leaf(items) => {
                let start = match from {
                    Bound::Included(key) => search(items, key).unwrap_or_else(|at| at),
                    Bound::Excluded(key) => count_through(items, key),
                    Bound::Unbounded => 0,
                };
                (start < items.len()).then_some((items, start))
            }
            Self::Branch(children) => {
                let start = match from {
                    Bound::Included(key) | Bound::Excluded(key) => child_for(children, key),
                    Bound::Unbounded => 0,
                };
                let mut entered = children[start..].iter().filter(|child| enters(child.least));
                entered.find_map(|child| child.node.leaf_from(from, enters))
            }
        }
    }

    /// Returns the score of the item that it replaced. A node that overflows leaves its upper part in `split`.
    pub fn insert(&mut self, item: T, is_last: bool, split: &mut Option<Child<T, S>>) -> Option<S> {
        let key = item.key();
        match self {
            Self::Leaf(items) => {
                match search(items, key) {
                    Ok(at) => return Some(S::of(&mem::replace(&mut items[at], item))),
                    Err(at) if at == items.len() && at < Self::RUN => items.push_back(item),
                    Err(at) if items.len() < Self::RUN => items.insert(at, item),
                    Err(at) => *split = Some(Self::split_leaf(items, at, item, is_last)),
                }
                None
            }
            Self::Branch(children) => {
                let (at, score) = (child_for(children, key), S::of(&item));
                let is_last = is_last && at + 1 == children.len();
                let child = &mut children[at];
                let replaced = child.node.insert(item, is_last, split);
                child.len += usize::from(replaced.is_none());
                let Some(right) = split.take() else {
                    child.rescore(replaced, Some(score));
                    return replaced;
                };
                child.len -= right.len;
                child.least = child.node.least(None).expect("a child has items");
                children.insert(at + 1, right);
                if children.len() >= FAN {
                    let upper = children.split_off(if is_last { FAN - 1 } else { FAN / 2 });
                    children.shrink_to_fit();
                    *split = Some(Child::new(upper[0].floor, Self::Branch(upper)));
                }
                None
            }
        }
    }

    #[cold]
    fn split_leaf(items: &mut VecDeque<T>, at: usize, item: T, is_last: bool) -> Child<T, S> {
        let mut upper =
            if is_last && at == Self::RUN { VecDeque::with_capacity(at) } else { items.split_off(Self::RUN / 2) };
        match at.checked_sub(items.len()) {
            Some(at) => {
                items.shrink_to_fit();
                upper.insert(at, item);
            }
            None => items.insert(at, item),
        }
        Child::new(upper[0].key(), Self::Leaf(upper))
    }

    /// Returns what `change` did, and the item's score before and after.
    pub fn update<R>(&mut self, key: T::Key, change: impl FnOnce(&mut T) -> R) -> Option<(R, S, S)> {
        match self {
            Self::Leaf(items) => {
                let at = search(items, key).ok()?;
                let old = S::of(&items[at]);
                Some((change(&mut items[at]), old, S::of(&items[at])))
            }
            Self::Branch(children) => {
                let at = child_for(children, key);
                let child = &mut children[at];
                child.node.update(key, change).inspect(|&(_, old, new)| child.rescore(Some(old), Some(new)))
            }
        }
    }

    pub fn remove(&mut self, key: T::Key) -> Option<T> {
        match self {
            Self::Leaf(items) => {
                let item = match search(items, key).ok()? {
                    0 => items.pop_front(),
                    at => items.remove(at),
                };
                if items.capacity() > 16 && items.len() < items.capacity() / 8 {
                    items.shrink_to(items.capacity() / 4);
                }
                item
            }
            Self::Branch(children) => {
                let at = child_for(children, key);
                let child = &mut children[at];
                let item = child.node.remove(key)?;
                child.len -= 1;
                if child.len == 0 {
                    children.remove(at);
                } else {
                    child.rescore(Some(S::of(&item)), None);
                }
                Some(item)
            }
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Leaf(items) => items.capacity() * size_of::<T>(),
            Self::Branch(children) => {
                let below: usize = children.iter().map(|child| child.node.heap_bytes()).sum();
                below + children.capacity() * size_of::<Child<T, S>>()
            }
        }
    }

    /// Relocates each node whose first item has a rank in `ranks`. This node's has the rank `start`.
    pub fn relocate<M: Mover>(
        &mut self,
        mover: &mut M,
        mut start: usize,
        ranks: &Range<usize>,
        each: &impl Fn(&mut M, &mut T),
    ) {
        match self {
            Self::Leaf(items) if ranks.contains(&start) => {
                mover.deque(items);
                items.iter_mut().for_each(|item| each(mover, item));
            }
            Self::Leaf(_) => {}
            Self::Branch(children) => {
                if ranks.contains(&start) {
                    mover.vec(children);
                }
                for child in children {
                    if start < ranks.end && ranks.start < start + child.len {
                        child.node.relocate(mover, start, ranks, each);
                    }
                    start += child.len;
                }
            }
        }
    }
}
