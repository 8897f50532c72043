//! `evictd replay`

use std::process::ExitCode;

use serde_json::json;

use super::caches::{Output, ReportFlags};
use super::{BadUsage, block_on, interrupted, refuse};
use crate::commands::history::{Extent, History, Point, offsets_in};
use crate::commands::progress::progress;
use crate::config::{self, Cache, Settings};
use crate::runtime::replay::{self, Ending, Options};
use crate::topics::Range;

const AFTER_HELP: &str = "\
Example:
  evictd replay order.confirmed --from '2027-01-02 09:00' --rate 5000

A POINT is earliest, ttl (as far back as the longest TTL concerned), now, an age (2h), a time (UTC unless it has an
offset), or offsets (0:120,1:340, or TOPIC:0:120). Offsets in --from choose the partitions too.";

/// Evict what a stretch of history names, then exit. The group's offsets are left alone
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// The topics to read [default: every topic that the rules read]
    #[arg(value_name = "TOPIC")]
    topics: Vec<String>,
    /// Where to start
    #[arg(long, value_name = "POINT")]
    from: Point,
    /// Where to stop; a record at that very point is left out
    #[arg(long, value_name = "POINT", default_value = "now")]
    to: Point,
    /// Apply only this rule; may be repeated
    #[arg(long = "rule", value_name = "RULE")]
    rules: Vec<String>,
    /// Evict only in this namespace; may be repeated
    #[arg(long = "namespace", value_name = "NAMESPACE")]
    namespaces: Vec<String>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    report: ReportFlags,
}

pub fn run(args: Args, settings: &Settings) -> anyhow::Result<ExitCode> {
    let mappings = config::load_mappings_to_run(settings)?.only(&args.rules, &args.namespaces);
    let mappings = mappings.map_err(BadUsage::of)?;
    let mut caches = args.report.choose(settings, &mappings)?;
    // Worked out once, so that a point means the same in every cache.
    let extent =
        History::open(settings, mappings, args.options.patience)?.extent(&args.topics, &args.from, &args.to)?;
    caches.retain(|cache| !extent.read_by(&cache.mappings).ranges.is_empty());
    if caches.is_empty() {
        return refuse("these topics and rules evict nothing from the chosen caches");
    }
    args.report.print(&caches, |cache| replay_in(cache, &extent.read_by(&cache.mappings), args.options))
}

fn replay_in(Cache { settings, mappings, .. }: &Cache, extent: &Extent, options: Options) -> anyhow::Result<Output> {
    extent.announce();
    let Ending { summary, unsettled, failure } = block_on(async {
        let bar = progress("records read", Some(offsets_in(&extent.ranges)));
        replay::replay(settings, mappings.clone(), &extent.ranges, options, |read| bar.set(read), interrupted()?).await
    })?;
    let resume = (!unsettled.is_empty() && !options.dry_run)
        .then(|| resume_command(std::env::args(), settings.cache_label(), &unsettled));
    let ranges = extent.ranges.iter().map(|Range { partition, from, to }| {
        json!({"topic": &*partition.topic, "partition": partition.number, "from": from, "to": to})
    });
    let mut output = Output { failure, ..Output::new(&summary, summary.is_clean() && extent.incomplete.is_empty()) };
    output.json["ranges"] = ranges.collect();
    output.json["incomplete"] = extent.incomplete.iter().map(ToString::to_string).collect();
    output.json["resume"] = json!(resume);
    output.text.extend(resume.map(|command| format!("To carry on from here:\n  {command}\n")));
    Ok(output)
}

/// The command as it was typed, with the cache and the range that are left, and without a password.
fn resume_command(typed: impl Iterator<Item = String>, cache: Option<&str>, unsettled: &[Range]) -> String {
    let mut words = vec!["evictd".to_owned()];
    let (mut typed, mut note) = (typed.skip(1), "");
    while let Some(word) = typed.next() {
        match word.split_once('=').map_or((word.as_str(), false), |(flag, _)| (flag, true)) {
            ("--from" | "--to" | "--cache", true) => {}
            ("--from" | "--to" | "--cache", false) => drop(typed.next()),
            _ => words.push(
                match word.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?))) {
                    Some((scheme, (login, server))) => {
                        note = "  # with the password in EVICTD_REDIS__PASSWORD";
                        // With no colon, it may be a password that was meant for redis-cli.
                        format!("{scheme}://{}@{server}", login.split_once(':').map_or("", |(user, _)| user))
                    }
                    None => word,
                },
            ),
        }
    }
    words.extend(cache.into_iter().flat_map(|cache| ["--cache", cache]).map(str::to_owned));
    let offsets = |of: fn(&Range) -> i64| {
        unsettled.iter().map(|range| format!("{}:{}", range.partition, of(range))).collect::<Vec<_>>().join(",")
    };
    let command = shlex::try_join(words.iter().map(String::as_str)).expect("an argument can't hold a NUL");
    format!("{command} --from {} --to {}{note}", offsets(|range| range.from), offsets(|range| range.to))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topics::Partition;

    #[test]
    fn the_resume_command_keeps_the_flags_and_drops_the_password() {
        let typed = "/bin/evictd replay --from 2h --to=1h --rate 5 --redis redis://app:hunter2@cache/0";
        let left = [Range { partition: Partition { topic: "orders".into(), number: 1 }, from: 7, to: 9 }];
        let command = resume_command(typed.split(' ').map(str::to_owned), None, &left);
        assert!(
            command.starts_with("evictd replay --rate 5 --redis redis://app@cache/0 --from orders:1:7 --to orders:1:9")
        );
        assert!(!command.contains("hunter2"));
    }
}
