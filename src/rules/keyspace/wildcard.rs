//! The key text that an open part stands for.

use uuid::Uuid;

/// How services spell a part that has no value. It suits any type of part.
pub const UNSET: &str = "None";

/// The kind of text that a placeholder puts in a key, given its part's type and its filters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Accepts {
    Text,
    Listed(Vec<String>),
    Int,
    Uuid,
    Date,
    /// So many hex digits.
    Digest(usize),
    Any,
}

impl Accepts {
    /// Whether `text` is exactly of this kind.
    #[inline]
    pub fn admits(&self, text: &[u8]) -> bool {
        match self {
            Self::Text => !text.contains(&b':'),
            Self::Listed(values) => values.iter().any(|value| value.as_bytes() == text),
            Self::Int => {
                let digits = text.strip_prefix(b"-").unwrap_or(text);
                !digits.is_empty() && digits.iter().all(u8::is_ascii_digit)
            }
            Self::Uuid => matches!(text.len(), 32 | 36) && Uuid::try_parse_ascii(text).is_ok(),
            Self::Date => match text {
                [year @ .., b'-', m, n, b'-', d, e] if year.len() == 4 => {
                    year.iter().chain([m, n, d, e]).all(u8::is_ascii_digit)
                }
                _ => false,
            },
            Self::Digest(digits) => text.len() == *digits && text.iter().all(u8::is_ascii_hexdigit),
            Self::Any => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Piece {
    Literal(String),
    /// A part that each pattern of the shape gives a value.
    Bound,
    Open(Wildcard),
}

/// An open part of a pattern.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wildcard {
    pub accepts: Accepts,
    /// What rules put in this part with `const` or `default`, which needn't be of its kind.
    pub given: Vec<String>,
}

impl From<Accepts> for Wildcard {
    fn from(accepts: Accepts) -> Self {
        Self { accepts, given: Vec::new() }
    }
}

/// A stretch of a key, with the two facts about it that take a scan to find out.
#[derive(Clone, Copy)]
pub(super) struct Stretch<'a> {
    pub text: &'a [u8],
    pub has_colon: bool,
    pub has_only_digits_after_first: bool,
}

impl<'a> Stretch<'a> {
    fn of(text: &'a [u8]) -> Self {
        let has_only_digits_after_first = text.iter().skip(1).all(u8::is_ascii_digit);
        Self { text, has_colon: text.contains(&b':'), has_only_digits_after_first }
    }

    /// As [`Wildcard::expects`], in a time that its length doesn't change.
    pub fn is_expected_by(self, wildcard: &Wildcard) -> bool {
        let Self { text, .. } = self;
        let is_admitted = match &wildcard.accepts {
            Accepts::Text => !self.has_colon,
            Accepts::Int => self.has_only_digits_after_first && Accepts::Int.admits(&text[..text.len().min(2)]),
            bounded => bounded.admits(text),
        };
        is_admitted
            // Filters may have changed its case.
            || text.eq_ignore_ascii_case(UNSET.as_bytes())
            || wildcard.given.iter().any(|given| given.as_bytes() == text)
    }

    /// Only a declared `int` or `uuid` narrows a match: a list can be out of date, and a service can skip a filter.
    pub fn is_matched_by(self, wildcard: &Wildcard) -> bool {
        let is_lenient = matches!(wildcard.accepts, Accepts::Listed(_) | Accepts::Date | Accepts::Digest(_));
        is_lenient && !self.has_colon || self.is_expected_by(wildcard)
    }
}

impl Wildcard {
    /// Whether the template itself could have put `text` here.
    pub fn expects(&self, text: &[u8]) -> bool {
        Stretch::of(text).is_expected_by(self)
    }

    /// Whether a pattern takes `text` here.
    pub fn matches(&self, text: &[u8]) -> bool {
        Stretch::of(text).is_matched_by(self)
    }
}
