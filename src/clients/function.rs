//! A namespace's key function, in terms that every language shares.

use std::time::Duration;

use super::reach::{self, KeyCondition, KeyTest};
use crate::rules::keyspace::{
    DEFAULT_CACHE, Filter, Namespace, Part, PartType, Placeholder, TTL_VARIABLE_PREFIX, Template,
};
use crate::rules::mapping::Mappings;

/// That of one of the caches that the schema is wanted for.
pub struct KeyPrefix {
    pub cache: String,
    pub text: String,
}

pub struct KeyFunction<'a> {
    pub index: usize,
    pub namespace: &'a Namespace,
    /// Of the wanted caches in which it lives: one at least.
    pub prefixes: Vec<&'a KeyPrefix>,
    pub gives: Gives,
    /// The layout that services write.
    pub template: &'a Template,
    /// The literal text before the first placeholder, without the key prefix.
    pub lead: &'a str,
    /// The key is reachable if all of them hold.
    pub conditions: Vec<KeyCondition>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gives {
    /// The key of an entry, which can be leased.
    Entry,
    /// The key of a hash or a set, as plain text.
    Container,
    /// A field of that hash.
    Field,
}

/// One call on the way from a service's value to key text.
pub enum Conversion<'a> {
    /// A helper that has this name in every language's `parts` file, and takes the value alone.
    Helper(&'static str),
    /// Takes each item of a list through these.
    Each(Vec<Conversion<'a>>),
    /// One that each language has its own way to apply.
    Filter(&'a Filter),
}

/// What a parameter takes, for languages that can say so.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    Anything,
    Int,
    Uuid,
    Day,
    List,
    ListOfDays,
}

/// One for each namespace that lives in any of the caches, followed by one for its field if it has one.
pub fn key_functions<'a>(mappings: &'a Mappings, prefixes: &'a [KeyPrefix]) -> Vec<KeyFunction<'a>> {
    let (keyspace, mut functions) = (mappings.keyspace(), Vec::new());
    for (index, (namespace, open_parts)) in keyspace.namespaces().iter().zip(mappings.open_parts()).enumerate() {
        let prefixes: Vec<&KeyPrefix> = prefixes.iter().filter(|prefix| namespace.lives_in(&prefix.cache)).collect();
        if prefixes.is_empty() {
            continue;
        }
        let (gives, conditions) = match namespace.field.is_some() || namespace.lists_keys {
            true => (Gives::Container, Vec::new()),
            false => (Gives::Entry, reach::conditions(keyspace, namespace, &open_parts)),
        };
        let template = &namespace.templates[0];
        let lead = &template.lead[keyspace.key_prefix().len()..];
        functions.push(KeyFunction { index, namespace, prefixes: prefixes.clone(), gives, template, lead, conditions });
        functions.extend(namespace.field.iter().map(|template| {
            let (prefixes, lead) = (prefixes.clone(), &template.lead);
            KeyFunction { index, namespace, prefixes, gives: Gives::Field, template, lead, conditions: Vec::new() }
        }));
    }
    functions
}

impl<'a> KeyFunction<'a> {
    /// The namespace's name in `snake_case`, as in its TTL variable.
    pub fn stem(&self) -> String {
        self.namespace.ttl_variable()[TTL_VARIABLE_PREFIX.len()..].to_lowercase()
    }

    /// What follows the stem in its name.
    pub fn suffix(&self) -> &'static str {
        if self.gives == Gives::Field { "field" } else { "key" }
    }

    /// `key` after the code for its prefix. `helper` reads `CACHE_KEY_PREFIX`, which is the default cache's alone.
    pub fn prefixed(&self, key: &str, helper: &str, literal: fn(&str) -> String) -> String {
        let KeyPrefix { cache, text } = self.prefixes[0];
        match (cache == DEFAULT_CACHE, text.is_empty()) {
            _ if self.gives == Gives::Field => key.to_owned(),
            (true, true) => format!("{helper}() + {key}"),
            (true, false) => format!("{helper}({}) + {key}", literal(text)),
            (false, true) => key.to_owned(),
            (false, false) => format!("{} + {key}", literal(text)),
        }
    }

    pub fn takes(&self, part: &Part) -> Takes {
        let of = |filters: &[Filter]| match (filters.contains(&Filter::Sorted), filters.first(), &part.kind) {
            (true, Some(Filter::Date(_)), _) => Takes::ListOfDays,
            (true, ..) => Takes::List,
            (_, Some(Filter::Date(_)), _) => Takes::Day,
            (_, Some(Filter::Uuid), _) | (.., PartType::Uuid) => Takes::Uuid,
            (.., PartType::Int) => Takes::Int,
            _ => Takes::Anything,
        };
        let same_or_anything = |one, other| if one == other { one } else { Takes::Anything };
        self.template.filters_of(part).map(of).reduce(same_or_anything).unwrap_or(Takes::Anything)
    }

    pub fn conversions(&self, placeholder: &'a Placeholder) -> Vec<Conversion<'a>> {
        let (part, filters) = (&self.template.parts[placeholder.part], &placeholder.filters[..]);
        let check = match part.kind {
            _ if filters.iter().any(Filter::is_date) => None,
            PartType::Int => Some(Conversion::Helper("integer")),
            PartType::Uuid => Some(Conversion::Helper("uuid")),
            _ => None,
        };
        let mut conversions = Vec::from_iter(part.optional.then_some(Conversion::Helper("optional")));
        let rest = if let Some(sorted) = filters.iter().position(|filter| *filter == Filter::Sorted) {
            conversions.push(Conversion::Helper("items"));
            conversions.extend((sorted > 0).then(|| Conversion::Each(spelling(&filters[..sorted]))));
            conversions.push(Conversion::Filter(&filters[sorted]));
            &filters[sorted + 1..]
        } else if let Some(check) = check {
            let (before, after) = filters.split_at(filters.iter().take_while(|filter| !filter.transforms()).count());
            conversions.extend(spelling(before).into_iter().chain([check]));
            after
        } else {
            conversions.extend(spelling(filters));
            &[]
        };
        conversions.extend(rest.iter().filter(|filter| **filter != Filter::Sorted).map(Conversion::Filter));
        conversions
    }

    /// Whether a condition looks at the whole key.
    pub fn tests_key(&self) -> bool {
        self.conditions.iter().flatten().flatten().any(|test| matches!(test, KeyTest::Unlike(_)))
    }

    /// Each condition as an expression, in a language with these words for `and` and `or`.
    pub fn spell_conditions(&self, [and, or]: [&str; 2], spell: impl Fn(&KeyTest) -> String) -> Vec<String> {
        let condition = |alternatives: &KeyCondition| {
            let all = |tests: &Vec<KeyTest>| {
                let joined = tests.iter().map(&spell).collect::<Vec<_>>().join(and);
                if tests.len() > 1 { format!("({joined})") } else { joined }
            };
            alternatives.iter().map(all).collect::<Vec<_>>().join(or)
        };
        self.conditions.iter().map(condition).collect()
    }

    /// Refuses a key with several prefixes, or with a time zone that the language's runtime doesn't have.
    pub fn check(&self, language: &'static str, unknown_zones: &[&str]) -> Result<(), Unspellable> {
        let (first, namespace) = (self.prefixes[0], self.namespace.name.clone());
        if let Some(other) = self.prefixes.iter().find(|other| other.text != first.text) {
            return Err(Unspellable::Prefixes { namespace, caches: [first.cache.clone(), other.cache.clone()] });
        }
        let mut zones = self.template.placeholders.iter().flat_map(|each| &each.filters).filter_map(Filter::zone);
        let unknown = zones.find(|zone| unknown_zones.contains(zone));
        unknown.map_or(Ok(()), |zone| Err(Unspellable::Zone { language, namespace, zone: zone.to_owned() }))
    }
}

/// Only `date` reads more than text does: a time.
fn spelling(filters: &[Filter]) -> Vec<Conversion<'_>> {
    let text = (!filters.first().is_some_and(Filter::is_date)).then_some(Conversion::Helper("text"));
    text.into_iter().chain(filters.iter().map(Conversion::Filter)).collect()
}

#[derive(Debug, thiserror::Error)]
pub enum Unspellable {
    #[error("{language} can't spell the keys of `{namespace}`: it has no zone `{zone}`; name one like `Asia/Taipei`")]
    Zone { language: &'static str, namespace: String, zone: String },
    #[error("`{namespace}` has one key prefix in `{}` and another in `{}`; choose with --cache", caches[0], caches[1])]
    Prefixes { namespace: String, caches: [String; 2] },
}

/// The count of the largest unit that gives a whole one, rounding up to the last. `names` are a language's words for
/// days, hours, minutes, seconds, milliseconds and, if it has them, microseconds.
pub fn in_whole_units<'u>(ttl: Duration, names: &[&'u str]) -> (&'u str, u128) {
    const MICROS: [u128; 6] = [86_400_000_000, 3_600_000_000, 60_000_000, 1_000_000, 1000, 1];
    let (micros, last) = (ttl.as_nanos().div_ceil(1000), names.len() - 1);
    let unit = (0..last).find(|unit| micros.is_multiple_of(MICROS[*unit])).unwrap_or(last);
    (names[unit], micros.div_ceil(MICROS[unit]))
}
