//! The `namespaces` section, and the environment's say in TTLs.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::{Sources, fields, places, templates, versions};
use crate::rules::diagnostic::Problems;
use crate::rules::keyspace::{Class, DurationError, Level, Namespace, Spans, lint, parse_duration, suggest};
use crate::rules::mapping::rule::{Binding, Target};
use crate::rules::yaml::{Entry, Yaml};

const MAX_AGAIN_AFTER: Duration = Duration::from_secs(60);
const MAX_AT_MOST_EVERY: Duration = Duration::from_secs(60);
const MAX_LATER_DELETES: usize = 8;
const FOREVER: [&str; 7] = ["forever", "never", "none", "infinite", "inf", "off", "-1"];

/// A target's `const` and `default` values, as [`crate::rules::keyspace::Keyspace::with_given`] takes them.
pub fn given_texts(target: &Target) -> impl Iterator<Item = (usize, usize, usize, &str)> {
    target.bindings.iter().flatten().enumerate().flat_map(move |(part, binding)| {
        let (one, more) = match binding {
            Binding::Const(text) => (Some(text), &[][..]),
            Binding::Lookup(lookup) => (lookup.default.as_ref(), &lookup.constants[..]),
            Binding::Every => (None, &[][..]),
        };
        one.into_iter().chain(more).map(move |text| (target.namespace, target.layout, part, text.as_str()))
    })
}

/// None if it is too broken to use.
pub fn compile(entry: &Entry, sources: &Sources, problems: &mut Problems) -> Option<Namespace> {
    let fields = problems.fields(&entry.value, "a namespace", fields::NAMESPACE)?;
    if entry.name.is_empty() || entry.name.contains(char::is_control) {
        problems.error("invalid-value", entry.span, "a namespace's name can't be empty or hold control characters");
    }
    let named = templates::compile(entry, fields, sources, problems);
    let (is_usable, mut namespace) = (named.is_some(), named.unwrap_or_default());
    let (ttl, class) = (fields.get("ttl"), fields.get("class"));
    namespace.spans = Spans { name: entry.span, ttl: ttl.map(|ttl| ttl.span), class: class.map(|class| class.span) };
    // A TTL that has been reported gets a stand-in, so that no lint speaks of it again.
    let stand_in = Duration::from_secs(1);
    namespace.file_ttl = match ttl {
        Some(node) => duration(node, "`ttl`", parse_ttl, problems).unwrap_or(stand_in),
        None if fields.may_be_misspelled("ttl") => stand_in,
        None => Duration::ZERO,
    };
    namespace.ttl = namespace.file_ttl;
    namespace.class = problems.chosen(fields, "class", &Class::NAMES);
    namespace.again_after = match fields.get("again_after") {
        Some(node) => again_after(node, problems),
        None => vec![Duration::from_secs(if namespace.class == Some(Class::Aggregation) { 10 } else { 1 })],
    };
    namespace.version = fields.get("version").and_then(|node| versions::of_namespace(node, problems));
    namespace.at_most_every =
        fields.get("at_most_every").and_then(|node| at_most_every(node, namespace.class, problems));
    places::compile(&mut namespace, fields, &sources.caches(), problems);
    namespace.sliding = problems.is_on(fields, "sliding");
    let description = fields.get("description").and_then(|node| problems.text(node, "`description`"));
    namespace.description = description.map(|text| text.trim().to_owned());
    let allowable = lint::allowable();
    for node in fields.items("allow") {
        match problems.choice(node, "a name in `allow`", &allowable) {
            Some(name) if name == lint::TTL_MISSING.name => {
                _ = problems.invalid(node, "`ttl-missing` can't be allowed").help("every key needs a TTL")
            }
            allowed => namespace.allow.extend(allowed),
        }
    }
    is_usable.then_some(namespace)
}

/// Ways of saying "for ever" read as zero, which the `ttl-missing` lint explains.
fn parse_ttl(text: &str) -> Result<Duration, DurationError> {
    let is_forever = FOREVER.iter().any(|word| word.eq_ignore_ascii_case(text.trim()));
    if is_forever { Ok(Duration::ZERO) } else { parse_duration(text) }
}

fn duration(
    node: &Yaml,
    what: &str,
    parse: fn(&str) -> Result<Duration, DurationError>,
    problems: &mut Problems,
) -> Option<Duration> {
    parse(problems.text(node, what)?).map_err(|error| _ = problems.invalid(node, error.to_string())).ok()
}

fn again_after(node: &Yaml, problems: &mut Problems) -> Vec<Duration> {
    if node.text().is_some_and(|text| text.eq_ignore_ascii_case("off") || text.eq_ignore_ascii_case("false")) {
        return Vec::new();
    }
    let mut delays = BTreeSet::new();
    for item in problems.some(node, "`again_after`") {
        let Some(delay) = duration(item, "`again_after`", parse_duration, problems) else { continue };
        if delay.is_zero() || delay > MAX_AGAIN_AFTER {
            problems
                .invalid(item, "`again_after` must be above zero and at most 60s")
                .help("for no second delete, write `off`");
        }
        delays.insert(delay);
    }
    if delays.len() > MAX_LATER_DELETES {
        problems.invalid(node, format!("`again_after` can list {MAX_LATER_DELETES} delays at most"));
    }
    delays.into_iter().collect()
}

fn at_most_every(node: &Yaml, class: Option<Class>, problems: &mut Problems) -> Option<Duration> {
    let interval = duration(node, "`at_most_every`", parse_duration, problems)?;
    if class == Some(Class::Money) {
        problems
            .invalid(node, "money can't have `at_most_every`")
            .note("a second payment would go unseen for that long")
            .help("remove it");
    } else if interval.is_zero() || interval > MAX_AT_MOST_EVERY {
        problems.invalid(node, "`at_most_every` must be above zero and at most 60s");
    }
    Some(interval)
}

/// Unless it `knows_all` the namespaces, a variable that names none of them may be no mistake.
pub fn override_ttls(namespaces: &mut [Namespace], sources: &Sources, knows_all: bool, problems: &mut Problems) {
    let variables: Vec<String> = namespaces.iter().map(Namespace::ttl_variable).collect();
    let mut firsts = HashMap::new();
    for (variable, namespace) in variables.iter().zip(namespaces.iter()) {
        if let Some(first) = firsts.insert(variable, namespace) {
            let message = format!("`{}` and `{}` would share the variable {variable}", first.name, namespace.name);
            problems
                .error("duplicate", namespace.spans.name, message)
                .related(first.spans.name, "the other")
                .help("rename one");
        }
    }
    // An empty variable is how templates and Compose files leave one unset.
    for (name, value) in sources.ttl_overrides.iter().filter(|(_, value)| !value.trim().is_empty()) {
        let Some(index) = variables.iter().position(|variable| variable.eq_ignore_ascii_case(name)) else {
            if knows_all {
                let message = format!("{name} names no namespace");
                let near = suggest(name, variables.iter().map(String::as_str));
                let warning = problems.add(Level::Warning, "unused-ttl-variable", None, message);
                warning.help = near.map(|near| format!("did you mean {near}?"));
            }
            continue;
        };
        match parse_ttl(value) {
            Ok(ttl) => (namespaces[index].ttl, namespaces[index].ttl_overridden) = (ttl, true),
            Err(error) => _ = problems.add(Level::Error, "invalid-value", None, format!("{name}: {error}")),
        }
    }
}
