//! `evictd audit`: holds the live Redis against the key schema.

use std::path::Path;
use std::process::ExitCode;

use walkdir::WalkDir;

use super::caches::{Output, ReportFlags};
use super::{block_on, exit, refuse};
use crate::commands::audit::{Options, audit};
use crate::config::{self, Settings};
use crate::rules::keyspace::{DEFAULT_CACHE, Keyspace};

/// Hold the live Redis against the key schema
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evictd audit --redis redis://cache:6379/0 --suggest > draft.yaml")]
pub struct Args {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    report: ReportFlags,
}

pub fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    if args.options.suggest {
        return suggest(&args, settings);
    }
    let caches = args.report.choose(settings, &config::load_mappings(settings)?)?;
    args.report.print(&caches, |cache| {
        let report = block_on(audit(&cache.settings, cache.mappings.keyspace(), &args.options))?;
        Ok(Output::new(&report, report.ok))
    })
}

/// A draft is one mapping file, in which two caches' names could clash.
fn suggest(Args { options, report: flags }: &Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let name = match flags.named(settings)?[..] {
        [name] => name,
        [] if settings.caches.is_empty() => DEFAULT_CACHE,
        _ => return refuse("--suggest drafts for one cache at a time: name it with --cache"),
    };
    let own = settings.for_cache(name);
    let mappings;
    let keyspace = if holds_nothing(&settings.mappings) {
        tracing::info!("there are no mappings in {}, so every key is undeclared", settings.mappings.display());
        &Keyspace::new(Vec::new(), &own.redis.key_prefix)
    } else {
        mappings = config::load_mappings(settings)?.for_cache(name, &own.redis.key_prefix);
        mappings.keyspace()
    };
    let mut report = block_on(audit(&own, keyspace, options))?;
    if let Some(draft) = report.draft.as_mut().filter(|_| name != DEFAULT_CACHE) {
        *draft = draft.replace("\n    key: ", &format!("\n    cache: {name:?}\n    key: "));
    }
    if flags.json {
        println!("{}", serde_json::to_string(&report)?);
    } else {
        eprint!("{report}");
        print!("{}", report.draft.unwrap_or_default());
    }
    Ok(exit::code(report.ok))
}

/// A team that starts from its live keys has no mappings yet, but for the empty file that `>` makes for the draft.
fn holds_nothing(mappings: &Path) -> bool {
    let mut found = WalkDir::new(mappings).follow_links(true).into_iter().map(|entry| entry?.metadata());
    !mappings.exists() || found.all(|file| file.is_ok_and(|file| file.is_dir() || file.len() == 0))
}
