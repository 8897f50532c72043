//! `evictd verify`

use std::process::ExitCode;

use bytesize::ByteSize;

use super::caches::{Output, ReportFlags};
use super::{BadUsage, refuse};
use crate::commands::verify::{Options, verify};
use crate::config::{self, Settings};

/// Hold each cached entry against its latest event, and fail if any is stale
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evictd verify --from 2h --fix\n\nIt covers the namespaces that have a `version`.")]
pub struct Args {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    report: ReportFlags,
}

pub fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let mappings = config::load_mappings_to_run(settings)?;
    for name in &args.options.namespaces {
        mappings.keyspace().find(name).map_err(BadUsage::of)?;
    }
    if args.options.memory < ByteSize::kib(64) {
        return refuse("--memory must be at least 64KiB; give it a unit, as in 256MiB");
    }
    args.report.print(&args.report.choose(settings, &mappings)?, |cache| {
        let found = verify(&cache.settings, &cache.mappings, &args.options)?;
        Ok(Output::new(&found, found.ok))
    })
}
