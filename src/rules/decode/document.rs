//! The wanted values of one record, as a flat tree in buffers that the next record reuses.

use std::ops::Range;

use super::{Step, Stop, TimeUnit};

/// Buffers that a record has grown past this many bytes or nodes are given back, not kept for the next.
const MAX_REUSED: usize = 1 << 20;
/// With no more fields than this, the time that a lookup takes isn't worth counting.
const FEW_FIELDS: usize = 32;
/// Of the values that rules read from a record. One byte can stand for a long symbol, or for a message of many fields.
pub(super) const MAX_DOCUMENT: usize = 128 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    /// Its text is its spelling in the record.
    Number,
    /// `NaN` or `Infinity`, which aren't JSON, but which Python writes.
    NotFinite,
    /// Has one child if it holds JSON that a path goes into.
    Text,
    /// Its text is the name, and its one child the number.
    Enum,
    /// Bytes that aren't text.
    Binary,
    Object,
    /// An object that only labels its one field's type: `{"$oid": …}`, `{"long": …}`.
    Wrapper,
    List,
}

pub type NodeId = usize;

/// A place in a document's text.
pub(super) type TextRange = Range<usize>;

#[derive(Debug)]
struct NodeData {
    kind: Kind,
    /// Set for a number that a schema calls a time.
    unit: Option<TimeUnit>,
    name: TextRange,
    text: TextRange,
    /// Its descendants are the entries after it, up to this one.
    end: NodeId,
    /// How many fields an object has in the record, wanted or not.
    width: usize,
}

#[derive(Debug, Default)]
pub struct Document {
    entries: Vec<NodeData>,
    text: String,
    /// Buffers for unescaping, one for each level of JSON inside a string.
    pub(super) spare: Vec<String>,
    /// The most fields kept of one object, where that is more than a few.
    pub(super) widest: usize,
}

impl Document {
    #[inline]
    pub fn clear(&mut self) {
        if self.text.len() + self.entries.len() > MAX_REUSED {
            std::hint::cold_path();
            *self = Self::default();
        }
        self.entries.clear();
        self.text.clear();
        self.widest = 0;
    }

    /// How many bytes of text it holds.
    #[inline]
    pub(super) fn text_size(&self) -> usize {
        self.text.len()
    }

    #[inline]
    pub fn node(&self, id: NodeId) -> Node<'_> {
        Node { document: self, id }
    }

    /// The id that the next node will get.
    #[inline]
    pub(super) fn next_id(&self) -> NodeId {
        self.entries.len()
    }

    /// Adds a node. Nodes added before [`Self::close`] is called on it are its descendants.
    #[inline]
    pub(super) fn push(&mut self, name: &str, kind: Kind, text: &str) -> NodeId {
        let (name, text) = (self.store(name), self.store(text));
        self.push_stored(name, kind, text)
    }

    #[inline(always)]
    pub(super) fn push_stored(&mut self, name: TextRange, kind: Kind, text: TextRange) -> NodeId {
        let id = self.entries.len();
        self.entries.push(NodeData { kind, unit: None, name, text, end: id + 1, width: 0 });
        id
    }

    #[inline]
    pub(super) fn push_integer(&mut self, name: &str, number: impl itoa::Integer) -> NodeId {
        self.push(name, Kind::Number, itoa::Buffer::new().format(number))
    }

    pub(super) fn push_enum(&mut self, name: &str, symbol: &str, number: i64) -> NodeId {
        let id = self.push(name, Kind::Enum, symbol);
        self.push_integer("", number);
        self.close(id, 0);
        id
    }

    pub(super) fn set_text(&mut self, id: NodeId, text: TextRange) {
        self.entries[id].text = text;
    }

    /// Readers stop adding values to a full document, so it is incomplete.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.text.len() + size_of_val(self.entries.as_slice()) > MAX_DOCUMENT
    }

    pub(super) fn check_size(&self) -> Result<(), Stop> {
        if self.is_full() { Err("is larger than 128 MiB once its values are spelled out".into()) } else { Ok(()) }
    }

    pub(super) fn set_unit(&mut self, id: NodeId, unit: TimeUnit) {
        self.entries[id].unit = Some(unit);
    }

    #[inline]
    pub(super) fn store(&mut self, text: &str) -> TextRange {
        let start = self.text.len();
        if !text.is_empty() {
            self.text.push_str(text);
        }
        start..self.text.len()
    }

    #[inline]
    pub(super) fn close(&mut self, id: NodeId, width: usize) {
        let end = self.entries.len();
        let entry = &mut self.entries[id];
        (entry.end, entry.width) = (end, width);
        if width > FEW_FIELDS {
            self.measure(id);
        }
    }

    #[inline(never)]
    fn measure(&mut self, object: NodeId) {
        self.widest = self.widest.max(self.node(object).children().count());
    }

    /// Drops the nodes from `id` on.
    pub(super) fn truncate(&mut self, id: NodeId) {
        self.entries.truncate(id);
    }

    /// Changes what a node says, and keeps its children.
    pub(super) fn rewrite(&mut self, id: NodeId, kind: Kind, text: &str) {
        self.entries[id].text = self.store(text);
        self.entries[id].kind = kind;
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    document: &'a Document,
    pub id: NodeId,
}

impl<'a> Node<'a> {
    #[inline]
    fn entry(self) -> &'a NodeData {
        &self.document.entries[self.id]
    }

    #[inline]
    pub fn kind(self) -> Kind {
        self.entry().kind
    }

    pub fn name(self) -> &'a str {
        &self.document.text[self.entry().name.clone()]
    }

    #[inline]
    pub fn text(self) -> &'a str {
        &self.document.text[self.entry().text.clone()]
    }

    /// Its text, if it can go into a key.
    #[inline]
    pub fn scalar(self) -> Option<&'a str> {
        matches!(self.kind(), Kind::Bool | Kind::Number | Kind::Text | Kind::Enum).then(|| self.text())
    }

    /// Another node of the same document.
    pub fn sibling(self, id: NodeId) -> Self {
        self.document.node(id)
    }

    /// The unit of a time that a schema describes.
    pub fn unit(self) -> Option<TimeUnit> {
        self.entry().unit
    }

    #[inline]
    pub(super) fn descendants(self) -> usize {
        self.entry().end - self.id - 1
    }

    #[inline(always)]
    pub(super) fn has_field_starting_with(self, first: u8) -> bool {
        self.children().any(|field| self.document.text.as_bytes().get(field.entry().name.start) == Some(&first))
    }

    #[inline]
    pub(super) fn width(self) -> usize {
        self.entry().width
    }

    #[inline]
    pub fn children(self) -> impl Iterator<Item = Self> {
        let (mut next, end) = (self.id + 1, self.entry().end);
        std::iter::from_fn(move || {
            let child = (next < end).then(|| self.document.node(next))?;
            next = child.entry().end;
            Some(child)
        })
    }

    /// The value itself, out of any type wrappers.
    #[inline]
    pub fn plain(mut self) -> Self {
        while self.kind() == Kind::Wrapper {
            self.id += 1;
        }
        self
    }

    /// What a path finds on going into it: through wrappers, and into a string that holds JSON.
    #[inline]
    pub fn inside(mut self) -> Self {
        while matches!(self.kind(), Kind::Wrapper | Kind::Text) && self.entry().end > self.id + 1 {
            self.id += 1;
        }
        self
    }

    /// Of two fields with one name, the last counts, as in most JSON readers.
    #[inline(always)]
    pub fn field(self, name: &str) -> Option<Self> {
        if self.kind() == Kind::Object { self.child_named(name) } else { self.field_within(name) }
    }

    #[inline(never)]
    fn field_within(self, name: &str) -> Option<Self> {
        let inner = || self.children().next()?.field(name);
        match self.kind() {
            Kind::List | Kind::Enum => None,
            Kind::Wrapper => self.child_named(name).or_else(inner),
            Kind::Text => inner(),
            _ => self.child_named(name),
        }
    }

    #[inline(always)]
    fn child_named(self, name: &str) -> Option<Self> {
        let Document { entries, text, .. } = self.document;
        let (entries, mut id, mut found) = (&entries[..self.entry().end], self.id + 1, None);
        while let Some(entry) = entries.get(id) {
            if entry.name.end - entry.name.start == name.len()
                && text.as_bytes()[entry.name.clone()] == *name.as_bytes()
            {
                found = Some(self.sibling(id));
            }
            id = entry.end;
        }
        found
    }

    /// Takes a step other than `[*]`.
    #[inline(always)]
    pub fn step(self, step: &Step) -> Option<Self> {
        match step {
            Step::Field(name) => self.field(name),
            Step::Index(index) => self.item(*index),
            Step::Each => None,
        }
    }

    #[inline(never)]
    fn item(self, index: usize) -> Option<Self> {
        self.list()?.children().nth(index)
    }

    /// The list that a path finds on going into it, unless its items are made up.
    #[inline]
    pub fn list(self) -> Option<Self> {
        Some(self.inside()).filter(|list| list.kind() == Kind::List && !list.is_placeholder())
    }

    /// A field's text, if it is a scalar.
    pub(super) fn text_of(self, name: &str) -> Option<&'a str> {
        self.field(name)?.plain().scalar()
    }

    /// Whether two values are spelled the same, as far as they were kept.
    pub fn same_as(self, other: Self) -> bool {
        let (this, other) = (self.plain(), other.plain());
        let mut pairs = this.children().zip(other.children());
        (this.kind(), this.text()) == (other.kind(), other.text())
            && this.kind() != Kind::Binary
            && this.children().count() == other.children().count()
            && pairs.all(|(left, right)| left.name() == right.name() && left.same_as(right))
    }
}
