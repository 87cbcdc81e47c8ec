//! What the executor needs of a request's keys, however many they are.

use std::ffi::CStr;

use crate::error::Result;
use crate::executor::call::Call;
use crate::host::Str;

#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    Write,
    /// The same, but a key may hold a string, which [`super::One::string`] gives.
    WriteOrString,
    /// Counts as a keyspace hit or miss. No effect may be staged.
    Read,
}

/// The names of a request's keys. A cluster routes by the first.
#[derive(Clone, Copy)]
pub struct Names<'c> {
    pub first: &'c Str,
    pub rest: &'c [Str],
}

impl<'c> From<&'c Str> for Names<'c> {
    #[inline(always)]
    fn from(first: &'c Str) -> Self {
        Self { first, rest: &[] }
    }
}

impl<'c> From<&'c [Str]> for Names<'c> {
    fn from(names: &'c [Str]) -> Self {
        let (first, rest) = names.split_first().expect("the grammar asks for at least one key");
        Self { first, rest }
    }
}

pub trait KeySet<'c>: Sized {
    fn open(call: &'c Call<'c>, names: Names<'c>, opening: Opening) -> Result<Self>;
    /// Fails if the server can't take one of the staged effects.
    fn admit(&self, call: &Call) -> Result;
    /// Applies and replicates the staged effects.
    fn commit(&mut self, call: &Call, event: &'static CStr) -> Result;
}
