//! A validating JSON reader that makes one pass and keeps only what is wanted.
//!
//! serde_json takes nearly as long just to check the bytes as this does to make keys of them, and its visitor doesn't
//! keep a number's spelling.

mod scan;
#[cfg(test)]
mod tests;

use scan::{Fault, Scanned, Scanner};

use super::{Document, Kind, MAX_DEPTH, NodeId, Wanted};

pub const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// The most fields of one object that are kept: no table has more columns. A lookup walks them all, once for each key.
const MAX_KEPT_FIELDS: usize = 4096;

/// Each reads as the end of a sentence about the value or the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("is not valid JSON: it ends too soon")]
    Truncated,
    #[error("is not valid JSON: {what} at byte {at}")]
    Unexpected { what: &'static str, at: usize },
    #[error("is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("has a row with more than {MAX_KEPT_FIELDS} columns, or a field repeated that often")]
    TooWide,
    #[error("is not UTF-8 text; a binary event needs `format: avro` or `format: protobuf`")]
    NotUtf8,
}

/// What a reader knows beyond the paths, and keeps from one record to the next.
#[derive(Debug, Default)]
pub struct Context {
    /// Whether MongoDB's and Avro's type labels are seen through.
    pub(super) unwraps: bool,
    /// The last object met where [`Wanted::repeats`] is set. Met again, it is compared instead of parsed.
    pub(super) repeated: String,
    /// Set whenever `repeated` is replaced.
    pub(super) repeated_is_new: bool,
}

/// The length of the JSON value that `bytes` start with. Its strings aren't checked to be UTF-8.
pub fn value_length(bytes: &[u8]) -> Result<usize, Error> {
    let mut scanner = Scanner::new(bytes);
    scanner.value(0, 0).map_err(|fault| scanner.error(fault))
}

pub fn is_number(text: &str) -> bool {
    Scanner::new(text.as_bytes()).number(0) == Ok(text.len())
}

/// Adds the wanted part of a JSON text to `document`.
#[inline]
pub fn read(bytes: &[u8], wanted: &Wanted, document: &mut Document, context: &mut Context) -> Result<NodeId, Error> {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    let text = simdutf8::basic::from_utf8(bytes).map_err(|_| Error::NotUtf8)?;
    Reader::new(text, document, context).whole(wanted, 0)
}

/// Adds a string, and the JSON in it if a path goes on into it.
#[inline]
pub(super) fn push_text(
    name: &str,
    text: &str,
    wanted: &Wanted,
    document: &mut Document,
    context: &mut Context,
) -> NodeId {
    Reader::new(text, document, context).push_as_string(name, wanted, 0)
}

struct Reader<'a> {
    text: &'a str,
    scanner: Scanner<'a>,
    document: &'a mut Document,
    context: &'a mut Context,
}

impl<'a> AsRef<Scanner<'a>> for Reader<'a> {
    fn as_ref(&self) -> &Scanner<'a> {
        &self.scanner
    }
}

impl<'a> Reader<'a> {
    #[inline]
    fn new(text: &'a str, document: &'a mut Document, context: &'a mut Context) -> Self {
        Self { text, scanner: Scanner::new(text.as_bytes()), document, context }
    }

    #[inline]
    fn whole(&mut self, wanted: &Wanted, depth: usize) -> Result<NodeId, Error> {
        let root = self.document.next_id();
        let read = self.value("", 0, wanted, depth).and_then(|end| match self.scanner.token(end) {
            (_, end) if end == self.text.len() => Ok(root),
            (_, at) => Err(Fault(at)),
        });
        read.inspect_err(|_| self.document.truncate(root)).map_err(|fault| self.scanner.error(fault))
    }

    #[inline(always)]
    fn push_as_string(&mut self, name: &str, wanted: &Wanted, depth: usize) -> NodeId {
        let id = self.document.push(name, Kind::Text, self.text);
        // A string that only looks like JSON is still a string; a path into it finds nothing.
        if wanted.continues()
            && self.text.trim_start().starts_with(['{', '[', '"'])
            && self.whole(wanted, depth).is_ok()
        {
            self.document.close(id, 0);
        }
        id
    }

    fn value(&mut self, name: &str, at: usize, wanted: &Wanted, depth: usize) -> Scanned {
        let (first, at) = self.scanner.token(at);
        let (kind, end) = match first {
            b'"' => return self.string(name, at + 1, wanted, depth),
            b'{' if wanted.repeats => return self.repeated_object(name, at, wanted, depth),
            b'{' => return self.object(name, at + 1, wanted, depth + 1),
            b'[' => return self.list(name, at, wanted, depth),
            b't' => (Kind::Bool, self.scanner.word(at, b"true")?),
            b'f' => (Kind::Bool, self.scanner.word(at, b"false")?),
            b'n' => (Kind::Null, self.scanner.word(at, b"null")?),
            _ => (Kind::Number, self.scanner.number(at)?),
        };
        self.document.push(name, kind, &self.text[at..end]);
        Ok(end)
    }

    #[inline(always)]
    fn string(&mut self, name: &str, at: usize, wanted: &Wanted, depth: usize) -> Scanned {
        let (end, escaped) = self.scanner.string(at)?;
        let push = |reader: &mut Self, text: Option<&str>| match text {
            Some(text) => Reader::new(text, reader.document, reader.context).push_as_string(name, wanted, depth),
            None => reader.document.push(name, Kind::Binary, ""),
        };
        let text = &self.text[at..end - 1];
        if escaped {
            self.unescaped(text, push);
        } else {
            push(self, Some(text));
        }
        Ok(end)
    }

    #[inline(never)]
    fn unescaped<T>(&mut self, escaped: &str, then: impl FnOnce(&mut Self, Option<&str>) -> T) -> T {
        let mut buffer = self.document.spare.pop().unwrap_or_default();
        buffer.clear();
        let is_text = scan::unescape(escaped, &mut buffer);
        let result = then(self, is_text.then_some(&buffer));
        self.document.spare.push(buffer);
        result
    }

    #[inline(never)]
    fn object(&mut self, name: &str, at: usize, wanted: &Wanted, depth: usize) -> Scanned {
        let (text, bytes) = (self.text, self.text.as_bytes());
        let id = self.document.push(name, Kind::Object, "");
        let unwraps = self.context.unwraps;
        let mut width = 0;
        let end = scan::members(self, at, depth, b'}', |reader, at| {
            let start = reader.scanner.expect(at, b'"')?;
            let (end, escaped) = reader.scanner.string(start)?;
            let at = reader.scanner.expect(end, b':')?;
            width += 1;
            let may_label = unwraps && width == 1;
            if escaped {
                reader.unescaped(&text[start..end - 1], move |reader, name| match name {
                    Some(name) => reader.field(name, at, wanted, depth, may_label),
                    None => reader.scanner.value(at, depth),
                })
            } else if may_label || wanted.may_want(end - 1 - start, bytes[start]) {
                reader.field(&text[start..end - 1], at, wanted, depth, may_label)
            } else {
                reader.scanner.value(at, depth)
            }
        })?;
        self.document.close(id, width);
        let kept = || self.document.node(id).children().count();
        if width > MAX_KEPT_FIELDS && !wanted.keeps_everything() && kept() > MAX_KEPT_FIELDS {
            return Err(scan::TOO_WIDE);
        }
        if unwraps && width == 1 && self.document.node(id).children().any(|only| is_type_label(only.name())) {
            self.document.rewrite(id, Kind::Wrapper, "");
        }
        Ok(end)
    }

    #[inline(never)]
    fn field(&mut self, name: &str, at: usize, object: &Wanted, depth: usize, may_label: bool) -> Scanned {
        let labelled = || (may_label && is_type_label(name)).then_some(object);
        match object.named(name).or_else(labelled).or_else(|| object.field(name)) {
            Some(wanted) => self.value(name, at, wanted, depth),
            None => self.scanner.value(at, depth),
        }
    }

    #[inline(never)]
    fn list(&mut self, name: &str, at: usize, wanted: &Wanted, depth: usize) -> Scanned {
        let id = self.document.push(name, Kind::List, "");
        let Some(item) = wanted.item() else { return self.scanner.value(at, depth) };
        let end = scan::members(self, at + 1, depth + 1, b']', |reader, at| reader.value("", at, item, depth + 1))?;
        self.document.close(id, 0);
        Ok(end)
    }

    #[inline(never)]
    fn repeated_object(&mut self, name: &str, at: usize, wanted: &Wanted, depth: usize) -> Scanned {
        let Context { repeated, repeated_is_new, .. } = self.context;
        if repeated.is_empty() || !self.text[at..].starts_with(repeated.as_str()) {
            self.text[at..self.scanner.value(at, depth)?].clone_into(repeated);
            *repeated_is_new = true;
        }
        if wanted.continues() {
            return self.object(name, at + 1, wanted, depth + 1);
        }
        self.document.push(name, Kind::Object, "");
        Ok(at + repeated.len())
    }
}

/// The names under which MongoDB's extended JSON and Avro's JSON encoding put a value to state its type.
fn is_type_label(name: &str) -> bool {
    let is_record_name =
        || name.rsplit_once('.').is_some_and(|(_, last)| last.starts_with(|first: char| first.is_ascii_uppercase()));
    matches!(name, "$oid" | "$numberLong" | "$numberInt" | "$numberDouble" | "$numberDecimal" | "$uuid" | "$date")
        || matches!(name, "string" | "int" | "long" | "float" | "double" | "boolean" | "bytes" | "array" | "map")
        || is_record_name()
}
