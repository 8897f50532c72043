//! The key schema: which namespaces exist, how their keys are spelled and how long they live.

mod announce;
mod builder;
mod by_hand;
mod by_prefix;
mod duration;
mod evictions;
mod filter;
mod held;
mod item;
mod key_set;
pub mod lint;
mod matching;
mod namespace;
mod owner;
mod pattern;
#[cfg(test)]
mod properties;
mod shape;
mod template;
mod value;
mod wildcard;

use std::collections::HashMap;
use std::sync::Arc;

pub use announce::Announce;
pub use builder::{Added, Input, KeyBuilder};
pub use by_hand::PartError;
pub use by_prefix::ByPrefix;
pub use duration::{DurationError, format_duration, parse_duration};
pub use evictions::Evictions;
pub use filter::{Algorithm, Filter};
pub use held::Held;
pub use item::{item_text, push_item, split_item};
pub use key_set::KeySet;
pub use matching::{Fit, SPARED_CURE};
pub use namespace::{Class, DEFAULT_CACHE, Namespace, Spans, TTL_VARIABLE_PREFIX};
pub use owner::Spared;
pub use pattern::{Pattern, escape_glob};
use shape::Declared;
pub use shape::Shape;
pub use template::{MAX_PARTS, Part, PartType, Placeholder, Template, Token};
pub use value::Misfit;
pub use wildcard::{Accepts, Piece, UNSET, Wildcard};

pub use super::diagnostic::{Diagnostic, Level, SourceFile, Span};
pub use super::key_list::KeyList;
pub use super::wording::{counted, suggest, suggest_or_list};

/// Every declared namespace. A namespace's index is its identity in plans.
#[derive(Debug, Default)]
pub struct Keyspace {
    namespaces: Vec<Namespace>,
    by_name: HashMap<String, usize>,
    /// Each template's namespace, and its place there.
    by_prefix: ByPrefix<(usize, usize)>,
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
    pub fn new(mut namespaces: Vec<Namespace>, key_prefix: &str) -> Self {
        let by_name = namespaces.iter().enumerate().map(|(index, namespace)| (namespace.name.clone(), index)).collect();
        let (mut by_prefix, mut declared) = (ByPrefix::default(), ByPrefix::default());
        // The fields of hashes that may be the same, by how their keys start.
        let mut fields: HashMap<String, ByPrefix<_>> = HashMap::new();
        for (index, namespace) in namespaces.iter_mut().enumerate() {
            namespace.place_among(Declared::default(), Declared::default());
            if let Some(field) = namespace.field_shape(0, u64::MAX) {
                let rivals = fields.entry(namespace.templates[0].lead.clone()).or_default();
                rivals.insert(field.prefix(), Shape::clone(&field));
            }
            for (layout, shape) in namespace.shapes().iter().enumerate() {
                by_prefix.insert(shape.prefix(), (index, layout));
                declared.insert(shape.prefix(), Shape::clone(shape));
            }
        }
        let declared = Declared(Arc::new(declared));
        let fields: HashMap<_, _> = fields.into_iter().map(|(lead, all)| (lead, Declared(Arc::new(all)))).collect();
        for index in 0..namespaces.len() {
            let reach = namespaces[index].longest_ttl_among(&namespaces);
            let fields = fields.get(&namespaces[index].templates[0].lead).cloned().unwrap_or_default();
            namespaces[index].place_among(declared.clone(), fields);
            namespaces[index].longest_ttl = reach;
        }
        Self { namespaces, by_name, by_prefix, key_prefix: key_prefix.to_owned() }
    }

    /// Only these namespaces, under another key prefix.
    pub fn subset(&self, kept: &[usize], key_prefix: &str) -> Self {
        let mut namespaces: Vec<Namespace> = kept.iter().map(|index| self.namespaces[*index].clone()).collect();
        for template in namespaces.iter_mut().flat_map(|namespace| &mut namespace.templates) {
            template.lead.replace_range(..self.key_prefix.len(), key_prefix);
        }
        Self::new(namespaces, key_prefix)
    }

    /// Lets open parts match what rules put in them with `const` and `default`. Each entry is a namespace, a layout,
    /// a part and the text.
    pub fn with_given<'a>(mut self, given: impl IntoIterator<Item = (usize, usize, usize, &'a str)>) -> Self {
        for (namespace, layout, part, text) in given {
            self.namespaces[namespace].note_given(layout, part, text);
        }
        Self::new(self.namespaces, &self.key_prefix)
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
}
