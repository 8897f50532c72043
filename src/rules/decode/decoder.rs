//! Reads one side of a topic's records, the keys or the values: in its format, and out of its wrapper.

use std::sync::Arc;

use super::columns::{self, Column, Columns};
use super::connect::{Wants, Wrapped, WrapperSchemas};
use super::contain::contain;
use super::framing::split_id;
use super::json::Sink;
use super::{
    Codec, Document, Format, NodeId, Record, RegistrySchema, SchemaId, Schemas, Side, Stop, Wanted, json, protobuf,
    struct_text,
};

/// A key or a value, and what it takes to find its schema.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    pub bytes: &'a [u8],
    /// The header that names its schema, if the record has one.
    pub schema_header: Option<&'a [u8]>,
    pub topic: &'a str,
    pub side: Side,
    pub schemas: &'a Schemas,
}

impl<'a> Payload<'a> {
    #[inline]
    pub fn new(side: Side, bytes: &'a [u8], record: &Record<'a>, schemas: &'a Schemas) -> Self {
        let header = if side == Side::Key { "__key_schema_id" } else { "__value_schema_id" };
        Self { bytes, schema_header: record.header(header), topic: record.topic, side, schemas }
    }
}

/// A codec, and what it remembers between records.
#[derive(Debug)]
pub struct Decoder {
    codec: Codec,
    context: json::Context,
    /// What the last Avro schema said about a Debezium row.
    avro_columns: Option<Arc<Columns>>,
    wrapper_schemas: WrapperSchemas,
}

impl Decoder {
    pub fn new(codec: Codec, unwraps: bool) -> Self {
        let context = json::Context { unwraps, ..json::Context::default() };
        Self { codec, context, avro_columns: None, wrapper_schemas: WrapperSchemas::default() }
    }

    #[inline]
    pub fn format(&self) -> Format {
        self.codec.format
    }

    /// Reads a payload, with what its wrapper says about decimals and times applied.
    #[inline(always)]
    pub fn read(&mut self, payload: Payload, wants: &Wants, document: &mut Document) -> Result<Wrapped, Stop> {
        let wrapped = self.read_unapplied(payload, wants, document)?;
        self.applied(wrapped, document)
    }

    /// As [`Self::read`], for Debezium, which applies the schema to its rows alone.
    #[inline(always)]
    pub fn read_unapplied(
        &mut self,
        payload: Payload,
        wants: &Wants,
        document: &mut Document,
    ) -> Result<Wrapped, Stop> {
        let whole = self.read_whole(payload, wants.of(payload.bytes), document)?;
        Ok(Wrapped::of(document.node(whole)))
    }

    /// As [`Self::read`]. With `guesses`, the key's first bytes say what it is.
    pub fn read_key(
        &mut self,
        payload: Payload,
        guesses: bool,
        wants: &Wants,
        document: &mut Document,
    ) -> Result<Wrapped, Stop> {
        let (bytes, format) = (payload.bytes, self.format());
        let wanted = wants.of(bytes);
        let whole = match split_id(bytes) {
            None if bytes.starts_with(struct_text::START.as_bytes())
                && (guesses || format == Format::Text)
                && let Ok(text) = str::from_utf8(bytes) =>
            {
                struct_text::push(text, wanted, &mut self.sink(document))
            }
            _ if !guesses || payload.schema_header.is_some() => self.read_whole(payload, wanted, document)?,
            Some(_) if format.is_binary() => self.read_whole(payload, wanted, document)?,
            Some((_, [b'{' | b'"', ..])) => self.read_json(bytes, wanted, document)?,
            _ if bytes.contains(&0) => return Err("is binary; say what it is, as in `key_format: integer`".into()),
            _ => self.read_text(bytes, wanted, document)?,
        };
        self.applied(Wrapped::of(document.node(whole)), document)
    }

    #[inline(always)]
    fn applied(&mut self, wrapped: Wrapped, document: &mut Document) -> Result<Wrapped, Stop> {
        if !wrapped.is_bare() {
            self.apply_schema(wrapped, document)?;
        }
        Ok(wrapped)
    }

    #[inline(never)]
    pub fn apply_schema(&mut self, wrapped: Wrapped, document: &mut Document) -> Result<(), Stop> {
        let schema = self.wrapper_schemas.get(wrapped, document, &mut self.context);
        schema.map_or(Ok(()), |schema| columns::apply(schema, wrapped.payload, document))
    }

    /// What the schema of the last payload says of a row. `row_in` finds that in a wrapper's schema.
    pub fn row_columns(
        &mut self,
        wrapped: Wrapped,
        document: &Document,
        row_in: fn(&Column) -> Option<Arc<Columns>>,
    ) -> Option<Arc<Columns>> {
        let avro = self.avro_columns.take();
        if wrapped.is_bare() {
            avro
        } else {
            self.wrapper_schemas.get(wrapped, document, &mut self.context).and_then(row_in)
        }
    }

    /// Makes an error of a limit that was broken inside a string. Call it after every payload.
    #[inline(always)]
    pub fn within_limits<T>(&mut self, read: Result<T, Stop>) -> Result<T, Stop> {
        if self.context.exceeded.is_none() {
            return read;
        }
        self.context.exceeded.take().map_or(read, |limit| Err(limit.into()))
    }

    #[inline(always)]
    fn read_whole(&mut self, payload: Payload, wanted: &Wanted, document: &mut Document) -> Result<NodeId, Stop> {
        match self.codec.format {
            Format::Json => self.read_json(payload.bytes, wanted, document),
            Format::Text => self.read_text(payload.bytes, wanted, document),
            Format::Avro | Format::Protobuf => self.read_binary(payload, wanted, document),
            Format::Integer => read_integer(payload.bytes, document),
        }
    }

    /// A JSON Schema prefix is dropped: the text after it needs no schema to be read.
    #[inline]
    pub fn read_json(&mut self, bytes: &[u8], wanted: &Wanted, document: &mut Document) -> Result<NodeId, Stop> {
        let Some((_, body)) = split_id(bytes) else {
            return Ok(json::read(bytes, wanted, document, &mut self.context)?);
        };
        json::read(body, wanted, document, &mut self.context).map_err(|_| {
            "has Schema Registry framing, but no JSON after it; is its format `avro` or `protobuf`?".into()
        })
    }

    fn read_text(&mut self, bytes: &[u8], wanted: &Wanted, document: &mut Document) -> Result<NodeId, Stop> {
        let text = simdutf8::basic::from_utf8(bytes).map_err(|_| "is not UTF-8 text")?;
        Ok(self.sink(document).text("", text, wanted))
    }

    pub fn sink<'a>(&'a mut self, document: &'a mut Document) -> Sink<'a> {
        Sink { document, context: &mut self.context }
    }

    #[inline(never)]
    fn read_binary(&mut self, payload: Payload, wanted: &Wanted, document: &mut Document) -> Result<NodeId, Stop> {
        contain(|| self.read_with_schema(payload, wanted, document))
            .unwrap_or_else(|| Err("made the library that decodes it fail".into()))
    }

    fn read_with_schema(&mut self, payload: Payload, wanted: &Wanted, document: &mut Document) -> Result<NodeId, Stop> {
        let Self { codec, context, avro_columns, .. } = self;
        let (schema, mut framed) = match &codec.schema {
            // No Protobuf message starts with a zero byte, so one that does is framed. An Avro record may.
            Some(schema) if codec.format == Format::Protobuf && payload.schema_header.is_none() => {
                (schema, split_id(payload.bytes).map(|(_, rest)| rest))
            }
            Some(schema) => (schema, None),
            None => {
                let (wire, rest) = split_id(payload.schema_header.unwrap_or(payload.bytes))
                    .ok_or("has no Schema Registry framing; with no registry, give the rule a `schema` file")?;
                (payload.schemas.get(SchemaId { topic: payload.topic, side: payload.side, wire })?, Some(rest))
            }
        };
        let body = |framed: Option<_>| framed.filter(|_| payload.schema_header.is_none()).unwrap_or(payload.bytes);
        match &**schema {
            RegistrySchema::Avro(avro) => {
                *avro_columns = (!avro.columns.is_empty()).then(|| Arc::clone(&avro.columns));
                avro.read(body(framed), wanted, Sink { document, context })
            }
            RegistrySchema::Protobuf(file) => {
                let message = match &mut framed {
                    Some(indexes) if codec.schema.is_some() => file.skip_indexes(indexes),
                    Some(indexes) => file.take_message(indexes),
                    None => file.named.clone(),
                };
                let message = message.ok_or("names a message that its Protobuf schema doesn't have")?;
                protobuf::read(message, body(framed), wanted, Sink { document, context })
            }
            RegistrySchema::Json => Ok(json::read(body(framed), wanted, document, context)?),
            RegistrySchema::Unusable(reason) => Err(Stop::Broken(format!("has a schema that can't be used: {reason}"))),
        }
    }
}

#[inline(never)]
fn read_integer(bytes: &[u8], document: &mut Document) -> Result<NodeId, Stop> {
    let short = bytes.try_into().map(|bytes| i32::from_be_bytes(bytes).into());
    let number =
        short.or_else(|_| bytes.try_into().map(i64::from_be_bytes)).map_err(|_| "is not a 4- or 8-byte integer")?;
    Ok(document.push_integer("", number))
}
