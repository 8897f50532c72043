//! The key schema as services read it.
//!
//! A client is made of the source files in its language's folder, which are linted as they stand, and of the key
//! functions that its generator writes.

mod function;
mod java;
mod json;
mod python;
mod reach;
mod source;
mod typescript;

pub use function::KeyPrefix;
pub use java::{JavaOptions, is_java_package, java};
pub use json::json;
pub use python::python;
pub use typescript::typescript;

use crate::rules::mapping::Mappings;

/// For each namespace, the rules that name it in `evict`.
pub fn evicting_rules(mappings: &Mappings) -> Vec<Vec<&str>> {
    let mut rules = vec![Vec::new(); mappings.keyspace().namespaces().len()];
    for rule in mappings.real_rules() {
        rule.namespaces().into_iter().for_each(|namespace| rules[namespace].push(rule.name()));
    }
    rules
}
