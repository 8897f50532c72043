//! Keys and patterns, as they are built and as they wait to be deleted.

use std::sync::Arc;

use super::{KeyList, Pattern, Shape};
use crate::rules::version::Stamps;

/// What is to be deleted in one namespace.
#[derive(Clone, Debug, Default)]
pub struct Evictions {
    pub keys: KeyList,
    /// For each shape, the [`Pattern::values`] of its patterns.
    pub patterns: Vec<(Arc<Shape>, KeyList)>,
    /// One for each time that a record names a key, if the namespace has a `version`.
    pub stamps: Stamps,
}

impl Evictions {
    /// Where the values of a pattern of this shape go.
    pub fn patterns_of(&mut self, shape: &Arc<Shape>) -> &mut KeyList {
        let known = self.patterns.iter().position(|(other, _)| other == shape);
        let index = known.unwrap_or_else(|| {
            self.patterns.push((Arc::clone(shape), KeyList::default()));
            self.patterns.len() - 1
        });
        &mut self.patterns[index].1
    }

    pub fn append(&mut self, other: &Self) {
        self.keys.append(&other.keys);
        self.stamps.append(&other.stamps);
        for (shape, values) in &other.patterns {
            self.patterns_of(shape).append(values);
        }
    }

    pub fn each_pattern(&self) -> impl Iterator<Item = Pattern> {
        self.patterns.iter().flat_map(|(shape, values)| {
            values.iter().map(|values| Pattern { shape: Arc::clone(shape), values: values.to_vec() })
        })
    }

    pub fn pattern_count(&self) -> usize {
        self.patterns.iter().map(|(_, values)| values.len()).sum()
    }

    pub fn size(&self) -> usize {
        self.keys.size() + self.stamps.size() + self.patterns.iter().map(|(_, values)| values.size()).sum::<usize>()
    }
}
