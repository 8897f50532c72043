//! `evictd explain`: events in, keys out.

mod session;

use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};

use super::key::name_and_value;
use crate::commands::history::{History, Point, time_text};
use crate::config::{self, Settings};
use crate::rules::decode::{Events, Record, array_items};
use crate::rules::keyspace::{counted, suggest_or_list};
use crate::rules::mapping::{Explainer, Mappings};
use session::{Origin, Session};

const PATIENCE: Duration = Duration::from_secs(15);

/// Show which keys some events would delete, and why. Nothing is deleted
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  echo '{\"order_id\": 7, \"customer_id\": 42}' | evictd explain --topic order.confirmed"
)]
pub struct Args {
    /// The topic whose rules apply
    #[arg(long, value_name = "TOPIC")]
    topic: String,
    /// The records' key
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,
    /// A header of the records; may be repeated
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = name_and_value)]
    headers: Vec<(String, String)>,
    /// Explain one record with no value, instead of reading events
    #[arg(long, conflicts_with = "file")]
    tombstone: bool,
    /// Read the topic itself from here: earliest, ttl, an age (1h), a time, or offsets (0:120)
    #[arg(long, value_name = "POINT", conflicts_with_all = ["key", "headers", "tombstone", "file"])]
    pub from: Option<Point>,
    /// Stop reading the topic here; a record at that very point is left out [default: now]
    #[arg(long, value_name = "POINT", requires = "from")]
    to: Option<Point>,
    /// Stop after this many of the topic's records
    #[arg(long, value_name = "N", requires = "from")]
    limit: Option<u64>,
    /// Print a line of JSON for each event
    #[arg(long)]
    json: bool,
    /// One JSON value or many, an array of them, or lines for `format: text`. Avro and Protobuf events are given as JSON [default: stdin]
    file: Option<PathBuf>,
}

pub fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let mappings = load_despite_tests(settings)?;
    if mappings.rules_reading(&args.topic).next().is_none() {
        let hint = suggest_or_list(&args.topic, mappings.subscriptions().iter().map(String::as_str));
        tracing::warn!("no rule reads the topic `{}`; {hint}", args.topic);
    }
    match &args.from {
        Some(from) => explain_history(&args, from, settings, mappings),
        None => explain_input(&args, Arc::new(mappings)),
    }
}

/// A test that fails is what people most want explained.
fn load_despite_tests(settings: &Settings) -> anyhow::Result<Mappings> {
    config::load_mappings(settings).or_else(|refusal| {
        let mut report = config::check_mappings(settings)?;
        let (failed, tests) = (report.failed_tests, counted(report.tests, "test"));
        report.diagnostics.retain(|diagnostic| diagnostic.code != "test-failed");
        let mappings = report.into_mappings().map_err(|_| refusal)?;
        tracing::warn!("{failed} of {tests} failed, so the worker would refuse these mappings; see `evictd check`");
        Ok(mappings)
    })
}

/// It joins no group, and Redis is never contacted.
fn explain_history(args: &Args, from: &Point, settings: &Settings, mappings: Mappings) -> anyhow::Result<ExitCode> {
    let (topics, to) = (std::slice::from_ref(&args.topic), args.to.as_ref().unwrap_or(&Point::Latest));
    let history = History::open(settings, mappings, PATIENCE)?;
    let ranges = history.extent(topics, from, to)?.ranges;
    let mut session = Session::new(Explainer::new(history.mappings.clone()), settings.registry()?, args.json);
    let mut left = args.limit.unwrap_or(u64::MAX);
    history.read(&ranges, |record, at| {
        if left > 0 {
            left -= 1;
            let (partition, time) = (ranges[at.range].partition.number, at.time.and_then(time_text));
            session.explain(record, &Origin::Kafka { time, partition, offset: at.offset })?;
        }
        Ok(left > 0)
    })?;
    session.finish()
}

fn explain_input(args: &Args, mappings: Arc<Mappings>) -> anyhow::Result<ExitCode> {
    let headers: Vec<_> = args.headers.iter().map(|(name, value)| (name.as_bytes(), Some(value.as_bytes()))).collect();
    let tombstone =
        Record { topic: &args.topic, key: args.key.as_deref().map(str::as_bytes), value: None, headers: &headers };
    let as_lines = mappings.is_text(&args.topic);
    let splits_arrays = !as_lines && !mappings.reads_lists(&args.topic);
    let mut session = Session::new(Explainer::for_decoded(mappings), None, args.json);
    if args.tombstone {
        session.explain(&tombstone, &Origin::Event(1))?;
        return session.finish();
    }
    let mut events = Events::new(open(args)?, as_lines);
    let (mut count, mut has_split) = (0, false);
    // Whoever feeds events slowly sees each answer before the next is awaited.
    while let Some(value) = events.next(|| session.flush())? {
        let items = splits_arrays.then(|| array_items(value)).flatten();
        if items.is_some() && !std::mem::replace(&mut has_split, true) {
            tracing::info!(
                "each item of an array is taken for a record; a record that is itself an array goes inside another, as [[…]]"
            );
        }
        for value in items.as_deref().unwrap_or(&[value]) {
            count += 1;
            let value = Some(*value).filter(|value| as_lines || *value != b"null");
            session.explain(&Record { value, ..tombstone }, &Origin::Event(count))?;
        }
    }
    if count == 0 {
        bail!("the input holds no event; for a record with no value, use --tombstone");
    }
    session.finish()
}

fn open(args: &Args) -> anyhow::Result<Box<dyn Read>> {
    if let Some(path) = args.file.as_ref().filter(|path| path.as_os_str() != "-") {
        return Ok(Box::new(File::open(path).with_context(|| format!("can't read {}", path.display()))?));
    }
    if std::io::stdin().is_terminal() {
        eprintln!("Paste events, then press Ctrl-D.");
    }
    Ok(Box::new(std::io::stdin()))
}
