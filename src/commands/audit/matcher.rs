//! Whose a key is: the namespaces that it fits, or the one that it was probably meant for.

use foldhash::HashMap;

use super::layout::{Layout, Slip, is_version};
use crate::rules::keyspace::{ByPrefix, Fit, Keyspace};

/// Java's serialization of a string, before its two bytes of length.
const JAVA_STRING: &[u8] = b"\xac\xed\x00\x05t";
/// How far into a key a namespace's name is looked for.
const STEM_SEGMENTS: usize = 8;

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
    keyspace: &'a Keyspace,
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
            for (layout, template) in namespace.templates.iter().enumerate() {
                by_prefix.insert(&template.lead, layouts.len());
                let stem: Vec<u8> =
                    stem_segments(&template.lead.as_bytes()[key_prefix.len()..]).flat_map(letters).collect();
                if stem.iter().any(u8::is_ascii_alphabetic) {
                    by_stem.entry(stem).or_default().push(layouts.len());
                }
                layouts.push(Layout::new(index, namespace, layout));
            }
        }
        let longest_stem = by_stem.keys().map(Vec::len).max().unwrap_or_default();
        Self { keyspace, key_prefix, layouts, by_prefix, by_stem, longest_stem }
    }

    pub fn layout_of(&self, namespace: usize) -> &Layout<'a> {
        &self.layouts[self.layouts.partition_point(|layout| layout.index < namespace)]
    }

    /// `fitted` is given a layout of each namespace that the key fits.
    pub fn owner<'m>(
        &'m self,
        key: &[u8],
        scratch: &mut Vec<u8>,
        mut fitted: impl FnMut(&'m Layout<'a>),
    ) -> Owner<'m, 'a> {
        let own_text = key.strip_prefix(self.key_prefix);
        if self.keyspace.is_reserved(key) {
            return Owner::Evictd;
        }
        let (mut best, mut fits, mut across): (Option<&Layout>, usize, _) = (None, 0, None);
        for layout in self.by_prefix.starting(key).map(|at| &self.layouts[*at]) {
            match layout.fit(key) {
                Fit::Yes => {
                    if best.is_none_or(|best| best.index != layout.index) {
                        fitted(layout);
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
        let meant_for = own_text.and_then(|text| self.meant_for(text, scratch));
        meant_for.and_then(|layout| Some(Owner::Near(layout, layout.slip_outside(key)?))).unwrap_or(Owner::Nobody)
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
            layouts.find(|layout| layout.fit(&moved) == Fit::Yes).map(|layout| (layout.index, &key[..at]))
        })
    }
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
    use crate::rules::mapping::{Sources, compile};

    const SCHEMA: &str = "namespaces:
      order-summaries: { key: 'order-summaries:{id}', ttl: 5m, parts: { id: int } }
      lists: { key: 'lists:{customer}:{status}', ttl: 5m, parts: { status: [NEW, 'A:B'] } }
      by-email: { key: 'by-email:{email|sha256:4}', ttl: 5m }
      days: { key: 'days:v2:{day|date}:{tag|lower}', ttl: 5m }
      carts: { key: 'app:{tenant}:carts:{id}', ttl: 5m }
      finds: { key: 'finds:{owner}:{query}:{who|md5:4}:{page}', ttl: 5m, parts: { page: int } }
      shared: { key: 'shared:{id|uuid}', ttl: 5m, allow: [foreign-keys] }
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
            ("p:order-summaries:None", "order-summaries"),
            ("p:finds:7:16:9:0a1f:1", "finds"),
            ("p:finds:7:16:9:ann:1", "fits, NotHashed(2)"),
            ("p:finds:7:16:9:0a1f:lock", "ExtraColon"),
            ("p:shared:0b7e6c523f1a4d8e9a605c2f7d410000", "fits, NotPlainUuid(0)"),
            ("p:shared:0b7e6c523f1a4d8e9a605c2f7d410000:lock", "nobody"),
            ("p:both:x1", "long among others"),
            ("p:evictd:witness:v1:g", "evictd"),
        ] {
            assert_eq!(owner(key.as_bytes()), expected, "{key}");
        }
        assert_eq!(owner(b"\xac\xed\x00\x05t\x00\x0bp:lists:7:NEW"), "JavaSerialized");
        assert_eq!(matcher.under_other_prefix(b":1:order-summaries:42"), Some((0, &b":1:"[..])));
    }
}
