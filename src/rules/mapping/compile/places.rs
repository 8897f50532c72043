//! Where a namespace's entries live: in which caches, behind sets of keys, and inside processes.

use super::fields;
use super::syntax::Fields;
use crate::rules::diagnostic::Problems;
use crate::rules::keyspace::{Announce, Namespace, suggest_or_list};
use crate::rules::yaml::{Value, Yaml};

const CONFLICTS: [(&str, &str, &str); 4] = [
    ("members", "field", "a key is a hash or a set, not both"),
    ("holds", "field", "Redis reports a write to a hash without its field, so each would mean reading the whole hash"),
    ("holds", "members", "a set of keys holds no JSON; put `holds` on the namespace of the keys that it lists"),
    ("version", "members", "a set of keys has no version, and the event doesn't name the keys that it lists"),
];

/// `caches` has each one's name and key prefix.
pub fn compile(namespace: &mut Namespace, fields: Fields, caches: &[(&str, &str)], problems: &mut Problems) {
    if let Some(node) = fields.get("cache") {
        namespace.caches = cache_names(node, caches, problems);
    }
    namespace.lists_keys = problems.chosen(fields, "members", &fields::MEMBERS).is_some();
    namespace.announce =
        fields.get("announce").and_then(|node| announce(node, fields.get("field").is_some(), problems));
    let given = |name| fields.entry(name).filter(|entry| !entry.value.is_null());
    for (name, other_name, why) in CONFLICTS {
        if let Some((entry, other)) = given(name).zip(given(other_name)) {
            problems
                .error("invalid-value", entry.span, format!("`{name}` can't go with `{other_name}`"))
                .related(other.span, "the other")
                .note(why);
        }
    }
}

fn cache_names(node: &Yaml, caches: &[(&str, &str)], problems: &mut Problems) -> Vec<String> {
    let mut names = Vec::new();
    for item in problems.some(node, "`cache`") {
        let Some(name) = problems.text(item, "a cache's name") else { continue };
        if caches.iter().all(|(known, _)| *known != name) {
            problems
                .error("unknown-cache", item.span, format!("no cache is named `{name}`"))
                .note("the `redis` settings describe `default`, and `caches` names the others")
                .help(suggest_or_list(name, caches.iter().map(|(known, _)| *known)));
        }
        if !names.iter().any(|known| known == name) {
            names.push(name.to_owned());
        }
    }
    names
}

fn announce(node: &Yaml, has_field: bool, problems: &mut Problems) -> Option<Announce> {
    let (channel, message) = match node.value {
        Value::Map(_) => {
            let fields = problems.fields(node, "`announce`", fields::ANNOUNCE)?;
            (problems.required(fields, "channel", node.span, "evictions")?, fields.get("message"))
        }
        _ => (node, None),
    };
    let name = problems.text(channel, "a channel")?;
    if name.is_empty() || name.contains("{key}") {
        problems
            .invalid(channel, "a channel is one fixed name")
            .help(r#"write it like `announce: { channel: evictions, message: "{key}" }`"#);
    }
    let text = message.map_or(Some("{key}"), |message| problems.text(message, "`message`"))?;
    problems.accept("invalid-value", message.unwrap_or(node).span, Announce::new(name, text, has_field))
}
