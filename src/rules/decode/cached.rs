//! JSON as frameworks put it in a cache: in keyv's wrapper, with Jackson's type hints, or inside a string.

use super::json::{self, Context};
use super::{CachedPath, Document, Found, Kept, Kind, Node, Wanted, any_found, mongo};

/// What Spring caches for a null. It is in Java's own serialization, whatever the cache's serializer.
const SPRING_NULL: &[u8] = b"\xAC\xED\x00\x05sr\x00+org.springframework.cache.support.NullValue";

#[derive(Debug)]
pub struct CachedJson {
    wanted: Wanted,
    document: Document,
    context: Context,
}

impl CachedJson {
    pub fn new<'a>(paths: impl IntoIterator<Item = &'a CachedPath>) -> Self {
        let mut value = Wanted::default();
        for path in paths {
            let end = value.at(&path.steps);
            end.keep(Kept::Items);
            mongo::want(end);
        }
        let mut wanted = value.clone();
        wanted.add("value").merge(&value);
        wanted.add("expires");
        let context = Context { unwraps: true, skips_hints: true, ..Context::default() };
        Self { wanted, document: Document::default(), context }
    }

    /// False if it isn't JSON, or breaks one of the reader's limits.
    pub fn read(&mut self, bytes: &[u8]) -> bool {
        self.document.clear();
        let bytes = if bytes.starts_with(SPRING_NULL) { b"null" } else { bytes };
        let is_read = json::read(bytes, &self.wanted, &mut self.document, &mut self.context).is_ok();
        self.context.exceeded.take().is_none() && is_read
    }

    /// The value in keyv's wrapper, which has `expires` only if the entry has a TTL.
    fn wrapped(&self) -> Option<Node<'_>> {
        let root = self.document.node(0).inside();
        root.field("value").filter(|_| root.width() == 1 + usize::from(root.field("expires").is_some()))
    }

    pub fn is_null(&self) -> bool {
        self.wrapped().unwrap_or(self.document.node(0)).plain().kind() == Kind::Null
    }

    /// Calls `visit` with what is at each place that the path leads to. It may name the wrapper's fields, or not.
    pub fn each_found<'a>(&'a self, path: &CachedPath, mut visit: impl FnMut(Found<'a>)) {
        let root = self.document.node(0);
        let is_in = |node: &Node| path.steps.first().is_some_and(|step| node.step(step).is_some());
        let start = self.wrapped().filter(|_| !is_in(&root)).unwrap_or(root);
        any_found(Found::Value(start), &path.steps, &mut |found| {
            visit(found);
            false
        });
    }
}
