//! Finding the keys that patterns stand for, without trying every pattern on every key.

mod by_prefix;
mod index;
mod key_set;
mod pending;
#[cfg(test)]
mod tests;

pub use by_prefix::ByPrefix;
pub use index::{Generation, Index, tracked_prefixes};
pub use pending::PatternSet;
