//! `check --live`: tries each connection, topic and permission that the worker needs, then samples events and keys.

mod fields;
mod kafka;
mod namespaces;
mod redis;
mod samples;
mod slots;
mod spelling;
mod versions;

use std::fmt;

use serde::Serialize;

use crate::config::Settings;
use crate::rules::keyspace::Level;
use crate::rules::mapping::Mappings;

#[derive(Default, Serialize)]
pub struct Trial {
    /// Only where the settings have several.
    #[serde(skip_serializing_if = "Option::is_none")]
    cache: Option<String>,
    what: String,
    /// None if it worked. A warning is for what the worker can do without.
    level: Option<Level>,
    problem: Option<String>,
    help: Option<String>,
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = self.cache.as_ref().map_or(self.what.clone(), |cache| format!("cache {cache}: {}", self.what));
        let label = if self.level == Some(Level::Error) { "error" } else { "warning" };
        match self.problem.as_ref().zip(self.help.as_ref()) {
            Some((problem, help)) => write!(f, "{label:9}{what}: {problem}\n         help: {help}"),
            None => write!(f, "ok       {what}"),
        }
    }
}

#[derive(Default)]
pub struct Trials(pub Vec<Trial>);

impl Trials {
    fn pass(&mut self, what: impl Into<String>) {
        self.0.push(Trial { what: what.into(), ..Trial::default() });
    }

    fn fail(&mut self, what: impl Into<String>, problem: impl ToString, level: Level, help: &str) {
        let (problem, help) = (Some(problem.to_string()), Some(help.to_owned()));
        self.0.push(Trial { cache: None, what: what.into(), level: Some(level), problem, help });
    }

    fn note<T>(
        &mut self,
        what: impl Into<String>,
        outcome: Result<T, impl ToString>,
        level: Level,
        help: &str,
    ) -> Option<T> {
        match &outcome {
            Ok(_) => self.pass(what),
            Err(problem) => self.fail(what, problem.to_string(), level, help),
        }
        outcome.ok()
    }

    pub fn count(&self, level: Level) -> usize {
        self.0.iter().filter(|trial| trial.level == Some(level)).count()
    }
}

/// Blocks now and then. It writes nothing but a short-lived key beside the witness.
pub async fn try_everything(settings: &Settings, mappings: &Mappings) -> anyhow::Result<Trials> {
    let mut trials = Trials::default();
    let topics = kafka::try_kafka(&mut trials, settings, mappings)?;
    let may_scan = redis::try_redis(&mut trials, settings, mappings).await?;
    if mappings.needs_registry() {
        let answer = match settings.registry()? {
            Some(registry) => registry.ping().map_err(|outage| outage.to_string()),
            None => Err("a rule needs one, and none is set".into()),
        };
        let help = "check schema_registry.url and its credentials";
        trials.note("the Schema Registry answers", answer, Level::Error, help);
    }
    // A rule that is still a shadow is the likeliest to be wrong.
    samples::try_samples(&mut trials, settings, &mappings.unshadowed(), &topics, may_scan).await?;
    for trial in &mut trials.0 {
        trial.cache = settings.cache_label().map(str::to_owned);
        trial.help = trial.help.as_ref().map(|help| settings.as_written(help));
    }
    Ok(trials)
}
