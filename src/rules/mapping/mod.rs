//! The mapping language: files of namespaces, rules and tests, compiled once and applied to every record.

mod caches;
mod compile;
mod evaluator;
mod examples;
mod explain;
mod index;
mod open_parts;
mod readers;
mod rule;
mod shadows;
mod targets;
#[cfg(test)]
mod tests;
mod when;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

pub use compile::{Report, Sources, compile, json_schema};
pub use evaluator::{Evaluator, Outcome, Route, Verdict};
pub use explain::{Explainer, Explanation, Match};
pub use open_parts::OpenParts;
pub use rule::Rule;
pub use shadows::Shadows;
pub use targets::Rejection;

use crate::rules::decode::{Format, Path};
use crate::rules::keyspace::{Keyspace, Namespace, Shape, UnknownNamespace, suggest_or_list};
use readers::Readers;

/// A key schema, and the rules that evict from it. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Mappings {
    keyspace: Arc<Keyspace>,
    rules: Arc<[Rule]>,
    readers: Arc<Readers>,
    hash: String,
}

#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    #[error("no rule is named `{name}`; {hint}")]
    UnknownRule { name: String, hint: String },
    #[error("`{0}` is a shadow rule, which deletes nothing; remove its `shadow: true` first")]
    ShadowRule(String),
    #[error(transparent)]
    UnknownNamespace(#[from] UnknownNamespace),
}

impl Mappings {
    fn new(keyspace: Arc<Keyspace>, rules: Arc<[Rule]>, hash: String) -> Self {
        Self { keyspace, readers: Arc::new(Readers::new(&rules)), rules, hash }
    }

    pub fn rules_reading(&self, topic: &str) -> impl Iterator<Item = &Rule> {
        self.readers.of(topic).into_iter().map(|number| &self.rules[number])
    }

    pub fn keyspace(&self) -> &Keyspace {
        &self.keyspace
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// All but the shadow rules.
    pub fn real_rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| !rule.is_shadow)
    }

    /// Tells one set of mapping files, schema files and TTL overrides from another.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// The shapes whose keys must be searched for, when values are there or when `missing: widen` applies.
    pub fn pattern_shapes(&self) -> Vec<Arc<Shape>> {
        let mut open_sets = BTreeSet::new();
        for target in self.real_rules().flat_map(|rule| &rule.targets) {
            open_sets.extend(target.open_sets().into_iter().map(|open| (target.namespace, target.layout, open)));
        }
        let shapes = open_sets.into_iter().filter_map(|(namespace, layout, open)| {
            let namespace = &self.keyspace.namespaces()[namespace];
            let key = &namespace.templates[layout];
            let needs_search = (0..key.parts.len()).any(|part| (open & !key.listed_parts()) >> part & 1 == 1);
            let shape = needs_search.then(|| namespace.shape(layout, open))?;
            Some(if shape.field().is_some() { shape.key_half() } else { Arc::new(shape) })
        });
        shapes.collect()
    }

    /// Only these rules, evicting only these namespaces. An empty list keeps all but shadow rules.
    /// Namespace indexes don't change.
    pub fn only(&self, rules: &[String], namespaces: &[String]) -> Result<Self, FilterError> {
        if let Some(name) = rules.iter().find(|name| self.rules.iter().all(|rule| rule.name != **name)) {
            let hint = suggest_or_list(name, self.rules.iter().map(Rule::name));
            return Err(FilterError::UnknownRule { name: name.clone(), hint });
        }
        if let Some(rule) = self.rules.iter().find(|rule| rule.is_shadow && rules.contains(&rule.name)) {
            return Err(FilterError::ShadowRule(rule.name.clone()));
        }
        let kept: Vec<usize> = namespaces.iter().map(|name| self.keyspace.find(name)).collect::<Result<_, _>>()?;
        let chosen = self.real_rules().filter(|rule| rules.is_empty() || rules.contains(&rule.name));
        let rules = chosen.filter_map(|rule| if kept.is_empty() { Some(rule.clone()) } else { rule.within(&kept) });
        Ok(Self::new(self.keyspace.clone(), rules.collect(), self.hash.clone()))
    }

    /// Topic names and `^regex`es as they were written, each once.
    pub fn subscriptions(&self) -> Vec<String> {
        let topics: BTreeSet<&str> = self.rules.iter().flat_map(Rule::topics).collect();
        topics.into_iter().map(str::to_owned).collect()
    }

    /// The namespaces that this topic's records can evict from.
    pub fn namespaces_fed_by(&self, topic: &str) -> Vec<usize> {
        let mut fed = BTreeSet::new();
        for rule in self.rules_reading(topic).filter(|rule| !rule.is_shadow) {
            fed.extend(rule.namespaces());
            if let Some(keys) = &rule.keys {
                let all = self.keyspace.namespaces();
                fed.extend((0..all.len()).filter(|index| keys.covers(*index) && all[*index].field.is_none()));
            }
        }
        fed.into_iter().collect()
    }

    /// Those of them that have a `version`.
    pub fn versioned_namespaces(&self, topic: &str) -> impl Iterator<Item = &Namespace> {
        let fed = self.namespaces_fed_by(topic).into_iter().map(|index| &self.keyspace.namespaces()[index]);
        fed.filter(|namespace| namespace.version.is_some())
    }

    /// Whether the topic's values are plain text, as far as its rules say.
    pub fn is_text(&self, topic: &str) -> bool {
        self.rules_reading(topic).any(|rule| rule.format() == Format::Text)
    }

    /// Whether some rule of the topic expects a record's whole value to be a list.
    pub fn reads_lists(&self, topic: &str) -> bool {
        self.rules_reading(topic).any(Rule::reads_list)
    }

    /// Whether some target combines the items of several lists, so that a small record can ask for very many keys.
    pub fn multiplies_lists(&self) -> bool {
        self.rules.iter().flat_map(|rule| &rule.targets).any(|target| {
            let lists: HashSet<_> = target.paths().filter_map(Path::innermost_list).collect();
            lists.len() > 1
        })
    }

    pub fn needs_registry(&self) -> bool {
        self.rules.iter().any(|rule| rule.encoding.needs_registry())
    }
}
