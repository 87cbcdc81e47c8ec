//! What the rules of feeds and boards can ask of a sorted set.
//!
//! The set is the server's own, ordered by score and then by member. Walking from a score is cheap.
//! Anything that involves a rank costs a call to one of the server's commands, and can fail.

#[cfg(test)]
pub mod fake;

use std::ops::Deref;

use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Low,
    High,
}

impl End {
    pub fn opposite(self) -> Self {
        self.pick(Self::High, Self::Low)
    }

    /// The score that nothing is beyond at this end.
    pub fn limit(self) -> f64 {
        self.pick(f64::NEG_INFINITY, f64::INFINITY)
    }

    pub fn pick<T>(self, low: T, high: T) -> T {
        if self == Self::Low { low } else { high }
    }

    /// Whether a walk from this end meets `a` strictly before `b`.
    pub fn is_nearer<T: PartialOrd>(self, a: T, b: T) -> bool {
        if self == Self::Low { a < b } else { a > b }
    }
}

/// A score and a member's bytes, which order as the set does.
pub type Position<'a> = (f64, &'a [u8]);

#[derive(Clone, Debug, PartialEq)]
pub struct Row<M> {
    pub member: M,
    pub score: f64,
}

impl<M: Deref<Target: AsRef<[u8]>>> Row<M> {
    pub fn name(&self) -> &[u8] {
        (*self.member).as_ref()
    }

    pub fn position(&self) -> Position<'_> {
        (self.score, self.name())
    }
}

pub type Rows<M> = SmallVec<[Row<M>; 16]>;

pub trait Scored {
    type Name: AsRef<[u8]> + ?Sized;
    type Member: Deref<Target = Self::Name>;
    type Error;

    fn len(&self) -> u64;

    fn score(&self, member: &Self::Name) -> Option<f64>;

    /// The rows from one end, starting with the first whose score is `start` or further in.
    fn walk(&mut self, from: End, start: f64) -> impl Iterator<Item = Row<Self::Member>>;

    /// For each score, how many members score strictly nearer to `end`.
    fn counts_beyond(&mut self, end: End, scores: &[f64]) -> Result<Counts, Self::Error>;

    /// For each member, how many are nearer to `end`. They must all be in the set.
    fn offsets(&mut self, end: End, members: &[&Self::Name]) -> Result<Counts, Self::Error>;

    /// Up to `count` rows, after the `offset` that are nearest to one end.
    fn rows_at(&mut self, from: End, offset: u64, count: u64) -> Result<Rows<Self::Member>, Self::Error>;

    fn end(&mut self, end: End) -> Option<Row<Self::Member>> {
        self.walk(end, end.limit()).next()
    }

    /// Whether adding `member`, and cutting the set down to `cap` from `end`, leaves fewer members and
    /// no more bytes. A full server takes such a call, since it is how a user makes room.
    fn shrinks(&mut self, end: End, cap: u64, member: &Self::Name) -> bool {
        let cut = (self.len() + 1).saturating_sub(cap) as usize;
        cut > 1 && outweighs(self.walk(end, end.limit()).take(cut).map(|row| row.name().len()), member.as_ref().len())
    }
}

pub type Counts = SmallVec<[u64; 1]>;

/// Whether `sizes` add up to `size`. It reads no more of them than it must.
pub fn outweighs(mut sizes: impl Iterator<Item = usize>, size: usize) -> bool {
    let mut total = 0;
    sizes.any(|next| {
        total += next;
        total >= size
    })
}
