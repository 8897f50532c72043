//! Avro: decoded by `apache-avro` with the writer's schema, then pruned into a document.

#[cfg(test)]
mod tests;
mod types;

use std::sync::Arc;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::ResolvedSchema;
use apache_avro::types::Value;
use base64::prelude::{BASE64_STANDARD, Engine};
use uuid::Uuid;

use super::columns::{Column, Columns};
use super::json::Sink;
use super::{Kind, MAX_DEPTH, NodeId, Stop, Wanted, decimal};
use types::{Field, Logical, Type, Types, record_layout};

/// The most memory that one record may claim while it is decoded.
const MAX_ALLOCATION: usize = 64 << 20;

self_cell::self_cell!(
    /// One record with a field for each reference, and last the schema's own. Given them as separate schemas, the crate
    /// would recurse from each into the next, on a stack that a long chain overflows.
    struct Layout {
        owner: Schema,
        #[not_covariant]
        dependent: GenericDatumReader,
    }
);

pub struct AvroSchema {
    layout: Layout,
    types: Types,
    root: Type,
    /// The defaults of a Debezium row's columns, if this is a change event's schema.
    pub columns: Arc<Columns>,
}

impl AvroSchema {
    pub fn parse(text: &str, references: &[&str]) -> Result<Self, String> {
        apache_avro::util::max_allocation_bytes(MAX_ALLOCATION);
        apache_avro::util::max_decode_recursion_depth(MAX_DEPTH);
        let (mut types, mut layouts) = (Types::default(), Vec::new());
        let mut add = |text: &str| {
            let schema = serde_json::from_str(text).map_err(|error| format!("it is not valid JSON: {error}"))?;
            let (kind, layout) = types.add(&schema, "")?;
            layouts.push(layout);
            Ok::<_, String>(kind)
        };
        references.iter().try_for_each(|text| add(text).map(drop))?;
        let root = add(text)?;
        let layout = Schema::parse(record_layout(layouts)).and_then(|all| {
            Layout::try_new(all, |all| {
                let Schema::Record(record) = all else { unreachable!("it was written as a record") };
                let own = &record.fields[references.len()].schema;
                GenericDatumReader::builder(own).resolved_writer_schemata(ResolvedSchema::try_from(all)?).build()
            })
        });
        let columns = Arc::new(row_columns(&root, &types).unwrap_or_default());
        Ok(Self { layout: layout.map_err(|error| error.to_string())?, types, root, columns })
    }

    pub(super) fn read(&self, mut bytes: &[u8], wanted: &Wanted, sink: Sink) -> Result<NodeId, Stop> {
        // The crate's errors can quote the record, so they aren't passed on.
        let value = self.layout.with_dependent(|_, reader| reader.read_value(&mut bytes));
        let value = value.map_err(|_| "doesn't fit its Avro schema, or is too large or deep")?;
        if !bytes.is_empty() {
            return Err("is longer than its Avro schema allows: it was written with another".into());
        }
        let mut pruner = Pruner { types: &self.types, sink };
        let root = pruner.push("", &value, &self.root, wanted);
        pruner.sink.document.check_size().map(|()| root)
    }
}

/// The fields of a record, or of the record in a union.
fn fields_of<'a>(kind: &'a Type, types: &'a Types) -> Option<&'a [Field]> {
    match types.resolve(kind) {
        Type::Record(fields) => Some(fields),
        Type::Union(variants) => variants.iter().find_map(|variant| fields_of(variant, types)),
        _ => None,
    }
}

fn row_columns(root: &Type, types: &Types) -> Option<Columns> {
    let fields = fields_of(root, types)?;
    let is_flattened = fields.iter().any(|field| field.name == "__deleted" || field.name == "__op");
    let row = if is_flattened {
        fields
    } else {
        fields_of(&fields.iter().find(|field| field.name == "before")?.kind, types)?
    };
    let columns = row.iter().filter_map(|field| {
        let stated = field.default.as_ref()?;
        // A union's default is of its first type.
        let kind = if let Type::Union(variants) = &field.kind { variants.first()? } else { &field.kind };
        let default = match (logical(types.resolve(kind)), stated.as_str()) {
            // Avro spells a default for bytes with a character for each byte.
            (Logical::Decimal { scale }, Some(text)) => {
                decimal::digits(&text.chars().map(|letter| letter as u8).collect::<Vec<_>>(), scale)
            }
            (_, Some(text)) => Some(text.to_owned()),
            (_, None) => Some(stated.to_string()),
        };
        Some((field.name.clone(), Column { default, ..Column::default() }))
    });
    Some(columns.collect())
}

fn logical(kind: &Type) -> Logical {
    match kind {
        Type::Primitive(_, logical) | Type::Fixed(_, logical) => *logical,
        _ => Logical::None,
    }
}

struct Pruner<'a, 's> {
    types: &'a Types,
    sink: Sink<'s>,
}

impl<'a> Pruner<'a, '_> {
    fn push(&mut self, name: &str, value: &Value, kind: &'a Type, wanted: &Wanted) -> NodeId {
        let kind = self.types.resolve(kind);
        let document = &mut *self.sink.document;
        match (value, kind) {
            // The record will be rejected.
            _ if document.is_full() => document.next_id(),
            (Value::Union(branch, value), Type::Union(variants)) => {
                self.push(name, value, &variants[*branch as usize], wanted)
            }
            (Value::Record(values), Type::Record(fields)) => {
                let fields = values.iter().zip(fields).map(|((_, value), field)| (&field.name, value, &field.kind));
                self.object(name, fields, wanted)
            }
            (Value::Map(entries), Type::Map(kind)) => {
                self.object(name, entries.iter().map(|(name, value)| (name, value, &**kind)), wanted)
            }
            (Value::Array(items), Type::Array(kind)) => {
                let id = document.push(name, Kind::List, "");
                if let Some(wanted) = wanted.item() {
                    items.iter().for_each(|item| _ = self.push("", item, kind, wanted));
                }
                self.sink.document.close(id, 0);
                id
            }
            (Value::Enum(index, _), Type::Enum(symbols)) => {
                document.push_enum(name, &symbols[*index as usize], i64::from(*index))
            }
            (Value::Null, _) => document.push(name, Kind::Null, "null"),
            (Value::Boolean(value), _) => document.push(name, Kind::Bool, if *value { "true" } else { "false" }),
            (Value::Int(value), _) => self.integer(name, i64::from(*value), logical(kind)),
            (Value::Long(value), _) => self.integer(name, *value, logical(kind)),
            (Value::Float(value), _) => document.push(name, Kind::Number, &format!("{value:?}")),
            (Value::Double(value), _) => document.push(name, Kind::Number, &format!("{value:?}")),
            (Value::String(text), _) => match (logical(kind) == Logical::Uuid).then(|| Uuid::try_parse(text)) {
                Some(Ok(uuid)) => self.uuid(name, uuid),
                _ => self.sink.text(name, text, wanted),
            },
            (Value::Bytes(bytes) | Value::Fixed(_, bytes), _) => self.bytes(name, bytes, logical(kind)),
            _ => document.push(name, Kind::Binary, ""),
        }
    }

    fn integer(&mut self, name: &str, value: i64, logical: Logical) -> NodeId {
        let id = self.sink.document.push_integer(name, value);
        if let Logical::Time(unit) = logical {
            self.sink.document.set_unit(id, unit);
        }
        id
    }

    fn uuid(&mut self, name: &str, uuid: Uuid) -> NodeId {
        self.sink.document.push(name, Kind::Text, uuid.hyphenated().encode_lower(&mut [0; 36]))
    }

    fn bytes(&mut self, name: &str, bytes: &[u8], logical: Logical) -> NodeId {
        match logical {
            Logical::Uuid if let Ok(uuid) = Uuid::from_slice(bytes) => self.uuid(name, uuid),
            Logical::Decimal { scale } if let (Some(digits), [_, ..]) = (decimal::digits(bytes, scale), bytes) => {
                self.sink.document.push(name, Kind::Number, &digits)
            }
            Logical::Decimal { .. } | Logical::Opaque => self.sink.document.push(name, Kind::Binary, ""),
            _ => self.sink.document.push(name, Kind::Text, &BASE64_STANDARD.encode(bytes)),
        }
    }

    fn object<'v>(
        &mut self,
        name: &str,
        fields: impl ExactSizeIterator<Item = (&'v String, &'v Value, &'a Type)>,
        wanted: &Wanted,
    ) -> NodeId {
        let (id, width) = (self.sink.document.push(name, Kind::Object, ""), fields.len());
        for (name, value, kind) in fields {
            if let Some(wanted) = wanted.field(name) {
                self.push(name, value, kind, wanted);
            }
        }
        self.sink.document.close(id, width);
        id
    }
}
