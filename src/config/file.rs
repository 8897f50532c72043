//! Settings from the YAML file.
//!
//! figment's own YAML provider would turn the password `007` into the number 7 and lose line numbers. No message here
//! shows the file's text: the line beside a mistake may hold a password.

use std::path::Path;

use super::entry::Entry;
use super::json_schema::SchemaNode;
use super::{Error, nearest_setting};
use crate::rules::diagnostic::{Problems, SourceFile, Span};
use crate::rules::yaml::{self, Value, Yaml};
use crate::secret::read_text;

const QUOTES: &str = "put a value in quotes if it has characters such as * ! { [ or :";

pub(super) fn read(file: &Path) -> Result<Vec<Entry>, Error> {
    let text = read_text(file).map_err(|cause| Error::File { file: file.to_owned(), problem: cause.to_string() })?;
    let mut problems = Problems::default();
    let mut documents = yaml::parse(0, &text, &mut problems).unwrap_or_default();
    documents.retain(|document| !document.is_null());
    let mut walk = Walk { file: SourceFile { name: file.display().to_string(), text }, entries: Vec::new() };
    match (&problems.found[..], &documents[..]) {
        ([problem, ..], _) => {
            let advice = if problem.code == "yaml" { format!("; {QUOTES}") } else { String::new() };
            Err(walk.unreadable(problem.span.unwrap_or_default(), &problem.message, &advice))
        }
        (_, [_, second, ..]) => Err(walk.unreadable(second.span, "a second YAML document starts", "")),
        (_, [document]) => walk.section(&[], SchemaNode::root(), document).map(|()| walk.entries),
        (_, []) => Ok(Vec::new()),
    }
}

struct Walk {
    file: SourceFile,
    entries: Vec<Entry>,
}

impl Walk {
    fn line(&self, span: Span) -> usize {
        span.position(std::slice::from_ref(&self.file)).0
    }

    fn unreadable(&self, span: Span, problem: &str, advice: &str) -> Error {
        let problem = format!("{problem}, at line {}{advice}", self.line(span));
        Error::File { file: self.file.name.clone().into(), problem }
    }

    fn section(&mut self, path: &[String], schema: SchemaNode, node: &Yaml) -> Result<(), Error> {
        let given = match &node.value {
            Value::Map(given) => given,
            _ if node.is_null() => return Ok(()),
            _ => {
                return Err(self.unreadable(
                    node.span,
                    "expected `name: value`, with a plain space after the colon",
                    "",
                ));
            }
        };
        for yaml::Entry { name, span, value } in given.iter() {
            let (path, origin) =
                ([path, &[name.to_string()]].concat(), format!("{} line {}", self.file.name, self.line(*span)));
            let Some(schema) = schema.child(name) else { return Err(unknown(&path, origin)) };
            let mut entry = Entry::new(path.clone(), String::new(), origin);
            if schema.takes("object") {
                self.entries.extend(entry.only_names_a_cache().then_some(entry));
                self.section(&path, schema, value)?;
            } else if !value.is_null() {
                let items = if schema.takes("array") { value.one_or_many() } else { std::slice::from_ref(value) };
                let texts: Option<Vec<&str>> = items.iter().map(Yaml::text).collect();
                entry.text = texts.ok_or_else(|| entry.error(misfit(&entry.plain_name(), schema, value)))?.join(",");
                self.entries.push(entry);
            }
        }
        Ok(())
    }
}

/// For a list or a map where text belongs.
fn misfit(setting: &str, schema: SchemaNode, node: &Yaml) -> &'static str {
    match setting {
        _ if matches!(node.value, Value::Map(_)) => {
            "expected one value, not `name: value`; if the braces or colon are part of it, put it in quotes"
        }
        "redis.url" => "expected one URL, not a list; for a cluster's nodes, write redis://node-1:6379,node-2:6379",
        "schema_registry.url" => "expected one URL, not a list; name one registry, or their load balancer",
        "mappings" => "expected one file or folder, not a list; put the files in one folder",
        _ if setting.starts_with("kafka.properties.") => {
            "expected one value, not a list; librdkafka takes several joined by commas"
        }
        _ if schema.takes("array") => "expected a list of plain values",
        _ => "expected one value, not a list; if the brackets are part of it, put it in quotes",
    }
}

fn unknown(path: &[String], origin: String) -> Error {
    let mut name = path.join(".");
    let hint = match nearest_setting(&name) {
        _ if ["namespaces", "rules", "tests"].contains(&name.as_str()) => "; it belongs in a mapping file".into(),
        _ if name.contains(|c: char| c.is_whitespace() && c != ' ') => "; the line has a no-break space".into(),
        Some(near) if near == name => "; write each part of the name on a level of its own".into(),
        Some(near) => format!("; did you mean {near}?"),
        None => String::new(),
    };
    // With a colon or a space missing, a value can end up inside the name.
    if let Some(odd) = name.find(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)) {
        name.replace_range(odd.., "...");
    }
    Error::Setting { name, origin, problem: format!("there is no such setting{hint}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(yaml: &str) -> Result<Vec<String>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), yaml).unwrap();
        let entries = read(file.path()).map_err(|error| error.to_string())?;
        Ok(entries.iter().map(|entry| format!("{}={}", entry.name(), entry.text)).collect())
    }

    #[test]
    fn values_keep_their_spelling() {
        for spelling in ["007", "1.10", "NO", "true", "1e3", "0x1F", "p@ss:/#"] {
            let yaml = format!("redis:\n  password: {spelling}\nkafka:\n  properties:\n    a.b: {spelling}\n");
            let expected = [format!("redis.password={spelling}"), format!("kafka.properties.a.b={spelling}")];
            assert_eq!(values(&yaml).unwrap(), expected);
        }
    }

    #[test]
    fn nothing_is_set_by_null_or_an_empty_file() {
        for yaml in ["", "# a comment\n", "---\n", "kafka:\n", "kafka: { group: null, properties: {} }"] {
            assert_eq!(values(yaml), Ok(vec![]), "{yaml:?}");
        }
    }

    #[test]
    fn a_list_is_called_a_list() {
        for (yaml, advice) in [
            ("redis:\n  url:\n    - redis://a:6379\n    - redis://b:6379", "redis://node-1:6379,node-2:6379"),
            ("redis: { url: [redis://a, redis://b] }", "redis://node-1:6379,node-2:6379"),
            ("schema_registry:\n  url: [http://a, http://b]", "load balancer"),
            ("mappings: [a.yaml, b.yaml]", "one folder"),
            ("kafka: { properties: { debug: [broker, fetch] } }", "joined by commas"),
            ("kafka: { brokers: [{ host: a }] }", "a list of plain values"),
        ] {
            let error = values(yaml).expect_err(yaml);
            assert!(error.contains(advice) && !error.contains("quotes"), "{error}");
        }
        assert!(values("http:\n  listen: [::1]:9464").unwrap_err().contains("quotes"));
    }

    #[test]
    fn no_mistake_shows_a_password() {
        for yaml in [
            "redis: redis://:hunter2@cache",
            "redis:\n  password: *hunter2",
            "redis:\n  password: !hunter2",
            "redis:\n  password: !hunter2 x",
            "redis:\n  password: !!hunter2 x",
            "redis:\n  password: !hunter2!x y",
            "redis:\n  password: [hunter2]",
            "redis:\n  password: {hunter2}",
            "redis:\n  password: \"hunter2",
            "redis:\n  password: @hunter2",
            "redis:\n  password:hunter2",
            "redis: {password:hunter2}",
            "redis:\n  pasword: hunter2",
            "redis:\n  password: hunter2\n  password: hunter2",
            "redis:\n  password: hunter2\n url: x",
            "redis:\n  password: hunter2\n---\nredis: {}",
            "caches:\n  us: redis://:hunter2@cache",
            "caches:\n  us: {password:hunter2}",
            "hunter2",
        ] {
            let error = values(yaml).expect_err(yaml);
            println!("{error}");
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
