//! From a record's bytes to the values that rules ask for: formats first, then envelopes.
//!
//! Every format is read into the same [`Document`], pruned to the paths in a [`Wanted`], so one evaluator serves
//! them all. A schema that isn't at hand is asked for, never fetched.

mod avro;
mod cached;
mod cloudevents;
mod columns;
mod connect;
mod contain;
mod debezium;
mod decoder;
mod document;
mod encoding;
mod event;
mod filler;
mod flattened;
mod found;
mod framing;
pub mod json;
pub mod mongo;
mod mysql;
mod path;
mod placeholder;
mod protobuf;
mod reader;
mod row;
mod schema;
mod stream;
mod struct_text;
mod wanted;
mod wanted_roots;

use super::decimal;
use super::time::TimeUnit;
pub use cached::CachedJson;
pub use contain::panic_is_contained;
pub use document::{Document, Kind, Node, NodeId};
pub use encoding::{Codec, Encoding, Envelope, Format};
pub use event::{Event, Form, PathStart};
pub use found::{Found, Unknown, any_found};
pub use framing::{SchemaId, Side, WireId};
pub use path::{CachedPath, Path, Root, Step};
pub use placeholder::is_placeholder;
pub use reader::Reader;
pub use row::{Change, Row, RowOperation, Scope};
pub use schema::{RegistrySchema, Schemas};
pub use stream::{Events, array_items};
pub use wanted::{Kept, Wanted};
pub use wanted_roots::WantedRoots;

/// How deep a record may nest.
pub const MAX_DEPTH: usize = 128;
/// The longest name of a type in a schema, namespace included. Compilers copy it for all that it holds, so
/// memory would be quadratic.
const MAX_TYPE_NAME: usize = 1024;

/// A Kafka record, borrowed from whoever read it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Record<'a> {
    pub topic: &'a str,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [(&'a [u8], Option<&'a [u8]>)],
}

impl<'a> Record<'a> {
    /// The last header of this name, in any letter case. The inner None is a header with a null value.
    fn header_entry(&self, name: &str) -> Option<Option<&'a [u8]>> {
        self.headers
            .iter()
            .rev()
            .find(|(other, _)| other.eq_ignore_ascii_case(name.as_bytes()))
            .map(|(_, value)| *value)
    }

    fn header(&self, name: &str) -> Option<&'a [u8]> {
        self.header_entry(name).flatten()
    }
}

/// Why reading stopped.
#[derive(Debug)]
enum Stop {
    /// What is wrong, as the end of a sentence that starts "the value" or "the key". Never quotes the record.
    Broken(String),
    NeedsSchema(SchemaId),
}

impl From<&str> for Stop {
    fn from(reason: &str) -> Self {
        Self::Broken(reason.to_owned())
    }
}

impl From<json::Error> for Stop {
    fn from(error: json::Error) -> Self {
        Self::Broken(error.to_string())
    }
}
