//! Why a path gave no key text, in words that name the cure and never quote the record.

use crate::rules::decode::{Event, Kind, Node, Path, Root, Step, Unknown};
use crate::rules::keyspace::Misfit;
use crate::rules::wording::{listed, suggest};

/// How many of an object's fields a message lists.
const LISTED_FIELDS: usize = 24;

#[derive(Clone, Copy, Debug)]
pub enum Gap<'a> {
    /// There is no such key.
    Null,
    /// The old row of an insert.
    NoRow,
    /// With the value in which it was looked for.
    Absent(Option<Node<'a>>),
    Misfit(Misfit),
    NoMatch,
    NotUtf8,
    NotFinite,
    NotDecimal,
    /// Its key is deleted too, in case the bytes are in the standard order.
    LegacyUuid,
    /// The record has asked for too much, which has been reported.
    Exhausted,
    Unknown(Unknown),
    /// An object, or a list of something other than scalars.
    NotText,
}

impl Gap<'_> {
    /// Whether `missing` and `default` have no say: the path or the template is wrong.
    pub fn is_mistake(self) -> bool {
        matches!(self, Self::NotText | Self::Misfit(Misfit::List))
    }

    /// Whether a value is there that the record doesn't tell, so that no other path can stand in for it.
    pub fn hides_a_value(self) -> bool {
        self.is_mistake()
            || matches!(self, Self::NotFinite | Self::NotDecimal | Self::LegacyUuid | Self::Exhausted)
            || matches!(self, Self::Unknown(why) if why != Unknown::NoValue)
    }

    /// A value that is there but can't be read still has a key, which the default's wouldn't be.
    pub fn takes_default(self) -> bool {
        !self.hides_a_value() && !matches!(self, Self::NoRow | Self::Unknown(_) | Self::Misfit(Misfit::NotDate))
    }

    /// `purpose` names what the value was wanted for.
    pub fn describe(self, path: &Path, purpose: &str, event: &Event, lists_fields: bool) -> String {
        let cure = || {
            let column = Path { root: Root::New, steps: path.steps.clone() };
            format!(
                "set `REPLICA IDENTITY FULL` on the table (pre-images in MongoDB), or use `{column}` if it never changes"
            )
        };
        let problem = match self {
            Self::Absent(Some(within)) if lists_fields => format!("is absent{}", fields_in(within, path)),
            Self::Null | Self::NoRow | Self::Exhausted | Self::Absent(_) | Self::Unknown(Unknown::NoValue) => {
                "is absent".to_owned()
            }
            Self::Misfit(misfit) => misfit.to_string(),
            Self::NoMatch => "doesn't match `extract`".to_owned(),
            Self::NotUtf8 => "is not UTF-8 text".to_owned(),
            Self::NotFinite => "is NaN or Infinity".to_owned(),
            Self::NotDecimal => "is not a decimal in base64, as `decimal` says it is".to_owned(),
            Self::LegacyUuid => {
                "is a UUID of MongoDB's subtype 3, whose byte order depends on the driver; if yours uses \
                 the standard one, add `missing: skip`"
                    .to_owned()
            }
            Self::NotText => "is an object, which is never key text; name one of its fields".to_owned(),
            Self::Unknown(Unknown::BrokenKey) => {
                format!("can't be read: {}", event.key_error.as_deref().unwrap_or_default())
            }
            Self::Unknown(Unknown::NoOldRow) => format!("is unknown, as the event has no old row; {}", cure()),
            Self::Unknown(Unknown::NoNewRow) => {
                "is unknown, as the event has no new row; set `capture.mode` to one that sends whole documents"
                    .to_owned()
            }
            Self::Unknown(Unknown::Filler) => "may be filler that Debezium made up for a deleted row; set \
                 `REPLICA IDENTITY FULL` on the table, and then `missing: skip` if real rows hold zeros or nulls"
                .to_owned(),
            Self::Unknown(Unknown::Placeholder) => {
                "is unknown, as Debezium sent its unavailable-value placeholder; set \
                 `REPLICA IDENTITY FULL` on the table"
                    .to_owned()
            }
        };
        format!("`{path}`, for {purpose}, {problem}")
    }
}

/// The end of a sentence about a path that found nothing in `within`.
pub fn fields_in(within: Node, path: &Path) -> String {
    let within = within.inside();
    let names: Vec<&str> = within.children().map(Node::name).collect();
    match within.kind() {
        Kind::List if within.name().is_empty() && path.steps.len() == 1 => {
            ": the event is a list; a rule reads its items with `[*]`, and separate events go one after another"
                .to_owned()
        }
        Kind::List => ": there is a list on the way, which takes `[*]` or an index that it has".to_owned(),
        Kind::Object if names.is_empty() => String::new(),
        Kind::Object => {
            let wanted = path.steps.iter().filter_map(|step| match step {
                Step::Field(name) if !names.contains(&name.as_str()) => Some(name),
                _ => None,
            });
            let near = wanted.rev().find_map(|name| suggest(name, names.iter().copied()));
            let hint = near.map(|near| format!(" (did you mean `{}`?)", near.escape_debug())).unwrap_or_default();
            let names = listed(names.iter().map(|name| name.escape_debug()), LISTED_FIELDS);
            format!("{hint}; the fields there are {names}")
        }
        _ => ": there is a plain value on the way, with nothing inside it".to_owned(),
    }
}
