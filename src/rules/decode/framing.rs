//! Schema Registry framing: which schema wrote a payload, said in a prefix or in a header.

use std::fmt;
use std::sync::Arc;

/// What a record says of its schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WireId {
    Number(u32),
    Guid([u8; 16]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Key,
    Value,
}

/// A schema, as a registry must be asked for it. Each of a registry's contexts numbers its own schemas, so a number
/// means nothing without the subject, which tells the context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SchemaId<Topic = Arc<str>> {
    pub topic: Topic,
    pub side: Side,
    pub wire: WireId,
}

impl SchemaId {
    pub fn of_value(topic: &str, number: u32) -> Self {
        Self { topic: topic.into(), side: Side::Value, wire: WireId::Number(number) }
    }

    pub fn subject(&self) -> String {
        format!("{}-{}", self.topic, if self.side == Side::Key { "key" } else { "value" })
    }
}

impl SchemaId<&str> {
    pub(super) fn owned(self) -> SchemaId {
        SchemaId { topic: self.topic.into(), side: self.side, wire: self.wire }
    }
}

impl hashbrown::Equivalent<SchemaId> for SchemaId<&str> {
    fn equivalent(&self, other: &SchemaId) -> bool {
        (self.wire, self.side, self.topic) == (other.wire, other.side, &other.topic)
    }
}

impl<Topic> fmt::Display for SchemaId<Topic> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.wire {
            WireId::Number(number) => write!(f, "{number}"),
            WireId::Guid(bytes) => write!(f, "{}", uuid::Uuid::from_bytes(bytes)),
        }
    }
}

/// Splits the id from the front of a payload or a header.
#[inline]
pub fn split_id(bytes: &[u8]) -> Option<(WireId, &[u8])> {
    match bytes.split_first()? {
        (0, rest) => rest.split_first_chunk().map(|(id, rest)| (WireId::Number(u32::from_be_bytes(*id)), rest)),
        (1, rest) => rest.split_first_chunk().map(|(guid, rest)| (WireId::Guid(*guid), rest)),
        _ => None,
    }
}

/// Takes one zigzag varint that isn't negative, as Protobuf's message indexes are written.
pub fn take_index(bytes: &mut &[u8]) -> Option<usize> {
    let zigzag = prost_reflect::prost::encoding::decode_varint(bytes).ok()?;
    usize::try_from(zigzag / 2).ok().filter(|_| zigzag % 2 == 0)
}
