//! `evictd evict`

use std::process::ExitCode;
use std::sync::Arc;

use super::caches::{Output, ReportFlags};
use super::key::name_and_value;
use super::{BadUsage, block_on};
use crate::commands::progress::progress;
use crate::config::{self, Cache, Settings};
use crate::rules::mapping::Mappings;
use crate::rules::operation::Operation;
use crate::runtime::replay;

/// Evict by hand. A part that is left out stands for every value
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evictd evict order-search customer_id=42")]
pub struct Args {
    /// The namespace's name
    namespace: String,
    /// A value for a part of the key or the field, or for a name in `holds`
    #[arg(value_name = "PART=VALUE", value_parser = name_and_value)]
    parts: Vec<(String, String)>,
    /// Evict the whole namespace
    #[arg(long, conflicts_with = "parts")]
    all: bool,
    #[command(flatten)]
    options: replay::Options,
    #[command(flatten)]
    report: ReportFlags,
}

pub fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let mappings = config::load_mappings(settings)?;
    let caches = args.report.choose_for(settings, &mappings, &args.namespace)?;
    // A mistake in the arguments is the same in every cache, and is said once.
    operations(&args, &caches[0].mappings)?;
    args.report.print(&caches, |Cache { settings, mappings, .. }| {
        let (operations, bar) = (operations(&args, mappings)?, progress("keys found", None));
        let summary = block_on(replay::evict(settings, operations, args.options, move |found| bar.set(found)))?;
        Ok(Output::new(&summary, summary.is_clean()))
    })
}

fn operations(args: &Args, mappings: &Arc<Mappings>) -> Result<Vec<Operation>, BadUsage> {
    let keyspace = mappings.keyspace();
    let namespace = keyspace.find(&args.namespace).map_err(BadUsage::of)?;
    let evictions = keyspace.evictions_by_hand(namespace, &args.parts).map_err(BadUsage::of)?;
    let is_one_key = evictions.keys.len() == 1 && evictions.pattern_count() == 0;
    if args.parts.is_empty() && !args.all && !is_one_key {
        return Err(BadUsage(format!("this would empty {}: name a part, or add --all", args.namespace)));
    }
    Ok(Operation::all(mappings, namespace, evictions).collect())
}
