//! `evictd check`: lints the mappings and runs their tests.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::caches::{self, ReportFlags};
use super::{block_on, exit};
use crate::commands::preflight::{self, Trials};
use crate::config::{self, Cache, Settings};
use crate::rules::keyspace::{Diagnostic, Level, counted};
use crate::rules::mapping::Report;
use crate::runtime::terminal::takes_colour;

/// Lint the mappings and run their tests
#[derive(clap::Args)]
#[command(after_help = "Example:\n  evictd check --strict --mappings deploy/mappings")]
pub struct Args {
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Also try Kafka, Redis and the worker's permissions, and hold recent events against the cached keys
    #[arg(long)]
    pub live: bool,
    #[command(flatten)]
    report: ReportFlags,
}

pub fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let report = config::check_mappings(settings)?;
    let trials = match report.compiled.as_ref().filter(|_| args.live) {
        Some(mappings) => try_caches(&args.report.choose(settings, mappings)?)?,
        None => Trials::default(),
    };
    if !args.live {
        args.report.named(settings)?;
        settings.check_form()?;
    }
    let count = |level| report.count(level) + trials.count(level);
    let ok = count(Level::Error) == 0 && !(args.strict && count(Level::Warning) > 0);
    if args.report.json {
        println!("{}", to_json(&report, &trials, ok));
    } else {
        print!("{}", report.render(takes_colour(&std::io::stdout())));
        trials.0.iter().for_each(|trial| println!("{trial}"));
        println!("{}", summary(&report, count, ok));
    }
    Ok(exit::code(ok))
}

fn try_caches(caches: &[Cache]) -> anyhow::Result<Trials> {
    let outcomes = caches::each(caches, |cache| block_on(preflight::try_everything(&cache.settings, &cache.mappings)));
    let mut all = Trials::default();
    for (Cache { settings, .. }, trials) in caches.iter().zip(outcomes) {
        all.0.extend(trials.map_err(|error| settings.blame(error))?.0);
    }
    Ok(all)
}

fn summary(report: &Report, count: impl Fn(Level) -> usize, ok: bool) -> String {
    let mut facts = Vec::new();
    for (level, noun) in [(Level::Error, "error"), (Level::Warning, "warning")] {
        facts.extend(Some(count(level)).filter(|count| *count > 0).map(|count| counted(count, noun)));
    }
    match &report.compiled {
        Some(mappings) => facts.extend([
            counted(mappings.keyspace().namespaces().len(), "namespace"),
            counted(mappings.rules().len(), "rule"),
            match report.failed_tests {
                0 => format!("{} passed", counted(report.tests, "test")),
                failed => format!("{failed} of {} failed", counted(report.tests, "test")),
            },
        ]),
        None => facts.push("no tests run".to_owned()),
    }
    format!("{}: {}", if ok { "ok" } else { "failed" }, facts.join(", "))
}

fn to_json(report: &Report, trials: &Trials, ok: bool) -> Value {
    let describe = |diagnostic: &Diagnostic| {
        let position = diagnostic.span.map(|span| span.position(&report.files));
        json!({
            "level": diagnostic.level,
            "code": diagnostic.code,
            "message": diagnostic.message,
            "file": diagnostic.span.map(|span| &report.files[span.file].name),
            "line": position.map(|(line, _)| line),
            "column": position.map(|(_, column)| column),
            "notes": diagnostic.notes,
            "help": diagnostic.help,
        })
    };
    let mappings = report.compiled.as_ref();
    json!({
        "ok": ok,
        "errors": report.count(Level::Error) + trials.count(Level::Error),
        "warnings": report.count(Level::Warning) + trials.count(Level::Warning),
        "namespaces": mappings.map(|mappings| mappings.keyspace().namespaces().len()),
        "rules": mappings.map(|mappings| mappings.rules().len()),
        "hash": mappings.map(|mappings| mappings.hash()),
        "tests": { "passed": report.tests - report.failed_tests, "failed": report.failed_tests },
        "diagnostics": report.diagnostics.iter().map(describe).collect::<Vec<_>>(),
        "live": trials.0,
    })
}
