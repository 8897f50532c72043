//! How a namespace's entries are named: its keys, its field, what they hold, and the types of their parts.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::Sources;
use super::fields::PART_TYPES;
use super::syntax::Fields;
use crate::rules::decode::CachedPath;
use crate::rules::diagnostic::{Mistake, Problems};
use crate::rules::keyspace::{Held, MAX_PARTS, Namespace, PartType, Span, Template, suggest_or_list};
use crate::rules::yaml::{Entry, Value, Yaml};

struct Parser<'a, 'p> {
    types: HashMap<&'a str, PartType>,
    optional: Vec<(&'a str, Span)>,
    sources: &'a Sources<'a>,
    problems: &'p mut Problems,
}

/// A namespace with just its templates. None if rules can't be checked against it.
pub fn compile(entry: &Entry, fields: Fields, sources: &Sources, problems: &mut Problems) -> Option<Namespace> {
    let declared = problems.entries(fields, "parts");
    let types = declared.iter().map(|part| (&*part.name, part_type(&part.value, problems))).collect();
    let optional = fields.items("optional").iter();
    let optional =
        optional.filter_map(|node| Some((problems.text(node, "a part in `optional`")?, node.span))).collect();
    let keys = problems.required(fields, "key", entry.span, &format!("\"{}:{{id}}\"", entry.name))?;
    let keys = problems.some(keys, "`key`");
    let holds = problems.entries(fields, "holds");

    let mut parser = Parser { types, optional, sources, problems };
    let templates: Vec<_> = keys.iter().map(|key| parser.template(key, "key", sources.key_prefix)).collect();
    let field = fields.get("field").map(|field| parser.template(field, "field", ""));
    let holds: Vec<_> = holds.iter().map(|held| parser.held(held)).collect();
    let mut namespace = Namespace::new(&entry.name, templates.into_iter().collect::<Option<_>>()?);
    namespace.field = field.map_or(Some(None), |parsed| parsed.map(Some))?;
    namespace.holds = holds.into_iter().collect::<Option<_>>()?;

    let names = namespace.bindable();
    let mentioned = declared.iter().map(|part| (&*part.name, part.span)).chain(parser.optional);
    for (part, span) in mentioned.filter(|(part, _)| !names.contains(part)) {
        problems
            .error("unknown-part", span, format!("the key of `{}` has no part `{part}`", entry.name))
            .help(suggest_or_list(part, names.iter().copied()));
    }
    let is_usable = has_sound_inputs(&namespace, entry.span, problems) && !keys.is_empty();
    is_usable.then_some(namespace)
}

/// Whether rules can tell its parts and held names apart, and bind them all.
fn has_sound_inputs(namespace: &Namespace, span: Span, problems: &mut Problems) -> bool {
    let Namespace { name, templates, field, holds, .. } = namespace;
    let beside_key = field.as_ref().map_or(0, |field| field.placeholders.len()) + holds.len();
    if templates.iter().any(|key| key.placeholders.len() + beside_key > MAX_PARTS) {
        problems.error("invalid-value", span, format!("`{name}` can have {MAX_PARTS} parts and held names at most"));
        return false;
    }
    let names = namespace.bindable();
    let mut placed = holds.iter().zip(names.len() - holds.len()..);
    let Some((held, _)) = placed.find(|(held, place)| names[..*place].contains(&held.name.as_str())) else {
        return true;
    };
    let message = format!("`{name}` already has a part or a held value named `{}`", held.name);
    problems.error("duplicate", held.template.span, message).help("give this one another name");
    false
}

impl Parser<'_, '_> {
    fn parse(&self, text: &str, span: Span, prefix: &str) -> Result<Template, (Range<usize>, Mistake)> {
        let mut template =
            Template::parse(text, span, prefix, |name| self.types.get(name).cloned().unwrap_or_default())?;
        for (name, _) in &self.optional {
            template.part(name).into_iter().for_each(|part| template.make_optional(part));
        }
        Ok(template)
    }

    fn template(&mut self, node: &Yaml, what: &str, prefix: &str) -> Option<Template> {
        let text = self.problems.text(node, &format!("`{what}`"))?;
        if text.is_empty() || text.contains(['\n', '\r']) {
            self.problems
                .invalid(node, format!("a {what} can't be empty or hold a line break"))
                .help("write it on one line, in quotes");
            return None;
        }
        let (range, mistake) = match self.parse(text, node.span, prefix) {
            Ok(template) => return Some(template),
            Err(mistake) => mistake,
        };
        // Unless YAML escapes stand in the way, the mistake itself is marked rather than the whole key.
        let Span { file, start, end } = node.span;
        let offset = self.sources.files[file].text.get(start..end).and_then(|written| written.find(text));
        let marked = offset.map(|at| Span { file, start: start + at + range.start, end: start + at + range.end });
        self.problems.accept("invalid-key", marked.unwrap_or(node.span), Err(mistake))
    }

    /// `name|filters: paths`.
    fn held(&mut self, entry: &Entry) -> Option<Arc<Held>> {
        let nodes = self.problems.some(&entry.value, "this list of paths");
        let paths = nodes.iter().filter_map(|node| cached_path(node, self.problems)).collect();
        let parsed = if entry.name.contains(['{', '}']) {
            Err(Mistake::new("a held value's name has no braces", "write it like `email|lower: cached.email`"))
        } else {
            self.parse(&format!("{{{}}}", entry.name), entry.span, "").map_err(|(_, mistake)| mistake)
        };
        let template = self.problems.accept("invalid-value", entry.span, parsed)?;
        Some(Arc::new(Held { name: template.parts[0].name.clone(), paths, template }))
    }
}

pub fn cached_path(node: &Yaml, problems: &mut Problems) -> Option<CachedPath> {
    let parsed = CachedPath::parse(problems.text(node, "a path")?);
    problems.accept("invalid-path", node.span, parsed)
}

fn part_type(node: &Yaml, problems: &mut Problems) -> PartType {
    if let Value::List(_) = node.value {
        let mut values: Vec<String> = Vec::new();
        for item in problems.some(node, "a part's values") {
            // A service may well print `null` into a key.
            let spelled = match &item.value {
                Value::Scalar { text, .. } => Some(&**text),
                _ => problems.text(item, "a part's value"),
            };
            values.extend(spelled.filter(|value| values.iter().all(|known| known != value)).map(str::to_owned));
        }
        return PartType::Listed(values);
    }
    problems.choice(node, "a part's type", &PART_TYPES).cloned().unwrap_or_default()
}
