//! Debezium's change events, relational and MongoDB.

use std::sync::Arc;

use super::columns::{self, Column, Columns};
use super::{Change, Document, Event, Form, Kept, Kind, Node, NodeId, Row, RowOperation, Stop, Unknown, Wanted};

/// Adds what the envelope itself needs to what rules want of a value and of its rows.
pub fn want_value(mut value: Wanted, row: &Wanted) -> Wanted {
    for name in ["op", "ts_ms", "ddl", "tableChanges", "event_count", "__op", "__deleted"] {
        value.add(name);
    }
    for name in ["table", "collection", "connector"] {
        value.add("source").add(name);
    }
    value.add("after").merge(row);
    value.add("before").merge(row);
    value.add("before").keep(Kept::Columns);
    value
}

pub fn want_key(mut key: Wanted, row: &Wanted) -> Wanted {
    key.merge(row);
    // MongoDB's `id` is JSON in a string; asking for a field of it has it parsed.
    key.add("id").add("$oid");
    if let Some(id) = row.named(b"_id") {
        key.add("id").merge(id);
    }
    key.keep(Kept::Children);
    key
}

/// What a change event's schema says of its rows.
pub fn row_columns(envelope: &Column) -> Option<Arc<Columns>> {
    let images = envelope.fields.as_ref()?;
    images.get("before").or_else(|| images.get("after"))?.fields.clone()
}

pub fn open_key(key: NodeId, document: &mut Document) -> Result<(), Stop> {
    columns::apply_to_row(None, key, document)?;
    let mongo_id = document.node(key).field("id").filter(|id| id.kind() == Kind::Text && id.inside().id != id.id);
    match mongo_id.map(|id| (id.id, id.inside().scalar().map(str::to_owned))) {
        Some((id, Some(text))) => document.rewrite(id, Kind::Text, &text),
        // A compound or binary id is an object.
        Some((id, None)) => document.rewrite(id, Kind::Wrapper, ""),
        None => {}
    }
    Ok(())
}

pub fn open(event: &mut Event, value: NodeId) -> Result<(), Stop> {
    let value = event.document.node(value).inside();
    let has = |name| value.field(name).is_some();
    let operation = match value.text_of("op") {
        Some("c") => RowOperation::Insert,
        Some("u") => RowOperation::Update,
        Some("d") => RowOperation::Delete,
        Some("r") => RowOperation::Snapshot,
        Some("t") => RowOperation::Truncate,
        Some("m") => return event.set_form(Form::Noise),
        Some(_) => return Err("is not a Debezium event: its `op` is none of c, u, d, r, t and m".into()),
        None if value.kind() == Kind::Null => return event.set_form(Form::Tombstone),
        // A heartbeat, a schema change, or a transaction's boundary.
        None if has("ts_ms") && value.width() == 1 || has("ddl") || has("tableChanges") || has("event_count") => {
            return event.set_form(Form::Noise);
        }
        None if has("__op") || has("__deleted") => {
            return Err("is a flattened Debezium event, which is plain JSON: drop `envelope`".into());
        }
        None => return Err("is not a Debezium event: it has no `op`".into()),
    };
    let source = value.field("source");
    event.table =
        source.and_then(|source| source.field("table").or_else(|| source.field("collection"))).map(|table| table.id);
    event.is_document = source.is_some_and(|source| source.field("collection").is_some());
    let connector = source.and_then(|source| source.field("connector")).map(|name| name.plain().id);
    let image = |name| match value.field(name).map(Node::plain) {
        Some(row) if row.inside().kind() == Kind::Object => Ok(Some(row.id)),
        Some(row) if row.kind() != Kind::Null => {
            Err(Stop::Broken(format!("is not a Debezium event: `{name}` is no row")))
        }
        _ => Ok(None),
    };
    let (before, after) = (image("before")?, image("after")?);
    for row in before.into_iter().chain(after) {
        columns::apply_to_row(event.columns.as_deref(), row, &mut event.document)?;
    }
    let old = before.map_or(Row::Unknown(Unknown::NoOldRow), Row::Known);
    let new = after.map_or(Row::Unknown(Unknown::NoNewRow), Row::Known);
    event.changes.push(match (operation, before) {
        (RowOperation::Update, _) => Change { old, new },
        (RowOperation::Delete, Some(row)) => {
            let connector = connector.map(|name| event.document.node(name).text());
            Change { old: event.deleted_row(row, connector), new: Row::None }
        }
        (RowOperation::Delete, _) => Change { old, new: Row::None },
        _ => Change { old: Row::None, new },
    });
    event.set_operation(operation);
    Ok(())
}
