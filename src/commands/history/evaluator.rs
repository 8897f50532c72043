//! Applies the rules for a command, which can wait for the Schema Registry as the worker can't.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;

use crate::config::Settings;
use crate::registry::Registry;
use crate::rules::decode::{Record, RegistrySchema, SchemaId};
use crate::rules::mapping::{Evaluator, Mappings, Outcome, Rejection, Route, Rule, Verdict};
use crate::rules::plan::Plan;
use crate::trouble::patiently;

/// Fetches schemas as records turn out to need them.
pub struct Schemas {
    registry: Option<Registry>,
    patience: Duration,
    /// When one was first needed. Every record that will be read was in Kafka by then.
    seen: Option<Instant>,
}

impl Schemas {
    pub fn new(registry: Option<Registry>, patience: Duration) -> Self {
        Self { registry, patience, seen: None }
    }

    /// Calls `read` until it lacks no schema, and gives each that it lacks to `add`.
    #[inline]
    pub fn supply<Reader, T>(
        &mut self,
        reader: &mut Reader,
        add: fn(&mut Reader, SchemaId, Option<Arc<RegistrySchema>>),
        mut read: impl FnMut(&mut Reader) -> Result<T, SchemaId>,
    ) -> anyhow::Result<T> {
        loop {
            let id = match read(reader) {
                Ok(answer) => return Ok(answer),
                Err(id) => id,
            };
            let lack = || format!("a record needs schema {id}; set schema_registry.url");
            let (registry, seen) =
                (self.registry.as_ref().with_context(lack)?, *self.seen.get_or_insert_with(Instant::now));
            // A caller that carries on needn't wait for it again.
            let schema =
                patiently(self.patience, || registry.fetch_since(&id, seen)).inspect_err(|_| self.registry = None)?;
            add(reader, id, schema);
        }
    }
}

/// An evaluator that finds each record's route, and waits for its schema.
pub struct BlockingEvaluator {
    evaluator: Evaluator,
    routes: foldhash::HashMap<String, Route>,
    schemas: Schemas,
}

impl BlockingEvaluator {
    pub fn new(settings: &Settings, mappings: Arc<Mappings>, patience: Duration) -> anyhow::Result<Self> {
        let registry = if mappings.needs_registry() { settings.registry()? } else { None };
        let schemas = Schemas::new(registry, patience);
        Ok(Self { evaluator: Evaluator::new(mappings), routes: Default::default(), schemas })
    }

    /// Why the last record was rejected.
    pub fn rejections(&self) -> &[Rejection] {
        self.evaluator.rejections()
    }

    /// As [`Evaluator::apply_each`].
    #[inline]
    pub fn apply(
        &mut self,
        record: &Record,
        plan: &mut Plan,
        mut after_match: impl FnMut(&Rule, &mut Plan),
    ) -> anyhow::Result<Outcome> {
        let route = self.routes.get(record.topic).copied().unwrap_or_else(|| {
            *self.routes.entry(record.topic.to_owned()).or_insert(self.evaluator.route(record.topic))
        });
        self.schemas.supply(&mut self.evaluator, Evaluator::add_schema, |evaluator| {
            match evaluator.apply_each(route, record, plan, &mut after_match) {
                Verdict::Done { outcome, .. } => Ok(outcome),
                Verdict::NeedsSchema(id) => Err(id),
            }
        })
    }
}
