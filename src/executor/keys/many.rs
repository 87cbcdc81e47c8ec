//! Several open keys.

use std::ffi::CStr;
use std::ops::{Deref, DerefMut};

use smallvec::SmallVec;

use super::one::One;
use super::set::{KeySet, Names, Opening};
use crate::error::Result;
use crate::executor::call::Call;
use crate::host::Str;
use crate::patterns::stored::Stored;

/// Reads as a slice of the distinct keys, in the order in which each was first named.
pub struct Many<'c, T: Stored> {
    keys: Vec<One<'c, T>>,
    /// For each name in the request, the index of its key.
    indexes: SmallVec<[usize; 8]>,
}

impl<'c, T: Stored> Many<'c, T> {
    fn open_each(call: &'c Call<'c>, names: impl Iterator<Item = &'c Str>, opening: Opening) -> Result<Self> {
        let count = names.size_hint().0;
        let mut many = Self { keys: Vec::with_capacity(count), indexes: SmallVec::with_capacity(count) };
        for name in names {
            let index = match One::open(call, name.into(), opening) {
                Ok(key) => {
                    many.keys.push(key);
                    many.keys.len() - 1
                }
                // A key can't be opened twice, so a repeat shows as an error.
                Err(error) => many.keys.iter().position(|key| key.name().bytes() == name.bytes()).ok_or(error)?,
            };
            many.indexes.push(index);
        }
        Ok(many)
    }

    /// For each name in the request, the index of its key. A repeated name has its first index again.
    pub fn indexes(&self) -> &[usize] {
        &self.indexes
    }
}

impl<'c, T: Stored> Deref for Many<'c, T> {
    type Target = [One<'c, T>];

    fn deref(&self) -> &Self::Target {
        &self.keys
    }
}

impl<T: Stored> DerefMut for Many<'_, T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.keys
    }
}

impl<'c, T: Stored> KeySet<'c> for Many<'c, T> {
    fn open(call: &'c Call<'c>, names: Names<'c>, opening: Opening) -> Result<Self> {
        Self::open_each(call, [names.first].into_iter().chain(names.rest), opening)
    }

    fn admit(&self, call: &Call) -> Result {
        self.keys.iter().try_for_each(|key| key.admit(call))
    }

    fn commit(&mut self, call: &Call, event: &'static CStr) -> Result {
        self.keys.iter_mut().try_for_each(|key| key.commit(call, event))
    }
}

/// The first key is of one type, and the rest, which may be none, are of another.
impl<'c, A: Stored, B: Stored> KeySet<'c> for (One<'c, A>, Many<'c, B>) {
    #[inline(always)]
    fn open(call: &'c Call<'c>, names: Names<'c>, opening: Opening) -> Result<Self> {
        Ok((One::open(call, names, opening)?, Many::open_each(call, names.rest.iter(), opening)?))
    }

    #[inline(always)]
    fn admit(&self, call: &Call) -> Result {
        self.0.admit(call)?;
        self.1.admit(call)
    }

    #[inline(always)]
    fn commit(&mut self, call: &Call, event: &'static CStr) -> Result {
        self.1.commit(call, event)?;
        self.0.commit(call, event)
    }
}
