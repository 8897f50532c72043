//! `evictd schema`: the key schema, for people and for services.

mod table;

use std::process::ExitCode;

use super::caches::ReportFlags;
use super::refuse;
use crate::clients::{self, JavaOptions, KeyPrefix};
use crate::config::{self, Settings};

/// Print the key schema, for people or as a client for services
#[derive(clap::Args)]
#[command(after_help = "Examples:
  evictd schema --format python > app/cache.py
  evictd schema --format typescript > src/cache.ts
  evictd schema --format java --package com.acme.cache > EvictdCache.java")]
pub struct Args {
    /// What to print
    #[arg(long, value_enum, default_value = "table", ignore_case = true, conflicts_with = "json")]
    format: Format,
    #[command(flatten)]
    report: ReportFlags,
    /// The Java client's package [default: cache]
    #[arg(long, value_name = "NAME", value_parser = package)]
    package: Option<String>,
    /// Leave the Spring CacheManager out of the Java client, so that it compiles without Spring
    #[arg(long)]
    no_spring: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// Keys, TTLs, classes and the rules that evict them
    Table,
    /// The schema with test vectors, for a client in any language
    Json,
    /// A typed module with key functions, settings and caches, on redis-py
    Python,
    /// A module with key functions and a cache, on ioredis
    #[value(alias = "ts")]
    Typescript,
    /// The class EvictdCache, on Lettuce and Jackson, with a Spring CacheManager
    Java,
}

fn package(name: &str) -> Result<String, &'static str> {
    clients::is_java_package(name).then(|| name.to_owned()).ok_or("expected a name like com.acme.cache")
}

pub fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    if args.format != Format::Java && (args.package.is_some() || args.no_spring) {
        return refuse("--package and --no-spring go with --format java");
    }
    let mappings = config::load_mappings(settings)?;
    let caches = args.report.choose(settings, &mappings)?.into_iter();
    let prefixes =
        Vec::from_iter(caches.map(|cache| KeyPrefix { cache: cache.name, text: cache.settings.redis.key_prefix }));
    match if args.report.json { Format::Json } else { args.format } {
        Format::Table => print!("{}", table::table(&mappings, &prefixes)),
        Format::Json => println!("{:#}", clients::json(&mappings, &prefixes)),
        Format::Python => print!("{}", clients::python(&mappings, &prefixes)?),
        Format::Typescript => print!("{}", clients::typescript(&mappings, &prefixes)?),
        Format::Java => {
            let options = JavaOptions { package: args.package.as_deref().unwrap_or("cache"), spring: !args.no_spring };
            print!("{}", clients::java(&mappings, &prefixes, &options)?);
        }
    }
    Ok(ExitCode::SUCCESS)
}
