//! YAML as a tree that keeps each scalar's spelling and each node's place in its file.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, ScanError};

use super::decode::json;
use super::diagnostic::{Problems, Span};

/// How many bytes a file may grow by when its aliases are written out.
const MAX_ALIAS_BYTES: usize = 16 << 20;
/// Deep enough for a test's value to pass the limit on a record's nesting.
const MAX_DEPTH: usize = 200;
/// Tools that rewrite YAML spell these out.
const HARMLESS_TAGS: [&str; 2] = ["merge", "timestamp"];

#[derive(Clone, Debug)]
pub struct Yaml {
    pub span: Span,
    pub value: Value,
    /// Its size in bytes, roughly, with aliases written out.
    weight: usize,
    height: usize,
}

#[derive(Clone, Debug)]
pub enum Value {
    /// `plain` if it is neither quoted nor tagged as a string, and so may be a null, a boolean or a number.
    Scalar {
        text: Rc<str>,
        plain: bool,
    },
    List(Rc<[Yaml]>),
    Map(Rc<[Entry]>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: Rc<str>,
    /// The name's.
    pub span: Span,
    pub value: Yaml,
}

impl Yaml {
    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar { text, plain: true } if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    /// A scalar other than null, as it is spelled.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, .. } if !self.is_null() => Some(text),
            _ => None,
        }
    }

    /// A list's items, or else the node itself.
    pub fn one_or_many(&self) -> &[Self] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// A plain scalar is a JSON number or boolean only if it is spelled as one; `007` and `NO` are strings.
    pub fn to_json(&self) -> String {
        let quote = |text: &str| serde_json::Value::from(text).to_string();
        match &self.value {
            _ if self.is_null() => "null".to_owned(),
            Value::Scalar { text, plain: true } if matches!(&**text, "true" | "false") || json::is_number(text) => {
                text.to_string()
            }
            Value::Scalar { text, .. } => quote(text),
            Value::List(items) => format!("[{}]", items.iter().map(Self::to_json).collect::<Vec<_>>().join(",")),
            Value::Map(entries) => {
                let fields = entries.iter().map(|entry| format!("{}:{}", quote(&entry.name), entry.value.to_json()));
                format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
            }
        }
    }
}

/// A list or map whose end hasn't come yet.
struct Open {
    is_map: bool,
    anchor: usize,
    span: Span,
    children: Vec<Yaml>,
}

/// The file's documents. A syntax error is the last problem, and leaves none.
pub fn parse(file: usize, text: &str, problems: &mut Problems) -> Option<Vec<Yaml>> {
    let (mut documents, mut open, mut anchors) = (Vec::new(), Vec::<Open>::new(), HashMap::new());
    let mut alias_bytes = 0;
    for event in Parser::new_from_str(text) {
        let (event, place) = event.map_err(|error| syntax_error(file, text, &error, problems)).ok()?;
        let span = span_of(file, text, place);
        if let Event::Scalar { tag, .. } | Event::SequenceStart { tag, .. } | Event::MappingStart { tag, .. } = &event
            && tag.as_ref().is_some_and(|tag| !tag.is_yaml_core_schema() && !HARMLESS_TAGS.contains(&tag.suffix()))
        {
            let message = "YAML takes a word that starts with `!` as a tag, which means nothing here";
            problems.error("yaml", span, message).help("put the text in quotes; to negate a test, write `{ not: … }`");
            return None;
        }
        let (node, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. })
                    && tag.is_none_or(|tag| !tag.is_yaml_core_schema_tag("str"));
                let (weight, value) = (value.len() + 8, Value::Scalar { text: Rc::from(&*value), plain });
                (Yaml { span, value, weight, height: 0 }, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                let is_map = matches!(event, Event::MappingStart { .. });
                open.push(Open { is_map, anchor: anchor_id, span, children: Vec::new() });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let closed = open.pop()?;
                let anchor = closed.anchor;
                (close(closed, span, problems), anchor)
            }
            Event::Alias { anchor_id, .. } => match anchors.get(&anchor_id) {
                Some(Yaml { weight, .. }) if alias_bytes + weight > MAX_ALIAS_BYTES => {
                    return refuse(problems, span, "aliases expand this file by more than 16 MiB");
                }
                Some(node) => {
                    alias_bytes += node.weight;
                    (node.clone(), 0)
                }
                None => return refuse(problems, span, "this alias is inside the node that it names"),
            },
            _ => continue,
        };
        if node.height + open.len() > MAX_DEPTH {
            return refuse(problems, span, "this is nested more than 200 levels deep");
        }
        if anchor != 0 {
            anchors.insert(anchor, node.clone());
        }
        open.last_mut().map_or(&mut documents, |parent| &mut parent.children).push(node);
    }
    Some(documents)
}

fn refuse<T>(problems: &mut Problems, span: Span, message: &str) -> Option<T> {
    problems.error("yaml", span, message);
    None
}

fn span_of(file: usize, text: &str, place: granit_parser::Span) -> Span {
    let range = place.byte_range().unwrap_or_default();
    Span { file, start: range.start.min(text.len()), end: range.end.min(text.len()) }
}

fn syntax_error(file: usize, text: &str, cause: &ScanError, problems: &mut Problems) {
    let start = text.floor_char_boundary(cause.marker().byte_offset().unwrap_or(0));
    let message = format!("this is not valid YAML: {}", cause.info());
    let problem = problems.error("yaml", Span { file, start, end: start + 1 }, message);
    let line = text[text[..start].rfind('\n').map_or(0, |newline| newline + 1)..].lines().next().unwrap_or_default();
    // The parser may notice only on the next line that a line had no plain space after its colon.
    let mut recent = text[..start].lines().rev().take(2).chain([line]);
    if recent.any(|line| line.contains(|letter: char| letter.is_whitespace() && !letter.is_ascii())) {
        problem.help("this line or the one above has a non-breaking space; replace it with a plain one");
    } else if line.starts_with("```") {
        problem.help("remove the Markdown fence");
    } else if line.trim_start_matches(' ').starts_with('\t') {
        problem.help("indent with spaces, not tabs");
    } else if line.contains("[*]") {
        problem.help(r#"inside `{ }` or `[ ]`, quote a path that has brackets: "data.items[*].sku""#);
    } else if line.contains(": *") {
        problem.help(r#"a bare `*` starts an alias; for every value, write "*""#);
    } else if line.contains(['{', '}']) {
        problem.help("close every brace, and put a key template in quotes");
    }
}

fn close(Open { is_map, span, children, .. }: Open, end: Span, problems: &mut Problems) -> Yaml {
    let weight = children.iter().map(|child| child.weight).sum::<usize>() + 8;
    let height = children.iter().map(|child| child.height).max().unwrap_or(0) + 1;
    let value = if is_map { Value::Map(entries(children, problems).into()) } else { Value::List(children.into()) };
    Yaml { span: Span { end: end.end, ..span }, value, weight, height }
}

/// Pairs names with values, and applies `<<` merges, which the map's own entries beat.
fn entries(children: Vec<Yaml>, problems: &mut Problems) -> Vec<Entry> {
    let (mut entries, mut merged, mut seen) = (Vec::<Entry>::new(), Vec::new(), HashSet::new());
    let mut children = children.into_iter();
    while let (Some(name), Some(mut value)) = (children.next(), children.next()) {
        if value.span.start >= value.span.end {
            value.span = name.span;
        }
        match name.value {
            Value::Scalar { text, plain: true } if &*text == "<<" => {
                for source in value.one_or_many() {
                    match &source.value {
                        Value::Map(more) => merged.extend(more.iter().cloned()),
                        _ => _ = problems.error("yaml", source.span, "only a map can be merged with `<<`"),
                    }
                }
            }
            Value::Scalar { text, .. } if seen.insert(Rc::clone(&text)) => {
                entries.push(Entry { name: text, span: name.span, value });
            }
            Value::Scalar { text, .. } => {
                let first = entries.iter().find(|entry| entry.name == text).map_or(name.span, |entry| entry.span);
                problems
                    .error("duplicate", name.span, format!("`{text}` is defined twice"))
                    .related(first, "first defined here");
            }
            _ => _ = problems.error("yaml", name.span, "a name must be plain text; put it in quotes"),
        }
    }
    entries.extend(merged.into_iter().filter(|entry: &Entry| seen.insert(Rc::clone(&entry.name))));
    entries
}
