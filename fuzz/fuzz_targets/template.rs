//! The small parsers: templates and their filters, paths and durations. A line holds the text, and the next a value.
//! A part that is named like a type has that type.
#![no_main]

use evictd::rules::decode::Path;
use evictd::rules::keyspace::{Keyspace, Namespace, PartType, Span, Template, format_duration, parse_duration};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, value) = input.split_once('\n').unwrap_or((input, "x"));
    if let Ok(path) = Path::parse(text) {
        assert_eq!(Path::parse(&path.to_string()).ok(), Some(path));
    }
    if let Ok(duration) = parse_duration(text) {
        assert_eq!(parse_duration(&format_duration(duration)).unwrap().as_millis(), duration.as_millis());
    }
    let type_of = |name: &str| match name {
        "int" => PartType::Int,
        "uuid" => PartType::Uuid,
        "text" => PartType::Text,
        _ => PartType::Any,
    };
    match Template::parse(text, Span::default(), "", type_of) {
        Err((range, _)) => assert!(text.get(range).is_some()),
        Ok(template) => {
            let parts: Vec<_> = template.parts.iter().map(|part| (part.name.clone(), value.to_owned())).collect();
            let keyspace = Keyspace::new(vec![Namespace::new("fuzz", vec![template])], "");
            if let Ok(key) = keyspace.key(0, &parts) {
                let key = key.as_bytes();
                assert!(keyspace.owner(key).is_some() || keyspace.spared(key).is_some() || keyspace.is_reserved(key));
            }
        }
    }
});
