//! The JSON reader accepts what serde_json does, and NaN and Infinity, and finds the same values.
#![no_main]

use evictd::rules::decode::json::{self, BYTE_ORDER_MARK, Context, Error};
use evictd::rules::decode::{Document, Kept, Kind, Node, Wanted};
use serde_json::Value;

fn to_value(node: Node) -> Option<Value> {
    match node.kind() {
        Kind::Text => Some(node.text().into()),
        Kind::List => node.children().map(to_value).collect(),
        Kind::Object => node.children().map(|field| Some((field.name().to_owned(), to_value(field)?))).collect(),
        _ => serde_json::from_str(node.text()).ok(),
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut everything, mut document) = (Wanted::default(), Document::default());
    everything.keep(Kept::Everything);
    let kept = json::read(bytes, &everything, &mut document, &mut Context::default());
    let skipped = json::read(bytes, &Wanted::default(), &mut Document::default(), &mut Context::default());
    assert_eq!(kept, skipped);

    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    let valid = str::from_utf8(bytes).is_ok() && serde_json::from_slice::<serde::de::IgnoredAny>(bytes).is_ok();
    let may_not_be_finite = str::from_utf8(bytes).is_ok_and(|text| text.contains("NaN") || text.contains("Infinity"));
    assert!(kept.is_ok() == valid || kept == Err(Error::TooDeep) || kept.is_ok() && may_not_be_finite);
    if let Ok(expected) = serde_json::from_slice::<Value>(bytes) {
        assert_eq!(to_value(document.node(0)), Some(expected));
    }
});
