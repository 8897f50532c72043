//! Evicts a plan that came from the command line rather than from Kafka.

use std::time::{Duration, Instant};

use futures_util::future::{OptionFuture, join};

use super::{Options, Summary, sink};
use crate::config::Settings;
use crate::pipeline::{Round, Sweeps};
use crate::plan::Evictions;
use crate::redis::Verb;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// A dry run asks which of the keys exist. `progress` is told how many have been found.
pub async fn evict(
    settings: &Settings,
    namespace: &str,
    evictions: Evictions,
    options: Options,
    progress: impl Fn(u64),
) -> anyhow::Result<Summary> {
    let verb = if options.dry_run { Verb::Exists } else { Verb::Unlink };
    let (sink, started) = (sink(settings, options, Some(verb), Sweeps::AtOnce)?, Instant::now());
    let evictions = [(sink.tallies().of(namespace), evictions)];
    let swept = sink.patterns(&evictions, Round::First);
    let [(tally, evictions)] = evictions;
    let deleted = sink.outlet().delete([(tally.clone(), evictions.keys)], Round::First);
    let mut done = join(OptionFuture::from(swept), OptionFuture::from(deleted));
    let mut patience = sink.patience(options.patience);
    while tokio::time::timeout(CHECK_INTERVAL, &mut done).await.is_err() {
        progress(tally.removed.get());
        patience()?;
    }
    Ok(Summary::of(&sink, options.dry_run, started.elapsed()))
}
