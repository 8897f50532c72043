//! The JSON Schema of the settings. Editors complete files from it, and the loader learns from it which names exist.

use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::Settings;

/// Settings that `NAME_file` can supply in place of `NAME`.
pub(super) const SECRETS: [(&str, &str); 6] = [
    ("redis", "url"),
    ("redis", "password"),
    ("redis", "sentinel_password"),
    ("schema_registry", "url"),
    ("schema_registry", "password"),
    ("schema_registry", "token"),
];

/// The JSON Schema of a settings file.
pub fn json_schema() -> &'static Value {
    static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
        let generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
        let mut schema = generator.into_root_schema_for::<Settings>().to_value();
        let sections = &mut schema["properties"];
        for (section, name) in SECRETS {
            sections[section]["properties"][format!("{name}_file")] =
                json!({"description": format!("A file that holds `{name}`."), "type": ["string", "null"]});
        }
        let mut cache = sections["redis"].clone();
        cache["properties"]["url"].as_object_mut().map(|url| url.remove("default"));
        sections["caches"]["additionalProperties"] = cache;
        sections["kafka"]["properties"]["property_files"] = json!({
            "description": "librdkafka properties, each with the file that holds its value.",
            "type": "object",
            "additionalProperties": {"type": "string"},
        });
        schema
    });
    &SCHEMA
}

/// A section or a setting.
#[derive(Clone, Copy)]
pub(super) struct SchemaNode(&'static Value);

impl SchemaNode {
    pub fn root() -> Self {
        Self(json_schema())
    }

    pub fn at(path: &[String]) -> Option<Self> {
        path.iter().try_fold(Self::root(), |node, name| node.child(name))
    }

    pub fn child(self, name: &str) -> Option<Self> {
        let any_name = Some(&self.0["additionalProperties"]).filter(|any| any.is_object());
        let child = any_name.unwrap_or(&self.0["properties"][name]);
        child.is_object().then_some(Self(child))
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.0["properties"].as_object().into_iter().flat_map(|names| names.keys().map(String::as_str))
    }

    /// The dotted names of all settings under this node.
    pub fn settings(self) -> Vec<String> {
        let mut settings = Vec::new();
        for name in self.names() {
            match self.child(name).map(Self::settings).unwrap_or_default() {
                below if below.is_empty() => settings.push(name.to_owned()),
                below => settings.extend(below.iter().map(|rest| format!("{name}.{rest}"))),
            }
        }
        settings
    }

    pub fn is_choice(self) -> bool {
        self.0.get("enum").or(self.0.get("oneOf")).is_some()
    }

    /// Whether it can be of this JSON type.
    pub fn takes(self, kind: &str) -> bool {
        let kinds = &self.0["type"];
        kinds == kind || kinds.as_array().is_some_and(|kinds| kinds.iter().any(|one| one == kind))
    }
}
