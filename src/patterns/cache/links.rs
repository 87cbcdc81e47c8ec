//! The tags that an entry was stored with.

use std::iter;

use serde::{Deserialize, Serialize};

use crate::patterns::state::Mover;

/// The entry is valid only while the tag with this name has this generation.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Link<'a> {
    #[serde(with = "postcard::fixint::le")]
    pub generation: u64,
    #[serde(with = "serde_bytes")]
    pub name: &'a [u8],
}

/// Encoded links, end to end, so that a hit reads one allocation for all of them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Links(#[serde(with = "serde_bytes")] Vec<u8>);

impl<'a> FromIterator<Link<'a>> for Links {
    fn from_iter<I: IntoIterator<Item = Link<'a>>>(links: I) -> Self {
        let append = |bytes, link| postcard::to_extend(&link, bytes).expect("links can be encoded");
        Self(links.into_iter().fold(Vec::new(), append))
    }
}

/// Takes the first link off `bytes`.
fn take<'a>(bytes: &mut &'a [u8]) -> Option<Link<'a>> {
    let link;
    (link, *bytes) = postcard::take_from_bytes(bytes).ok()?;
    Some(link)
}

impl Links {
    pub const NONE: Self = Self(Vec::new());

    pub fn iter(&self) -> impl Iterator<Item = Link<'_>> {
        let mut rest = &*self.0;
        iter::from_fn(move || take(&mut rest))
    }

    pub fn is_well_formed(&self) -> bool {
        let mut rest = &*self.0;
        while take(&mut rest).is_some() {}
        rest.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn heap_bytes(&self) -> usize {
        self.0.capacity()
    }

    pub fn relocate(&mut self, mover: &mut impl Mover) {
        mover.vec(&mut self.0);
    }
}
