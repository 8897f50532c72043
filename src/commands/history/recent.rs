//! Reads each topic's latest records, as a sample.

use std::collections::BTreeMap;
use std::time::Instant;

use super::{History, partitions_of};
use crate::rules::decode::Record;
use crate::topics::{Range, Search};

/// Of one topic.
const RECORDS: usize = 200;
const PARTITIONS: usize = 8;
/// Compaction and aborted transactions leave offsets with no record, so each round looks this much further back.
const WIDENING: i64 = 20;

impl History<'_> {
    /// `topics` gives each one's number of partitions. It makes do with what has come when its patience ends.
    pub fn each_recent_record(&self, topics: &[(String, i32)], mut visit: impl FnMut(&Record)) -> anyhow::Result<()> {
        let partitions = topics.iter().flat_map(|(topic, count)| partitions_of(topic, *count));
        let searches = Vec::from_iter(partitions.map(|partition| Search { partition, time: 0, needed: None }));
        let bounds = self.metadata.bounds(&searches)?;
        // For each topic: how many records are still wanted, and the offsets that haven't been read.
        let mut unread = BTreeMap::<_, (usize, Vec<_>)>::new();
        for (Search { partition, .. }, bounds) in searches.into_iter().zip(bounds).filter(|(_, at)| at.low < at.end) {
            let (_, ranges) = unread.entry(partition.topic.clone()).or_insert((RECORDS, Vec::new()));
            ranges.extend((ranges.len() < PARTITIONS).then_some(Range { partition, from: bounds.low, to: bounds.end }));
        }
        let (mut span, started) = (RECORDS as i64, Instant::now());
        while !unread.is_empty() && started.elapsed() < self.patience {
            let mut round = Vec::new();
            for (_, ranges) in unread.values_mut() {
                let share = span / ranges.len() as i64;
                for range in ranges {
                    let from = range.from.max(range.to.saturating_sub(share));
                    round.push(Range { from, ..range.clone() });
                    range.to = from;
                }
            }
            self.read(&round, |record, _| {
                let Some((wanted @ 1.., _)) = unread.get_mut(record.topic) else { return Ok(false) };
                *wanted -= 1;
                visit(record);
                Ok(started.elapsed() < self.patience)
            })?;
            unread.retain(|_, (wanted, ranges)| {
                ranges.retain(|range| range.from < range.to);
                *wanted > RECORDS * 3 / 4 && !ranges.is_empty()
            });
            span = span.saturating_mul(WIDENING);
        }
        Ok(())
    }
}
