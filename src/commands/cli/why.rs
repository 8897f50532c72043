//! `evictd why`

use std::process::ExitCode;

use super::caches::{Output, ReportFlags};
use super::refuse;
use crate::commands::why::{Question, why};
use crate::config::{self, Settings};
use crate::rules::keyspace::Keyspace;

const AFTER_HELP: &str = "\
Example:
  evictd why customer-profiles:42 --from 2h

A POINT is earliest, ttl, now, an age (2h), a time (UTC unless it has an offset), or offsets (TOPIC:0:120).";

/// Tell one key's story, from Kafka and Redis. Nothing is deleted
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    #[command(flatten)]
    question: Question,
    #[command(flatten)]
    report: ReportFlags,
}

pub fn run(Args { question, report }: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let mut chosen = report.choose(settings, &config::load_mappings_to_run(settings)?)?;
    let is_home = |cache: &config::Cache| !question.namespaces(cache.mappings.keyspace()).is_empty();
    if chosen.iter().any(is_home) {
        chosen.retain(is_home);
    }
    chosen.iter().try_for_each(|cache| check_field(&question, cache.mappings.keyspace()))?;
    report.print(&chosen, |cache| Ok(Output::new(&why(&cache.settings, &cache.mappings, &question)?, true)))
}

fn check_field(question: &Question, keyspace: &Keyspace) -> anyhow::Result<()> {
    let homes = question.namespaces(keyspace);
    match (homes.iter().find(|home| home.field.is_some()), homes.first(), question.field()) {
        (Some(home), _, None) => refuse(format!("entries of {} are fields of this hash; add --field", home.name)),
        (None, Some(home), Some(_)) => refuse(format!("{} has no `field`; leave out --field", home.name)),
        _ => Ok(()),
    }
}
