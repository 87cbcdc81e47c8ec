//! The keys with the highest value of one field, in memory for that many keys.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use crate::patterns::state::{Field, Fields};

/// Highest first, and then by name.
type Rank = (Reverse<u64>, Vec<u8>);

pub struct Ranking {
    field: &'static str,
    top: usize,
    /// Copies, since opening all these keys again at the end would stall the server.
    rows: BTreeMap<Rank, Copies>,
    /// The keys in `rows`.
    names: HashSet<Vec<u8>>,
}

impl Ranking {
    pub fn new(field: &'static str, top: usize) -> Self {
        Self { field, top, rows: BTreeMap::new(), names: HashSet::new() }
    }

    /// A key that is among the top already keeps its row.
    pub fn offer(&mut self, key: &[u8], fields: &Fields) {
        let score = highest(fields, self.field);
        let last = self.rows.keys().next_back().filter(|_| self.rows.len() == self.top);
        if last.is_some_and(|(lowest, name)| (*lowest, &name[..]) < (Reverse(score), key)) || self.names.contains(key) {
            return;
        }
        self.names.insert(key.into());
        self.rows.insert((Reverse(score), key.into()), copy(fields));
        if self.rows.len() > self.top
            && let Some(((_, name), _)) = self.rows.pop_last()
        {
            self.names.remove(&name);
        }
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = (&[u8], Fields<'_>)> {
        self.rows.iter().map(|((_, key), copies)| (&key[..], borrow(copies)))
    }
}

/// Looks in nested lists too, such as a lock's holders. 0 if there is no such field.
fn highest(fields: &Fields, wanted: &str) -> u64 {
    let values = fields.iter().filter_map(|(name, field)| match field {
        Field::Number(number) if *name == wanted => Some(*number),
        Field::List(items) => items.iter().map(|item| highest(item, wanted)).max(),
        _ => None,
    });
    values.max().unwrap_or(0)
}

type Copies = Vec<(&'static str, OwnedField)>;

enum OwnedField {
    Nil,
    Number(u64),
    Signed(i64),
    Bytes(Vec<u8>),
    List(Vec<Copies>),
}

fn copy(fields: &Fields) -> Copies {
    let owned = |field: &Field| match *field {
        Field::Nil => OwnedField::Nil,
        Field::Number(number) => OwnedField::Number(number),
        Field::Signed(number) => OwnedField::Signed(number),
        Field::Bytes(bytes) => OwnedField::Bytes(bytes.into()),
        Field::List(ref items) => OwnedField::List(items.iter().map(copy).collect()),
    };
    fields.iter().map(|(name, field)| (*name, owned(field))).collect()
}

fn borrow(copies: &Copies) -> Fields<'_> {
    let borrowed = |field| match field {
        &OwnedField::Nil => Field::Nil,
        &OwnedField::Number(number) => Field::Number(number),
        &OwnedField::Signed(number) => Field::Signed(number),
        OwnedField::Bytes(bytes) => Field::Bytes(bytes),
        OwnedField::List(items) => Field::List(items.iter().map(borrow).collect()),
    };
    copies.iter().map(|(name, field)| (*name, borrowed(field))).collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::patterns::testing::seeded;

    fn described(ages: &[u64]) -> Fields<'static> {
        let holders = ages.iter().map(|&age| vec![("owner", Field::text("me")), ("age", Field::Number(age))]);
        vec![("other", Field::Number(99)), ("holders", Field::List(holders.collect())), ("none", Field::Nil)]
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn it_keeps_the_highest_keys_once_each(
            ages in vec(vec(0..9u64, 0..3), 12),
            mut seen in vec(0..12u8, 0..40),
            top in 1..8usize,
        ) {
            let mut ranking = Ranking::new("age", top);
            for &key in &seen {
                ranking.offer(&[key], &described(&ages[key as usize]));
                prop_assert!(ranking.names.len() <= top);
            }
            seen.sort_by_key(|&key| (Reverse(ages[key as usize].iter().max().map_or(0, |age| *age)), key));
            seen.dedup();
            let expected: Vec<_> = seen.chunks(1).take(top).map(|key| (key, described(&ages[key[0] as usize]))).collect();
            prop_assert_eq!(ranking.rows().collect::<Vec<_>>(), expected);
        }
    }
}
