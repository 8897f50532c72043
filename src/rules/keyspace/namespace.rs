//! One family of cache keys.

use std::sync::Arc;
use std::time::Duration;

use super::shape::{Colons, Declared};
use super::{Announce, Held, Part, Shape, Span, Template};
use crate::rules::decode::CachedPath;

/// Starts the name of each variable that overrides a TTL.
pub const TTL_VARIABLE_PREFIX: &str = "CACHE_TTL_";

/// The cache that the `redis` settings describe.
pub const DEFAULT_CACHE: &str = "default";

/// In `allow`: keys with more colons than the template are someone else's.
pub const FOREIGN_KEYS: &str = "foreign-keys";

/// What kind of data a namespace holds, which says how long it may be stale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Reference,
    Profile,
    Config,
    Aggregation,
    Money,
}

impl Class {
    pub const NAMES: [(&str, Self); 5] = [
        ("reference", Self::Reference),
        ("profile", Self::Profile),
        ("config", Self::Config),
        ("aggregation", Self::Aggregation),
        ("money", Self::Money),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }
}

/// Where a namespace's fields are written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spans {
    pub name: Span,
    pub ttl: Option<Span>,
    pub class: Option<Span>,
}

#[derive(Clone, Debug, Default)]
pub struct Namespace {
    pub name: String,
    /// The TTL in force: the environment's if it gives one, else the file's.
    pub ttl: Duration,
    /// Zero if the file gives none, which the `ttl-missing` lint refuses.
    pub file_ttl: Duration,
    /// Whether [`Self::ttl_variable`] is set.
    pub ttl_overridden: bool,
    pub class: Option<Class>,
    /// When to delete again, counted from the first delete, and rising.
    pub again_after: Vec<Duration>,
    pub sliding: bool,
    /// What it does on purpose: see `lint::allowable`.
    pub allow: Vec<&'static str>,
    pub description: Option<String>,
    /// The layouts that are live together. Services write the first.
    pub templates: Vec<Template>,
    /// If it is set, each key is a hash, and each entry one of its fields.
    pub field: Option<Template>,
    /// Whether each key is a set that lists other keys. Evicting it deletes those, and leaves the set.
    pub lists_keys: bool,
    /// The names of the caches in which it lives.
    pub caches: Vec<String>,
    pub announce: Option<Announce>,
    pub at_most_every: Option<Duration>,
    pub holds: Vec<Arc<Held>>,
    pub version: Option<CachedPath>,
    pub spans: Spans,
    /// See [`Self::inputs`].
    inputs: Vec<Template>,
    is_plain: bool,
    shapes: Vec<Arc<Shape>>,
    declared: Declared,
    declared_fields: Declared,
    pub(super) longest_ttl: Option<Duration>,
}

impl Namespace {
    pub fn new(name: &str, templates: Vec<Template>) -> Self {
        Self { name: name.to_owned(), templates, caches: vec![DEFAULT_CACHE.to_owned()], ..Self::default() }
    }

    /// Makes it one of a keyspace's, which gives it its [shapes](Self::shapes).
    pub(super) fn place_among(&mut self, declared: Declared, declared_fields: Declared) {
        (self.declared, self.declared_fields) = (declared, declared_fields);
        self.is_plain = self.holds.is_empty() && self.version.is_none() && self.field.is_none();
        self.inputs = self.templates.clone();
        for inputs in &mut self.inputs {
            self.field.iter().chain(self.holds.iter().map(|held| &held.template)).for_each(|more| inputs.append(more));
        }
        self.shapes = (0..self.templates.len()).map(|layout| Arc::new(self.key_shape(layout, u64::MAX))).collect();
    }

    /// Whether an eviction with every input bound is a key and nothing more.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.is_plain
    }

    /// All that a rule binds for one layout, as one template: the key's parts, the field's, then the held names.
    #[inline]
    pub fn inputs(&self, layout: usize) -> &Template {
        &self.inputs[layout]
    }

    /// The held names among its [inputs](Self::inputs), as a bit for each.
    pub fn held_parts(&self, layout: usize) -> u64 {
        (0..self.inputs[layout].parts.len()).rev().take(self.holds.len()).map(|part| 1 << part).sum()
    }

    /// Whether leaving these inputs open still gives exact keys: nothing held is bound, and each open part is listed.
    pub fn is_exact(&self, layout: usize, open: u64) -> bool {
        let held = self.held_parts(layout);
        open & held == held && open & !held & !self.inputs[layout].listed_parts() == 0
    }

    /// See [`Template::note_given`].
    pub(super) fn note_given(&mut self, layout: usize, input: usize, text: &str) {
        let name = &self.inputs[layout].parts[input].name;
        for template in self.field.iter_mut().chain([&mut self.templates[layout]]) {
            template.part(name).into_iter().for_each(|part| template.note_given(part, text));
        }
    }

    /// One layout, where the inputs whose bit is set in `open` are open, and the others bound.
    pub fn shape(&self, layout: usize, open: u64) -> Shape {
        let first_held = self.inputs[layout].parts.len() - self.holds.len();
        let bound = self.holds.iter().zip(first_held..).filter(|(_, part)| open >> part & 1 == 0);
        let mut shape = self.key_shape(layout, open);
        (shape.field, shape.held) = (self.field_shape(layout, open), bound.map(|(held, _)| Arc::clone(held)).collect());
        shape
    }

    fn key_shape(&self, layout: usize, open: u64) -> Shape {
        self.shape_of(&self.templates[layout], layout, open, &self.declared)
    }

    pub(super) fn field_shape(&self, layout: usize, open: u64) -> Option<Arc<Shape>> {
        let (field, inputs) = (self.field.as_ref()?, &self.inputs[layout]);
        let is_open = |part: &Part| inputs.part(&part.name).is_some_and(|input| open >> input & 1 == 1);
        let open = field.parts.iter().enumerate().filter(|(_, part)| is_open(part)).map(|(index, _)| 1 << index).sum();
        Some(Arc::new(self.shape_of(field, 0, open, &self.declared_fields)))
    }

    fn shape_of(&self, template: &Template, layout: usize, open: u64, declared: &Declared) -> Shape {
        let mut shape = Shape::new(&self.name, template.pieces(open));
        shape.colons = Colons {
            layout,
            has_pinned_end: template.has_pinned_end(),
            are_foreign: self.allow.contains(&FOREIGN_KEYS),
            declared: declared.clone(),
        };
        shape
    }

    /// How long a stale key, or one that its sets may list, can survive. None if reads renew a TTL.
    pub fn longest_ttl(&self) -> Option<Duration> {
        self.longest_ttl
    }

    pub(super) fn longest_ttl_among(&self, all: &[Self]) -> Option<Duration> {
        let all = if self.lists_keys { all } else { &[] };
        let shares_cache = |other: &Self| self.caches.iter().any(|cache| other.lives_in(cache));
        let members = all.iter().filter(|other| other.may_be_listed() && shares_cache(other));
        let mut ttls = members.chain([self]).map(|each| (!each.sliding).then(|| each.ttl.max(each.file_ttl)));
        ttls.try_fold(Duration::ZERO, |longest, ttl| Some(longest.max(ttl?)))
    }

    /// Whether its keys are entries, which can be deleted whole. Hashes are shared, and sets are never changed.
    pub(super) fn may_be_listed(&self) -> bool {
        self.field.is_none() && !self.lists_keys
    }

    pub fn lives_in(&self, cache: &str) -> bool {
        self.caches.iter().any(|name| name == cache)
    }

    /// One for each template, with every part open.
    pub fn shapes(&self) -> &[Arc<Shape>] {
        &self.shapes
    }

    /// The parts of all its templates and of its field, each once.
    pub fn parts(&self) -> Vec<&Part> {
        let mut parts: Vec<&Part> = Vec::new();
        for part in self.templates.iter().chain(&self.field).flat_map(|template| &template.parts) {
            if parts.iter().all(|known| known.name != part.name) {
                parts.push(part);
            }
        }
        parts
    }

    /// What a rule can bind: its parts, then its held names.
    pub fn bindable(&self) -> Vec<&str> {
        let held = self.holds.iter().map(|held| held.name.as_str());
        self.parts().into_iter().map(|part| part.name.as_str()).chain(held).collect()
    }

    /// `CACHE_TTL_USER_PROFILES` for `user-profiles`.
    pub fn ttl_variable(&self) -> String {
        let letters = self.name.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' });
        TTL_VARIABLE_PREFIX.chars().chain(letters).collect()
    }
}
