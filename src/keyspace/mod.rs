//! The key schema: which namespaces exist, how their keys are spelled and how long they live.

mod builder;
mod by_hand;
mod diagnostic;
mod duration;
mod filter;
pub mod lint;
mod namespace;
#[cfg(test)]
mod properties;
mod shape;
mod suggest;
mod template;

use std::collections::HashMap;

pub use builder::{Added, Input, KeyBuilder, Misfit};
pub use by_hand::PartError;
pub use diagnostic::{Diagnostic, Level, SourceFile, Span};
pub use duration::{DurationError, format_duration, parse_duration};
pub use filter::{Algorithm, Filter};
pub use namespace::{Class, Namespace, Spans, TTL_VARIABLE_PREFIX};
pub use shape::{Accepts, Fit, Pattern, Piece, Shape};
pub use suggest::{suggest, suggest_or_list};
pub use template::{Part, PartType, Placeholder, Template, TemplateError};

/// Every declared namespace. A namespace's index is its identity in plans.
#[derive(Debug, Default)]
pub struct Keyspace {
    namespaces: Vec<Namespace>,
    by_name: HashMap<String, usize>,
    key_prefix: String,
}

#[derive(Debug, thiserror::Error)]
#[error("no namespace is named `{name}`; {hint}")]
pub struct UnknownNamespace {
    pub name: String,
    pub hint: String,
}

impl Keyspace {
    /// The namespaces' templates must have been parsed with the same `key_prefix`.
    pub fn new(namespaces: Vec<Namespace>, key_prefix: &str) -> Self {
        let by_name = namespaces.iter().enumerate().map(|(index, namespace)| (namespace.name.clone(), index)).collect();
        Self { namespaces, by_name, key_prefix: key_prefix.to_owned() }
    }

    pub fn namespaces(&self) -> &[Namespace] {
        &self.namespaces
    }

    pub fn key_prefix(&self) -> &str {
        &self.key_prefix
    }

    pub fn find(&self, name: &str) -> Result<usize, UnknownNamespace> {
        self.by_name.get(name).copied().ok_or_else(|| UnknownNamespace {
            name: name.to_owned(),
            hint: suggest_or_list(name, self.namespaces.iter().map(|namespace| namespace.name.as_str())),
        })
    }

    /// The first namespace with a template that `key` fits.
    pub fn owner(&self, key: &[u8]) -> Option<usize> {
        let fits = |namespace: &Namespace| namespace.shapes().iter().any(|shape| shape.fit(&[], key) == Fit::Yes);
        self.namespaces.iter().position(fits)
    }
}
