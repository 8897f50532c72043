//! Applies the rules to records. The worker, `explain` and mapping tests all go through here.

use std::sync::Arc;

use foldhash::HashMap;

use super::index::RuleIndex;
use super::targets::{RecordState, Rejection, RuleRun, TargetOutcome};
use super::{Mappings, Rule};
use crate::rules::decode::{Event, Form, Reader, Record, RegistrySchema, SchemaId, Schemas, WantedRoots};
use crate::rules::plan::Plan;

/// The rules of one topic, as [`Evaluator::route`] prepared them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Matched,
    Ignored,
    /// Something that the record asks for couldn't be done. Its other keys are in the plan all the same.
    Rejected,
}

impl Outcome {
    pub const NAMES: [&str; 3] = ["matched", "ignored", "rejected"];
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// `keys` and `patterns` count what this record asked for.
    Done { outcome: Outcome, keys: usize, patterns: usize },
    /// Nothing was added or counted: call again after [`Evaluator::add_schema`].
    NeedsSchema(SchemaId),
}

/// A topic's rules that agree on formats and envelope, and so share one reading of each record.
struct RuleGroup {
    reader: Reader,
    members: Vec<usize>,
    index: RuleIndex,
}

pub struct Evaluator {
    mappings: Arc<Mappings>,
    routes: Vec<Vec<RuleGroup>>,
    /// Topics with the same rules share a route, so a regex over thousands of topics compiles once.
    route_by_rules: HashMap<Vec<usize>, Route>,
    schemas: Schemas,
    candidates: Vec<usize>,
    state: RecordState,
    options: Options,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Options {
    /// Avro and Protobuf records arrive as JSON.
    pub decoded: bool,
    /// Every field is kept, and a reason says which there are.
    pub lists_fields: bool,
    /// It applies the shadow rules, and no others.
    pub is_for_shadows: bool,
}

impl Evaluator {
    /// It leaves shadow rules to [`Shadows`](super::Shadows).
    pub fn new(mappings: Arc<Mappings>) -> Self {
        Self::with_options(mappings, Options::default())
    }

    pub(super) fn with_options(mappings: Arc<Mappings>, options: Options) -> Self {
        Self {
            state: RecordState::new(mappings.rules().len(), options.lists_fields),
            mappings,
            routes: Vec::new(),
            route_by_rules: HashMap::default(),
            schemas: Schemas::default(),
            candidates: Vec::new(),
            options,
        }
    }

    pub fn mappings(&self) -> &Arc<Mappings> {
        &self.mappings
    }

    /// Prepares the topic's rules. It tries every topic regex, so keep the result.
    pub fn route(&mut self, topic: &str) -> Route {
        let rules = self.mappings.rules();
        let mut readers = self.mappings.readers.of(topic);
        readers.retain(|rule| rules[*rule].is_shadow == self.options.is_for_shadows);
        if let Some(route) = self.route_by_rules.get(&readers) {
            return *route;
        }
        let mut groups = Vec::new();
        let mut left = readers.clone();
        while let Some(encoding) = left.first().map(|first| &rules[*first].encoding) {
            let members: Vec<usize> = left.extract_if(.., |rule| rules[*rule].encoding == *encoding).collect();
            let mut roots = WantedRoots::new(self.options.decoded, self.state.lists_fields);
            members.iter().for_each(|rule| rules[*rule].add_wanted(&mut roots));
            let (reader, index) = (Reader::new(encoding, roots), RuleIndex::new(rules, &members));
            groups.push(RuleGroup { reader, members, index });
        }
        let route = Route(self.routes.len());
        self.routes.push(groups);
        self.route_by_rules.insert(readers, route);
        route
    }

    pub(super) fn has_rules(&self, route: Route) -> bool {
        !self.routes[route.0].is_empty()
    }

    /// If false, the caller needn't pass headers.
    pub fn reads_headers(&self, route: Route) -> bool {
        self.routes[route.0].iter().any(|group| group.reader.reads_headers())
    }

    /// Adds the record's keys and patterns to `plan`.
    pub fn apply(&mut self, route: Route, record: &Record, plan: &mut Plan) -> Verdict {
        self.apply_each(route, record, plan, |_, _| {})
    }

    /// Whether `other` rejects the record, given the schemas that this one has.
    pub fn is_rejected_by(&mut self, other: &mut Self, record: &Record) -> bool {
        let route = other.route(record.topic);
        std::mem::swap(&mut self.schemas, &mut other.schemas);
        let verdict = other.apply(route, record, &mut Plan::default());
        std::mem::swap(&mut self.schemas, &mut other.schemas);
        matches!(verdict, Verdict::Done { outcome: Outcome::Rejected, .. })
    }

    /// The schema that [`Self::apply`] would ask for. Nothing is planned or counted.
    pub fn missing_schema(&mut self, route: Route, record: &Record) -> Option<SchemaId> {
        self.routes[route.0].iter_mut().find_map(|group| group.reader.read(record, &self.schemas).err())
    }

    /// As [`Self::apply`], calling `after_match` once each matching rule has added its share.
    #[inline]
    pub fn apply_each(
        &mut self,
        route: Route,
        record: &Record,
        plan: &mut Plan,
        after_match: impl FnMut(&Rule, &mut Plan),
    ) -> Verdict {
        self.apply_into(route, record, std::slice::from_mut(plan), |_| 0, after_match)
    }

    /// `plan_of` says, by a rule's number, which of the plans takes its share.
    #[inline(always)]
    pub(super) fn apply_into(
        &mut self,
        route: Route,
        record: &Record,
        plans: &mut [Plan],
        plan_of: impl Fn(usize) -> usize,
        mut after_match: impl FnMut(&Rule, &mut Plan),
    ) -> Verdict {
        let Self { mappings, routes, schemas, candidates, state, .. } = self;
        let groups = &mut routes[route.0];
        state.start_record();
        if let Err(id) = groups.iter_mut().try_for_each(|group| group.reader.read(record, schemas)) {
            return Verdict::NeedsSchema(id);
        }
        let mut matched = false;
        for RuleGroup { reader, index, .. } in groups.iter().filter(|group| group.reader.event().form != Form::Noise) {
            for &number in index.candidates(reader.event(), candidates) {
                let (rule, event, plan) = (&mappings.rules[number], reader.event(), &mut plans[plan_of(number)]);
                if (RuleRun { keyspace: &mappings.keyspace, rule, number, event, plan, state }).apply() {
                    matched = true;
                    after_match(rule, plan);
                }
            }
        }
        let outcome = match (state.rejections.is_empty(), matched) {
            (false, _) => Outcome::Rejected,
            (true, true) => Outcome::Matched,
            (true, false) => Outcome::Ignored,
        };
        Verdict::Done { outcome, keys: state.keys, patterns: state.patterns }
    }

    /// Each rule of the route, with its reading of the last record.
    pub(super) fn readings(&self, route: Route) -> impl Iterator<Item = (&Rule, &Event)> {
        self.routes[route.0]
            .iter()
            .flat_map(|group| group.members.iter().map(|rule| (&self.mappings.rules[*rule], group.reader.event())))
    }

    /// Why the last record was rejected.
    pub fn rejections(&self) -> &[Rejection] {
        &self.state.rejections
    }

    /// What is worth logging about the last record, though it doesn't reject it.
    pub fn notices(&self) -> &[Rejection] {
        &self.state.notices
    }

    /// Reports how many targets each rule has `evicted`, `skipped` and `rejected` since the last call.
    pub fn take_target_counts(&mut self, mut report: impl FnMut(usize, &'static str, u64)) {
        for (rule, counts) in self.state.counts.iter_mut().enumerate().filter(|(_, counts)| **counts != [0; 3]) {
            let named = TargetOutcome::NAMES.into_iter().zip(std::mem::take(counts));
            named.filter(|(_, count)| *count > 0).for_each(|(outcome, count)| report(rule, outcome, count));
        }
    }

    /// None says that the registry doesn't know the id, so that its records are rejected.
    pub fn add_schema(&mut self, id: SchemaId, schema: Option<Arc<RegistrySchema>>) {
        self.schemas.insert(id, schema);
    }

    /// Lets ids be asked for again that were unknown, or that referred to a schema that was.
    pub fn forget_unknown_schemas(&mut self) {
        self.schemas.forget_unknown();
    }
}
