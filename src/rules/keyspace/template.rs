//! Key templates: literal text with `{part|filter}` placeholders.

use std::ops::Range;

use super::{Accepts, Filter, Piece, Span, UNSET, Wildcard};
use crate::rules::diagnostic::Mistake;

/// A set of a template's parts fits in a `u64`.
pub const MAX_PARTS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum PartType {
    #[default]
    Text,
    Int,
    Uuid,
    Any,
    /// Its values, as written: before any filter.
    Listed(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct Part {
    pub name: String,
    pub kind: PartType,
    /// Whether it may be [unset](UNSET).
    pub optional: bool,
    /// Its places in [`Template::placeholders`].
    pub slots: Vec<usize>,
}

/// One `{part|filter}`. A part may have several.
#[derive(Clone, Debug)]
pub struct Placeholder {
    /// An index into [`Template::parts`].
    pub part: usize,
    pub filters: Vec<Filter>,
    /// For a listed part, its values after the filters and in the same order, then [`UNSET`] if it is optional.
    pub accepts: Accepts,
    /// See [`Wildcard::given`].
    pub given: Vec<String>,
    /// The literal text up to the next placeholder.
    pub after: String,
}

impl Placeholder {
    pub fn wildcard(&self) -> Wildcard {
        Wildcard { accepts: self.accepts.clone(), given: self.given.clone() }
    }
}

#[derive(Clone, Debug)]
pub struct Template {
    /// As written, without the key prefix.
    pub source: String,
    pub span: Span,
    /// The key prefix, then the literal text up to the first placeholder.
    pub lead: String,
    pub placeholders: Vec<Placeholder>,
    /// In order of first appearance.
    pub parts: Vec<Part>,
}

/// A piece of text with `{…}` placeholders, in which a literal brace is doubled.
pub enum Token<'a> {
    Letter(char),
    Placeholder(&'a str),
    Unmatched(char),
}

impl<'a> Token<'a> {
    /// Each with its place in the text.
    pub fn all(text: &'a str) -> impl Iterator<Item = (Range<usize>, Self)> {
        let mut at = 0;
        std::iter::from_fn(move || {
            let rest = &text[at..];
            let (length, token) = match rest.chars().next()? {
                brace @ ('{' | '}') if rest[1..].starts_with(brace) => (2, Self::Letter(brace)),
                '{' if let Some(close) = rest.find('}') => (close + 1, Self::Placeholder(&rest[1..close])),
                brace @ ('{' | '}') => (1, Self::Unmatched(brace)),
                letter => (letter.len_utf8(), Self::Letter(letter)),
            };
            at += length;
            Some((at - length..at, token))
        })
    }
}

impl Template {
    /// A mistake comes with its place in the text.
    pub fn parse(
        source: &str,
        span: Span,
        key_prefix: &str,
        type_of: impl Fn(&str) -> PartType,
    ) -> Result<Self, (Range<usize>, Mistake)> {
        let (lead, placeholders, parts) = (key_prefix.to_owned(), Vec::new(), Vec::new());
        let mut template = Self { source: source.to_owned(), span, lead, placeholders, parts };
        for (range, token) in Token::all(source) {
            let added = match token {
                Token::Letter(letter) => {
                    template.placeholders.last_mut().map_or(&mut template.lead, |last| &mut last.after).push(letter);
                    Ok(())
                }
                Token::Placeholder(text) => template.add_placeholder(text, &type_of),
                Token::Unmatched(brace) => Err(Mistake::new(
                    format!("unmatched `{brace}` in the key"),
                    format!("a part is written `{{name}}`, and a literal brace `{brace}{brace}`"),
                )),
            };
            added.map_err(|mistake| (range, mistake))?;
        }
        Ok(template)
    }

    fn add_placeholder(&mut self, text: &str, type_of: impl Fn(&str) -> PartType) -> Result<(), Mistake> {
        let mut words = text.split('|');
        let name = words.next().unwrap_or_default().trim();
        let mut letters = name.chars();
        let well_formed = letters.next().is_some_and(|first| first.is_alphabetic() || first == '_')
            && letters.all(|letter| letter.is_alphanumeric() || matches!(letter, '_' | '-'));
        if !well_formed {
            let help = "a part is a plain name and its filters, like `{email|lower}`; a literal brace is doubled";
            return Err(Mistake::new(format!("`{name}` can't name a part"), help));
        }
        if name == "rest" {
            return Err(Mistake::new("`rest` can't name a part", "rules use it for the parts not named"));
        }
        let filters: Vec<Filter> = words.map(Filter::parse).collect::<Result<_, _>>()?;
        if self.placeholders.len() == MAX_PARTS {
            return Err(Mistake::new(
                format!("a key can have {MAX_PARTS} parts at most"),
                "hash some of them into one",
            ));
        }
        let part = Part { name: name.to_owned(), kind: type_of(name), optional: false, slots: Vec::new() };
        let accepts = match (&part.kind, filters.iter().rev().find_map(Filter::gives)) {
            (PartType::Listed(values), _) => Accepts::Listed(values.iter().map(|each| spell(each, &filters)).collect()),
            (PartType::Any, _) => Accepts::Any,
            (_, Some(filtered)) => filtered,
            (PartType::Text, None) => Accepts::Text,
            (PartType::Int, None) => Accepts::Int,
            (PartType::Uuid, None) => Accepts::Uuid,
        };
        self.push(&part, Placeholder { part: 0, filters, accepts, given: Vec::new(), after: String::new() });
        Ok(())
    }

    /// Adds a placeholder, and its part unless one has that name.
    fn push(&mut self, part: &Part, placeholder: Placeholder) {
        let part = self.part(&part.name).unwrap_or_else(|| {
            self.parts.push(Part { slots: Vec::new(), ..part.clone() });
            self.parts.len() - 1
        });
        self.parts[part].slots.push(self.placeholders.len());
        self.placeholders.push(Placeholder { part, ..placeholder });
    }

    pub fn part(&self, name: &str) -> Option<usize> {
        self.parts.iter().position(|part| part.name == name)
    }

    /// The filters of each of a part's placeholders.
    pub fn filters_of(&self, part: &Part) -> impl Iterator<Item = &[Filter]> {
        part.slots.iter().map(|slot| &self.placeholders[*slot].filters[..])
    }

    /// Adds another's placeholders after its own. A part that both have is one part.
    pub(super) fn append(&mut self, other: &Self) {
        other.placeholders.iter().for_each(|each| self.push(&other.parts[each.part], each.clone()));
    }

    /// The parts with listed values, as a bit for each index.
    pub fn listed_parts(&self) -> u64 {
        let listed = self.parts.iter().enumerate().filter(|(_, part)| matches!(part.kind, PartType::Listed(_)));
        listed.map(|(index, _)| 1 << index).sum()
    }

    /// Lets a part be unset.
    pub fn make_optional(&mut self, part: usize) {
        let Part { kind, optional, slots, .. } = &mut self.parts[part];
        let is_listed_already = matches!(kind, PartType::Listed(values) if values.iter().any(|value| value == UNSET));
        if std::mem::replace(optional, true) || is_listed_already {
            return;
        }
        for &slot in slots.iter() {
            if let Placeholder { accepts: Accepts::Listed(texts), filters, .. } = &mut self.placeholders[slot] {
                texts.push(spell(UNSET, filters));
            }
        }
    }

    /// Notes that a rule fills a part with this text, so that patterns match it whatever the part's type.
    pub(super) fn note_given(&mut self, part: usize, text: &str) {
        for &slot in &self.parts[part].slots {
            let placeholder = &mut self.placeholders[slot];
            let spelled = spell(text, &placeholder.filters);
            if !placeholder.wildcard().expects(spelled.as_bytes()) {
                placeholder.given.push(spelled);
            }
        }
    }

    /// Whether its keys end in a way that free text is unlikely to: in literal text, or in a part that isn't text.
    pub fn has_pinned_end(&self) -> bool {
        let is_free = |last: &Placeholder| matches!(last.accepts, Accepts::Text | Accepts::Any);
        self.placeholders.last().is_none_or(|last| !last.after.is_empty() || !is_free(last))
    }

    /// Its pieces, where the parts whose bit is set in `open` are open, and the others bound.
    pub(super) fn pieces(&self, open: u64) -> impl Iterator<Item = Piece> {
        let pieces = self.placeholders.iter().flat_map(move |placeholder| {
            let is_open = open >> placeholder.part & 1 == 1;
            let part = if is_open { Piece::Open(placeholder.wildcard()) } else { Piece::Bound };
            [part, Piece::Literal(placeholder.after.clone())]
        });
        std::iter::once(Piece::Literal(self.lead.clone())).chain(pieces)
    }
}

/// The key text for a value that a mapping file gives. A filter that can't read it, as `date` can't `None`, is skipped.
pub(super) fn spell(value: &str, filters: &[Filter]) -> String {
    filters.iter().fold(value.to_owned(), |text, filter| {
        let mut out = String::new();
        if filter.apply(&text, &mut out).is_ok() { out } else { text }
    })
}
