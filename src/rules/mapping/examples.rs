//! The tests in mapping files: a record, and what it should evict.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Explainer, Mappings, Outcome};
use crate::rules::decode::Record;
use crate::rules::keyspace::{Diagnostic, Level, Span};
use crate::rules::wording::listed;

/// How many keys a failure lists on each side.
const LISTED_KEYS: usize = 12;
/// An explainer keeps readers for every topic that it has met.
const TESTS_PER_EXPLAINER: usize = 256;

#[derive(Debug, Default)]
pub struct Example {
    pub name: String,
    pub span: Span,
    pub topic: String,
    pub key: Option<String>,
    pub headers: Vec<(String, Option<String>)>,
    /// None for a tombstone.
    pub value: Option<String>,
    /// The value where it is a YAML scalar, for a topic whose format is text.
    pub text: Option<String>,
    pub evicts: BTreeSet<String>,
    pub rejected: bool,
}

/// A diagnostic for each test that fails.
pub fn run(examples: &[Example], mappings: &Mappings) -> Vec<Diagnostic> {
    let (shared, mut failures) = (Arc::new(mappings.clone()), Vec::new());
    for some in examples.chunks(TESTS_PER_EXPLAINER) {
        let mut explainer = Explainer::for_decoded(shared.clone());
        failures.extend(some.iter().filter_map(|example| example.failure(mappings, &mut explainer)));
    }
    failures
}

impl Example {
    fn failure(&self, mappings: &Mappings, explainer: &mut Explainer) -> Option<Diagnostic> {
        let headers: Vec<_> =
            self.headers.iter().map(|(name, value)| (name.as_bytes(), value.as_deref().map(str::as_bytes))).collect();
        let value = self.text.as_ref().filter(|_| mappings.is_text(&self.topic)).or(self.value.as_ref());
        let (key, value) = (self.key.as_deref().map(str::as_bytes), value.map(String::as_bytes));
        let record = Record { topic: &self.topic, key, value, headers: &headers };
        let mut failure =
            Diagnostic::new(Level::Error, "test-failed", Some(self.span), format!("test `{}` failed", self.name));
        let Ok(explanation) = explainer.explain(&record) else {
            failure.note("it names a registry schema, and tests run offline; give the decoded `value`");
            return Some(failure);
        };

        let prefix = mappings.keyspace().key_prefix();
        let spelled = |keys: &[String], patterns: &[String]| -> BTreeSet<String> {
            keys.iter().chain(patterns).map(|key| key.strip_prefix(prefix).unwrap_or(key).to_owned()).collect()
        };
        let mut evicted = spelled(&explanation.keys, &explanation.patterns);
        // A shadow rule counts only in a test that lists a key of its own. So tests pass both when a tested rule is
        // shadowed, and when a shadow rule joins a tested topic.
        let unexplained = &self.evicts - &evicted;
        let shadows =
            explanation.rules.iter().filter(|rule| rule.shadow).map(|rule| spelled(&rule.keys, &rule.patterns));
        evicted.extend(shadows.filter(|share| !share.is_disjoint(&unexplained)).flatten());
        let rejected = explanation.outcome == Outcome::Rejected || self.rejected && explanation.is_rejected_in_shadow;
        if evicted == self.evicts && rejected == self.rejected {
            return None;
        }
        for (label, these, others) in
            [("not evicted", &self.evicts, &evicted), ("evicted, but not listed", &evicted, &self.evicts)]
        {
            if !these.is_subset(others) {
                failure.note(format!("{label}: {}", listed(these.difference(others), LISTED_KEYS)));
            }
        }
        failure.notes.extend(explanation.errors.into_iter().chain(explanation.notes));
        match (rejected, self.rejected) {
            (true, false) => failure.help("the record was rejected; if it should be, add `rejected: true`"),
            (false, true) => failure.note("the record was not rejected, though the test says `rejected: true`"),
            _ => &mut failure,
        };
        Some(failure)
    }
}
