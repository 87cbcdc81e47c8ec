//! A first-in, first-out list of key names, at a few bytes each beyond the name.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// Small enough that growing by one neither stalls the server nor makes its memory jump.
const CHUNK: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub db: i32,
    /// Also kept in the value, which tells this listing from others of the same name.
    pub mark: u16,
    /// It has had one reprieve because it was being loaded.
    pub was_spared: bool,
    #[serde(with = "serde_bytes")]
    pub name: Vec<u8>,
}

pub struct Roster {
    chunks: VecDeque<Vec<u8>>,
    /// How much of the first chunk has been taken.
    taken: usize,
    len: usize,
}

impl Roster {
    pub const fn new() -> Self {
        Self { chunks: VecDeque::new(), taken: 0, len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, db: i32, mark: u16, was_spared: bool, name: &[u8]) {
        const LONGEST_HEAD: usize = 20;
        let needed = LONGEST_HEAD + name.len();
        let chunk = self.chunks.pop_back().unwrap_or_default();
        let chunk = if chunk.capacity() - chunk.len() >= needed {
            chunk
        } else {
            self.chunks.extend((!chunk.is_empty()).then_some(chunk));
            Vec::with_capacity(needed.max(CHUNK))
        };
        let listing = (db, mark, was_spared, serde_bytes::Bytes::new(name));
        self.chunks.push_back(postcard::to_extend(&listing, chunk).expect("a listing can be encoded"));
        self.len += 1;
    }

    pub fn pop(&mut self) -> Option<Listing> {
        let chunk = self.chunks.front()?;
        let (listing, rest) = postcard::take_from_bytes(&chunk[self.taken..]).expect("a chunk holds whole listings");
        self.taken = chunk.len() - rest.len();
        if rest.is_empty() {
            self.chunks.pop_front();
            self.taken = 0;
        }
        self.len -= 1;
        Some(listing)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::patterns::testing::seeded;

    proptest! {
        #![proptest_config(seeded(50))]
        #[test]
        fn behaves_as_a_deque(steps in prop::collection::vec(prop::option::of((any::<(i32, u16, bool)>(), 0..15_u32)), 0..400)) {
            let (mut roster, mut model) = (Roster::new(), VecDeque::new());
            for step in steps {
                if let Some(((db, mark, was_spared), size)) = step {
                    let name = vec![mark as u8; (1 << size) - 1];
                    roster.push(db, mark, was_spared, &name);
                    model.push_back(Listing { db, mark, was_spared, name });
                } else {
                    prop_assert_eq!(roster.pop(), model.pop_front());
                }
                prop_assert_eq!(roster.len(), model.len());
            }
        }
    }
}
