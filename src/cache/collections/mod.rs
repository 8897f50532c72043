//! Evictions that look inside a key: for the fields of a hash that match a pattern, and for the keys that a set lists.

mod fields;
mod members;
mod walk;

pub use walk::{Slice, Walk};
