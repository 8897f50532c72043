//! `evictd key`: prints the key that services write.

use std::process::ExitCode;

use serde_json::{Map, json};

use super::BadUsage;
use super::caches::ReportFlags;
use crate::config::{self, Settings};

/// Print the key for some values. The JSON has its TTL too
#[derive(clap::Args)]
#[command(after_help = "Example:\n  redis-cli TTL \"$(evictd key customer-by-email email=ann@example.com)\"")]
pub struct Args {
    /// The namespace's name
    namespace: String,
    /// A value for each part of the key; a `sorted` part takes its items joined by commas
    #[arg(value_name = "PART=VALUE", value_parser = name_and_value)]
    parts: Vec<(String, String)>,
    #[command(flatten)]
    report: ReportFlags,
}

/// Reads a `NAME=VALUE` argument.
pub fn name_and_value(argument: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        argument.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected a name, `=` and a value")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let mappings = config::load_mappings(settings)?;
    let caches = args.report.choose_for(settings, &mappings, &args.namespace)?;
    let (mut lines, mut by_cache) = (Vec::new(), Map::new());
    for cache in caches {
        let keyspace = cache.mappings.keyspace();
        let index = keyspace.find(&args.namespace)?;
        let key = keyspace.key(index, &args.parts).map_err(BadUsage::of)?;
        let ttl_seconds = keyspace.namespaces()[index].ttl.as_secs_f64();
        let mut object = json!({ "key": key, "namespace": args.namespace, "ttl_seconds": ttl_seconds });
        let mut line = key;
        if let Some(field) = keyspace.field(index, &args.parts).map_err(BadUsage::of)? {
            (line, object["field"]) = (format!("{line} field {field}"), json!(field));
        }
        // Caches with one key prefix have one key.
        if !lines.contains(&line) {
            lines.push(line);
        }
        by_cache.insert(cache.name, object);
    }
    if args.report.json {
        let mut first = by_cache.values().next().cloned().unwrap_or_default();
        if by_cache.len() > 1 {
            first["caches"] = by_cache.into();
        }
        println!("{first}");
    } else {
        println!("{}", lines.join("\n"));
    }
    Ok(ExitCode::SUCCESS)
}
