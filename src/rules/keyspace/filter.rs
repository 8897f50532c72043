//! The filters of a key template. The text filters behave as Python's `str` methods, so generated clients agree.

use std::fmt::{self, Write};

use jiff::tz::{TimeZone, TimeZoneDatabase};
use sha2::Digest;

use super::{Accepts, Misfit, suggest, suggest_or_list, value};
use crate::rules::diagnostic::Mistake;
use crate::rules::time;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Filter {
    Lower,
    Upper,
    Trim,
    Title,
    /// The first `digits` of the lower-case hex digest.
    Digest {
        algorithm: Algorithm,
        digits: usize,
    },
    /// With the zone in which an instant's day is taken.
    Date(Option<TimeZone>),
    Uuid,
    Sorted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Sha256,
    Sha1,
    Md5,
}

impl Algorithm {
    /// The length of the whole digest in hex.
    pub const fn digits(self) -> usize {
        match self {
            Self::Sha256 => 64,
            Self::Sha1 => 40,
            Self::Md5 => 32,
        }
    }

    const fn whole(self) -> Filter {
        Filter::Digest { algorithm: self, digits: self.digits() }
    }
}

static NAMES: [(&str, Filter); 10] = [
    ("lower", Filter::Lower),
    ("upper", Filter::Upper),
    ("trim", Filter::Trim),
    ("title", Filter::Title),
    ("sha256", Algorithm::Sha256.whole()),
    ("sha1", Algorithm::Sha1.whole()),
    ("md5", Algorithm::Md5.whole()),
    ("date", Filter::Date(None)),
    ("uuid", Filter::Uuid),
    ("sorted", Filter::Sorted),
];

impl Filter {
    /// Reads `lower` or `sha256:16`.
    pub(super) fn parse(text: &str) -> Result<Self, Mistake> {
        let (name, argument) = text.split_once(':').map_or((text, None), |(name, rest)| (name, Some(rest.trim())));
        let name = name.trim();
        let Some((_, filter)) = NAMES.iter().find(|(known, _)| *known == name) else {
            let help = suggest_or_list(name, NAMES.iter().map(|each| each.0));
            return Err(Mistake::new(format!("unknown filter `{name}`"), help));
        };
        match (filter, argument) {
            (_, None) => Ok(filter.clone()),
            (Self::Date(_), Some(zone)) => time_zone(zone).map(|zone| Self::Date(Some(zone))),
            (&Self::Digest { algorithm, digits: most }, Some(argument)) => match argument.parse() {
                Ok(digits) if (1..=most).contains(&digits) => Ok(Self::Digest { algorithm, digits }),
                _ => Err(Mistake::new(
                    format!("`{name}` can keep 1 to {most} digits"),
                    format!("write it like `{name}:16`"),
                )),
            },
            _ => Err(Mistake::new(format!("`{name}` takes no argument"), format!("write just `{name}`"))),
        }
    }

    pub fn name(&self) -> &'static str {
        let bare = match self {
            Self::Digest { algorithm, .. } => &algorithm.whole(),
            Self::Date(_) => &Self::Date(None),
            _ => self,
        };
        NAMES.iter().find(|(_, filter)| filter == bare).map_or("", |(name, _)| name)
    }

    pub fn is_date(&self) -> bool {
        matches!(self, Self::Date(_))
    }

    /// The IANA name in `date:ZONE`.
    pub fn zone(&self) -> Option<&str> {
        if let Self::Date(Some(zone)) = self { zone.iana_name() } else { None }
    }

    /// Whether the output is a different kind of text from the input, so that a part's type says nothing about it.
    pub fn transforms(&self) -> bool {
        self.gives().is_some()
    }

    pub(super) fn gives(&self) -> Option<Accepts> {
        match self {
            Self::Lower | Self::Upper | Self::Trim | Self::Title => None,
            Self::Digest { digits, .. } => Some(Accepts::Digest(*digits)),
            Self::Date(_) => Some(Accepts::Date),
            Self::Uuid => Some(Accepts::Uuid),
            Self::Sorted => Some(Accepts::Text),
        }
    }

    /// Appends the filtered text. Only `date` and `uuid` can fail.
    pub(super) fn apply(&self, text: &str, out: &mut String) -> Result<(), Misfit> {
        let start = out.len();
        match *self {
            Self::Lower if text.is_ascii() => {
                out.push_str(text);
                out[start..].make_ascii_lowercase();
            }
            Self::Upper if text.is_ascii() => {
                out.push_str(text);
                out[start..].make_ascii_uppercase();
            }
            Self::Lower => out.push_str(&text.to_lowercase()),
            Self::Upper => out.push_str(&text.to_uppercase()),
            // Python counts the four ASCII separators as white space; Unicode doesn't.
            Self::Trim => {
                out.push_str(text.trim_matches(|c: char| c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)))
            }
            Self::Title => title(text, out),
            Self::Digest { algorithm: Algorithm::Sha256, digits } => push_hex(&sha2::Sha256::digest(text), digits, out),
            Self::Digest { algorithm: Algorithm::Sha1, digits } => push_hex(&sha1::Sha1::digest(text), digits, out),
            Self::Digest { algorithm: Algorithm::Md5, digits } => push_hex(&md5::Md5::digest(text), digits, out),
            Self::Date(ref zone) => _ = write!(out, "{}", time::day(text, zone.as_ref()).ok_or(Misfit::NotDate)?),
            Self::Uuid => _ = write!(out, "{}", value::uuid(text).ok_or(Misfit::NotUuid)?),
            Self::Sorted => out.push_str(text),
        }
        Ok(())
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Digest { algorithm, digits } if *digits < algorithm.digits() => write!(f, "{}:{digits}", self.name()),
            Self::Date(Some(_)) => write!(f, "date:{}", self.zone().unwrap_or_default()),
            _ => f.write_str(self.name()),
        }
    }
}

/// The zones are built in, so that a key is the same on every machine.
fn time_zone(name: &str) -> Result<TimeZone, Mistake> {
    let zones = TimeZoneDatabase::bundled();
    zones.get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let known: Vec<String> = zones.available().map(|name| name.to_string()).collect();
        let help = match suggest(name, known.iter().map(String::as_str)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "use its IANA name, like `date:Asia/Tokyo` or `date:UTC`".to_owned(),
        };
        Mistake::new(format!("unknown time zone `{name}`"), help)
    })
}

fn push_hex(digest: &[u8], digits: usize, out: &mut String) {
    let text = &mut [0; 64][..2 * digest.len()];
    hex::encode_to_slice(digest, text).expect("it is twice as long");
    out.push_str(str::from_utf8(&text[..digits]).expect("hex is ASCII"));
}

/// Each run of cased letters starts with a capital.
fn title(text: &str, out: &mut String) {
    // Lowering the text whole keeps the context that a final sigma needs.
    let lowered = text.to_lowercase();
    let (mut lowered, mut follows_cased) = (lowered.chars(), false);
    for letter in text.chars() {
        let lower = lowered.by_ref().take(letter.to_lowercase().count());
        if follows_cased {
            out.extend(lower);
        } else {
            lower.for_each(drop);
            match unicode_case_mapping::to_titlecase(letter) {
                [0, ..] => out.push(letter),
                capital => out.extend(capital.into_iter().filter(|code| *code != 0).filter_map(char::from_u32)),
            }
        }
        follows_cased = letter.is_lowercase() || letter.is_uppercase() || letter.to_lowercase().ne([letter]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filtered(filter: &str, text: &str) -> Option<String> {
        let mut out = String::new();
        Filter::parse(filter).unwrap().apply(text, &mut out).ok().map(|()| out)
    }

    #[test]
    fn text_filters_agree_with_python() {
        for (filter, text, expected) in [
            ("lower", "ΟΔΟΣ İ", "οδος i\u{307}"),
            ("upper", "straße", "STRASSE"),
            ("trim", "\u{1c}\u{a0} a b\n", "a b"),
            ("title", "true", "True"),
            ("title", "ΑΣ'Α ΑΣ.", "Ασ'Α Ας."),
            ("title", "ǆa ქართული ᾀ", "ǅa ქართული ᾈ"),
            ("title", "they're 2ND-rate ΟΔΟΣ ßa", "They'Re 2Nd-Rate Οδος Ssa"),
            ("sha256:16", "old@example.test", "bb25da7bd33e4209"),
            ("sha1:7", "abc", "a9993e3"),
            ("md5", "abc", "900150983cd24fb0d6963f7d28e17f72"),
        ] {
            assert_eq!(filtered(filter, text).as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_zone_is_named_as_the_database_spells_it() {
        for (written, shown) in [("date: asia/tokyo", "date:Asia/Tokyo"), ("date:utc", "date:UTC"), ("date", "date")] {
            assert_eq!(Filter::parse(written).unwrap().to_string(), shown);
        }
        assert_eq!(Filter::parse("date:Asia/Tokio").unwrap_err().help, "did you mean `Asia/Tokyo`?");
        ["date:", "date:+09:00", "date:Etc/Unknown"].iter().for_each(|text| assert!(Filter::parse(text).is_err()));
    }
}
