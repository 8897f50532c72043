//! Counts what is wrong as pages of keys go by, keeping a few examples of each.

use std::collections::BTreeSet;

use super::families::Families;
use super::layout::{Layout, Slip};
use super::report::{Fault, Finding, NamespaceReport};
use super::text::{self, Caution};
use crate::cache::Expiry;
use crate::commands::survey::ValueSample;
use crate::rules::keyspace::Keyspace;
use crate::rules::lease;

const EXAMPLES: u64 = 3;
/// Every value is looked at in a small database, and so are the first of each namespace. After that, one in so many.
const ALL_VALUES_UP_TO: u64 = 100_000;
const FIRST_VALUES: u64 = 100;
const THEN_ONE_IN: u64 = 64;

pub struct Tally<'a> {
    pub keyspace: &'a Keyspace,
    pub keys_scanned: u64,
    pub namespaces: Vec<NamespaceReport>,
    /// Undeclared keys that start with the key prefix, and those that don't.
    pub within_prefix: Families,
    pub outside_prefix: Families,
    pub notes: BTreeSet<String>,
}

impl<'a> Tally<'a> {
    pub fn new(keyspace: &'a Keyspace) -> Self {
        Self {
            keyspace,
            keys_scanned: 0,
            namespaces: keyspace.namespaces().iter().map(NamespaceReport::new).collect(),
            within_prefix: Families::default(),
            outside_prefix: Families::default(),
            notes: BTreeSet::new(),
        }
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.insert(note.into());
    }

    pub fn count_key(&mut self, namespace: usize) {
        self.namespaces[namespace].keys += 1;
    }

    /// Whether the value of the key that was just counted should be looked at.
    pub fn wants_value(&self, layout: &Layout) -> bool {
        let keys = self.namespaces[layout.index].keys;
        let is_sampled =
            self.keys_scanned <= ALL_VALUES_UP_TO || keys <= FIRST_VALUES || keys.is_multiple_of(THEN_ONE_IN);
        is_sampled && !Fault::Pickled.is_allowed_in(layout.namespace)
    }

    /// None if the namespace allows the fault.
    fn finding(&mut self, layout: &Layout, fault: Fault) -> Option<&mut Finding> {
        let findings = &mut self.namespaces[layout.index].findings;
        let at = match findings.binary_search_by_key(&fault, |finding| finding.fault) {
            Ok(at) => at,
            Err(_) if fault.is_allowed_in(layout.namespace) => return None,
            Err(at) => {
                findings.insert(at, Finding::new(fault, layout));
                at
            }
        };
        Some(&mut findings[at])
    }

    fn add(&mut self, layout: &Layout, fault: Fault, key: &[u8]) -> Option<&mut Finding> {
        let finding = self.finding(layout, fault)?;
        finding.count += 1;
        if finding.count <= EXAMPLES {
            let example = if fault == Fault::Member { text::show(key, Caution::Unknown) } else { layout.show(key) };
            finding.examples.insert(example);
        }
        Some(finding)
    }

    pub fn check_text(&mut self, layout: &Layout, key: &[u8], slip: Option<Slip>) {
        for fault in text::leaks(layout.parts_of(key)).into_iter().map(Fault::Leak).chain(slip.map(Fault::Slip)) {
            self.add(layout, fault, key);
        }
    }

    pub fn check_member(&mut self, layout: &Layout, member: &[u8]) {
        if self.keyspace.member(member).is_none() {
            self.add(layout, Fault::Member, member);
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
        self.add(layout, fault, key).map(|_| fault)
    }

    pub fn check_value(&mut self, layout: &Layout, key: &[u8], first_bytes: &[u8]) {
        self.namespaces[layout.index].values_sampled += 1;
        self.namespaces[layout.index].leases += u64::from(first_bytes.starts_with(lease::PREFIX));
        // Pickle's protocols 2 to 5. No JSON or UTF-8 text starts this way.
        if matches!(first_bytes, [0x80, 2..=5, ..]) {
            self.add(layout, Fault::Pickled, key);
        }
    }

    /// `layout` is one of the sample's namespace.
    pub fn check_holds(&mut self, layout: &Layout, sample: &ValueSample) {
        sample.unreadable_examples.iter().for_each(|key| _ = self.add(layout, Fault::Unreadable, key));
        if sample.unreadable > 0 {
            self.finding(layout, Fault::Unreadable).into_iter().for_each(|finding| finding.count = sample.unreadable);
        }
        if let Some(problem) = sample.unseen_paths()
            && let Some(finding) = self.finding(layout, Fault::UnseenPath)
        {
            finding.problem = problem;
        }
    }

    pub fn count_fix(&mut self, layout: &Layout, fault: Fault) {
        self.finding(layout, fault).into_iter().for_each(|finding| finding.fixed += 1);
    }

    pub fn add_undeclared(&mut self, key: &[u8], expiry: Option<Expiry>) {
        match key.strip_prefix(self.keyspace.key_prefix().as_bytes()) {
            Some(text) => self.within_prefix.add(key, text, expiry),
            None => self.outside_prefix.add(key, key, expiry),
        }
    }
}
