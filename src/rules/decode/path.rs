//! Paths into a record: a root, then `.field`, `["odd.field"]`, `[0]` and `[*]`.

use std::fmt;

use super::MAX_DEPTH;
use crate::rules::diagnostic::Mistake;
use crate::rules::wording::suggest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    Data,
    Old,
    New,
    Type,
    Table,
    Value,
    Key,
    /// Its first step is the header's name, in lower case.
    Header,
    Topic,
}

const ROOTS: [(&str, Root); 9] = [
    ("data", Root::Data),
    ("old", Root::Old),
    ("new", Root::New),
    ("type", Root::Type),
    ("table", Root::Table),
    ("value", Root::Value),
    ("key", Root::Key),
    ("header", Root::Header),
    ("topic", Root::Topic),
];

impl Root {
    pub fn name(self) -> &'static str {
        ROOTS[self as usize].0
    }

    /// Whether it reads a row, in an event that has rows.
    pub fn is_row(self) -> bool {
        matches!(self, Self::Data | Self::Old | Self::New)
    }

    /// Whether it can be read from a record whose value is null or broken.
    pub fn outside_value(self) -> bool {
        matches!(self, Self::Key | Self::Header | Self::Topic)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Field(String),
    Index(usize),
    /// Every item of a list.
    Each,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Path {
    pub root: Root,
    pub steps: Vec<Step>,
}

impl Path {
    pub fn parse(text: &str) -> Result<Self, Mistake> {
        let (name, rest) = split_name(text);
        let Some(&(_, root)) = ROOTS.iter().find(|(known, _)| *known == name) else {
            let help = match suggest(name, ROOTS.map(|(name, _)| name)) {
                Some(near) => format!("did you mean `{near}{rest}`?"),
                None if name == "$" || name.is_empty() => format!("did you mean `data{rest}`?"),
                None => format!("write `data.{text}` for a field of the event, or `{{const: {text}}}` for fixed text"),
            };
            return Err(Mistake { message: format!("`{text}` doesn't start with a root, such as `data`"), help });
        };
        let mut steps = parse_steps(text, rest)?;
        match (root, steps.first_mut()) {
            (Root::Header, Some(Step::Field(name))) => name.make_ascii_lowercase(),
            (Root::Header, _) => return Err(malformed(text, "name the header, as in `header.tenant`")),
            (Root::Type | Root::Table | Root::Topic, Some(_)) => {
                let help = format!("`{name}` is text and has no fields; did you mean `data.{text}`?");
                return Err(malformed(text, &help));
            }
            _ => {}
        }
        Ok(Self { root, steps })
    }

    /// The way to the last list that it fans out over.
    pub fn innermost_list(&self) -> Option<(Root, &[Step])> {
        self.steps.iter().rposition(|step| *step == Step::Each).map(|last| (self.root, &self.steps[..last]))
    }
}

/// A path into a cached value. Its root is always `cached`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CachedPath {
    pub steps: Vec<Step>,
}

impl CachedPath {
    const ROOT: &str = "cached";

    pub fn parse(text: &str) -> Result<Self, Mistake> {
        let (name, rest) = split_name(text);
        if name == Self::ROOT {
            return Ok(Self { steps: parse_steps(text, rest)? });
        }
        let has_root = matches!(name, "data" | "value" | "$" | "") || suggest(name, [Self::ROOT]).is_some();
        let meant = if has_root { format!("cached{rest}") } else { format!("cached.{text}") };
        let message = format!("`{text}` doesn't start with `cached`, the root of a cached value");
        Err(Mistake { message, help: format!("did you mean `{meant}`?") })
    }
}

fn malformed(text: &str, help: &str) -> Mistake {
    Mistake::new(format!("`{text}` is not a path"), help)
}

/// `rest` is what follows the root in `text`.
fn parse_steps(text: &str, mut rest: &str) -> Result<Vec<Step>, Mistake> {
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let next = next_step(rest).filter(|_| steps.len() < MAX_DEPTH);
        let (step, after) =
            next.ok_or_else(|| malformed(text, r#"after the root come `.field`, `["odd.field"]`, `[0]` or `[*]`"#))?;
        steps.push(step);
        rest = after;
    }
    Ok(steps)
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(['.', '[']).unwrap_or(text.len()))
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || ".[]*|\"'{},".contains(c))
}

fn next_step(text: &str) -> Option<(Step, &str)> {
    if let Some(rest) = text.strip_prefix('.') {
        let (name, rest) = split_name(rest);
        return is_plain(name).then(|| (Step::Field(name.to_owned()), rest));
    }
    let inside = text.strip_prefix('[')?;
    if inside.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(inside).into_iter::<String>();
        let name = strings.next()?.ok()?;
        return Some((Step::Field(name), inside[strings.byte_offset()..].strip_prefix(']')?));
    }
    if let Some(quoted) = inside.strip_prefix('\'') {
        return quoted.split_once("']").map(|(name, rest)| (Step::Field(name.to_owned()), rest));
    }
    match inside.split_once(']')? {
        ("*", rest) => Some((Step::Each, rest)),
        (index, rest) => Some((Step::Index(index.parse().ok()?), rest)),
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_path(f, self.root.name(), &self.steps)
    }
}

impl fmt::Display for CachedPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_path(f, Self::ROOT, &self.steps)
    }
}

fn write_path(f: &mut fmt::Formatter<'_>, root: &str, steps: &[Step]) -> fmt::Result {
    f.write_str(root)?;
    steps.iter().try_for_each(|step| match step {
        Step::Field(name) if is_plain(name) => write!(f, ".{name}"),
        Step::Field(name) => write!(f, "[{}]", serde_json::Value::from(name.as_str())),
        Step::Index(index) => write!(f, "[{index}]"),
        Step::Each => f.write_str("[*]"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_as_it_was_written() {
        for text in ["key", "data.items[*].sku", r#"key["pk.id"]"#, "new._id.$oid", "data[0][12]", "header.ce-id"] {
            assert_eq!(Path::parse(text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn refuses_what_is_not_a_path() {
        for text in ["", "order_id", "data.", "data..a", "data[", "data[-1]", "data.a|lower", "header", "topic.x"] {
            assert!(Path::parse(text).is_err(), "{text}");
        }
    }
}
