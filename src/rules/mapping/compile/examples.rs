//! The `tests` section.

use super::fields;
use crate::rules::diagnostic::Problems;
use crate::rules::mapping::examples::Example;
use crate::rules::yaml::Yaml;

pub fn compile(node: &Yaml, problems: &mut Problems) -> Option<Example> {
    let fields = problems.fields(node, "a test", fields::TEST)?;
    let mut required_text = |name: &str, example: &str| {
        let field = problems.required(fields, name, node.span, example)?;
        Some((problems.text(field, &format!("`{name}`"))?.to_owned(), field.span))
    };
    let (name, topic) = (required_text("name", "a confirmed order"), required_text("topic", "order.confirmed"));
    let text_or_json =
        |node: &Yaml| (!node.is_null()).then(|| node.text().map_or_else(|| node.to_json(), str::to_owned));

    let mut example = Example { key: fields.get("key").and_then(text_or_json), ..Example::default() };
    let headers = problems.entries(fields, "headers");
    example.headers = headers.iter().map(|header| (header.name.to_string(), text_or_json(&header.value))).collect();
    match (fields.entry("value"), fields.entry("raw")) {
        (Some(_), None) => {
            example.value = fields.get("value").map(Yaml::to_json);
            example.text = fields.get("value").and_then(Yaml::text).map(str::to_owned);
        }
        (None, Some(raw)) => example.value = problems.text(&raw.value, "`raw`").map(str::to_owned),
        (Some(_), Some(raw)) => {
            _ = problems.error("invalid-value", raw.span, "a test takes `value` or `raw`, not both")
        }
        (None, None) if fields.may_be_misspelled("raw") => {}
        (None, None) => _ = problems.required(fields, "value", node.span, "{order_id: 7}"),
    }
    let evicts = problems.required(fields, "evicts", node.span, "[]").into_iter().flat_map(Yaml::one_or_many);
    example.evicts = evicts.filter_map(|key| problems.text(key, "a key in `evicts`")).map(str::to_owned).collect();
    example.rejected = problems.is_on(fields, "rejected");
    ((example.name, example.span), (example.topic, _)) = (name?, topic?);
    Some(example)
}
