//! From a value in the record to the text that a part is given.

use std::borrow::Cow;

use super::gap::Gap;
use super::{ITEM_WORK, RuleRun, SCANNED_PER_WORK};
use crate::rules::decimal;
use crate::rules::decode::{Kind, Node, Unknown, mongo};
use crate::rules::keyspace::Misfit;
use crate::rules::mapping::rule::{Lookup, Reads};

impl RuleRun<'_> {
    /// The text of a value other than a list, before `extract` and `replace`.
    pub(super) fn text_of<'n>(&mut self, lookup: &Lookup, value: Node<'n>) -> Result<Cow<'n, str>, Gap<'n>> {
        let node = value.plain();
        self.state.work += node.text().len();
        if node.is_placeholder() {
            return Err(Gap::Unknown(Unknown::Placeholder));
        }
        let (text, unit) = match (lookup.reads, node.kind()) {
            (_, Kind::Null) => return Err(Gap::Null),
            (_, Kind::Binary) => return Err(Gap::NotUtf8),
            (_, Kind::NotFinite) => return Err(Gap::NotFinite),
            (_, Kind::List) => return Err(Gap::Misfit(Misfit::List)),
            (Reads::Date, _) if let Some(time) = mongo::time(value) => time,
            (Reads::Uuid, Kind::Object) if let Some(bytes) = mongo::bytes(value) => (bytes.text, None),
            _ => (node.scalar().ok_or(Gap::NotText)?, None),
        };
        match (unit, lookup.decimal) {
            (Some(unit), _) => unit.to_iso(text).map(Cow::Owned).ok_or(Gap::Misfit(Misfit::NotDate)),
            // A number was spelled out by its schema, or by the producer.
            (_, Some(scale)) if node.kind() == Kind::Text && !text.is_empty() => {
                decimal::from_base64(text, scale).map(Cow::Owned).ok_or(Gap::NotDecimal)
            }
            _ => Ok(Cow::Borrowed(text)),
        }
    }

    /// Applies `extract`, then `replace`.
    pub(super) fn edited<'n>(&mut self, lookup: &Lookup, mut text: Cow<'n, str>) -> Result<Cow<'n, str>, Gap<'n>> {
        if let Some(regex) = &lookup.extract {
            let group = regex.captures(&text).and_then(|groups| groups.get(1)).ok_or(Gap::NoMatch)?.range();
            text = match text {
                Cow::Borrowed(text) => Cow::Borrowed(&text[group]),
                Cow::Owned(text) => Cow::Owned(text[group].to_owned()),
            };
        }
        if let Some((regex, replacement)) = &lookup.replace {
            // A regex may scan all of the text for each match.
            let work_per_match = text.len() / SCANNED_PER_WORK + replacement.len() + 1;
            let (mut replaced, mut copied) = (String::with_capacity(text.len()), 0);
            for found in regex.find_iter(&text) {
                self.spend(work_per_match);
                if self.state.exhausted {
                    return Err(Gap::Exhausted);
                }
                replaced.extend([&text[copied..found.start()], replacement]);
                copied = found.end();
            }
            text = Cow::Owned(replaced + &text[copied..]);
        }
        Ok(text)
    }

    /// The text of each of a list's items.
    pub(super) fn items_of<'n>(&mut self, lookup: &Lookup, list: Node<'n>) -> Result<Vec<Cow<'n, str>>, Gap<'n>> {
        let item = |item| {
            let text = self.text_of(lookup, item).and_then(|text| self.edited(lookup, text));
            self.spend(ITEM_WORK + text.as_ref().map_or(0, |text| text.len()));
            match text {
                _ if self.state.exhausted => Err(Gap::Exhausted),
                Err(Gap::Null | Gap::NotText | Gap::NotUtf8) => Err(Gap::Misfit(Misfit::List)),
                text => text,
            }
        };
        list.children().map(item).collect()
    }
}
