use serde_json::{Value, json};

use super::*;
use crate::rules::decode::document::MAX_DOCUMENT;
use crate::rules::decode::{Document, Kept, TimeUnit, json};

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let fields = Value::from_iter(fields.iter().map(|(name, kind)| json!({"name": name, "type": kind})));
    json!({"type": "record", "name": name, "fields": fields})
}

fn parse(schema: &Value, references: &[Value]) -> Result<AvroSchema, String> {
    let references = Vec::from_iter(references.iter().map(Value::to_string));
    AvroSchema::parse(&schema.to_string(), &Vec::from_iter(references.iter().map(String::as_str)))
}

/// The text at a dotted path.
fn read(schema: &AvroSchema, bytes: &[u8], path: &str) -> Option<String> {
    let (mut wanted, mut document) = (Wanted::default(), Document::default());
    path.split('.').fold(&mut wanted, Wanted::add);
    let root =
        schema.read(bytes, &wanted, Sink { document: &mut document, context: &mut json::Context::default() }).unwrap();
    Some(path.split('.').try_fold(document.node(root), |node, name| node.field(name))?.scalar()?.to_owned())
}

#[test]
fn names_that_only_a_new_schema_is_checked_for_are_read() {
    for namespace in ["my-db.public.orders", "db.2024_sales", "商店"] {
        let state = json!({"type": "enum", "name": "order-state", "symbols": ["new", "on-hold"]});
        let mut row = record("Value", &[("número", json!("long")), ("state", state)]);
        row["aliases"] = json!(["old-name"]);
        let after = json!(["null", format!("{namespace}.Value")]);
        let mut envelope = record("Envelope", &[("before", json!(["null", row])), ("after", after)]);
        envelope["namespace"] = namespace.into();
        let (schema, bytes) = (parse(&envelope, &[]).unwrap(), [0, 2, 14, 2]);
        assert_eq!(read(&schema, &bytes, "after.número").unwrap(), "7");
        assert_eq!(read(&schema, &bytes, "after.state").unwrap(), "on-hold");
    }
}

#[test]
fn one_name_in_two_namespaces_is_two_types() {
    let (a, b) = (record("a.Id", &[("v", json!("long"))]), record("b.Id", &[("v", json!("string"))]));
    let bare = record("Bare", &[("v", json!("boolean"))]);
    let root = record("b.Root", &[("x", json!("a.Id")), ("y", json!("Id")), ("z", json!("Bare"))]);
    let schema = parse(&root, &[a, b, bare]).unwrap();
    assert_eq!(["x.v", "y.v", "z.v"].map(|path| read(&schema, b"\x02\x02k\x01", path).unwrap()), ["1", "k", "true"]);
}

#[test]
fn two_references_may_define_a_type_alike_but_not_differently() {
    let holder = |name, cents| record(name, &[("price", record("shop.Money", &[("cents", json!(cents))]))]);
    let root = record("shop.Order", &[("item", json!("Item")), ("fee", json!("Fee"))]);
    let schema = parse(&root, &[holder("shop.Item", "long"), holder("shop.Fee", "long")]).unwrap();
    assert_eq!(read(&schema, &[2, 4], "fee.price.cents").unwrap(), "2");
    let refusal = parse(&root, &[holder("shop.Item", "long"), holder("shop.Fee", "string")]).err().unwrap();
    assert_eq!(refusal, "`shop.Money` is defined twice, in two ways");
}

#[test]
fn a_malformed_uuid_or_decimal_spoils_no_other_field() {
    let uuid = json!({"type": "string", "logicalType": "uuid"});
    let decimal = json!({"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2});
    let schema = parse(&record("R", &[("trace", uuid), ("price", decimal), ("id", json!("long"))]), &[]).unwrap();
    let read_all = |bytes: &[u8]| ["trace", "price", "id"].map(|path| read(&schema, bytes, path).unwrap_or_default());
    assert_eq!(read_all(b"\x06n/a\x00\x0E"), ["n/a", "", "7"]);
    assert_eq!(
        read_all(b"\x400A1B2C3D4E5F60718293A4B5C6D7E8F9\x04\x04\x1A\x0E"),
        ["0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9", "10.50", "7"]
    );
}

#[test]
fn a_default_that_does_not_fit_costs_no_other_column_its_default() {
    let mut row = record("Value", &[("id", json!("long")), ("status", json!("string"))]);
    (row["fields"][0]["default"], row["fields"][1]["default"]) = (Value::Null, json!("NEW"));
    let mut flattened = row.clone();
    flattened["fields"].as_array_mut().unwrap().push(json!({"name": "__deleted", "type": "string"}));
    for schema in [record("Envelope", &[("before", json!(["null", row]))]), flattened] {
        assert_eq!(parse(&schema, &[]).unwrap().columns["status"].default.as_deref(), Some("NEW"));
    }
}

#[test]
fn a_time_keeps_the_unit_that_its_schema_states() {
    for (attribute, name, unit) in [
        ("logicalType", "date", Some(TimeUnit::Days)),
        ("logicalType", "local-timestamp-nanos", Some(TimeUnit::Nanos)),
        ("logicalType", "time-micros", None),
        ("connect.name", "io.debezium.time.MicroTimestamp", Some(TimeUnit::Micros)),
    ] {
        let (schema, mut document) =
            (parse(&json!(["null", {"type": "long", attribute: name}]), &[]).unwrap(), Document::default());
        let id = schema
            .read(
                &[2, 14],
                &Wanted::default(),
                Sink { document: &mut document, context: &mut json::Context::default() },
            )
            .unwrap();
        assert_eq!((document.node(id).text(), document.node(id).unit()), ("7", unit));
    }
}

#[test]
fn a_small_record_that_spells_out_to_gigabytes_is_rejected() {
    let symbols = json!({"type": "enum", "name": "E", "symbols": ["x".repeat(1 << 20)]});
    let schema = parse(&json!({"type": "array", "items": symbols}), &[]).unwrap();
    let (mut wanted, mut document) = (Wanted::default(), Document::default());
    wanted.keep(Kept::Items);
    let bytes = [&[0x80, 0x40][..], &[0; 4097]].concat();
    let outcome =
        schema.read(&bytes, &wanted, Sink { document: &mut document, context: &mut json::Context::default() });
    assert!(matches!(outcome, Err(Stop::Broken(reason)) if reason.contains("128 MiB")));
    assert!(document.text_size() < MAX_DOCUMENT + (2 << 20));
}

#[test]
fn a_long_chain_of_references_needs_no_deep_stack() {
    let link = |n: usize| {
        record(
            &format!("T{n}"),
            &[("next", if n == 0 { json!("null") } else { json!(["null", format!("T{}", n - 1)]) })],
        )
    };
    assert!(parse(&link(5000), &Vec::from_iter((0..5000).map(link))).is_ok());
}

#[test]
fn a_broken_schema_is_refused_with_the_cause() {
    for (schema, cause) in [
        (record("R", &[("id", json!("lung"))]), "no type is named `lung`"),
        (json!({"type": "record", "name": "R"}), "`R` has no valid `fields`"),
        (json!({"type": "record", "name": "R", "fields": [7]}), "each field of `R` needs"),
        (json!({"type": "array"}), "an array has no valid `items`"),
        (record(&"n".repeat(2000), &[]), "longer than"),
        (json!(["long", "long"]), "duplicate"),
    ] {
        let refusal = parse(&schema, &[]).err().unwrap();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
