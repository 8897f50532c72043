use super::*;
use crate::rules::decode::{Document, Kept, RegistrySchema, json};

fn compile(body: &str, imports: &[(&str, &str)]) -> Result<ProtobufSchema, String> {
    let source = |body: &str| format!("syntax = 'proto3';\n{body}");
    let mut import = |file: &str| imports.iter().find(|(name, _)| *name == file).map(|(_, body)| source(body));
    ProtobufSchema::compile(&source(body), &mut import, None)
}

/// The name of the message at these indexes.
fn message_at(schema: &ProtobufSchema, indexes: &[u8]) -> Option<String> {
    let framing = Vec::from_iter([indexes.len() as u8].iter().chain(indexes).map(|number| 2 * number));
    Some(schema.take_message(&mut &framing[..])?.name().to_owned())
}

fn decode(schema: &ProtobufSchema, bytes: &[u8]) -> Result<Document, Stop> {
    let (mut wanted, mut document) = (Wanted::default(), Document::default());
    wanted.keep(Kept::Everything);
    read(
        schema.messages[0].clone(),
        bytes,
        &wanted,
        Sink { document: &mut document, context: &mut json::Context::default() },
    )?;
    Ok(document)
}

#[test]
fn options_need_no_import_and_no_definition() {
    let body = "option (confluent.file_meta) = { doc: 'rows' };
        message Value {
          option (confluent.message_meta) = { rules: [{ name: 'positive', expr: 'this.id > 0' }] };
          int32 id = 1 [(confluent.field_meta) = { params: [{ key: 'connect.type', value: 'int16' }] }];
          repeated int32 tags = 2 [packed = false];
          oneof choice { option (x.y) = 1; string text = 3 [(validate.rules).string.min_len = 1]; }
          enum State { option allow_alias = true; option (x.z) = 2; NEW = 0 [(x.w) = 'n']; FRESH = 0; }
        }";
    for import in ["", "import 'confluent/meta.proto';"] {
        let document = decode(&compile(&format!("{import} {body}"), &[]).unwrap(), &[8, 7, 16, 1, 16, 2]).unwrap();
        assert_eq!(document.node(0).text_of("id"), Some("7"));
        assert_eq!(document.node(0).field("tags").unwrap().children().count(), 2);
    }
}

#[test]
fn a_file_of_one_public_import_stands_for_that_file() {
    let imports = [("alias.proto", "import public 'real.proto';"), ("real.proto", "message A {} message B {}")];
    let schema = compile("import public 'alias.proto';", &imports).unwrap();
    assert_eq!([message_at(&schema, &[]).unwrap(), message_at(&schema, &[1]).unwrap()], ["A", "B"]);
    assert_eq!(
        message_at(&compile("import public 'real.proto'; message Own {}", &imports).unwrap(), &[]).unwrap(),
        "Own"
    );
}

#[test]
fn indexes_count_the_map_entries_that_the_text_spells_out() {
    let entry = "repeated TagsEntry tags = 1;
                 message TagsEntry { option map_entry = true; string key = 1; string value = 2; }";
    let nested = |map: &str| compile(&format!("message Outer {{ {map} message A {{}} message B {{}} }}"), &[]).unwrap();
    let names = |schema| [0, 1, 2, 3].map(|index| message_at(&schema, &[0, index]).unwrap_or_default());
    assert_eq!(names(nested(entry)), ["A", "A", "B", ""]);
    assert_eq!(names(nested("map<string, string> tags = 1;")), ["A", "B", "B", ""]);

    let document = decode(&nested(entry), b"\x0A\x06\x0A\x01k\x12\x01v").unwrap();
    assert_eq!(document.node(0).field("tags").unwrap().text_of("k"), Some("v"));
}

#[test]
fn a_mistake_is_given_with_its_line() {
    let refusal = compile("message A {\n  Absent a = 1;\n}", &[]).err().unwrap();
    assert!(refusal.contains(":3:") && refusal.contains("Absent"), "{refusal}");
    assert!(compile("import 'absent.proto';", &[]).err().unwrap().contains("absent.proto"));
}

#[test]
fn a_small_record_that_spells_out_to_gigabytes_is_rejected() {
    let schema = compile(&format!("message M {{ repeated E e = 1; enum E {{ {} = 0; }} }}", "X".repeat(1 << 20)), &[]);
    let outcome = decode(&schema.unwrap(), &[8, 0].repeat(4096));
    assert!(matches!(outcome, Err(Stop::Broken(reason)) if reason.contains("128 MiB")));
}

#[test]
fn no_schema_or_record_overflows_a_small_stack() {
    let deep = |open: &str, close: &str| format!("{}{}", open.repeat(50_000), close.repeat(50_000));
    let long = "x".repeat(1 << 20);
    for (text, compiles) in [
        (format!("message M {{ option (o) = {{ {} }}; }}", deep("a {", "}")), true),
        (format!("message M {{ option map_entry = {{ {} }}; }}", deep("a {", "}")), true),
        (format!("/* {long} */ // {long}\n option o = '{long}';"), true),
        (deep("message M {", "}"), false),
        (format!("message M {{ {} }}", deep("optional group G = 1 {", "}")), false),
        (format!("message M {{ {} }}", deep("oneof o { group G = 1 {", "}}")), false),
        (format!("message M {{ {} }}", deep("extend M { optional group G = 1 {", "}}")), false),
        (format!("package {}a;", "a.".repeat(100_000)), false),
    ] {
        assert_eq!(RegistrySchema::protobuf(&text, &mut |_| None, None).is_ok(), compiles, "{}", &text[..40]);
    }
    let mut chain = |file: &str| {
        Some(file.parse::<u32>().ok()?.checked_sub(1).map_or(String::new(), |next| format!("import '{next}';")))
    };
    assert!(RegistrySchema::protobuf("import '500';", &mut chain, None).is_ok());

    let unknown_groups = [0x13].repeat(1 << 20);
    assert!(decode(&compile("message M { int32 id = 1; }", &[]).unwrap(), &unknown_groups).is_err());
}
