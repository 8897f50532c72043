//! Shadow rules, evaluated apart: they share no plan, reader, limit or schema with the real rules.

use std::sync::Arc;

use super::evaluator::Options;
use super::{Evaluator, Mappings, Rejection, Route, Rule, Verdict};
use crate::rules::decode::{Record, RegistrySchema, SchemaId};
use crate::rules::plan::{Evictions, Plan};

impl Mappings {
    /// As they will be once the shadow rules are made real. Only for checks: what these name must not be deleted.
    pub fn unshadowed(&self) -> Self {
        let rules = self.rules.iter().map(|rule| Rule { is_shadow: false, ..rule.clone() });
        Self::new(self.keyspace.clone(), rules.collect(), self.hash.clone())
    }
}

pub struct Shadows {
    evaluator: Evaluator,
    /// By the rule's number.
    plans: Vec<Plan>,
}

impl Shadows {
    /// None if there is no shadow rule.
    pub fn new(mappings: &Arc<Mappings>) -> Option<Self> {
        let options = Options { is_for_shadows: true, ..Options::default() };
        mappings.rules().iter().any(Rule::is_shadow).then(|| Self {
            evaluator: Evaluator::with_options(Arc::clone(mappings), options),
            plans: mappings.rules().iter().map(|_| Plan::default()).collect(),
        })
    }

    /// None if no shadow rule reads the topic.
    pub fn route(&mut self, topic: &str) -> Option<Route> {
        Some(self.evaluator.route(topic)).filter(|route| self.evaluator.has_rules(*route))
    }

    pub fn reads_headers(&self, route: Route) -> bool {
        self.evaluator.reads_headers(route)
    }

    /// The verdict is the shadow rules' own, and says nothing of the record's fate.
    pub fn apply(&mut self, route: Route, record: &Record) -> Verdict {
        self.evaluator.apply_into(route, record, &mut self.plans, |rule| rule, |_, _| {})
    }

    /// What is worth logging about the last record.
    pub fn remarks(&self) -> impl Iterator<Item = &Rejection> {
        self.evaluator.rejections().iter().chain(self.evaluator.notices())
    }

    pub fn add_schema(&mut self, id: SchemaId, schema: Option<Arc<RegistrySchema>>) {
        self.evaluator.add_schema(id, schema);
    }

    /// What each rule would have deleted since the last call, in each namespace. It is to be counted, never deleted.
    pub fn take(&mut self) -> Vec<(&str, usize, Evictions)> {
        let plans = self.evaluator.mappings().rules().iter().map(Rule::name).zip(self.plans.iter_mut().map(Plan::take));
        plans.flat_map(|(rule, plan)| plan.into_iter().map(move |(namespace, all)| (rule, namespace, all))).collect()
    }
}
