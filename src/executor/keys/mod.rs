//! The open keys of a request. A rule reads them and stages effects, and only the executor commits.

mod many;
mod one;
mod set;

pub use self::many::Many;
pub use self::one::One;
pub use self::set::{KeySet, Names, Opening};
