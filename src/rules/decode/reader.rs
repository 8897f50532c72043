//! Reads whole records for a set of rules that agree on formats and envelope.

use super::cloudevents::CloudEventWants;
use super::connect::Wants;
use super::decoder::{Decoder, Payload};
use super::{
    Codec, Encoding, Envelope, Event, Form, Format, Kept, Kind, Record, Row, SchemaId, Schemas, Side, Step, Stop,
    Wanted, WantedRoots, cloudevents, debezium, flattened, mysql,
};

#[derive(Debug)]
enum ValueWants {
    /// No rule looks at the value. JSON is still checked, so that garbage doesn't pass for an event.
    Nothing,
    /// With no envelope. A flattened delete is read again, for all of its value's and its key's columns.
    Plain {
        value: Wants,
        deleted_row: Box<Wants>,
        deleted_key: Box<Wants>,
    },
    Rows(Wants),
    CloudEvents(CloudEventWants),
}

#[derive(Debug)]
pub struct Reader {
    envelope: Envelope,
    value: Decoder,
    key: Decoder,
    value_wants: ValueWants,
    key_wants: Option<Wants>,
    header_wants: Option<Wanted>,
    wants_topic: bool,
    event: Event,
}

impl Reader {
    pub fn new(encoding: &Encoding, mut roots: WantedRoots) -> Self {
        let envelope = encoding.envelope;
        if roots.everything {
            [&mut roots.data, &mut roots.value, &mut roots.key]
                .into_iter()
                .flatten()
                .for_each(|root| root.keep(Kept::Everything));
        }
        let reads_value = roots.data.is_some() || roots.value.is_some();
        let (data, mut value) = (roots.data.unwrap_or_default(), roots.value.unwrap_or_default());
        let guesses_key_format = encoding.key.is_none();
        let wants_of_key = |key| if guesses_key_format { Wants::new(key).within_text() } else { Wants::new(key) };
        let rows = |value| ValueWants::Rows(Wants::new(value));
        let value_wants = match envelope {
            Envelope::None if !reads_value => ValueWants::Nothing,
            Envelope::None => {
                value.merge(&data);
                let (mut row, mut key) = (value.clone(), roots.key.clone().unwrap_or_default());
                row.keep(Kept::Columns);
                key.add("id");
                key.keep(Kept::Children);
                ValueWants::Plain {
                    value: Wants::new(flattened::want_marks(value)),
                    deleted_row: Box::new(Wants::new(row)),
                    deleted_key: Box::new(wants_of_key(key)),
                }
            }
            Envelope::CloudEvents => ValueWants::CloudEvents(CloudEventWants::new(&value, &data, reads_value)),
            Envelope::Debezium => rows(debezium::want_value(value, &data)),
            Envelope::Maxwell => rows(mysql::want_value(value, &data, &[])),
            Envelope::Canal => rows(mysql::want_value(value, &data, &[Step::Each])),
        };
        let key_wants = match envelope {
            Envelope::Debezium => Some(debezium::want_key(roots.key.unwrap_or_default(), &data)),
            Envelope::Maxwell => {
                let mut key = roots.key.unwrap_or_default();
                key.add("table");
                key.keep(Kept::Children);
                Some(key)
            }
            _ => roots.key,
        };
        let decoder = |codec: &Codec| {
            let as_json = roots.decoded && (codec.format.is_binary() || codec.format == Format::Integer);
            let unwraps = envelope == Envelope::Debezium || as_json && codec.format == Format::Avro;
            Decoder::new(if as_json { Codec::default() } else { codec.clone() }, unwraps)
        };
        let guessed_key = Codec {
            format: if encoding.value.needs_registry() { encoding.value.format } else { Format::Json },
            schema: None,
        };
        Self {
            envelope,
            value: decoder(&encoding.value),
            key: decoder(encoding.key.as_ref().unwrap_or(&guessed_key)),
            value_wants,
            key_wants: key_wants.map(wants_of_key),
            header_wants: roots.headers,
            wants_topic: roots.topic,
            event: Event { has_rows: envelope.has_rows(), guesses_key_format, ..Event::default() },
        }
    }

    pub fn reads_headers(&self) -> bool {
        self.header_wants.is_some()
            || self.envelope == Envelope::CloudEvents
            || self.value.format().is_binary()
            || self.key.format().is_binary()
    }

    /// The last record read.
    #[inline]
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// Reads a record, or names the schema that is needed first. A bad record is an event whose form is broken.
    #[inline]
    pub fn read(&mut self, record: &Record, schemas: &Schemas) -> Result<(), SchemaId> {
        self.event.clear();
        if self.wants_topic {
            self.event.topic = Some(self.event.document.push("", Kind::Text, record.topic));
        }
        if self.header_wants.is_some() {
            self.read_headers(record);
        }
        if self.key_wants.is_some() {
            match self.read_key(record, schemas) {
                Ok(()) => {}
                Err(Stop::Broken(reason)) => self.event.key_error = Some(format!("the key {reason}")),
                Err(Stop::NeedsSchema(id)) => return Err(id),
            }
        }
        let read = self.read_value(record, schemas);
        match self.value.within_limits(read) {
            Ok(()) => Ok(()),
            Err(Stop::Broken(reason)) => self.event.set_form(Form::Broken(format!("the value {reason}"))),
            Err(Stop::NeedsSchema(id)) => Err(id),
        }
    }

    #[inline(never)]
    fn read_headers(&mut self, record: &Record) {
        let mut sink = self.key.sink(&mut self.event.document);
        let headers = sink.document.push("", Kind::Object, "");
        for (name, wanted) in self.header_wants.iter().flat_map(Wanted::fields) {
            match record.header_entry(name).map(|value| value.map(str::from_utf8)) {
                None => continue,
                Some(None) => sink.document.push(name, Kind::Null, "null"),
                Some(Some(Err(_))) => sink.document.push(name, Kind::Binary, ""),
                Some(Some(Ok(text))) => sink.text(name, text, wanted),
            };
        }
        // A header past a limit is plain text, in which a path finds nothing.
        sink.context.exceeded = None;
        sink.document.close(headers, 0);
        self.event.headers = Some(headers);
    }

    #[inline(never)]
    fn read_key(&mut self, record: &Record, schemas: &Schemas) -> Result<(), Stop> {
        let (Some(bytes), Some(wants)) = (record.key, &self.key_wants) else { return Ok(()) };
        let Event { document, guesses_key_format, .. } = &mut self.event;
        let key =
            self.key.read_key(Payload::new(Side::Key, bytes, record, schemas), *guesses_key_format, wants, document);
        let key = self.key.within_limits(key)?;
        if self.envelope == Envelope::Debezium {
            debezium::open_key(key.payload, document)?;
        }
        self.event.key = Some(key);
        Ok(())
    }

    #[inline(always)]
    fn read_value(&mut self, record: &Record, schemas: &Schemas) -> Result<(), Stop> {
        let payload = record.value.map(|bytes| Payload::new(Side::Value, bytes, record, schemas));
        let event = &mut self.event;
        match (&self.value_wants, payload) {
            (ValueWants::CloudEvents(wants), _) => cloudevents::open(event, record, payload, wants, &mut self.value),
            (_, None) => event.set_form(Form::Tombstone),
            (ValueWants::Nothing, Some(Payload { bytes: bytes @ [_, ..], .. }))
                if self.value.format() == Format::Json =>
            {
                self.value.read_json(bytes, &Wanted::default(), &mut event.document).map(drop)
            }
            (ValueWants::Nothing, _) => Ok(()),
            (ValueWants::Plain { value: wants, .. } | ValueWants::Rows(wants), Some(payload)) => {
                let value = match self.envelope {
                    Envelope::Debezium => self.value.read_unapplied(payload, wants, &mut event.document)?,
                    _ => self.value.read(payload, wants, &mut event.document)?,
                };
                (event.value, event.data) = (Some(value), Some(value));
                let node = event.document.node(value.payload);
                match self.envelope {
                    _ if !value.is_bare() && node.kind() == Kind::Null => event.set_form(Form::Tombstone),
                    Envelope::None if flattened::is_delete(node) => self.read_flattened_delete(record, payload),
                    Envelope::None | Envelope::CloudEvents => Ok(()),
                    Envelope::Maxwell => mysql::open_maxwell(event, value.payload),
                    Envelope::Canal => mysql::open_canal(event, value.payload),
                    Envelope::Debezium => {
                        event.columns = self.value.row_columns(value, &event.document, debezium::row_columns);
                        debezium::open(event, value.payload)
                    }
                }
            }
        }
    }

    #[inline(never)]
    fn read_flattened_delete(&mut self, record: &Record, payload: Payload) -> Result<(), Stop> {
        let ValueWants::Plain { deleted_row, deleted_key, .. } = &self.value_wants else { return Ok(()) };
        let event = &mut self.event;
        if let Some(key) = record.key.map(|bytes| Payload::new(Side::Key, bytes, record, payload.schemas)) {
            let key = self.key.read_key(key, event.guesses_key_format, deleted_key, &mut event.document);
            match self.key.within_limits(key) {
                Ok(key) => event.key = Some(key),
                Err(Stop::NeedsSchema(id)) => return Err(Stop::NeedsSchema(id)),
                // The key only vouches for its columns here. A rule that reads it has been told.
                Err(Stop::Broken(_)) => {}
            }
        }
        let value = self.value.read(payload, deleted_row, &mut event.document)?;
        event.columns = self.value.row_columns(value, &event.document, |row| row.fields.clone());
        let row = event.deleted_row(value.payload, flattened::connector(event.document.node(value.payload)));
        if let Row::Doubtful { .. } = row {
            (event.flattened, event.value, event.data) = (Some((value, row)), None, None);
        }
        Ok(())
    }
}
