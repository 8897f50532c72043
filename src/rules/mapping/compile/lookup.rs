//! One part's binding: its paths or fixed text, and their options.

use regex::Regex;

use super::syntax::Fields;
use super::{Compiler, fields};
use crate::rules::decimal;
use crate::rules::keyspace::{Filter, Level, Part, PartType, Template, Token};
use crate::rules::mapping::rule::{Binding, Lookup, Missing, Reads};
use crate::rules::yaml::{Entry, Value, Yaml};

const MAX_TEXT_PATHS: usize = 16;

/// Tells a binding how its part reads values.
pub fn fit(mut binding: Binding, template: &Template, part: &Part) -> Binding {
    if let Binding::Lookup(lookup) = &mut binding {
        let all_have = |is_it: fn(&Filter) -> bool| template.filters_of(part).all(|filters| filters.iter().any(is_it));
        // These options are written for the value as the record spells it.
        let is_edited =
            lookup.literals.is_some() || lookup.extract.is_some() || lookup.replace.is_some() || lookup.verbatim;
        lookup.reads = match () {
            () if is_edited => Reads::Text,
            () if all_have(Filter::is_date) => Reads::Date,
            () if part.kind == PartType::Uuid || all_have(|filter| *filter == Filter::Uuid) => Reads::Uuid,
            () => Reads::Text,
        };
        lookup.is_plain =
            !is_edited && lookup.reads != Reads::Date && lookup.decimal.is_none() && lookup.constants.is_empty();
    }
    binding
}

impl Compiler<'_> {
    pub fn binding(&mut self, part: &Entry) -> Binding {
        let node = &part.value;
        if node.text() == Some("*") {
            return Binding::Every;
        }
        if &*part.name == "rest" {
            self.problems.invalid(node, r#"`rest` can only be "*""#);
            return Binding::Every;
        }
        if !matches!(node.value, Value::Map(_)) {
            return Binding::Lookup(self.paths(node));
        }
        let Some(fields) = self.problems.fields(node, "a binding", fields::BINDING) else { return Binding::Every };
        if let Some(text) = self.constant(fields) {
            return Binding::Const(text);
        }
        let lookup = match (fields.get("text"), fields.entry("path")) {
            (Some(text), path) => {
                if let Some(path) = path {
                    self.problems.error("invalid-value", path.span, "`path` can't go with `text`");
                }
                self.text_of_paths(text)
            }
            _ if fields.may_be_misspelled("const") || fields.may_be_misspelled("text") => None,
            _ => self.problems.required(fields, "path", node.span, "data.id").map(|paths| self.paths(paths)),
        };
        Binding::Lookup(self.with_options(lookup.unwrap_or_default(), fields))
    }

    fn constant(&mut self, fields: Fields) -> Option<String> {
        let constant = fields.entry("const")?;
        if let Some(other) =
            fields::names(fields::BINDING).filter(|name| *name != "const").find_map(|name| fields.entry(name))
        {
            self.problems.error("invalid-value", other.span, format!("`{}` can't go with `const`", other.name));
        }
        Some(self.given_text(constant))
    }

    /// A path, or a list of paths and fixed values.
    fn paths(&mut self, node: &Yaml) -> Lookup {
        let mut lookup = Lookup::default();
        for item in self.problems.some(node, "this list of paths") {
            match &item.value {
                Value::Map(entries) if entries.iter().any(|entry| &*entry.name == "const") => {
                    let fields = self.problems.fields(item, "a binding", fields::BINDING);
                    lookup.constants.extend(fields.and_then(|fields| self.constant(fields)));
                }
                Value::Map(_) => {
                    self.problems.invalid(item, "this must be a path or a `{const: …}`").help(
                        "options go around the list, as in `{path: [data.a, data.b], missing: skip}`; for different \
                         options, name the namespace again in `evict`",
                    );
                }
                _ => {
                    let text = self.problems.text(item, "a path");
                    lookup.paths.extend(text.and_then(|text| self.path(text, item.span)));
                }
            }
        }
        lookup
    }

    /// Literal text with `{path}` in it, and `{{` or `}}` for a brace.
    fn text_of_paths(&mut self, node: &Yaml) -> Option<Lookup> {
        let (mut paths, mut literals, mut literal) = (Vec::new(), Vec::new(), String::new());
        for (_, token) in Token::all(self.problems.text(node, "`text`")?) {
            match token {
                Token::Letter(letter) => literal.push(letter),
                Token::Placeholder(path) => {
                    paths.push(self.path(path.trim(), node.span)?);
                    literals.push(std::mem::take(&mut literal));
                }
                Token::Unmatched(brace) => {
                    self.problems
                        .invalid(node, format!("unmatched `{brace}` in `text`"))
                        .help(format!("a path is written `{{data.id}}`, and a literal brace `{brace}{brace}`"));
                    return None;
                }
            }
        }
        literals.push(literal);
        if paths.is_empty() {
            self.problems
                .invalid(node, "`text` has no path in it")
                .help("write one as `{data.id}`, or use `const` for fixed text");
        } else if paths.len() > MAX_TEXT_PATHS {
            self.problems.invalid(node, format!("`text` can have {MAX_TEXT_PATHS} paths at most"));
        }
        Some(Lookup { paths, literals: Some(literals), ..Lookup::default() })
    }

    fn with_options(&mut self, lookup: Lookup, fields: Fields) -> Lookup {
        let extract = fields.get("extract").and_then(|node| {
            let regex = self.problems.regex(node, "`extract`", false)?;
            if regex.captures_len() < 2 {
                self.problems.invalid(node, "`extract` has no group").help("put the text to keep in parentheses");
            }
            Some(regex)
        });
        if let Some(decimal) = fields.entry("decimal").filter(|_| lookup.literals.is_some()) {
            self.problems.error("invalid-value", decimal.span, "`decimal` can't go with `text`");
        }
        Lookup {
            missing: self.problems.chosen(fields, "missing", &Missing::NAMES),
            default: fields.entry("default").map(|entry| self.given_text(entry)),
            extract,
            replace: fields.get("replace").and_then(|node| self.replacement(node)),
            decimal: fields.get("decimal").and_then(|node| self.scale(node)),
            verbatim: self.problems.is_on(fields, "verbatim"),
            ..lookup
        }
    }

    fn replacement(&mut self, node: &Yaml) -> Option<(Regex, String)> {
        let [regex, text] = node.one_or_many() else {
            self.problems
                .invalid(node, "`replace` takes a regex and the text to put in its place")
                .help("write it like `replace: ['[^a-z]', '']`");
            return None;
        };
        let (regex, span) = (self.problems.regex(regex, "`replace`", false)?, text.span);
        let text = self.problems.text(text, "the replacement")?;
        if regex.captures_len() > 1 && ["$1", "${1}", r"\1"].iter().any(|group| text.contains(group)) {
            let message = "the replacement is plain text, and doesn't refer to the regex's groups";
            self.problems
                .add(Level::Warning, "literal-replacement", Some(span), message.into())
                .help("use `extract` to keep a group");
        }
        Some((regex, text.to_owned()))
    }

    fn scale(&mut self, node: &Yaml) -> Option<i64> {
        let scale = self.problems.text(node, "`decimal`")?.parse::<i64>().ok();
        let scale = scale.filter(|scale| scale.unsigned_abs() <= decimal::MAX_DIGITS as u64);
        if scale.is_none() {
            self.problems
                .invalid(node, "`decimal` takes the column's scale")
                .help("that is its number of digits after the point: 2 for `NUMERIC(10, 2)`");
        }
        scale
    }

    /// Key text from the file. `null` is what Java and JavaScript print for an unset part, so it is text here.
    fn given_text(&mut self, entry: &Entry) -> String {
        match &entry.value.value {
            Value::Scalar { text, .. } if text.eq_ignore_ascii_case("null") => text.to_string(),
            _ => self.problems.text(&entry.value, &format!("`{}`", entry.name)).unwrap_or_default().to_owned(),
        }
    }
}
