//! The `rules` section.

use super::{Compiler, fields};
use crate::rules::decode::{Path, Root};
use crate::rules::keyspace::Span;
use crate::rules::mapping::Rule;
use crate::rules::mapping::rule::{CarriedKeys, Subscription};
use crate::rules::yaml::{Entry, Value, Yaml};

const MAX_TOPIC_LENGTH: usize = 249;

impl Compiler<'_> {
    /// A rule with a mistake comes out incomplete, and is never run.
    pub fn rule(&mut self, entry: &Entry) -> Rule {
        let mut rule = Rule { name: entry.name.to_string(), ..Rule::default() };
        let Some(fields) = self.problems.fields(&entry.value, "a rule", fields::RULE) else { return rule };
        if let Some(topics) = self.problems.required(fields, "topic", entry.span, "order.confirmed") {
            rule.topics = self.problems.some(topics, "`topic`").iter().filter_map(|node| self.topic(node)).collect();
        }
        rule.is_shadow = self.problems.is_on(fields, "shadow");
        rule.encoding = self.encoding(fields);
        rule.when.tests = self.problems.entries(fields, "when").iter().filter_map(|test| self.test(test)).collect();
        rule.when.changed = fields.get("changed").map(|columns| self.changed(columns)).unwrap_or_default();
        rule.keys = fields.get("keys").map(|paths| self.carried_keys(paths));
        let evict = match rule.keys.is_some() || fields.may_be_misspelled("keys") {
            true => fields.get("evict"),
            false => {
                self.problems.required(fields, "evict", entry.span, "[order-summaries: {order_id: data.order_id}]")
            }
        };
        for item in evict.map(|evict| self.problems.some(evict, "`evict`")).unwrap_or_default() {
            let targets = self.problems.map(item, "an entry of `evict`");
            if targets.is_some_and(<[Entry]>::is_empty) {
                self.problems.invalid(item, "this entry of `evict` names no namespace");
            }
            let (versions, named): (Vec<_>, Vec<_>) =
                targets.into_iter().flatten().partition(|each| self.is_version(each));
            let mut targets: Vec<_> = named.iter().flat_map(|target| self.targets(&rule, target)).collect();
            if let [version] = versions[..] {
                self.add_version(version, &mut targets, named.is_empty());
            }
            rule.targets.extend(targets);
        }
        rule
    }

    fn topic(&mut self, node: &Yaml) -> Option<Subscription> {
        let name = self.problems.text(node, "a topic")?;
        if name.starts_with('^') {
            return self.problems.regex(node, "this topic", false).map(Subscription::Matching);
        }
        let is_legal = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
        if name.is_empty() || name.len() > MAX_TOPIC_LENGTH || !name.chars().all(is_legal) {
            self.problems
                .invalid(node, format!("`{name}` can't be a Kafka topic's name"))
                .help(r"a name has letters, digits, `.`, `_` and `-`; a regex starts with `^`, as in '^order\..*'; several go in a list");
        }
        Some(Subscription::Name(name.to_owned()))
    }

    fn changed(&mut self, node: &Yaml) -> Vec<String> {
        if self.envelope.is_some_and(|envelope| !envelope.has_rows()) {
            self.problems
                .invalid(node, "`changed` needs an old row and a new one")
                .help("set `envelope` to `debezium`, `maxwell` or `canal`");
        }
        let mut columns = Vec::new();
        for node in self.problems.some(node, "`changed`") {
            let Some(name) = self.problems.text(node, "a column") else { continue };
            if let Some(("data" | "old" | "new", column)) = name.split_once('.') {
                self.problems
                    .invalid(node, "`changed` takes column names, not paths")
                    .help(format!("did you mean `{column}`?"));
            }
            columns.push(name.to_owned());
        }
        columns
    }

    fn carried_keys(&mut self, node: &Yaml) -> CarriedKeys {
        let mut paths = Vec::new();
        for item in self.problems.some(node, "`keys`") {
            if let Value::Map(_) = item.value {
                self.problems
                    .invalid(item, "`keys` takes only paths")
                    .help("for a fixed key, or a binding's options, use `evict`");
            } else {
                paths.extend(self.problems.text(item, "a path").and_then(|text| self.path(text, item.span)));
            }
        }
        CarriedKeys { paths, within: None, everywhere: None }
    }

    pub fn path(&mut self, text: &str, span: Span) -> Option<Path> {
        let path = self.problems.accept("invalid-path", span, Path::parse(text))?;
        if self.envelope.is_some_and(|envelope| !envelope.provides(path.root)) {
            let envelopes =
                if path.root == Root::Type { "`cloudevents` or a CDC one" } else { "`debezium`, `maxwell` or `canal`" };
            self.problems
                .error("invalid-path", span, format!("this rule's envelope has no `{}`", path.root.name()))
                .help(format!("did you mean `data.{text}`? If not, set `envelope` to {envelopes}"));
        }
        Some(path)
    }
}
