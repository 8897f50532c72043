//! Compiled Avro and Protobuf schemas, from a registry or from a file.

use std::fmt;
use std::sync::Arc;

use super::avro::AvroSchema;
use super::contain::contain;
use super::protobuf::ProtobufSchema;
use super::{SchemaId, Stop};

/// Junk can name any number of ids. This is far more than one batch of records holds, so a batch always gets through.
const MAX_UNKNOWN: usize = 1 << 16;
const COMPILER_FAILED: &str = "the library that compiles it failed";

/// The registry's answers so far.
#[derive(Default)]
pub struct Schemas {
    found: hashbrown::HashMap<SchemaId, Arc<RegistrySchema>>,
    unknown: hashbrown::HashSet<SchemaId>,
}

impl Schemas {
    /// None says that the registry doesn't know the id.
    pub fn insert(&mut self, id: SchemaId, schema: Option<Arc<RegistrySchema>>) {
        if let Some(schema) = schema {
            self.found.insert(id, schema);
            return;
        }
        if self.unknown.len() == MAX_UNKNOWN {
            self.unknown.clear();
        }
        self.unknown.insert(id);
    }

    /// Forgets every answer that rejects records, so that it is asked for again.
    pub fn forget_unknown(&mut self) {
        self.unknown = hashbrown::HashSet::new();
        self.found.retain(|_, schema| schema.is_usable());
    }

    pub(super) fn get(&self, id: SchemaId<&str>) -> Result<&Arc<RegistrySchema>, Stop> {
        self.found.get(&id).ok_or_else(|| {
            if self.unknown.contains(&id) {
                Stop::Broken(format!("names schema {id}, which the registry doesn't have"))
            } else {
                Stop::NeedsSchema(id.owned())
            }
        })
    }
}

pub enum RegistrySchema {
    Avro(Box<AvroSchema>),
    Protobuf(ProtobufSchema),
    /// A JSON Schema. Its records are plain JSON, so its text isn't needed.
    Json,
    /// The registry has it, but it doesn't compile.
    Unusable(String),
}

impl RegistrySchema {
    /// `references` are the schemas that define the named types which `text` uses, each after those that it needs.
    pub fn avro(text: &str, references: &[&str]) -> Result<Self, String> {
        let schema = contain(|| AvroSchema::parse(text, references)).ok_or(COMPILER_FAILED)??;
        Ok(Self::Avro(Box::new(schema)))
    }

    /// `import` gives the text of an imported file. With a `message`, records needn't say which one they hold.
    pub fn protobuf(
        text: &str,
        import: &mut dyn FnMut(&str) -> Option<String>,
        message: Option<&str>,
    ) -> Result<Self, String> {
        let schema = contain(|| ProtobufSchema::compile(text, import, message)).ok_or(COMPILER_FAILED)??;
        Ok(Self::Protobuf(schema))
    }

    pub fn json() -> Self {
        Self::Json
    }

    /// A schema whose records are rejected with this reason.
    pub fn unusable(reason: String) -> Self {
        Self::Unusable(reason)
    }

    pub fn is_usable(&self) -> bool {
        !matches!(self, Self::Unusable(_))
    }

    /// Whether a record with no framing can be read: not if a `.proto` has several messages and none was named.
    pub fn reads_bare_records(&self) -> bool {
        !matches!(self, Self::Protobuf(schema) if schema.named.is_none())
    }
}

impl fmt::Debug for RegistrySchema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RegistrySchema")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_ids_are_bounded_and_push_out_no_schema() {
        let (mut schemas, id) = (Schemas::default(), |number| SchemaId::of_value("t", number));
        schemas.insert(id(0), Some(Arc::new(RegistrySchema::json())));
        (1..=MAX_UNKNOWN as u32 + 9).for_each(|number| schemas.insert(id(number), None));
        assert!(schemas.unknown.len() <= MAX_UNKNOWN && schemas.unknown.contains(&id(MAX_UNKNOWN as u32 + 9)));
        assert!(schemas.found.contains_key(&id(0)));
    }
}
