//! The message that tells caches inside processes of an eviction.

use std::sync::LazyLock;

use regex::Regex;

use super::{Shape, split_item, suggest_or_list};
use crate::rules::diagnostic::Mistake;

const NAMES: [&str; 2] = ["key", "field"];
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\s*([\w|-]+)\s*\}").expect("it is valid"));

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Announce {
    pub channel: String,
    /// The text before, between and after the placeholders.
    literals: Vec<String>,
    /// Each placeholder, as an index into [`NAMES`].
    slots: Vec<usize>,
    /// Whether the placeholders are inside JSON strings, and so need its escapes.
    is_json: bool,
}

impl Announce {
    pub fn new(channel: &str, message: &str, has_field: bool) -> Result<Self, Mistake> {
        // JSON can be written as it is: it has no `{{`, which shows that braces are doubled as in a key.
        let message =
            if message.contains("{{") { message.replace("{{", "{").replace("}}", "}") } else { message.into() };
        let known = &NAMES[..1 + usize::from(has_field)];
        let slots = PLACEHOLDER.captures_iter(&message).map(|found| {
            let unknown = format!("this message can't have `{}`", &found[0]);
            let slot = known.iter().position(|name| *name == &found[1]);
            slot.ok_or_else(|| Mistake::new(unknown, suggest_or_list(&found[1], known.iter().copied())))
        });
        let literals = PLACEHOLDER.split(&message).map(str::to_owned).collect();
        let is_json = serde_json::from_str::<serde::de::IgnoredAny>(&PLACEHOLDER.replace_all(&message, "x")).is_ok();
        Ok(Self { channel: channel.to_owned(), literals, slots: slots.collect::<Result<_, _>>()?, is_json })
    }

    pub fn of_item(&self, item: &[u8]) -> Vec<u8> {
        let (key, field) = split_item(item);
        self.message(key, field.unwrap_or_default())
    }

    /// What an entry holds can't be put in a glob, so such a pattern is announced for all its keys.
    pub fn of_pattern(&self, shape: &Shape, values: &[u8]) -> Vec<u8> {
        let field = shape.field().map(|field| field.glob(shape.split(values).1));
        self.message(&shape.glob(values), &field.unwrap_or_default())
    }

    fn message(&self, key: &[u8], field: &[u8]) -> Vec<u8> {
        let mut message = self.literals[0].clone().into_bytes();
        for (slot, after) in self.slots.iter().zip(&self.literals[1..]) {
            let text = [key, field][*slot];
            if self.is_json {
                let quoted = serde_json::Value::from(String::from_utf8_lossy(text)).to_string();
                message.extend_from_slice(&quoted.as_bytes()[1..quoted.len() - 1]);
            } else {
                message.extend_from_slice(text);
            }
            message.extend_from_slice(after.as_bytes());
        }
        message
    }
}
