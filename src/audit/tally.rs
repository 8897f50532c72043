//! Counts what is wrong as pages of keys go by, keeping a few examples of each, and words it at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Options;
use super::draft::draft;
use super::families::{Families, Family};
use super::matcher::{Layout, Matcher, Slip};
use super::report::{Finding, Kind, NamespaceReport, Report, Undeclared, counted};
use super::text::{self, Caution};
use crate::keyspace::{Keyspace, Namespace, format_duration, lint};
use crate::redis::Expiry;

const EXAMPLES: usize = 3;
const LISTED_FAMILIES: usize = 50;
/// Every value is looked at in a small database, and so are the first of each namespace. After that, one in so many.
const ALL_VALUES_UP_TO: u64 = 100_000;
const FIRST_VALUES: u64 = 100;
const THEN_ONE_IN: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    NoTtl,
    LongTtl,
    Slip(Slip),
    Email,
    Phone,
    Object,
    Pickled,
}

#[derive(Default)]
struct Cases {
    count: u64,
    fixed: u64,
    examples: Vec<String>,
    /// Of a slip, in the words of the layout that it was first seen on.
    cause: String,
}

#[derive(Default)]
struct NamespaceTally {
    keys: u64,
    values_sampled: u64,
    longest_ttl: Duration,
    faults: BTreeMap<Fault, Cases>,
}

pub struct Tally<'a> {
    keyspace: &'a Keyspace,
    pub keys_scanned: u64,
    namespaces: Vec<NamespaceTally>,
    /// Undeclared keys that start with the key prefix, and those that don't.
    within_prefix: Families,
    outside_prefix: Families,
    pub notes: BTreeSet<String>,
}

impl<'a> Tally<'a> {
    pub fn new(keyspace: &'a Keyspace) -> Self {
        Self {
            keyspace,
            keys_scanned: 0,
            namespaces: keyspace.namespaces().iter().map(|_| NamespaceTally::default()).collect(),
            within_prefix: Families::default(),
            outside_prefix: Families::default(),
            notes: BTreeSet::new(),
        }
    }

    pub fn count_key(&mut self, namespace: usize) {
        self.namespaces[namespace].keys += 1;
    }

    /// Whether the value of the key that was just counted should be looked at.
    pub fn wants_value(&self, layout: &Layout) -> bool {
        let keys = self.namespaces[layout.index].keys;
        self.keys_scanned <= ALL_VALUES_UP_TO || keys <= FIRST_VALUES || keys.is_multiple_of(THEN_ONE_IN)
    }

    fn add(&mut self, layout: &Layout, fault: Fault, key: &[u8]) {
        let cases = self.namespaces[layout.index].faults.entry(fault).or_default();
        if let (0, Fault::Slip(slip)) = (cases.count, fault) {
            cases.cause = layout.explain(slip);
        }
        cases.count += 1;
        if cases.count <= EXAMPLES as u64 {
            cases.examples.push(text::show(key, layout.caution(key)));
            cases.examples.sort();
            cases.examples.dedup();
        }
    }

    pub fn check_text(&mut self, layout: &Layout, key: &[u8], slip: Option<Slip>) {
        if let Some(slip) = slip {
            self.add(layout, Fault::Slip(slip), key);
        }
        let leaks = text::leaks(layout.parts_of(key));
        let is_allowed = || layout.namespace.allow.contains(&lint::PLAIN_SENSITIVE.name);
        for (leaks, fault) in [(leaks.email, Fault::Email), (leaks.phone, Fault::Phone), (leaks.object, Fault::Object)]
        {
            if leaks && (fault == Fault::Object || !is_allowed()) {
                self.add(layout, fault, key);
            }
        }
    }

    pub fn check_ttl(&mut self, layout: &Layout, key: &[u8], expiry: Expiry) -> Option<Fault> {
        let fault = match expiry {
            Expiry::Never => Fault::NoTtl,
            Expiry::In(left) if left > layout.namespace.ttl => {
                let longest = &mut self.namespaces[layout.index].longest_ttl;
                *longest = left.max(*longest);
                Fault::LongTtl
            }
            _ => return None,
        };
        self.add(layout, fault, key);
        Some(fault)
    }

    pub fn check_value(&mut self, layout: &Layout, key: &[u8], first_bytes: &[u8]) {
        self.namespaces[layout.index].values_sampled += 1;
        // Pickle's protocols 2 to 5. No JSON or UTF-8 text starts this way.
        if matches!(first_bytes, [0x80, 2..=5]) {
            self.add(layout, Fault::Pickled, key);
        }
    }

    pub fn count_fix(&mut self, layout: &Layout, fault: Fault) {
        self.namespaces[layout.index].faults.entry(fault).or_default().fixed += 1;
    }

    pub fn add_undeclared(&mut self, key: &[u8], expiry: Option<Expiry>) {
        match key.strip_prefix(self.keyspace.key_prefix().as_bytes()) {
            Some(text) => self.within_prefix.add(key, text, expiry),
            None => self.outside_prefix.add(key, key, expiry),
        }
    }

    pub fn report(self, matcher: &Matcher, redis: String, options: &Options) -> Report {
        let (declared, key_prefix) = (self.keyspace.namespaces(), self.keyspace.key_prefix());
        let (within, outside) = (self.within_prefix.finish(), self.outside_prefix.finish());
        let mut families: Vec<(&str, &Family)> =
            within.iter().map(|family| (key_prefix, family)).chain(outside.iter().map(|family| ("", family))).collect();
        families.sort_by_key(|(_, family)| std::cmp::Reverse(family.members.keys));
        let (mut undeclared, mut other_prefixes) = (Vec::new(), BTreeMap::new());
        for (prefix, family) in &families {
            let example = &family.members.example;
            let misplaced = matcher.under_other_prefix(example).map(|(namespace, prefix)| {
                let note = prefix_note(&declared[namespace].name, prefix, key_prefix);
                other_prefixes.entry(namespace).or_insert_with(|| format!("other keys {note}"));
                format!("these {note}")
            });
            if undeclared.len() < LISTED_FAMILIES {
                let leaks = text::leaks(example);
                let personal = (leaks.email || leaks.phone).then(|| "these hold personal data".to_owned());
                undeclared.push(Undeclared {
                    pattern: text::escaped(format!("{prefix}{}", family.pattern()).as_bytes()),
                    keys: family.members.keys,
                    example: text::show(example, Caution::Unknown),
                    note: misplaced.or(personal),
                });
            }
        }

        let all_empty = self.namespaces.iter().all(|tally| tally.keys == 0);
        let mut namespaces = Vec::new();
        for (index, (namespace, mut tally)) in declared.iter().zip(self.namespaces).enumerate() {
            let faults = std::mem::take(&mut tally.faults);
            let mut findings: Vec<Finding> =
                faults.into_iter().map(|(fault, cases)| finding(namespace, &tally, fault, cases)).collect();
            if tally.keys == 0 {
                let cause = other_prefixes.remove(&index).unwrap_or_else(|| {
                    match (self.keys_scanned, findings.is_empty(), all_empty) {
                        (0, ..) => "the database is empty; is it the one that the services use?",
                        (_, false, _) => "the service spells its keys as above",
                        (_, _, true) => "no namespace has any: a wrong database or key prefix",
                        _ => "nothing is cached just now, or the service spells its keys differently",
                    }
                    .to_owned()
                });
                let problem = "no key fits, so evictions remove nothing".to_owned();
                findings.push(Finding { kind: Kind::NoKeys, count: 0, fixed: 0, problem, cause, examples: Vec::new() });
            }
            namespaces.push(NamespaceReport {
                name: namespace.name.clone(),
                keys: tally.keys,
                ttl: format_duration(namespace.ttl),
                values_sampled: tally.values_sampled,
                findings,
            });
        }
        let fixed = namespaces.iter().flat_map(|each| &each.findings).map(|finding| finding.fixed).sum();
        namespaces.iter_mut().for_each(|each| each.findings.retain(|finding| !options.ignore.contains(&finding.kind)));
        let findings = namespaces.iter().map(|each| each.findings.len() as u64).sum();
        Report {
            ok: findings == 0,
            redis,
            keys_scanned: self.keys_scanned,
            findings,
            fixed,
            namespaces,
            undeclared_keys: families.iter().map(|(_, family)| family.members.keys).sum(),
            undeclared,
            notes: self.notes.into_iter().collect(),
            draft: options.suggest.then(|| draft(&within, self.keyspace)),
        }
    }
}

fn prefix_note(name: &str, found: &[u8], expected: &str) -> String {
    let words = |prefix: &[u8]| match prefix {
        [] => "no prefix".to_owned(),
        _ => format!("the prefix `{}`", text::show(prefix, Caution::Unknown)),
    };
    format!("would fit `{name}`, but have {} where evictd expects {}", words(found), words(expected.as_bytes()))
}

fn finding(namespace: &Namespace, tally: &NamespaceTally, fault: Fault, cases: Cases) -> Finding {
    let unhashed = "the service doesn't hash it; the part needs `sha256`, both there and in the template";
    let (kind, problem, cause) = match fault {
        Fault::NoTtl => (
            Kind::NoTtl,
            "with no TTL".to_owned(),
            "a write with no expiry; a plain SET also clears the TTL that a key had".to_owned(),
        ),
        Fault::LongTtl => {
            let longest = Duration::from_secs(tally.longest_ttl.as_millis().div_ceil(1000) as u64);
            (
                Kind::LongTtl,
                format!("with a TTL above {}, up to {}", format_duration(namespace.ttl), format_duration(longest)),
                format!("the service has a TTL of its own, adds jitter, or sees another {}", namespace.ttl_variable()),
            )
        }
        Fault::Slip(_) => (Kind::NearMiss, "nearly fitting, which evictions can miss".to_owned(), cases.cause),
        Fault::Email => (Kind::PersonalData, "with a plain e-mail address".to_owned(), unhashed.to_owned()),
        Fault::Phone => (Kind::PersonalData, "with a plain phone number".to_owned(), unhashed.to_owned()),
        Fault::Object => (
            Kind::ObjectInKey,
            "with an object's repr() or address".to_owned(),
            "the service formats an object into the key, which no event can spell; use its id".to_owned(),
        ),
        Fault::Pickled => (
            Kind::Pickled,
            format!("with a pickled value, of {} sampled", counted(tally.values_sampled, "value")),
            "the cache library's default serializer; a pickle runs code when it is read, so use JSON".to_owned(),
        ),
    };
    Finding { kind, count: cases.count, fixed: cases.fixed, problem, cause, examples: cases.examples }
}
