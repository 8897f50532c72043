//! Turns `--from` and `--to` into offsets, before anything is deleted.

use anyhow::bail;
use jiff::Timestamp;

use super::{History, Point, partitions_of};
use crate::commands::usage::refuse;
use crate::engine::horizon;
use crate::rules::keyspace::suggest;
use crate::rules::mapping::Mappings;
use crate::runtime::subscriptions::describe_topics;
use crate::topics::{Bounds, Partition, Range, Search, TopicState};
use crate::trouble::patiently;

pub struct Extent {
    /// Sorted by topic and partition.
    pub ranges: Vec<Range>,
    /// Partitions in which retention has, or may have, removed part of what was asked for.
    pub incomplete: Vec<Partition>,
    from_time: Option<Timestamp>,
    to_time: Option<Timestamp>,
}

impl History<'_> {
    /// No `topics` means all that the rules read.
    pub fn extent(&self, topics: &[String], first: &Point, last: &Point) -> anyhow::Result<Extent> {
        let now = Timestamp::now();
        let (from_time, to_time) = (time_of(first, now), time_of(last, now));
        if let Some((from, to)) = from_time.zip(to_time).filter(|(from, to)| from > to) {
            return refuse(format!("the range runs backwards: --from is {from:.0} and --to is {to:.0}; swap them"));
        }
        if let Some(from) = from_time.filter(|from| *from > now) {
            tracing::warn!("--from is in the future ({from:.0}); a time with no zone is UTC");
        }
        let mut partitions = self.partitions(topics)?;
        check_offsets(first, &partitions)?;
        check_offsets(last, &partitions)?;
        if matches!(first, Point::Offsets(_)) {
            partitions.retain(|partition| given_offset(first, partition).is_some());
        }
        let locate = |point: &Point, time: Option<Timestamp>| {
            let searches = Vec::from_iter(partitions.iter().map(|partition| {
                let time = match point {
                    Point::Ttl => horizon(&self.mappings, &partition.topic, now.as_millisecond()),
                    _ => time.map_or(0, Timestamp::as_millisecond),
                };
                Search { partition: partition.clone(), time, needed: None }
            }));
            patiently(self.patience, || self.metadata.bounds(&searches))
        };
        let (starts, ends) = (locate(first, from_time)?, locate(last, to_time)?);
        let mut extent = Extent { ranges: Vec::new(), incomplete: Vec::new(), from_time, to_time };
        for ((partition, start), end) in partitions.into_iter().zip(starts).zip(ends) {
            let from = offset_of(first, &partition, start, start.start());
            let to = offset_of(last, &partition, end, end.at_time);
            if from > end.end {
                return refuse(format!("--from is past the end of {partition}, which is offset {}", end.end));
            }
            if from > to && from_time.zip(to_time).is_none() {
                return refuse(format!("the range runs backwards in {partition}: from offset {from} to {to}"));
            }
            let is_incomplete = match first {
                Point::Earliest | Point::Latest => false,
                Point::Offsets(_) => from < start.low,
                Point::Ttl | Point::Age(_) | Point::Time(_) => {
                    start.low > 0 && start.start() == start.low && from_time.is_none_or(|from| from <= now)
                }
            };
            extent.incomplete.extend(is_incomplete.then(|| partition.clone()));
            let from = from.max(start.low);
            extent.ranges.push(Range { partition, from, to: to.min(end.end).max(from) });
        }
        Ok(extent)
    }

    fn partitions(&self, topics: &[String]) -> anyhow::Result<Vec<Partition>> {
        // A regex doesn't reach the dead letters, unless they are asked for by name.
        let letters = self.settings.kafka.dead_letter_topic.as_ref().filter(|topic| !topics.contains(topic));
        let describe = || describe_topics(&self.metadata, &self.mappings, letters.map(String::as_str));
        let known = patiently(self.patience, describe)?;
        if let Some(topic) = topics.iter().find(|topic| !known.contains_key(*topic)) {
            let hint = suggest(topic, known.keys().map(String::as_str)).map(|near| format!("; did you mean {near}?"));
            return refuse(format!("no rule reads an existing topic named {topic:?}{}", hint.unwrap_or_default()));
        }
        let mut partitions = Vec::new();
        for (topic, state) in known.iter().filter(|(topic, _)| topics.is_empty() || topics.contains(topic)) {
            match state {
                TopicState::Found(found) if found.may_read => partitions.extend(partitions_of(topic, found.partitions)),
                TopicState::Found(_) => bail!("Kafka: this user may not read topic {topic}"),
                TopicState::Missing if topics.is_empty() => tracing::warn!(topic, "this topic doesn't exist"),
                TopicState::Missing => return refuse(format!("topic {topic} doesn't exist in Kafka")),
                TopicState::Unavailable(cause) => bail!("Kafka: topic {topic} can't be read: {cause}"),
            }
        }
        anyhow::ensure!(!partitions.is_empty(), "none of the topics that the rules read exists in Kafka");
        Ok(partitions)
    }
}

fn time_of(point: &Point, now: Timestamp) -> Option<Timestamp> {
    match point {
        Point::Age(age) => Some(now.checked_sub(*age).unwrap_or(Timestamp::UNIX_EPOCH)),
        Point::Time(time) => Some(*time),
        _ => None,
    }
}

fn given_offset(point: &Point, partition: &Partition) -> Option<i64> {
    let Point::Offsets(offsets) = point else { return None };
    let mut offsets = offsets.iter().filter(|given| given.partition == partition.number);
    offsets.find(|given| given.topic.as_ref().is_none_or(|topic| **topic == *partition.topic)).map(|given| given.offset)
}

fn offset_of(point: &Point, partition: &Partition, bounds: Bounds, by_time: i64) -> i64 {
    match point {
        Point::Latest | Point::Offsets(_) => given_offset(point, partition).unwrap_or(bounds.end),
        Point::Earliest => bounds.low,
        Point::Ttl | Point::Age(_) | Point::Time(_) => by_time,
    }
}

fn check_offsets(point: &Point, partitions: &[Partition]) -> anyhow::Result<()> {
    let Point::Offsets(offsets) = point else { return Ok(()) };
    let only_topic = Some(&*partitions[0].topic).filter(|first| partitions.iter().all(|other| *other.topic == **first));
    let mut seen = std::collections::BTreeSet::new();
    for given in offsets {
        let Some(topic) = given.topic.as_deref().or(only_topic) else {
            return refuse("offsets differ between topics: name one topic, or write TOPIC:PARTITION:OFFSET");
        };
        let partition = Partition { topic: topic.into(), number: given.partition };
        if partitions.binary_search(&partition).is_err() {
            return refuse(format!("there is no partition {} of {topic:?} among those to be read", given.partition));
        }
        if !seen.insert(partition) {
            return refuse(format!("partition {} of {topic} is given two offsets", given.partition));
        }
    }
    Ok(())
}

impl Extent {
    /// The part that one cache's rules read.
    pub fn read_by(&self, mappings: &Mappings) -> Self {
        let is_read = |partition: &Partition| mappings.rules_reading(&partition.topic).next().is_some();
        let ranges = self.ranges.iter().filter(|range| is_read(&range.partition)).cloned().collect();
        Self { ranges, incomplete: self.incomplete.iter().filter(|it| is_read(it)).cloned().collect(), ..*self }
    }

    /// Says on stderr what will be read.
    pub fn announce(&self) {
        let [from, to] = [self.from_time, self.to_time].map(|time| time.map(|time| format!("{time:.0}")));
        for topic in self.ranges.chunk_by(|a, b| a.partition.topic == b.partition.topic) {
            let spans: Vec<_> =
                topic.iter().map(|at| format!("{}:{}..{}", at.partition.number, at.from, at.to)).collect();
            tracing::info!(topic = &*topic[0].partition.topic, from, to, offsets = spans.join(" "), "range");
        }
        for partition in &self.incomplete {
            tracing::warn!(
                %partition,
                "retention has removed history that the range may reach into; \
                 `evictd evict NAMESPACE --all` covers what can't be replayed"
            );
        }
    }
}
