//! A template, some of whose parts are bound to values.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{ByPrefix, Held, Piece};

/// One template, key prefix included, with each part either bound or open.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    namespace: String,
    pieces: Vec<Piece>,
    pub(super) colons: Colons,
    pub(super) field: Option<Arc<Shape>>,
    pub(super) held: Vec<Arc<Held>>,
}

impl Shape {
    pub fn new(namespace: &str, given: impl IntoIterator<Item = Piece>) -> Self {
        let mut pieces = Vec::new();
        for piece in given {
            match (pieces.last_mut(), piece) {
                (_, Piece::Literal(text)) if text.is_empty() => {}
                (Some(Piece::Literal(before)), Piece::Literal(text)) => before.push_str(&text),
                (_, piece) => pieces.push(piece),
            }
        }
        Self { namespace: namespace.to_owned(), pieces, colons: Colons::default(), field: None, held: Vec::new() }
    }

    /// If its keys are hashes: which of their fields are meant. That shape's values come [second](Self::split).
    pub fn field(&self) -> Option<&Arc<Self>> {
        self.field.as_ref()
    }

    /// The names under which an entry must hold a pattern's last values.
    pub fn held(&self) -> &[Arc<Held>] {
        &self.held
    }

    /// The same keys, with no further test.
    pub fn key_half(&self) -> Arc<Self> {
        Arc::new(Self { field: None, held: Vec::new(), ..self.clone() })
    }

    /// Whether the same templates were declared beside each, so that equal shapes fit the same keys.
    pub fn has_same_neighbours(&self, other: &Self) -> bool {
        self.colons.declared.0 == other.colons.declared.0
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    /// The text that every key of this shape starts with.
    pub fn prefix(&self) -> &str {
        match self.pieces.first() {
            Some(Piece::Literal(text)) => text,
            _ => "",
        }
    }
}

/// What a shape must know, beyond its own pieces, to judge extra colons.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Colons {
    /// Its template's place among the namespace's.
    pub layout: usize,
    pub has_pinned_end: bool,
    /// Whether the namespace allows `foreign-keys`.
    pub are_foreign: bool,
    pub declared: Declared,
}

/// Every declared template with all its parts open.
#[derive(Clone, Default)]
pub(super) struct Declared(pub Arc<ByPrefix<Shape>>);

/// Other namespaces are no part of a shape's identity, so that declaring one doesn't void the live index.
impl PartialEq for Declared {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Declared {}

impl Hash for Declared {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl fmt::Debug for Declared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
