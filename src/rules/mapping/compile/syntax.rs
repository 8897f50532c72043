//! Reads YAML nodes as the shapes that the language expects, and collects what is wrong with them.

use regex::{Regex, RegexBuilder};

use super::fields::{Field, names};
use crate::rules::diagnostic::{Diagnostic, Problems, Span};
use crate::rules::keyspace::{suggest, suggest_or_list};
use crate::rules::yaml::{Entry, Value, Yaml};

/// A map whose field names have been checked.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    entries: &'a [Entry],
    known: &'a [Field],
}

impl<'a> Fields<'a> {
    pub fn entry(self, name: &str) -> Option<&'a Entry> {
        self.entries.iter().find(|entry| &*entry.name == name)
    }

    /// A field's value, unless it is null.
    pub fn get(self, name: &str) -> Option<&'a Yaml> {
        self.entry(name).map(|entry| &entry.value).filter(|value| !value.is_null())
    }

    /// The items of a field that takes one or a list. It has none unless it is there.
    pub fn items(self, name: &str) -> &'a [Yaml] {
        self.get(name).map_or(&[], Yaml::one_or_many)
    }

    /// Whether an unknown field has been reported as a misspelling of this one, which says all there is to say.
    pub fn may_be_misspelled(self, name: &str) -> bool {
        self.unknown().any(|entry| suggest(&entry.name, names(self.known)) == Some(name))
    }

    fn unknown(self) -> impl Iterator<Item = &'a Entry> {
        self.entries.iter().filter(move |entry| names(self.known).all(|name| name != &*entry.name))
    }
}

impl Problems {
    pub fn invalid(&mut self, node: &Yaml, message: impl Into<String>) -> &mut Diagnostic {
        self.error("invalid-value", node.span, message)
    }

    fn expected(&mut self, node: &Yaml, what: &str, shape: &str) -> &mut Diagnostic {
        let found = match &node.value {
            _ if node.is_null() => "empty",
            Value::Scalar { .. } => "text",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        };
        self.invalid(node, format!("{what} must be {shape}, but this is {found}"))
    }

    pub fn map<'a>(&mut self, node: &'a Yaml, what: &str) -> Option<&'a [Entry]> {
        if let Value::Map(entries) = &node.value {
            return Some(entries);
        }
        self.expected(node, what, "a map of `name: value`");
        None
    }

    /// Fields that start with `x-` are left alone, as a home for anchors.
    pub fn fields<'a>(&mut self, node: &'a Yaml, what: &str, known: &'a [Field]) -> Option<Fields<'a>> {
        let fields = Fields { entries: self.map(node, what)?, known };
        for entry in fields.unknown().filter(|entry| !entry.name.starts_with("x-")) {
            self.error("unknown-field", entry.span, format!("{what} has no field `{}`", entry.name))
                .help(suggest_or_list(&entry.name, names(known)));
        }
        Some(fields)
    }

    /// A field that must be there. `owner` is where to point if it isn't.
    pub fn required<'a>(&mut self, fields: Fields<'a>, name: &str, owner: Span, example: &str) -> Option<&'a Yaml> {
        let value = fields.get(name);
        if value.is_none() && !fields.may_be_misspelled(name) {
            self.error("missing-field", owner, format!("`{name}` is missing"))
                .help(format!("add one, such as `{name}: {example}`"));
        }
        value
    }

    pub fn text<'a>(&mut self, node: &'a Yaml, what: &str) -> Option<&'a str> {
        if node.text().is_none() {
            let problem = self.expected(node, what, "text");
            if matches!(node.value, Value::Map(_)) {
                problem.help("put text that starts with `{` or holds `: ` in quotes");
            }
        }
        if let Value::Scalar { text, plain: true } = &node.value
            && text.starts_with(['“', '‘'])
            && text.ends_with(['”', '’'])
        {
            self.invalid(node, format!("{what} is in curly quotes, which would be part of it"))
                .help("use straight quotes");
        }
        node.text()
    }

    /// One item or a list of them, but not an empty list.
    pub fn some<'a>(&mut self, node: &'a Yaml, what: &str) -> &'a [Yaml] {
        if node.one_or_many().is_empty() {
            self.invalid(node, format!("{what} is an empty list"));
        }
        node.one_or_many()
    }

    /// One of a set of words, in any letter case.
    pub fn choice<T: Copy>(&mut self, node: &Yaml, what: &str, choices: &[(&str, T)]) -> Option<T> {
        let word = self.text(node, what)?;
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map(|(_, value)| *value);
        if chosen.is_none() {
            self.invalid(node, format!("{what} can't be `{word}`"))
                .help(suggest_or_list(word, choices.iter().map(|(name, _)| *name)));
        }
        chosen
    }

    /// A field that is one of a set of words, if it is there.
    pub fn chosen<T: Copy>(&mut self, fields: Fields, name: &str, choices: &[(&str, T)]) -> Option<T> {
        self.choice(fields.get(name)?, &format!("`{name}`"), choices)
    }

    /// The entries of a field that is a map. It has none unless it is there.
    pub fn entries<'a>(&mut self, fields: Fields<'a>, name: &str) -> &'a [Entry] {
        fields.get(name).and_then(|node| self.map(node, &format!("`{name}`"))).unwrap_or_default()
    }

    /// A flag that is off unless it is there.
    pub fn is_on(&mut self, fields: Fields, name: &str) -> bool {
        fields.get(name).and_then(|node| self.flag(node, &format!("`{name}`"))).unwrap_or(false)
    }

    pub fn flag(&mut self, node: &Yaml, what: &str) -> Option<bool> {
        let words = [("true", true), ("false", false), ("yes", true), ("no", false), ("on", true), ("off", false)];
        self.choice(node, what, &words)
    }

    pub fn regex(&mut self, node: &Yaml, what: &str, ignore_case: bool) -> Option<Regex> {
        let built = RegexBuilder::new(self.text(node, what)?).case_insensitive(ignore_case).build();
        let report = |error: regex::Error| {
            let cause = error.to_string();
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            self.invalid(node, format!("{what} is not a valid regex: {cause}"));
        };
        built.map_err(report).ok()
    }
}
