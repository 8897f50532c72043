//! Reads cached values, for what they hold and for whether their version is the latest.

#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::sync::Arc;

use super::decode::{CachedJson, CachedPath, Found, Kind, Node, mongo};
use super::keyspace::{Filter, Held, Input, KeyBuilder, KeyList, Namespace, Pattern, Shape};
use super::lease::is_lease;
use super::version::{Effect, Freshness, Stamp, Version};

/// A longer value isn't read.
pub const MAX_VALUE: usize = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub enum Cached<'a> {
    /// A client is loading the value.
    Lease,
    /// Not JSON, or too large.
    Unreadable,
    /// The service cached that there is no such thing.
    Null,
    Value(&'a Contents),
}

/// What was read of one value.
#[derive(Debug)]
pub struct Contents {
    held: Vec<(Arc<Held>, KeyList)>,
    version: Option<Version>,
}

impl Contents {
    pub fn version(&self) -> Option<&Version> {
        self.version.as_ref()
    }

    /// The values under a name, as key text. The reader must have been made for it.
    pub fn held(&self, name: &Arc<Held>) -> &KeyList {
        &self.held.iter().find(|(known, _)| known == name).expect("the reader was made for this name").1
    }

    /// Whether it holds all that a pattern asks for.
    pub fn holds(&self, shape: &Shape, values: &[u8]) -> bool {
        let mut tests = shape.held().iter().zip(Pattern::split_values(shape.split(values).1));
        tests.all(|(name, wanted)| self.held(name).iter().any(|value| value == wanted))
    }
}

impl Stamp {
    /// `cached` is None if there is no such key. Without a version there is no judgement.
    pub fn judge(&self, cached: Option<Cached>) -> Option<Freshness> {
        let latest = self.version.as_ref()?;
        Some(match cached {
            None | Some(Cached::Lease) => Freshness::Absent,
            Some(Cached::Unreadable) => Freshness::Unreadable,
            Some(Cached::Null) if matches!(self.effect, Effect::Deleted | Effect::MayBeGone) => Freshness::Fresh,
            Some(Cached::Null) => Freshness::Stale,
            Some(Cached::Value(contents)) => match contents.version().and_then(|version| version.compare(latest)) {
                None => Freshness::Unreadable,
                Some(Ordering::Less) => Freshness::Stale,
                Some(Ordering::Equal) if self.effect == Effect::Deleted => Freshness::Stale,
                Some(_) => Freshness::Fresh,
            },
        })
    }
}

/// Reuses its buffers from one value to the next.
#[derive(Debug)]
pub struct ValueReader {
    json: CachedJson,
    version: Option<CachedPath>,
    builder: KeyBuilder,
    contents: Contents,
}

impl ValueReader {
    pub fn of(namespace: &Namespace) -> Self {
        Self::new(&namespace.holds, namespace.version.as_ref())
    }

    pub fn new(held: &[Arc<Held>], version: Option<&CachedPath>) -> Self {
        Self {
            json: CachedJson::new(held.iter().flat_map(|name| &name.paths).chain(version)),
            version: version.cloned(),
            builder: KeyBuilder::default(),
            contents: Contents {
                held: held.iter().map(|name| (Arc::clone(name), KeyList::default())).collect(),
                version: None,
            },
        }
    }

    pub fn read(&mut self, bytes: &[u8]) -> Cached<'_> {
        if is_lease(bytes) {
            return Cached::Lease;
        }
        if bytes.len() > MAX_VALUE || !self.json.read(bytes) {
            return Cached::Unreadable;
        }
        if self.json.is_null() {
            return Cached::Null;
        }
        for (name, values) in &mut self.contents.held {
            values.truncate(0);
            let mut collector = Collector { name, builder: &mut self.builder, values };
            name.paths.iter().for_each(|path| self.json.each_found(path, |found| collector.take(found)));
        }
        if let Some(path) = &self.version {
            self.json.each_found(path, |found| {
                self.contents.version = if let Found::Value(node) = found { Version::of(node) } else { None };
            });
        }
        Cached::Value(&self.contents)
    }
}

/// Spells a name's values as a rule would spell an event's. One that doesn't fit is left out: no event can name it.
struct Collector<'a> {
    name: &'a Held,
    builder: &'a mut KeyBuilder,
    values: &'a mut KeyList,
}

impl Collector<'_> {
    fn take(&mut self, found: Found) {
        let Found::Value(value) = found else { return self.take_unset() };
        let node = value.plain();
        if self.name.filters().iter().any(Filter::is_date)
            && let Some((count, Some(unit))) = mongo::time(value)
        {
            return self.push(Input::Text(&unit.to_iso(count).unwrap_or_default()));
        }
        match (node.kind(), node.scalar()) {
            (Kind::Null, _) | (_, Some("")) => self.take_unset(),
            (_, Some(text)) => self.push(Input::Text(text)),
            (Kind::List, _) => self.take_list(node),
            _ => mongo::bytes(value).into_iter().for_each(|bytes| self.push(Input::Text(bytes.text))),
        }
    }

    fn take_list(&mut self, list: Node) {
        let (filters, before) = (self.name.filters(), self.values.len());
        if filters.iter().any(|filter| filter.is_date() || *filter == Filter::Sorted) {
            let items: Vec<&str> = list.children().filter_map(|item| item.plain().scalar()).collect();
            let numbers = list.children().all(|item| item.plain().kind() == Kind::Number);
            self.push(Input::List { items: &items, numbers });
        }
        // Unless the list is one value, a path that ends at it means its items.
        if self.values.len() == before {
            list.children().for_each(|item| self.take(Found::Value(item)));
        }
    }

    fn take_unset(&mut self) {
        if self.name.template.parts[0].optional {
            self.push(Input::Unset);
        }
    }

    fn push(&mut self, input: Input) {
        if let Ok(text) = self.builder.spell(&self.name.template, input) {
            self.values.push(text.as_bytes());
        }
    }
}
