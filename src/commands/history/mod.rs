//! Reads past records for a command, outside any group. Unlike the worker, it may block on every server.

mod evaluator;
mod extent;
mod point;
mod recent;

use std::sync::Arc;
use std::time::Duration;

pub use evaluator::{BlockingEvaluator, Schemas};
pub use extent::Extent;
use jiff::Timestamp;
pub use point::Point;

use super::progress::progress;
use crate::config::Settings;
use crate::kafka::{Metadata, read_ranges};
use crate::rules::decode::Record;
use crate::rules::mapping::Mappings;
use crate::topics::{Partition, Range};
use crate::trouble::patiently;

/// Where and when a record was written.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    /// An index into the ranges that are being read.
    pub range: usize,
    pub offset: i64,
    /// In epoch milliseconds.
    pub time: Option<i64>,
}

/// As commands print a time.
pub fn time_text(millis: i64) -> Option<String> {
    Timestamp::from_millisecond(millis).ok().map(|time| format!("{time:.3}"))
}

/// The topics that some mappings read. Every call blocks.
pub struct History<'a> {
    pub settings: &'a Settings,
    pub mappings: Arc<Mappings>,
    /// How long Kafka and the Schema Registry may fail to answer.
    pub patience: Duration,
    metadata: Metadata,
}

impl<'a> History<'a> {
    pub fn open(settings: &'a Settings, mappings: Mappings, patience: Duration) -> anyhow::Result<Self> {
        Ok(Self { settings, mappings: Arc::new(mappings), patience, metadata: settings.metadata()? })
    }

    /// Shows `visit` the records of each range, until it returns false for one of that range's. The ranges must be
    /// sorted. Each partition's records come in order, but partitions take turns as they arrive.
    pub fn read(
        &self,
        ranges: &[Range],
        mut visit: impl FnMut(&Record, Position) -> anyhow::Result<bool>,
    ) -> anyhow::Result<()> {
        let (access, group) = (self.settings.kafka_access()?, self.settings.kafka.group.as_deref());
        let (mut range, mut outcome) = (0, Ok(true));
        read_ranges(&access, group, ranges, self.patience, |delivery| {
            if outcome.is_ok() {
                let (topic, number) = (delivery.topic(), delivery.partition());
                let order = |range: &Range| (&*range.partition.topic, range.partition.number).cmp(&(topic, number));
                if order(&ranges[range]).is_ne() {
                    range = ranges.binary_search_by(order).expect("the ranges are sorted, and only they are fetched");
                }
                let record =
                    Record { topic, key: delivery.key(), value: delivery.value(), headers: &delivery.headers() };
                outcome = visit(&record, Position { range, offset: delivery.offset(), time: delivery.timestamp() });
            }
            matches!(outcome, Ok(true))
        })?;
        outcome.map(drop)
    }

    /// Shows `visit` every record, with an evaluator to put it to, under a progress bar. Returns how many there were.
    pub fn evaluate(
        &self,
        ranges: &[Range],
        mut visit: impl FnMut(&mut BlockingEvaluator, &Record, Position) -> anyhow::Result<()>,
    ) -> anyhow::Result<u64> {
        let mut evaluator = BlockingEvaluator::new(self.settings, self.mappings.clone(), self.patience)?;
        let (bar, mut read) = (progress("records read", Some(offsets_in(ranges))), 0_u64);
        self.read(ranges, |record, at| {
            read += 1;
            if read.is_multiple_of(1024) {
                bar.set(read);
            }
            visit(&mut evaluator, record, at).map(|()| true)
        })?;
        Ok(read)
    }

    /// What has been published after these ranges.
    pub fn since(&self, ranges: &[Range]) -> anyhow::Result<Vec<Range>> {
        let ends = patiently(self.patience, || self.metadata.ends(ranges.iter().map(|range| &range.partition)))?;
        Ok(ranges.iter().zip(ends).map(|(range, to)| Range { from: range.to, to, ..range.clone() }).collect())
    }
}

pub fn offsets_in(ranges: &[Range]) -> u64 {
    ranges.iter().map(|range| range.to.abs_diff(range.from)).sum()
}

fn partitions_of(topic: &str, count: i32) -> impl Iterator<Item = Partition> {
    let topic: Arc<str> = topic.into();
    (0..count).map(move |number| Partition { topic: topic.clone(), number })
}
