//! A plan's evictions as typed operations on a cache, which stay valid when the mappings are reloaded.

use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use super::keyspace::{Keyspace, Namespace, Shape};
use super::mapping::Mappings;
use super::plan::{Evictions, KeyList};

/// A namespace, as it was in the mappings that an operation came from.
#[derive(Clone, Debug)]
pub struct NamespaceRef {
    mappings: Arc<Mappings>,
    index: usize,
}

impl NamespaceRef {
    pub fn new(mappings: &Arc<Mappings>, index: usize) -> Self {
        Self { mappings: mappings.clone(), index }
    }

    pub fn keyspace(&self) -> &Keyspace {
        self.mappings.keyspace()
    }

    /// Another namespace of the same mappings.
    pub fn sibling(&self, index: usize) -> Self {
        Self { mappings: self.mappings.clone(), index }
    }
}

impl Deref for NamespaceRef {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.mappings.keyspace().namespaces()[self.index]
    }
}

impl PartialEq for NamespaceRef {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index && Arc::ptr_eq(&self.mappings, &other.mappings)
    }
}

impl Eq for NamespaceRef {}

impl Hash for NamespaceRef {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.index.hash(state);
    }
}

/// What an operation does with each of its items.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// The item is a key, or a key and a field. The namespace says whether it is a set whose members are meant.
    Delete,
    /// The item is the bound values of a pattern of this shape.
    DeleteMatching(Arc<Shape>),
}

/// Operations of one kind differ only in their items.
pub type OperationKind = (NamespaceRef, Action);

#[derive(Clone, Debug)]
pub struct Operation {
    pub namespace: NamespaceRef,
    pub action: Action,
    pub items: Arc<KeyList>,
}

impl Operation {
    /// The operations that carry out what is planned for the namespace at `index`.
    pub fn all(mappings: &Arc<Mappings>, index: usize, evictions: Evictions) -> impl Iterator<Item = Self> + use<> {
        let namespace = NamespaceRef::new(mappings, index);
        let patterns = evictions.patterns.into_iter().map(|(shape, values)| (Action::DeleteMatching(shape), values));
        let lists = std::iter::once((Action::Delete, evictions.keys)).chain(patterns);
        lists.filter(|(_, items)| !items.is_empty()).map(move |(action, items)| Self {
            namespace: namespace.clone(),
            action,
            items: Arc::new(items),
        })
    }

    pub fn kind(&self) -> OperationKind {
        (self.namespace.clone(), self.action.clone())
    }

    /// Whether they are of one kind.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.namespace, &self.action) == (&other.namespace, &other.action)
    }

    pub fn with_items(&self, items: KeyList) -> Self {
        Self { items: Arc::new(items), ..self.clone() }
    }
}
