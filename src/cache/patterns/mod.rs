//! Finding the keys that patterns stand for, without trying every pattern on every key.

#[cfg(test)]
mod holding_tests;
mod index;
mod pending;
#[cfg(test)]
mod properties;
mod shelf;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use index::{Index, tracked_prefixes};
pub use pending::PatternSet;
pub use shelf::{Candidate, Place};

use crate::rules::keyspace::{Held, KeyList};

/// What was found in a key.
#[derive(Clone, Debug)]
pub enum Reading {
    /// No key, or a cached null.
    Nothing,
    Lease(Vec<u8>),
    Unreadable,
    Value(Holdings),
}

/// A value's held values as key text, by name.
#[derive(Clone, Debug)]
pub struct Holdings(pub Vec<(Arc<Held>, KeyList)>);

impl Holdings {
    pub fn under(&self, name: &Arc<Held>) -> impl Iterator<Item = &[u8]> {
        let (_, values) = self.0.iter().find(|(known, _)| known == name).expect("the value was read for this name");
        values.iter()
    }
}
