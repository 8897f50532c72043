//! The values of MongoDB's extended JSON that are objects, and stand for a date or for bytes.

use super::{Kind, Node, TimeUnit, Wanted};

/// Adds the fields that [`time`] and [`bytes`] read.
pub fn want(value: &mut Wanted) {
    value.add_quietly("$date").add_quietly("$numberLong");
    value.add_quietly("$uuid");
    value.add_quietly("$type");
    let binary = value.add_quietly("$binary");
    binary.add_quietly("base64");
    binary.add_quietly("subType");
}

/// A scalar's text, or a `$date`'s, with its unit if it is a count that has one.
pub fn time(value: Node<'_>) -> Option<(&str, Option<TimeUnit>)> {
    let Some(date) = value.field("$date") else { return Some((value.plain().scalar()?, value.plain().unit())) };
    let count = date.field("$numberLong").or(Some(date).filter(|date| date.kind() == Kind::Number));
    Some((count.unwrap_or(date).plain().scalar()?, count.and(Some(TimeUnit::Millis))))
}

pub struct Bytes<'a> {
    /// Base64, or a UUID.
    pub text: &'a str,
    /// Of the old UUID subtype, which each driver wrote in a byte order of its own.
    pub is_legacy_uuid: bool,
}

/// A `$binary` in either of its layouts, or a `$uuid`.
pub fn bytes(value: Node<'_>) -> Option<Bytes<'_>> {
    let binary = value.field("$binary").or_else(|| value.field("$uuid"))?;
    let subtype = binary.text_of("subType").or_else(|| value.text_of("$type"));
    Some(Bytes {
        text: binary.scalar().or_else(|| binary.text_of("base64"))?,
        is_legacy_uuid: matches!(subtype, Some("03" | "3")),
    })
}
