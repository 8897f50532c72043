//! Takes a command through the caches that it covers.

use std::fmt::Display;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{BadUsage, exit, refuse};
use crate::config::{Cache, Settings};
use crate::rules::keyspace::suggest_or_list;
use crate::rules::mapping::Mappings;
use crate::runtime::thread;

// The flags of every command that reports on caches.
#[derive(clap::Args)]
pub struct ReportFlags {
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// Only this cache, where the settings have several; may be repeated
    #[arg(long = "cache", value_name = "NAME", value_delimiter = ',')]
    names: Vec<String>,
}

impl ReportFlags {
    /// The caches that `--cache` names, or else all in which a namespace lives.
    pub fn choose(&self, settings: &Settings, mappings: &Mappings) -> anyhow::Result<Vec<Cache>> {
        let named = self.named(settings)?;
        if named.is_empty() {
            return Ok(settings.caches_in_use(mappings));
        }
        Ok(named.into_iter().map(|name| settings.cache(name, mappings)).collect())
    }

    /// Of those, the ones in which this namespace lives.
    pub fn choose_for(&self, settings: &Settings, mappings: &Mappings, namespace: &str) -> anyhow::Result<Vec<Cache>> {
        let index = mappings.keyspace().find(namespace).map_err(BadUsage::of)?;
        let (homes, mut caches) = (&mappings.keyspace().namespaces()[index].caches, self.choose(settings, mappings)?);
        caches.retain(|cache| homes.contains(&cache.name));
        if caches.is_empty() {
            return refuse(format!("{namespace} lives in {}, not in {}", homes.join(", "), self.names.join(", ")));
        }
        Ok(caches)
    }

    /// Each once, in the settings' order.
    pub fn named<'a>(&self, settings: &'a Settings) -> anyhow::Result<Vec<&'a str>> {
        if let Some(name) = self.names.iter().find(|name| settings.cache_names().all(|known| known != *name)) {
            let hint = suggest_or_list(name, settings.cache_names());
            return refuse(format!("the settings have no cache named {name:?}; {hint}"));
        }
        Ok(settings.cache_names().filter(|known| self.names.iter().any(|name| name == known)).collect())
    }

    /// Prints one cache's report as it is, and several each under its cache's name.
    pub fn print(
        &self,
        caches: &[Cache],
        work: impl Fn(&Cache) -> anyhow::Result<Output> + Sync,
    ) -> anyhow::Result<ExitCode> {
        let mut outcomes = each(caches, work);
        let whole = match caches {
            [only] => outcomes.remove(0).map_err(|error| only.settings.blame(error))?,
            _ => join(caches, outcomes),
        };
        if self.json {
            println!("{}", whole.json);
        } else {
            print!("{}", whole.text);
        }
        whole.failure.map_or(Ok(exit::code(whole.is_ok)), Err)
    }
}

/// What a command has to say of one cache.
pub struct Output {
    pub text: String,
    pub json: Value,
    pub is_ok: bool,
    /// What cut the work short, although there is something to say.
    pub failure: Option<anyhow::Error>,
}

impl Output {
    pub fn new(report: &(impl Display + Serialize), is_ok: bool) -> Self {
        Self { text: report.to_string(), json: json!(report), is_ok, failure: None }
    }

    fn failed(error: anyhow::Error) -> Self {
        let message = format!("{error:#}");
        Self { text: "failed\n".into(), json: json!({"error": message}), is_ok: false, failure: Some(error) }
    }
}

/// Works on all at once, so that one which doesn't answer keeps no other waiting.
pub fn each<T: Send>(caches: &[Cache], work: impl Fn(&Cache) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(caches.iter().map(|cache| {
            let work = || thread::working_for(cache.settings.cache_label(), || work(cache));
            thread::builder(&cache.name).spawn_scoped(scope, work).expect("a thread starts")
        }));
        threads.into_iter().map(|thread| thread.join().expect("a panic ends the process")).collect()
    })
}

fn join(caches: &[Cache], outcomes: Vec<anyhow::Result<Output>>) -> Output {
    let (mut sections, mut by_name, mut is_ok) = (Vec::new(), Map::new(), true);
    for (Cache { name, settings, .. }, outcome) in caches.iter().zip(outcomes) {
        let output = outcome.unwrap_or_else(Output::failed);
        is_ok &= output.is_ok && output.failure.is_none();
        sections.push(format!("cache {name}\n{}", output.text));
        by_name.insert(name.clone(), output.json);
        if let Some(error) = output.failure {
            exit::report(&settings.blame(error), settings.log.format);
        }
    }
    Output { text: sections.join("\n"), json: json!({"ok": is_ok, "caches": by_name}), is_ok, failure: None }
}
