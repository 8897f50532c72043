//! What the evaluator does with a record, in words.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::Serialize;

use super::evaluator::Options;
use super::targets::fields_in;
use super::when::{Test, When, any_text};
use super::{Evaluator, Mappings, Outcome, Rejection, Route, Rule, Verdict};
use crate::rules::decode::{Change, Event, Form, Found, Kind, Record, RegistrySchema, SchemaId, Scope};
use crate::rules::keyspace::item_text;
use crate::rules::plan::Plan;

/// How many rules that didn't match are accounted for, for one record.
const MAX_MISSES: usize = 20;

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub keys: Vec<String>,
    /// With `*` for an open part, and `**` for one of type `any`.
    pub patterns: Vec<String>,
    /// Empty unless the record is rejected.
    pub errors: Vec<String>,
    pub outcome: Outcome,
    /// Shadow rules too, which have no say in the fields above.
    pub rules: Vec<Match>,
    #[serde(skip)]
    pub is_rejected_in_shadow: bool,
    /// What the worker would log, and why no rule matched.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

/// A rule that matched, and its share.
#[derive(Debug, Serialize)]
pub struct Match {
    pub rule: String,
    pub keys: Vec<String>,
    pub patterns: Vec<String>,
    /// For each key that has one.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub versions: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub shadow: bool,
}

pub struct Explainer {
    real: Half,
    shadow: Half,
}

/// Explains the real rules, or the shadow ones.
struct Half {
    /// Reads records exactly as the worker does.
    evaluator: Evaluator,
    /// Keeps every field, to say what went wrong. Only a record that is ignored or rejected goes through it.
    thorough: Evaluator,
    routes: foldhash::HashMap<String, (Route, Route)>,
    plan: Plan,
}

impl Explainer {
    /// For records as Kafka holds them.
    pub fn new(mappings: Arc<Mappings>) -> Self {
        Self::with_decoded(mappings, false)
    }

    /// For records that people wrote, in which JSON stands for Avro and Protobuf.
    pub fn for_decoded(mappings: Arc<Mappings>) -> Self {
        Self::with_decoded(mappings, true)
    }

    fn with_decoded(mappings: Arc<Mappings>, decoded: bool) -> Self {
        let [real, shadow] = [false, true].map(|is_for_shadows| {
            let [evaluator, thorough] = [false, true].map(|lists_fields| {
                Evaluator::with_options(Arc::clone(&mappings), Options { decoded, lists_fields, is_for_shadows })
            });
            Half { evaluator, thorough, routes: foldhash::HashMap::default(), plan: Plan::default() }
        });
        Self { real, shadow }
    }

    pub fn add_schema(&mut self, id: SchemaId, schema: Option<Arc<RegistrySchema>>) {
        for Half { evaluator, thorough, .. } in [&mut self.real, &mut self.shadow] {
            evaluator.add_schema(id.clone(), schema.clone());
            thorough.add_schema(id.clone(), schema.clone());
        }
    }

    /// Explains a record, or names the schema that is needed first.
    pub fn explain(&mut self, record: &Record) -> Result<Explanation, SchemaId> {
        let (mut real, shadow) = (self.real.explain(record)?, self.shadow.explain(record)?);
        real.is_rejected_in_shadow = shadow.outcome == Outcome::Rejected;
        real.rules.extend(shadow.rules);
        real.notes.extend(shadow.errors.iter().chain(&shadow.notes).map(|note| format!("shadow {note}")));
        if real.outcome == Outcome::Ignored && real.notes.is_empty() && real.rules.is_empty() {
            real.notes.push("no rule reads this topic".to_owned());
        }
        Ok(real)
    }
}

impl Half {
    fn explain(&mut self, record: &Record) -> Result<Explanation, SchemaId> {
        let (route, thorough_route) = self.routes.get(record.topic).copied().unwrap_or_else(|| {
            let routes = (self.evaluator.route(record.topic), self.thorough.route(record.topic));
            *self.routes.entry(record.topic.to_owned()).or_insert(routes)
        });
        let mut rules = Vec::new();
        let verdict =
            self.evaluator.apply_each(route, record, &mut self.plan, |rule, plan| rules.push(take_share(rule, plan)));
        let outcome = match verdict {
            Verdict::Done { outcome, .. } => outcome,
            Verdict::NeedsSchema(id) => return Err(id),
        };
        let in_words = |remarks: &[Rejection]| -> Vec<String> {
            remarks.iter().map(|Rejection { rule, reason }| format!("rule {rule}: {reason}")).collect()
        };
        let (mut errors, mut notes) = (Vec::new(), in_words(self.evaluator.notices()));
        if outcome != Outcome::Matched {
            self.thorough.apply(thorough_route, record, &mut Plan::default());
            let agrees = !self.thorough.rejections().is_empty();
            match outcome {
                Outcome::Rejected => {
                    errors = in_words(if agrees { &self.thorough } else { &self.evaluator }.rejections())
                }
                _ => notes.extend(misses(&self.thorough, thorough_route)),
            }
        }
        let keys = distinct(rules.iter().flat_map(|share| &share.keys).cloned().collect());
        let patterns = distinct(rules.iter().flat_map(|share| &share.patterns).cloned().collect());
        Ok(Explanation { keys, patterns, errors, outcome, rules, notes, is_rejected_in_shadow: false })
    }
}

fn take_share(rule: &Rule, plan: &mut Plan) -> Match {
    let (mut keys, mut patterns, mut versions) = (Vec::new(), Vec::new(), BTreeMap::new());
    for (_, evictions) in plan.take() {
        keys.extend(evictions.keys.iter().map(item_text));
        let stamps = evictions.stamps.iter();
        versions.extend(stamps.filter_map(|(key, stamp)| Some((item_text(key), stamp.version.as_ref()?.to_string()))));
        patterns.extend(evictions.each_pattern().map(|pattern| pattern.to_string()));
    }
    Match {
        rule: rule.name.clone(),
        keys: distinct(keys),
        patterns: distinct(patterns),
        versions,
        shadow: rule.is_shadow,
    }
}

fn distinct(mut texts: Vec<String>) -> Vec<String> {
    if texts.len() > 1 {
        let mut seen = HashSet::with_capacity_and_hasher(texts.len(), foldhash::fast::RandomState::default());
        let firsts: Vec<bool> = texts.iter().map(|text| seen.insert(text.as_str())).collect();
        let mut firsts = firsts.into_iter();
        texts.retain(|_| firsts.next() == Some(true));
    }
    texts
}

/// Why each rule passed over the last record.
fn misses(evaluator: &Evaluator, route: Route) -> Vec<String> {
    let mut readings = evaluator.readings(route);
    let miss = |(rule, event): (&Rule, _)| format!("rule {}: {}", rule.name, why_not(&rule.when, event));
    let mut misses: Vec<String> = readings.by_ref().take(MAX_MISSES).map(miss).collect();
    if let more @ 1.. = readings.count() {
        misses.push(format!("and {more} more rules"));
    }
    misses
}

fn why_not(when: &When, event: &Event) -> String {
    if event.form == Form::Noise || event.changes().is_empty() {
        return "the event changes no row: it is a heartbeat, DDL or the like".to_owned();
    }
    let record_test = when.failed_record_test(event).filter(|_| event.changes().len() > 1);
    let failure = |scope| Some((record_test.or_else(|| when.failed_test(event, scope))?, scope));
    let failures: Option<Vec<_>> = event.changes().iter().flat_map(Change::scopes).map(failure).collect();
    match failures.as_deref() {
        Some([.., (test, scope)]) => {
            format!("`when` wants {} at `{}`, {}", test.condition, test.path, what_is_there(test, event, *scope))
        }
        _ => format!("none of the columns in `changed` changed: {}", when.changed.join(", ")),
    }
}

fn what_is_there(test: &Test, event: &Event, scope: Scope) -> String {
    let start = event.start(&test.path, scope);
    let mut texts = Vec::new();
    any_text(start.found, start.steps, &mut |text| {
        texts.push(format!("`{}`", text[..text.floor_char_boundary(80)].escape_debug()));
        texts.len() == 5
    });
    match start.found.until_fan_out(start.steps) {
        _ if !texts.is_empty() => format!("which is {}", texts.join(", ")),
        Found::Value(node) if node.plain().kind() == Kind::Null => "which is null".to_owned(),
        Found::Value(_) => "which has no text".to_owned(),
        Found::Absent(Some(within)) => format!("which is absent{}", fields_in(within, &test.path)),
        _ => "which is absent".to_owned(),
    }
}
