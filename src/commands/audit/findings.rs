//! Words what has been tallied: each finding with its likely cause.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Options;
use super::draft::draft;
use super::families::Family;
use super::layout::Layout;
use super::matcher::Matcher;
use super::report::{Fault, Finding, Report, Undeclared};
use super::tally::Tally;
use super::text::{self, Caution, Leak};
use crate::commands::survey::{UNREADABLE_CURE, UNSEEN_CURE};
use crate::rules::keyspace::{counted, format_duration};
use crate::runtime::terminal::printable;

const LISTED_FAMILIES: usize = 50;

impl Tally<'_> {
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
                let is_personal = text::leaks(example).iter().any(|leak| *leak != Leak::Object);
                let personal = is_personal.then(|| "these hold personal data".to_owned());
                undeclared.push(Undeclared {
                    pattern: printable(format!("{prefix}{}", family.pattern())),
                    keys: family.members.keys,
                    example: text::show(example, Caution::Unknown),
                    note: misplaced.or(personal),
                });
            }
        }

        let (all_empty, mut namespaces) = (self.namespaces.iter().all(|each| each.keys == 0), self.namespaces);
        for (index, report) in namespaces.iter_mut().enumerate() {
            for Finding { fault, problem, .. } in &mut report.findings {
                let longest = Duration::from_secs(report.longest_ttl.as_millis().div_ceil(1000) as u64);
                match fault {
                    Fault::LongTtl => *problem += &format!(", up to {}", format_duration(longest)),
                    Fault::Pickled => *problem += &format!(", of {} sampled", counted(report.values_sampled, "value")),
                    _ => {}
                }
            }
            if report.keys == 0 && !Fault::NoKeys.is_allowed_in(&declared[index]) {
                let mut finding = Finding::new(Fault::NoKeys, matcher.layout_of(index));
                let cause = match other_prefixes.get(&index) {
                    Some(note) => note,
                    None if self.keys_scanned == 0 => "the database is empty; is it the one that the services use?",
                    None if !report.findings.is_empty() => "the service spells its keys as above",
                    None if all_empty => "no namespace has any: a wrong database or key prefix",
                    None => "nothing is cached just now, or the service spells its keys differently",
                };
                finding.problem = format!("no {} fits, so evictions remove nothing", report.noun);
                report.findings.push(Finding { cause: cause.to_owned(), ..finding });
            }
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

impl Finding {
    /// With no case yet. What its words need of the whole scan is added at the end.
    pub fn new(fault: Fault, layout: &Layout) -> Self {
        let unhashed = "the service doesn't hash it; the part needs `sha256`, both there and in the template";
        let (ttl, variable) = (format_duration(layout.namespace.ttl), layout.namespace.ttl_variable());
        let (problem, cause): (&str, &str) = match fault {
            Fault::NoTtl => ("with no TTL", "a write with no expiry; a plain SET also clears the TTL that a key had"),
            Fault::LongTtl => (
                &format!("with a TTL above {ttl}"),
                &format!("the service has a TTL of its own, adds jitter, or sees another {variable}"),
            ),
            Fault::Slip(slip) => ("nearly fitting, which evictions can miss", &layout.explain(slip)),
            Fault::Member => (
                "listed in its sets, which evictions spare",
                "no namespace of plain keys fits; declare one, or add `allow: [foreign-keys]`",
            ),
            Fault::Leak(Leak::Email) => ("with a plain e-mail address", unhashed),
            Fault::Leak(Leak::Phone) => ("with a plain phone number", unhashed),
            Fault::Leak(Leak::Object) => (
                "with an object's repr() or address",
                "the service formats an object into the key, which no event can spell; use its id",
            ),
            Fault::Pickled => (
                "with a pickled value",
                "the cache library's default serializer; a pickle runs code when it is read, so use JSON",
            ),
            Fault::Unreadable => ("with a value that `holds` can't read", UNREADABLE_CURE),
            Fault::UnseenPath => ("", UNSEEN_CURE),
            Fault::NoKeys => ("", ""),
        };
        let (kind, noun, problem, cause) = (fault.kind(), layout.noun(), problem.to_owned(), cause.to_owned());
        Self { fault, kind, count: 0, noun, fixed: 0, problem, cause, examples: BTreeSet::new() }
    }
}
