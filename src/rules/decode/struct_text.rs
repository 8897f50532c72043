//! Keys as Kafka Connect's StringConverter prints them: `Struct{id=7,name=Ann}`.
//!
//! Nothing is quoted, so a value runs up to the next `,name=`.

use super::json::Sink;
use super::{Kind, NodeId, Wanted};

pub const START: &str = "Struct{";
/// Far more than any key has.
const MAX_FIELDS: usize = 64;
const MAX_DEPTH: usize = 8;

/// Adds the text, with its fields inside it. Text that can't be split with certainty has none.
pub fn push(text: &str, wanted: &Wanted, sink: &mut Sink) -> NodeId {
    let id = sink.document.push("", Kind::Text, text);
    push_struct("", text, wanted, 0, sink);
    sink.document.close(id, 0);
    id
}

fn push_struct(name: &str, text: &str, wanted: &Wanted, depth: usize, sink: &mut Sink) -> Option<NodeId> {
    let fields = split(text).filter(|_| depth < MAX_DEPTH)?;
    let id = sink.document.push(name, Kind::Object, "");
    for &(name, value) in &fields {
        let Some(wanted) = wanted.field(name) else { continue };
        // Java prints where bytes are kept, not what they are.
        if value.starts_with("[B@") || value.starts_with("java.nio.HeapByteBuffer[") {
            sink.document.push(name, Kind::Binary, "");
        } else if push_struct(name, value, wanted, depth + 1, sink).is_none() {
            sink.text(name, value, wanted);
        }
    }
    sink.document.close(id, fields.len());
    Some(id)
}

fn split(text: &str) -> Option<Vec<(&str, &str)>> {
    let mut rest = text.strip_prefix(START)?.strip_suffix('}')?;
    let mut fields: Vec<(&str, &str)> = Vec::new();
    while !rest.is_empty() {
        let (name, after) = split_name(rest)?;
        if fields.len() == MAX_FIELDS || fields.iter().any(|(known, _)| *known == name) {
            return None;
        }
        let skipped = if after.starts_with(START) { closing_brace(after)? } else { 0 };
        let mut commas = after[skipped..].match_indices(',').map(|(at, _)| skipped + at);
        let end = commas.find(|comma| split_name(&after[comma + 1..]).is_some()).unwrap_or(after.len());
        fields.push((name, &after[..end]));
        rest = after.get(end + 1..).unwrap_or_default();
    }
    Some(fields)
}

/// The `name=` that the text starts with, and what follows it.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = text.split_at(text.find(['=', ',', '{', '}', '"'])?);
    (!name.is_empty() && !name.starts_with(' ')).then_some(name).zip(rest.strip_prefix('='))
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 0;
    text.bytes().position(|byte| {
        open += i32::from(byte == b'{') - i32::from(byte == b'}');
        byte == b'}' && open == 0
    })
}
