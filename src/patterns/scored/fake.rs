//! A sorted set that is a sorted list, and counts the work asked of it.

use std::cell::Cell;
use std::convert::Infallible;

use super::{Counts, End, Row, Rows, Scored};

#[derive(Clone, Debug, Default)]
pub struct FakeSet {
    /// Lowest first.
    pub rows: Vec<Row<String>>,
    pub lookups: Cell<usize>,
}

impl FakeSet {
    pub fn of<N: ToString>(rows: impl IntoIterator<Item = (N, f64)>) -> Self {
        let rows = rows.into_iter().map(|(member, score)| Row { member: member.to_string(), score });
        let mut set = Self { rows: rows.collect(), ..Self::default() };
        set.rows.sort_by(|a, b| a.position().partial_cmp(&b.position()).unwrap());
        set
    }

    pub fn add(&mut self, member: &str, score: f64) {
        self.remove(member);
        let at = self.rows.partition_point(|row| row.position() < (score, member.as_bytes()));
        self.rows.insert(at, Row { member: member.into(), score });
    }

    pub fn remove(&mut self, member: &str) {
        self.rows.retain(|row| row.member != member);
    }

    pub fn trim(&mut self, end: End, cap: u64) {
        let excess = self.rows.len().saturating_sub(cap as usize);
        self.rows.drain(end.pick(0..excess, self.rows.len() - excess..self.rows.len()));
    }

    fn starting_at(&self, end: End) -> impl Iterator<Item = &Row<String>> {
        (0..self.rows.len()).map(move |at| &self.rows[end.pick(at, self.rows.len() - 1 - at)])
    }

    fn count_lookup(&self) {
        self.lookups.set(self.lookups.get() + 1);
    }
}

impl Scored for FakeSet {
    type Name = str;
    type Member = String;
    type Error = Infallible;

    fn len(&self) -> u64 {
        self.rows.len() as u64
    }

    fn score(&self, member: &str) -> Option<f64> {
        self.count_lookup();
        self.rows.iter().find(|row| row.member == member).map(|row| row.score)
    }

    fn walk(&mut self, from: End, start: f64) -> impl Iterator<Item = Row<String>> {
        let rows = self.starting_at(from).skip_while(move |row| from.is_nearer(row.score, start));
        rows.cloned().inspect(|_| self.count_lookup())
    }

    fn counts_beyond(&mut self, end: End, scores: &[f64]) -> Result<Counts, Infallible> {
        let count = |score| self.rows.iter().filter(|row| end.is_nearer(row.score, score)).count() as u64;
        Ok(scores.iter().copied().map(count).collect())
    }

    fn offsets(&mut self, end: End, members: &[&str]) -> Result<Counts, Infallible> {
        let offset = |member| self.starting_at(end).position(|row| row.member == member).unwrap() as u64;
        Ok(members.iter().copied().map(offset).collect())
    }

    fn rows_at(&mut self, from: End, offset: u64, count: u64) -> Result<Rows<String>, Infallible> {
        let rows = self.starting_at(from).skip(offset as usize).take(count as usize);
        Ok(rows.cloned().inspect(|_| self.count_lookup()).collect())
    }
}
