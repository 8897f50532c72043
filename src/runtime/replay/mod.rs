//! Bulk eviction: from a stretch of history, or by hand.

mod summary;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
pub use summary::Summary;

use super::driver::Driver;
use crate::cache::{self, AllCounts, Evictor, Metered, Pace, Verb};
use crate::config::Settings;
use crate::engine::{Engine, Fact, Stream};
use crate::rules::keyspace::parse_duration;
use crate::rules::mapping::{Mappings, Outcome};
use crate::rules::operation::Operation;
use crate::topics::Range;
use crate::trouble::Trouble;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, clap::Args)]
pub struct Options {
    /// Delete at most this many keys a second
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub rate: Option<u32>,
    /// Delete nothing; show the counts and a sample of the keys
    #[arg(long)]
    pub dry_run: bool,
    /// How long to retry while a server is in trouble
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    pub patience: Duration,
}

impl Options {
    fn evictor(self, settings: &Settings, counts: &Arc<AllCounts>) -> anyhow::Result<Evictor> {
        let options = cache::Options {
            verb: if self.dry_run { Verb::Exists } else { Verb::Unlink },
            scan_share: settings.patterns.scan_share,
            pace: self.rate.map(|rate| Pace::new(rate, Metered::Requested)),
            recovery_rate: settings.recovery.rate,
            witness: None,
            index_memory: 0,
        };
        Ok(Evictor::start(settings.redis_access()?, counts.clone(), options))
    }

    /// A check to call often, which fails once Redis has been in trouble for too long.
    fn redis_check(self) -> impl FnMut(&Evictor) -> anyhow::Result<()> {
        let mut trouble = Trouble::new("Redis is in trouble; trying again", "Redis is back");
        move |evictor| {
            trouble.report(evictor.verdict().and_then(Result::err));
            trouble.outlasts(self.patience).map_or(Ok(()), |cause| bail!("{cause} (tried for {:?})", self.patience))
        }
    }
}

/// How a replay ended.
pub struct Ending {
    pub summary: Summary,
    /// What Redis hasn't acknowledged.
    pub unsettled: Vec<Range>,
    pub failure: Option<anyhow::Error>,
}

/// Evicts what the ranges' records name. `progress` is told how many offsets have been read. A dry run leaves Redis alone.
pub async fn replay(
    settings: &Settings,
    mappings: Arc<Mappings>,
    ranges: &[Range],
    options: Options,
    progress: impl Fn(u64),
    interrupt: impl Future<Output = ()>,
) -> anyhow::Result<Ending> {
    let counts = AllCounts::new(options.dry_run);
    let evictor = (!options.dry_run).then(|| options.evictor(settings, &counts)).transpose()?;
    let mut driver = Driver::new(Arc::new(settings.clone()), mappings, None, evictor, counts)?;
    let work = async {
        let (mut check_redis, before) = (options.redis_check(), ranges.iter().map(|range| range.from).sum::<i64>());
        driver.step(Fact::Replay(ranges.to_vec()))?;
        while !driver.engine.is_finished() {
            driver.work(Engine::is_finished).await?;
            progress(driver.engine.standings(Stream::Replay).map(|at| at.read_to).sum::<i64>().abs_diff(before));
            driver.evictor.iter().try_for_each(&mut check_redis)?;
            if let Some(stall) =
                driver.engine.stall().filter(|at| driver.origin.elapsed() > at.since + options.patience)
            {
                let last_error = driver.reader_error.iter().map(|error| format!("; last error: {error}"));
                bail!("{}{} (tried for {:?})", stall.reason, String::from_iter(last_error), options.patience);
            }
        }
        Ok(())
    };
    let failure = tokio::select! {
        outcome = work => outcome.err(),
        () = interrupt => Some(anyhow::anyhow!("interrupted")),
    };
    let unsettled = driver.engine.standings(Stream::Replay).filter_map(|at| {
        Some(Range { partition: at.partition.clone(), from: at.settled.filter(|from| *from < at.end)?, to: at.end })
    });
    let outcomes = driver.intakes[Stream::Replay as usize].outcomes;
    let mut summary = Summary::of(&driver.counts, driver.evictor.as_ref(), options.dry_run, driver.origin.elapsed());
    (summary.records, summary.rejected) = (Some(outcomes.iter().sum()), Some(outcomes[Outcome::Rejected as usize]));
    Ok(Ending { summary, unsettled: unsettled.collect(), failure })
}

/// Carries out operations that came from the command line. A dry run asks which of the keys exist. `progress` is told
/// how many have been found.
pub async fn evict(
    settings: &Settings,
    operations: Vec<Operation>,
    options: Options,
    progress: impl Fn(u64),
) -> anyhow::Result<Summary> {
    let (counts, started) = (AllCounts::new(options.dry_run), Instant::now());
    let (evictor, mut check_redis) = (options.evictor(settings, &counts)?, options.redis_check());
    operations.iter().for_each(|operation| counts.note(operation, true));
    let mut done = evictor.evict(operations, true, false);
    while tokio::time::timeout(CHECK_INTERVAL, &mut done).await.is_err() {
        progress(counts.all().iter().map(|counts| counts.removed.get()).sum());
        check_redis(&evictor)?;
    }
    Ok(Summary::of(&counts, Some(&evictor), options.dry_run, started.elapsed()))
}
