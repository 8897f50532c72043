//! The paths that a topic's rules read, merged into a tree that guides one pass over a record.

use super::Step;

/// How much of a value is kept beyond the fields and items that paths name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kept {
    #[default]
    Named,
    /// A list's items too: a path ends here.
    Items,
    /// Every field and item, one level down.
    Children,
    /// Two levels down, which is enough to tell whether any column holds filler.
    Columns,
    Everything,
}

#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// Sorted by length, then by name.
    fields: Vec<(String, Wanted)>,
    /// A bit for each of `fields`, so that most other names are dismissed with no comparison.
    sieve: u64,
    items: Option<Box<Wanted>>,
    kept: Kept,
    continues: bool,
    /// Marks Kafka Connect's `schema`: large, and the same in record after record.
    pub(super) repeats: bool,
}

static SCALAR: Wanted = Wanted::bare(Kept::Named);
static COLUMN: Wanted = Wanted::bare(Kept::Children);
static EVERYTHING: Wanted = Wanted::bare(Kept::Everything);

impl Wanted {
    const fn bare(kept: Kept) -> Self {
        Self { fields: Vec::new(), sieve: 0, items: None, kept, continues: false, repeats: false }
    }

    /// The place that `steps` lead to, added if it is new.
    pub fn at(&mut self, steps: &[Step]) -> &mut Self {
        steps.iter().fold(self, |wanted, step| match step {
            Step::Field(name) => wanted.add(name),
            Step::Index(_) | Step::Each => {
                let new = wanted.new_child();
                wanted.continues = true;
                wanted.items.get_or_insert_with(|| Box::new(new))
            }
        })
    }

    pub fn add(&mut self, name: &str) -> &mut Self {
        self.continues = true;
        self.add_quietly(name)
    }

    /// Wants a field of an object here, without having a string here read as JSON.
    pub(super) fn add_quietly(&mut self, name: &str) -> &mut Self {
        let index = self.search(name.as_bytes()).unwrap_or_else(|index| {
            self.fields.insert(index, (name.to_owned(), self.new_child()));
            self.sieve |= sieve_bit(name.len(), name.bytes().next().unwrap_or(b'"'));
            index
        });
        &mut self.fields[index].1
    }

    /// Wants all that `other` does, too.
    pub(super) fn merge(&mut self, other: &Self) {
        for (name, field) in &other.fields {
            self.add_quietly(name).merge(field);
        }
        if let Some(items) = &other.items {
            self.at(&[Step::Each]).merge(items);
        }
        self.continues |= other.continues;
        self.keep(other.kept);
    }

    fn new_child(&self) -> Self {
        Self::bare(if self.kept == Kept::Everything { Kept::Everything } else { Kept::Named })
    }

    /// Keeps at least this much.
    pub fn keep(&mut self, kept: Kept) {
        self.kept = self.kept.max(kept);
        if kept == Kept::Everything {
            let inner = self.fields.iter_mut().map(|(_, field)| field).chain(self.items.as_deref_mut());
            inner.for_each(|inner| inner.keep(kept));
        }
    }

    fn search(&self, name: &[u8]) -> Result<usize, usize> {
        self.fields.binary_search_by(|(other, _)| other.len().cmp(&name.len()).then_with(|| other.as_bytes().cmp(name)))
    }

    /// A quick test that is never false for a field that is wanted. An empty name's first byte is its closing quote.
    #[inline]
    pub(super) fn may_want(&self, length: usize, first: u8) -> bool {
        self.sieve & sieve_bit(length, first) != 0 || self.kept >= Kept::Children
    }

    #[inline(always)]
    pub(super) fn named(&self, name: &[u8]) -> Option<&Self> {
        match self.fields.len() {
            ..=8 => self.fields.iter().find(|(other, _)| other.as_bytes() == name).map(|(_, field)| field),
            _ => self.search(name).ok().map(|index| &self.fields[index].1),
        }
    }

    #[inline]
    pub(super) fn field(&self, name: &str) -> Option<&Self> {
        self.named(name.as_bytes()).or_else(|| self.unnamed_field())
    }

    #[inline]
    pub(super) fn unnamed_field(&self) -> Option<&Self> {
        self.unnamed(Kept::Children)
    }

    pub(super) fn item(&self) -> Option<&Self> {
        self.items.as_deref().or_else(|| self.unnamed(Kept::Items))
    }

    fn unnamed(&self, least: Kept) -> Option<&'static Self> {
        (self.kept >= least).then_some(match self.kept {
            Kept::Everything => &EVERYTHING,
            Kept::Columns => &COLUMN,
            _ => &SCALAR,
        })
    }

    pub(super) fn keeps_everything(&self) -> bool {
        self.kept == Kept::Everything
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = (&str, &Self)> {
        self.fields.iter().map(|(name, field)| (name.as_str(), field))
    }

    /// Whether a path goes on from here, so that a string found here is read as JSON.
    #[inline]
    pub(super) fn continues(&self) -> bool {
        self.continues
    }
}

#[inline]
fn sieve_bit(length: usize, first: u8) -> u64 {
    1 << ((length * 5 + usize::from(first)) % 64)
}
