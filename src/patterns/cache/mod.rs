//! The cache: entries that one caller at a time loads, and tags that invalidate many entries at once.
//!
//! `entry` and `tag` are the two stored types. `read`, `fill` and `release` are the rules.

mod effect;
mod entry;
mod fill;
mod links;
mod load;
#[cfg(test)]
mod model;
mod read;
mod release;
mod tag;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod world;

pub use entry::Cache;
pub use fill::{Fill, Occasion, Outcome, jittered};
pub use read::{Reading, Status};
pub use tag::Tag;
