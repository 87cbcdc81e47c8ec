//! An ordered collection: a B-tree whose branches know the count and the least score below them.
//!
//! It stands in for `BTreeMap` where that falls short. It tells an item's rank, it finds items by a
//! second order, it packs items that arrive in order without slack, and its allocations can be
//! measured and defragmented.

mod node;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::{iter, mem};

use self::node::{Child, Node};
use super::state::Mover;

/// How many items a step of defragmentation covers.
const RELOCATED: usize = 128;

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

/// A second order of the items, beside their keys. It is cheapest when many items score alike.
pub trait Score<T>: Ord + Copy {
    fn of(item: &T) -> Self;
}

impl<T> Score<T> for () {
    fn of(_: &T) {}
}

/// Keys are unique.
#[derive(Clone)]
pub struct Sorted<T: Keyed, S = ()> {
    root: Node<T, S>,
    len: usize,
}

impl<T: Keyed, S> Default for Sorted<T, S> {
    fn default() -> Self {
        Self { root: Node::Leaf(VecDeque::new()), len: 0 }
    }
}

impl<T: Keyed, S: Score<T>> Sorted<T, S> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn first(&self) -> Option<&T> {
        let mut node = &self.root;
        loop {
            match node {
                Node::Leaf(items) => return items.front(),
                Node::Branch(children) => node = &children[0].node,
            }
        }
    }

    pub fn last(&self) -> Option<&T> {
        self.root.last()
    }

    /// The last item whose key is at most `key`.
    pub fn last_through(&self, key: T::Key) -> Option<&T> {
        self.root.last_through(key)
    }

    pub fn get(&self, key: T::Key) -> Option<&T> {
        self.last_through(key).filter(|item| item.key() == key)
    }

    /// How many keys are at most `key`.
    pub fn count_through(&self, key: T::Key) -> usize {
        self.root.count_through(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.walk(Unbounded, |_| true)
    }

    /// The items whose key is at least `key`.
    pub fn iter_from(&self, key: T::Key) -> impl Iterator<Item = &T> {
        self.walk(Included(key), |_| true)
    }

    /// The items that score less than `bound`, in order of key. It skips subtrees that have none.
    pub fn iter_below(&self, bound: S) -> impl Iterator<Item = &T> {
        self.walk(Unbounded, move |score| score < bound).filter(move |item| S::of(item) < bound)
    }

    fn walk(&self, mut from: Bound<T::Key>, enters: impl Fn(S) -> bool) -> impl Iterator<Item = &T> {
        let leaves = iter::from_fn(move || {
            let (items, start) = self.root.leaf_from(from, &enters)?;
            from = Excluded(items.back()?.key());
            Some(items.range(start..))
        });
        leaves.flatten()
    }

    pub fn least_score(&self) -> Option<S> {
        self.root.least(None)
    }

    /// Of the items whose key is at most `through`, the first `count` in order of score, then of key.
    /// It reads about one leaf for each, however many items there are.
    pub fn best_through(&self, through: T::Key, count: usize) -> Vec<&T> {
        // Each entry is a score that nothing left in a node beats, the node's floor, and its place in `nodes`.
        let mut frontier = BinaryHeap::from_iter(self.least_score().map(|least| Reverse((least, None, 0))));
        let (mut nodes, mut best) = (vec![&self.root], Vec::new());
        while let Some(Reverse((score, floor, index))) = frontier.pop().filter(|_| best.len() < count) {
            match nodes[index] {
                Node::Branch(children) => {
                    for (at, child) in children.iter().enumerate().take(node::child_for(children, through) + 1) {
                        let floor = if at == 0 { floor } else { Some(child.floor) };
                        frontier.push(Reverse((child.least, floor, nodes.len())));
                        nodes.push(&child.node);
                    }
                }
                Node::Leaf(items) => {
                    let mut next: Option<S> = None;
                    for item in items.range(..node::count_through(items, through)) {
                        match S::of(item) {
                            own if own == score => best.push(item),
                            own if own > score => next = Some(next.map_or(own, |next| next.min(own))),
                            _ => {}
                        }
                    }
                    frontier.extend(next.map(|next| Reverse((next, floor, index))));
                }
            }
        }
        best.truncate(count);
        best
    }

    /// Replaces any item with the same key.
    pub fn insert(&mut self, item: T) {
        let (key, mut split) = (item.key(), None);
        self.len += usize::from(self.root.insert(item, true, &mut split).is_none());
        if let Some(right) = split {
            let left = Child::new(key, mem::replace(&mut self.root, Node::Branch(Vec::new())));
            self.root = Node::Branch(vec![left, right]);
        }
    }

    /// `change` must leave the item's key as it is.
    pub fn update<R>(&mut self, key: T::Key, change: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.root.update(key, change).map(|(result, ..)| result)
    }

    pub fn remove(&mut self, key: T::Key) -> Option<T> {
        let item = self.root.remove(key)?;
        self.len -= 1;
        while let Node::Branch(children) = &mut self.root
            && children.len() == 1
        {
            self.root = children.remove(0).node;
        }
        Some(item)
    }

    pub fn heap_bytes(&self) -> usize {
        self.root.heap_bytes()
    }

    /// In how many steps [`Sorted::relocate_run`] covers everything.
    pub fn runs(&self) -> usize {
        self.len / RELOCATED + 1
    }

    /// Relocates the nodes that start in run number `index` of the items, and lets `each` do so for their items.
    pub fn relocate_run<M: Mover>(&mut self, mover: &mut M, index: usize, each: impl Fn(&mut M, &mut T)) {
        self.root.relocate(mover, 0, &(index * RELOCATED..(index + 1) * RELOCATED), &each);
    }
}
