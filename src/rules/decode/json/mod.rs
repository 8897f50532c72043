//! A validating JSON reader that makes one pass and keeps only what is wanted.
//!
//! serde_json takes nearly as long just to check the bytes as this does to make keys of them, and its visitor doesn't
//! keep a number's spelling.

mod jackson;
mod marks;
mod scan;
mod strings;
#[cfg(test)]
mod tests;

use scan::{Fault, Scanned, Scanner};

use super::document::TextRange;
use super::{Document, Kind, MAX_DEPTH, NodeId, Wanted};

pub const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// The most fields of one object that are kept: no table has more columns. A lookup walks them all, once for each key.
const MAX_KEPT_FIELDS: usize = 4096;
/// The most values that are kept of a record's lists. Each takes some 30 times the two bytes that can spell it.
const MAX_KEPT_VALUES: usize = 2_000_000;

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
    #[error("has more than 2 million values in the lists that rules read")]
    TooMany,
    #[error("has strings of JSON inside one another that unpack to many times its size")]
    TooLarge,
    #[error("is not UTF-8 text; a binary event needs `format: avro` or `format: protobuf`")]
    NotUtf8,
}

/// What a reader knows beyond the paths, and keeps from one record to the next.
#[derive(Debug, Default)]
pub struct Context {
    /// Whether MongoDB's and Avro's type labels are seen through.
    pub(super) unwraps: bool,
    /// Whether Jackson's type hints are, too.
    pub(super) skips_hints: bool,
    /// The last object met where [`Wanted::repeats`] is set. Met again, it is compared instead of parsed.
    pub(super) repeated: String,
    /// Set whenever `repeated` is replaced.
    pub(super) repeated_is_new: bool,
    /// The limit that JSON inside a string broke. The string is then plain text, and the caller rejects the record.
    pub(super) exceeded: Option<Error>,
}

/// The length of the JSON value that `bytes` start with. Its strings aren't checked to be UTF-8.
pub fn value_length(bytes: &[u8]) -> Result<usize, Error> {
    let mut scanner = Scanner::new(bytes);
    scanner.value(0, 0).map_err(|fault| scanner.error(fault))
}

pub fn is_number(text: &str) -> bool {
    let is_whole = |first| Scanner::new(text.as_bytes()).number(first, 0) == Ok(text.len());
    text != "-Infinity" && text.bytes().next().is_some_and(is_whole)
}

/// Adds the wanted part of a JSON text to `document`.
#[inline(always)]
pub fn read(bytes: &[u8], wanted: &Wanted, document: &mut Document, context: &mut Context) -> Result<NodeId, Error> {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    let text = simdutf8::basic::from_utf8(bytes).map_err(|_| Error::NotUtf8)?;
    JsonReader::storing(text, document, context).whole(wanted, 0)
}

/// Where the readers of other formats put a record's values, whose strings may hold JSON too.
pub(super) struct Sink<'a> {
    pub document: &'a mut Document,
    pub context: &'a mut Context,
}

impl Sink<'_> {
    /// Adds a string, and the JSON in it if a path goes on into it.
    #[inline]
    pub fn text(&mut self, name: &str, text: &str, wanted: &Wanted) -> NodeId {
        let name = self.document.store(name);
        JsonReader::storing(text, self.document, self.context).push_as_string(name, wanted, 0)
    }
}

/// The name of a root or an item, and the text of an object or list.
const NOTHING: TextRange = 0..0;

struct JsonReader<'a> {
    text: &'a str,
    /// Where the document has its copy of `text`. One copy of it all is cheaper than one of each name and value.
    stored_at: usize,
    /// How far the document's text may grow as strings inside strings are unpacked.
    max_text_size: usize,
    scanner: Scanner<'a>,
    document: &'a mut Document,
    context: &'a mut Context,
}

impl<'a> AsRef<Scanner<'a>> for JsonReader<'a> {
    fn as_ref(&self) -> &Scanner<'a> {
        &self.scanner
    }
}

impl<'a> JsonReader<'a> {
    #[inline]
    fn storing(text: &'a str, document: &'a mut Document, context: &'a mut Context) -> Self {
        let TextRange { start: stored_at, end } = document.store(text);
        let max_text_size = end + strings::room_to_unpack(text.len());
        Self { text, stored_at, max_text_size, scanner: Scanner::new(text.as_bytes()), document, context }
    }

    #[inline(always)]
    fn stored(&self, start: usize, end: usize) -> TextRange {
        self.stored_at + start..self.stored_at + end
    }

    #[inline(always)]
    fn whole(&mut self, wanted: &Wanted, depth: usize) -> Result<NodeId, Error> {
        let root = self.document.next_id();
        let read = self.value(NOTHING, 0, wanted, depth).and_then(|end| match self.scanner.token(end) {
            (_, end) if end == self.text.len() => Ok(root),
            (_, at) => Err(Fault(at)),
        });
        read.inspect_err(|_| self.document.truncate(root)).map_err(|fault| self.scanner.error(fault))
    }

    #[inline(always)]
    fn value(&mut self, name: TextRange, at: usize, wanted: &Wanted, depth: usize) -> Scanned {
        let (first, at) = self.scanner.token(at);
        let (kind, start, end) = match first {
            b'"' => match self.scanner.string(at + 1)? {
                (end, false) if !wanted.continues() => (Kind::Text, at + 1, end - 1),
                (end, escaped) => {
                    self.string(name, at + 1..end - 1, escaped, wanted, depth);
                    return Ok(end);
                }
            },
            b'-' if self.text.as_bytes().get(at + 1) == Some(&b'I') => {
                (Kind::NotFinite, at, self.scanner.number(first, at)?)
            }
            ..=b'9' => (Kind::Number, at, self.scanner.number(first, at)?),
            b'{' if wanted.repeats => return self.repeated_object(name, at, wanted, depth),
            b'{' => return self.object(name, at + 1, wanted, depth + 1),
            b'[' => return self.list(name, at, wanted, depth),
            b't' | b'f' => (Kind::Bool, at, self.scanner.word(at)?),
            b'n' => (Kind::Null, at, self.scanner.word(at)?),
            _ => (Kind::NotFinite, at, self.scanner.word(at)?),
        };
        self.document.push_stored(name, kind, self.stored(start, end));
        Ok(end + usize::from(kind == Kind::Text))
    }

    #[inline(never)]
    fn object(&mut self, name: TextRange, at: usize, wanted: &Wanted, depth: usize) -> Scanned {
        let (text, bytes) = (self.text, self.text.as_bytes());
        let id = self.document.push_stored(name, Kind::Object, NOTHING);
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
                    Some(name) => {
                        let stored = reader.document.store(name);
                        reader.field(stored, wanted_in(wanted, name.as_bytes(), may_label), at, depth)
                    }
                    None => reader.scanner.value(at, depth),
                })
            } else if may_label || wanted.may_want(end - 1 - start, bytes[start]) {
                let wanted = wanted_in(wanted, &bytes[start..end - 1], may_label);
                reader.field(reader.stored(start, end - 1), wanted, at, depth)
            } else {
                reader.scanner.value(at, depth)
            }
        })?;
        self.document.close(id, width);
        let kept = || self.document.node(id).children().count();
        if width > MAX_KEPT_FIELDS && !wanted.keeps_everything() && kept() > MAX_KEPT_FIELDS {
            return Err(scan::TOO_WIDE);
        }
        if unwraps && width == 1 && self.document.node(id).children().any(|only| is_type_label(only.name().as_bytes()))
        {
            self.document.rewrite(id, Kind::Wrapper, "");
        }
        Ok(end)
    }

    #[inline(always)]
    fn field(&mut self, name: TextRange, wanted: Option<&Wanted>, at: usize, depth: usize) -> Scanned {
        match wanted {
            Some(wanted) => self.value(name, at, wanted, depth),
            None => self.scanner.value(at, depth),
        }
    }

    #[inline(never)]
    fn list(&mut self, name: TextRange, at: usize, wanted: &Wanted, depth: usize) -> Scanned {
        if self.context.skips_hints
            && let Some((start, end)) = self.hinted_value(at, depth)
        {
            return self.value(name, start, wanted, depth + 1).map(|_| end);
        }
        let id = self.document.push_stored(name, Kind::List, NOTHING);
        let Some(item) = wanted.item() else { return self.scanner.value(at, depth) };
        let end = scan::members(self, at + 1, depth + 1, b']', |reader, at| match reader.document.next_id() {
            ..MAX_KEPT_VALUES => reader.value(NOTHING, at, item, depth + 1),
            _ => Err(scan::TOO_MANY),
        })?;
        self.document.close(id, 0);
        Ok(end)
    }

    /// Its node's text is its JSON.
    #[inline(never)]
    fn repeated_object(&mut self, name: TextRange, at: usize, wanted: &Wanted, depth: usize) -> Scanned {
        let Context { repeated, repeated_is_new, .. } = self.context;
        if repeated.is_empty() || !self.text[at..].starts_with(repeated.as_str()) {
            self.text[at..self.scanner.value(at, depth)?].clone_into(repeated);
            *repeated_is_new = true;
        }
        let (id, end) = (self.document.next_id(), at + repeated.len());
        if wanted.continues() {
            self.object(name, at + 1, wanted, depth + 1)?;
        } else {
            self.document.push_stored(name, Kind::Object, NOTHING);
        }
        self.document.set_text(id, self.stored(at, end));
        Ok(end)
    }
}

/// What is wanted of an object's field. What lies under a type label stands for the object itself.
#[inline(always)]
fn wanted_in<'w>(object: &'w Wanted, name: &[u8], may_label: bool) -> Option<&'w Wanted> {
    let labelled = || (may_label && is_type_label(name)).then_some(object);
    object.named(name).or_else(labelled).or_else(|| object.unnamed_field())
}

/// The names under which MongoDB's extended JSON and Avro's JSON encoding put a value to state its type.
fn is_type_label(name: &[u8]) -> bool {
    matches!(name, b"$oid" | b"$numberLong" | b"$numberInt" | b"$numberDouble" | b"$numberDecimal" | b"$uuid" | b"$date")
        || matches!(name, b"string" | b"int" | b"long" | b"float" | b"double" | b"boolean" | b"bytes" | b"array" | b"map")
        // A record's full name.
        || is_full_name(name)
}

/// Whether it ends as the full name of an Avro record or a Java class does.
fn is_full_name(name: &[u8]) -> bool {
    let after_last_dot = || name.get(name.iter().rposition(|byte| *byte == b'.')? + 1);
    after_last_dot().is_some_and(u8::is_ascii_uppercase)
}
