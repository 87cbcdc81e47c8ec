//! What this server keeps beside the values: who waits on a key, when a key ends, and who gets
//! the memory. None of it is saved or replicated, since each server can work it out for itself.

pub mod evictor;
pub mod expiry;
pub mod fence;
pub mod lines;
pub mod policy;
pub mod room;
pub mod survey;
