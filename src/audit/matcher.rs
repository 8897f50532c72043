//! Whose a key is: the namespaces that it fits, or the one that it was probably meant for.

use foldhash::HashMap;
use memchr::memmem;

use super::text::{Caution, is_sensitive_word};
use crate::keyspace::{Accepts, Filter, Fit, Keyspace, Namespace, Placeholder, Shape, Template};
use crate::patterns::ByPrefix;

/// Java's serialization of a string, before its two bytes of length.
const JAVA_STRING: &[u8] = b"\xac\xed\x00\x05t";
/// How far into a key a namespace's name is looked for.
const STEM_SEGMENTS: usize = 8;

/// One template of one namespace.
pub struct Layout<'a> {
    pub index: usize,
    pub namespace: &'a Namespace,
    template: &'a Template,
    open: &'a Shape,
    /// With every part bound, to split a key into parts. None if any text will do for each.
    bound: Option<Shape>,
}

/// How a key strays from the layout that it was meant for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slip {
    DoubleColon,
    JavaSerialized,
    ExtraColon,
    TooFewParts,
    OtherSpelling,
    OtherVersion,
    OtherParts,
    /// Each of these has the index of a placeholder.
    Unlisted(usize),
    NotHashed(usize),
    NotDate(usize),
    WrongCase(usize),
}

pub enum Owner<'m, 'a> {
    /// Of the layouts that it fits, the one with the longest TTL.
    Fits {
        layout: &'m Layout<'a>,
        is_alone: bool,
        slip: Option<Slip>,
    },
    Near(&'m Layout<'a>, Slip),
    Evictd,
    Nobody,
}

pub struct Matcher<'a> {
    key_prefix: &'a [u8],
    layouts: Vec<Layout<'a>>,
    by_prefix: ByPrefix<usize>,
    /// By the letters and digits that a key starts with, in lower case and without a version.
    by_stem: HashMap<Vec<u8>, Vec<usize>>,
    longest_stem: usize,
}

impl<'a> Matcher<'a> {
    pub fn new(keyspace: &'a Keyspace) -> Self {
        let key_prefix = keyspace.key_prefix().as_bytes();
        let (mut layouts, mut by_prefix) = (Vec::new(), ByPrefix::default());
        let mut by_stem: HashMap<Vec<u8>, Vec<usize>> = HashMap::default();
        for (index, namespace) in keyspace.namespaces().iter().enumerate() {
            for (template, open) in namespace.templates.iter().zip(namespace.shapes()) {
                by_prefix.insert(open.prefix(), layouts.len());
                let stem: Vec<u8> =
                    stem_segments(&template.lead.as_bytes()[key_prefix.len()..]).flat_map(letters).collect();
                if stem.iter().any(u8::is_ascii_alphabetic) {
                    by_stem.entry(stem).or_default().push(layouts.len());
                }
                let is_picky =
                    |each: &Placeholder| !each.filters.is_empty() || matches!(each.accepts, Accepts::Listed(_));
                let bound = template.placeholders.iter().any(is_picky).then(|| template.shape(&namespace.name, 0));

                layouts.push(Layout { index, namespace, template, open, bound });
            }
        }
        let longest_stem = by_stem.keys().map(Vec::len).max().unwrap_or_default();
        Self { key_prefix, layouts, by_prefix, by_stem, longest_stem }
    }

    /// `fitted` is told of each namespace that the key fits.
    pub fn owner(&self, key: &[u8], scratch: &mut Vec<u8>, mut fitted: impl FnMut(usize)) -> Owner<'_, 'a> {
        let own_text = key.strip_prefix(self.key_prefix);
        if own_text.is_some_and(|text| text.starts_with(b"evictd:")) {
            return Owner::Evictd;
        }
        let (mut best, mut fits, mut across): (Option<&Layout>, usize, _) = (None, 0, None);
        for layout in self.by_prefix.starting(key).map(|at| &self.layouts[*at]) {
            match layout.open.fit(&[], key) {
                Fit::Yes => {
                    if best.is_none_or(|best| best.index != layout.index) {
                        fitted(layout.index);
                    }
                    best = best.filter(|best| best.namespace.ttl > layout.namespace.ttl).or(Some(layout));
                    fits += 1;
                }
                Fit::AcrossColon => across = Some(layout),
                Fit::No => {}
            }
        }
        if let Some(layout) = best {
            let slip = if fits == 1 { layout.slip_within(key, scratch) } else { None };
            return Owner::Fits { layout, is_alone: fits == 1, slip };
        }
        if let Some(layout) = across {
            return Owner::Near(layout, if layout.doubles_colon(key) { Slip::DoubleColon } else { Slip::ExtraColon });
        }
        if let Some(inner) = key.strip_prefix(JAVA_STRING).and_then(|rest| rest.get(2..))
            && let Some(layout) = self.meant_for(inner.strip_prefix(self.key_prefix).unwrap_or(inner), scratch)
        {
            return Owner::Near(layout, Slip::JavaSerialized);
        }
        match own_text.and_then(|text| self.meant_for(text, scratch)) {
            Some(layout) => Owner::Near(layout, layout.slip_outside(key)),
            None => Owner::Nobody,
        }
    }

    /// The layout whose literal text the key has, give or take letter case, punctuation and a version.
    fn meant_for(&self, text: &[u8], stem: &mut Vec<u8>) -> Option<&Layout<'a>> {
        stem.clear();
        let mut found = None;
        for segment in stem_segments(text) {
            stem.extend(letters(segment).take(self.longest_stem + 1));
            if stem.len() > self.longest_stem {
                break;
            }
            let mut layouts = self.by_stem.get(stem).into_iter().flatten().map(|at| &self.layouts[*at]);
            found = layouts.find(|layout| layout.has_its_words(text)).or(found);
        }
        found
    }

    /// The namespace that a key would fit under the right prefix, and the prefix that it has.
    pub fn under_other_prefix<'k>(&self, key: &'k [u8]) -> Option<(usize, &'k [u8])> {
        let mut starts = (0..key.len().min(128)).filter(|at| *at == 0 || !key[at - 1].is_ascii_alphanumeric());
        starts.find_map(|at| {
            let moved = [self.key_prefix, &key[at..]].concat();
            let mut layouts = self.by_prefix.starting(&moved).map(|at| &self.layouts[*at]);
            layouts.find(|layout| layout.open.fit(&[], &moved) == Fit::Yes).map(|layout| (layout.index, &key[..at]))
        })
    }
}

impl Layout<'_> {
    /// The key without the text that every key of the layout starts with.
    pub fn parts_of<'k>(&self, key: &'k [u8]) -> &'k [u8] {
        key.strip_prefix(self.template.lead.as_bytes()).unwrap_or(key)
    }

    /// A part that is named like a secret, or that should have been hashed and wasn't, is hidden whatever it holds.
    pub fn caution(&self, key: &[u8]) -> Caution {
        let lead = self.template.lead.as_bytes();
        let is_sound = self.open.fit(&[], key) == Fit::Yes && self.slip_within(key, &mut Vec::new()).is_none();
        let is_guarded = self.template.placeholders.iter().any(|each| match each.filters.iter().any(is_digest) {
            true => !is_sound,
            false => is_sensitive_word(self.template.parts[each.part].name.as_bytes()),
        });
        match key.starts_with(lead) {
            _ if !is_guarded => Caution::None,
            true => Caution::From(lead.len() + usize::from(self.doubles_colon(key))),
            false => Caution::From(memchr::memchr2(b':', b'/', key).map_or(0, |at| at + 1)),
        }
    }

    fn doubles_colon(&self, key: &[u8]) -> bool {
        let lead = &self.template.lead;
        lead.ends_with(':')
            && !lead.ends_with("::")
            && key.strip_prefix(lead.as_bytes()).is_some_and(|rest| rest.starts_with(b":"))
    }

    /// Where many templates start alike, as in `app:{tenant}:orders`, the start says too little.
    fn has_its_words(&self, text: &[u8]) -> bool {
        let mut later =
            self.template.placeholders.iter().map(|each| each.after.trim_matches(|c: char| !c.is_alphanumeric()));
        later.all(|word| memmem::find(text, word.as_bytes()).is_some())
    }

    /// For a key that fits, but that no event would ever name.
    fn slip_within(&self, key: &[u8], scratch: &mut Vec<u8>) -> Option<Slip> {
        let first = self.template.placeholders.first()?;
        if self.doubles_colon(key) && first.accepts != Accepts::Any && !first.filters.contains(&Filter::Sorted) {
            return Some(Slip::DoubleColon);
        }
        let (mut slip, mut is_sound) = (None, false);
        let saw_all = self.bound.as_ref()?.each_binding(key, scratch, |values, _| {
            let parts = || self.template.placeholders.iter().zip(values.split(|byte| *byte == 0xFF));
            if parts().all(|(each, text)| each.accepts.admits(text)) {
                slip = parts().enumerate().find_map(|(at, (each, text))| part_slip(at, each, text));
                is_sound |= slip.is_none();
            }
        });
        slip.filter(|_| saw_all && !is_sound)
    }

    fn slip_outside(&self, key: &[u8]) -> Slip {
        let lead = self.template.lead.as_bytes();
        let colons = |text: &[u8]| memchr::memchr_iter(b':', text).count();
        let needed =
            colons(lead) + self.template.placeholders.iter().map(|each| colons(each.after.as_bytes())).sum::<usize>();
        let version = |text| <[u8]>::split(text, |byte| *byte == b':').find(|segment| is_version(segment));
        match key.starts_with(lead) {
            true if self.doubles_colon(key) => Slip::DoubleColon,
            true if colons(key) < needed => Slip::TooFewParts,
            true if colons(key) > needed => Slip::ExtraColon,
            true => Slip::OtherParts,
            false if version(key) != version(lead) => Slip::OtherVersion,
            false => Slip::OtherSpelling,
        }
    }

    pub fn explain(&self, slip: Slip) -> String {
        let source = &self.template.source;
        let part = |at: usize| &self.template.parts[self.template.placeholders[at].part].name;
        match slip {
            Slip::DoubleColon => "Spring's layout; the template has one colon".to_owned(),
            Slip::JavaSerialized => {
                "Java's serialization of the key; give RedisTemplate a StringRedisSerializer".to_owned()
            }
            Slip::ExtraColon => format!(
                "more colons than `{source}`: it is short of a part, a part needs the type `any`, or the key is someone else's"
            ),
            Slip::TooFewParts => format!("fewer parts than `{source}`"),
            Slip::OtherSpelling => format!("letter case or punctuation differs from `{source}`"),
            Slip::OtherVersion => format!("another version than `{source}`; list both under `key` while both are live"),
            Slip::OtherParts => format!("a part isn't of its type, or the text after it differs from `{source}`"),
            Slip::Unlisted(at) => {
                format!("`{}` has a value that isn't listed, which \"*\" doesn't evict; add it under `parts`", part(at))
            }
            Slip::NotHashed(at) => format!("`{}` isn't the digest that `{source}` asks for", part(at)),
            Slip::NotDate(at) => format!("`{}` isn't spelled YYYY-MM-DD", part(at)),
            Slip::WrongCase(at) => format!("`{}` isn't in the letter case that `{source}` asks for", part(at)),
        }
    }
}

fn part_slip(at: usize, placeholder: &Placeholder, text: &[u8]) -> Option<Slip> {
    if let Accepts::Listed(values) = &placeholder.accepts {
        return values.iter().all(|value| value.as_bytes() != text).then_some(Slip::Unlisted(at));
    }
    match placeholder.filters.last()? {
        Filter::Digest { digits, .. } => {
            let is_digest = text.len() == *digits && text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
            (!is_digest).then_some(Slip::NotHashed(at))
        }
        // Text with no digit, such as `None`, stands for a date that is unset.
        Filter::Date => (!is_date(text) && text.iter().any(u8::is_ascii_digit)).then_some(Slip::NotDate(at)),
        Filter::Lower => text.iter().any(u8::is_ascii_uppercase).then_some(Slip::WrongCase(at)),
        Filter::Upper => text.iter().any(u8::is_ascii_lowercase).then_some(Slip::WrongCase(at)),
        _ => None,
    }
}

pub fn is_date(text: &[u8]) -> bool {
    text.len() == 10
        && text
            .iter()
            .enumerate()
            .all(|(at, byte)| if matches!(at, 4 | 7) { *byte == b'-' } else { byte.is_ascii_digit() })
}

pub fn is_version(segment: &[u8]) -> bool {
    matches!(segment, [b'v' | b'V', digits @ ..] if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit))
}

fn is_digest(filter: &Filter) -> bool {
    matches!(filter, Filter::Digest { .. })
}

fn letters(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().filter(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii()).map(u8::to_ascii_lowercase)
}

fn stem_segments(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| matches!(byte, b':' | b'/')).take(STEM_SEGMENTS).filter(|segment| !is_version(segment))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mapping::{Sources, compile};

    const SCHEMA: &str = "namespaces:
      order-summaries: { key: 'order-summaries:{id}', ttl: 5m, parts: { id: int } }
      lists: { key: 'lists:{customer}:{status}', ttl: 5m, parts: { status: [NEW, 'A:B'] } }
      by-email: { key: 'by-email:{email|sha256:4}', ttl: 5m }
      days: { key: 'days:v2:{day|date}:{tag|lower}', ttl: 5m }
      carts: { key: 'app:{tenant}:carts:{id}', ttl: 5m }
      short: { key: 'both:{id}', ttl: 1m }
      long: { key: 'both:x{id}', ttl: 9m }";

    #[test]
    fn finds_the_owner_or_the_slip() {
        let mappings =
            compile(Sources { key_prefix: "p:", ..Sources::text("m.yaml", SCHEMA) }).into_mappings().unwrap();
        let matcher = Matcher::new(mappings.keyspace());
        let owner = |key: &[u8]| match matcher.owner(key, &mut Vec::new(), |_| {}) {
            Owner::Fits { layout, is_alone: false, .. } => format!("{} among others", layout.namespace.name),
            Owner::Fits { layout, slip: None, .. } => layout.namespace.name.clone(),
            Owner::Fits { slip: Some(slip), .. } => format!("fits, {slip:?}"),
            Owner::Near(_, slip) => format!("{slip:?}"),
            Owner::Evictd => "evictd".to_owned(),
            Owner::Nobody => "nobody".to_owned(),
        };
        for (key, expected) in [
            ("p:order-summaries:42", "order-summaries"),
            ("p:order-summaries::42", "DoubleColon"),
            ("p:order-summaries:42:lock", "ExtraColon"),
            ("p:order-summaries:abc", "OtherParts"),
            ("p:OrderSummaries/42", "OtherSpelling"),
            ("p:order-summaries-archive:42", "nobody"),
            ("q:order-summaries:42", "nobody"),
            ("p:lists:7:A:B", "lists"),
            ("p:lists:7:PAID", "fits, Unlisted(1)"),
            ("p:lists::7", "fits, DoubleColon"),
            ("p:lists:7", "TooFewParts"),
            ("p:by-email:0a1f", "by-email"),
            ("p:by-email:ann@example.test", "fits, NotHashed(0)"),
            ("p:days:v2:None:a", "days"),
            ("p:days:v2:20260307:a", "fits, NotDate(0)"),
            ("p:days:v2:2026-03-07:A", "fits, WrongCase(1)"),
            ("p:days:v1:2026-03-07:a", "OtherVersion"),
            ("p:app:acme:carts", "TooFewParts"),
            ("p:app:acme:sessions:7", "nobody"),
            ("p:both:x1", "long among others"),
            ("p:evictd:witness:v1:g", "evictd"),
        ] {
            assert_eq!(owner(key.as_bytes()), expected, "{key}");
        }
        assert_eq!(owner(b"\xac\xed\x00\x05t\x00\x0bp:lists:7:NEW"), "JavaSerialized");
        assert_eq!(matcher.under_other_prefix(b":1:order-summaries:42"), Some((0, &b":1:"[..])));
    }
}
