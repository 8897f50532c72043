//! Protobuf: compiled by `protox`, decoded by `prost-reflect`, then pruned into a document.

mod builtin;
mod link;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::{DynamicMessage, FieldDescriptor, MapKey, MessageDescriptor, ReflectMessage, Value};

use super::framing::take_index;
use super::json::Sink;
use super::{Kind, NodeId, Stop, Wanted, decimal};
use crate::rules::wording::suggest_or_list;
use link::{Linked, link};

pub struct ProtobufSchema {
    /// The file's top-level messages.
    messages: Vec<MessageDescriptor>,
    /// The message that a record with no framing holds.
    pub named: Option<MessageDescriptor>,
    implied_entries: HashSet<String>,
}

impl ProtobufSchema {
    pub fn compile(
        text: &str,
        import: &mut dyn FnMut(&str) -> Option<String>,
        message: Option<&str>,
    ) -> Result<Self, String> {
        let Linked { file, implied_entries } = link(text, import)?;
        let messages: Vec<_> = file.messages().collect();
        let find = |name: &str| {
            let (pool, in_package) = (file.parent_pool(), format!("{}.{name}", file.package_name()));
            pool.get_message_by_name(&in_package).or_else(|| pool.get_message_by_name(name)).ok_or_else(|| {
                let hint = suggest_or_list(name, messages.iter().map(MessageDescriptor::name));
                format!("it has no message named `{name}`; {hint}")
            })
        };
        let named = match message {
            Some(name) => Some(find(name.trim_start_matches('.'))?),
            None => messages.first().filter(|_| messages.len() == 1).cloned(),
        };
        Ok(Self { messages, named, implied_entries })
    }

    /// Takes the indexes that follow a schema id: a count, then the path to a nested message. No path means the first.
    pub fn take_message(&self, bytes: &mut &[u8]) -> Option<MessageDescriptor> {
        let count = if bytes.is_empty() { 0 } else { take_index(bytes)? };
        let outermost = self.messages.get(if count == 0 { 0 } else { take_index(bytes)? })?.clone();
        (1..count).try_fold(outermost, |parent, _| {
            // Java counts the messages in the schema's text, or no map entry if it normalises; other clients count them
            // all. No record holds a map entry, so a way of counting that lands on one is the wrong way.
            let index = take_index(bytes)?;
            let nth = |counts: &dyn Fn(&MessageDescriptor) -> bool| {
                parent.child_messages().filter(counts).nth(index).filter(|child| !child.is_map_entry())
            };
            nth(&|child| !self.implied_entries.contains(child.full_name()))
                .or_else(|| nth(&|child| !child.is_map_entry()))
                .or_else(|| nth(&|_| true))
        })
    }

    /// As [`Self::take_message`] for a schema file, whose messages needn't be in the registry's order.
    pub fn skip_indexes(&self, bytes: &mut &[u8]) -> Option<MessageDescriptor> {
        (0..take_index(bytes)?).try_for_each(|_| take_index(bytes).map(drop))?;
        self.named.clone()
    }
}

pub fn read(message: MessageDescriptor, bytes: &[u8], wanted: &Wanted, mut sink: Sink) -> Result<NodeId, Stop> {
    let message =
        DynamicMessage::decode(message, bytes).map_err(|_| "doesn't fit its Protobuf schema, or is too deep")?;
    let root = sink.message("", &message, wanted);
    sink.document.check_size().map(|()| root)
}

impl Sink<'_> {
    fn message(&mut self, name: &str, message: &DynamicMessage, wanted: &Wanted) -> NodeId {
        let descriptor = message.descriptor();
        let is_wrapper = descriptor.parent_file().name() == "google/protobuf/wrappers.proto";
        let id = self.document.push(name, if is_wrapper { Kind::Wrapper } else { Kind::Object }, "");
        for field in descriptor.fields() {
            // An unset scalar reads as its zero. Only a field that can tell unset from zero is ever absent.
            if let Some(wanted) = if is_wrapper { Some(wanted) } else { wanted.field(field.name()) }
                && (!field.supports_presence() || message.has_field(&field) || has_default(&field))
            {
                self.value(field.name(), &message.get_field(&field), &field, wanted);
            }
        }
        self.document.close(id, descriptor.fields().len());
        if let Some(text) = as_scalar(descriptor.full_name(), message) {
            self.document.rewrite(id, Kind::Number, &text);
        }
        id
    }

    fn value(&mut self, name: &str, value: &Value, field: &FieldDescriptor, wanted: &Wanted) -> NodeId {
        let document = &mut *self.document;
        match value {
            // The record will be rejected.
            _ if document.is_full() => document.next_id(),
            Value::Bool(value) => document.push(name, Kind::Bool, if *value { "true" } else { "false" }),
            Value::I32(value) => document.push_integer(name, *value),
            Value::I64(value) => document.push_integer(name, *value),
            Value::U32(value) => document.push_integer(name, *value),
            Value::U64(value) => document.push_integer(name, *value),
            Value::F32(value) => document.push(name, Kind::Number, &format!("{value:?}")),
            Value::F64(value) => document.push(name, Kind::Number, &format!("{value:?}")),
            Value::String(text) => self.text(name, text, wanted),
            Value::Bytes(bytes) => document.push(name, Kind::Text, &BASE64_STANDARD.encode(bytes)),
            Value::EnumNumber(value) => match field.kind().as_enum().and_then(|symbols| symbols.get_value(*value)) {
                Some(symbol) => document.push_enum(name, symbol.name(), i64::from(*value)),
                None => document.push_integer(name, *value),
            },
            Value::Message(message) => self.message(name, message, wanted),
            Value::List(items) => {
                let id = document.push(name, Kind::List, "");
                if let Some(wanted) = wanted.item() {
                    items.iter().for_each(|item| _ = self.value("", item, field, wanted));
                }
                self.document.close(id, 0);
                id
            }
            Value::Map(entries) => {
                let id = document.push(name, Kind::Object, "");
                let value_field = field.kind().as_message().map(MessageDescriptor::map_entry_value_field);
                for (key, value) in entries {
                    let key = key_text(key);
                    if let (Some(wanted), Some(field)) = (wanted.field(&key), &value_field) {
                        self.value(&key, value, field, wanted);
                    }
                }
                self.document.close(id, entries.len());
                id
            }
        }
    }
}

/// Whether a proto2 field declares what it is when unset.
fn has_default(field: &FieldDescriptor) -> bool {
    field.field_descriptor_proto().default_value.is_some()
}

fn key_text(key: &MapKey) -> std::borrow::Cow<'_, str> {
    match key {
        MapKey::String(text) => text.into(),
        MapKey::Bool(value) => value.to_string().into(),
        MapKey::I32(value) => value.to_string().into(),
        MapKey::I64(value) => value.to_string().into(),
        MapKey::U32(value) => value.to_string().into(),
        MapKey::U64(value) => value.to_string().into(),
    }
}

/// The key text of the messages that stand for one value. Their fields can still be read.
fn as_scalar(full_name: &str, message: &DynamicMessage) -> Option<String> {
    let field = |number| message.get_field_by_number(number);
    let int = |number| field(number)?.as_i32();
    match full_name {
        "google.protobuf.Timestamp" => Some(jiff::Timestamp::new(field(1)?.as_i64()?, int(2)?).ok()?.to_string()),
        "google.type.Date" => Some(format!("{:04}-{:02}-{:02}", int(1)?, int(2)?, int(3)?)),
        "google.type.Decimal" => Some(field(1)?.as_str()?.to_owned()),
        "confluent.type.Decimal" => decimal::digits(field(1)?.as_bytes()?, int(3)?.into()),
        _ => None,
    }
}
