//! Where a cursor starts, and the questions to Kafka that decide it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::cursor::{Origin, State};
use super::{Command, CursorId, Engine, GapCause, Stream};
use crate::rules::mapping::Mappings;
use crate::topics::{Bounds, Commit, Partition, Search};

/// Producers stamp records by their own clocks.
const CLOCK_MARGIN: Duration = Duration::from_secs(60);

/// Where to start in a topic that the group has never read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    /// As far back as the longest TTL: older events can't matter.
    #[default]
    Ttl,
    /// At the oldest record that Kafka still has.
    Earliest,
    /// At the next record written.
    Latest,
}

/// The time before which no record of this topic can name a key that is still cached at `now`, both in epoch
/// milliseconds. Zero if a TTL slides.
pub fn horizon(mappings: &Mappings, topic: &str, now: i64) -> i64 {
    let namespaces = mappings.keyspace().namespaces();
    let mut ttls = mappings.namespaces_fed_by(topic).into_iter().map(|fed| namespaces[fed].longest_ttl());
    let longest = ttls.try_fold(Duration::ZERO, |longest, ttl| Some(longest.max(ttl?)));
    longest.map_or(0, |ttl| (now - (ttl + CLOCK_MARGIN).as_millis() as i64).max(0))
}

impl Engine {
    /// Puts each cursor's question that is due.
    pub(super) fn ask_about_partitions(&mut self) {
        let (mut assigned, mut searches, mut ends, today) = (Vec::new(), Vec::new(), Vec::new(), self.time_of_day());
        for cursor in self.cursors.values_mut() {
            if cursor.ask_at.take_if(|at| *at <= self.now).is_none() {
                continue;
            }
            let (id, partition) = (cursor.id.clone(), cursor.id.partition.clone());
            match cursor.state() {
                State::Assigned => assigned.push(id),
                State::Locating(origin) => {
                    let horizon = horizon(&self.mappings, &partition.topic, today);
                    let (time, needed) = match *origin {
                        Origin::Time(time) => (time, None),
                        Origin::Offset(offset) | Origin::Refused(offset) => (horizon, Some(offset)),
                        Origin::End => (0, None),
                        Origin::Repair(repair) => (horizon, repair.proven_from),
                    };
                    searches.push((id, Search { partition, time, needed }));
                }
                State::Reading | State::AwaitingSchemas(_) if id.stream == Stream::Live => ends.push(id),
                State::Reading | State::AwaitingSchemas(_) | State::Stopped => {}
            }
        }
        if !assigned.is_empty() {
            // The other partitions' commits tell whether the group already reads the topic.
            let mut partitions = BTreeSet::from_iter(assigned.iter().map(|id| id.partition.clone()));
            for topic in BTreeSet::from_iter(assigned.iter().map(|id| &id.partition.topic)) {
                partitions.extend(self.group.partitions_of(topic.clone()));
            }
            self.commands.push(Command::AskCommits(assigned, Vec::from_iter(partitions)));
        }
        self.commands.extend((!searches.is_empty()).then_some(Command::AskBounds(searches)));
        self.commands.extend((!ends.is_empty()).then_some(Command::AskEnds(ends)));
    }

    pub(super) fn take_commits(&mut self, ids: Vec<CursorId>, commits: Result<BTreeMap<Partition, Commit>, String>) {
        let now = self.now;
        for id in ids {
            match (self.current(&id), &commits) {
                (Some(_), Ok(commits)) => self.choose_origin(&id.partition, commits),
                (Some(cursor), Err(error)) => cursor.failed(error.clone(), now),
                (None, _) => {}
            }
        }
    }

    fn choose_origin(&mut self, partition: &Partition, commits: &BTreeMap<Partition, Commit>) {
        let (topic, committed) = (&partition.topic, commits.get(partition).map(|commit| commit.offset));
        let siblings = commits.range(Partition { number: 0, ..partition.clone() }..);
        let counts = siblings.take_while(|(other, _)| other.topic == *topic).map(|(_, commit)| commit.first_partitions);
        let first_partitions = counts.min().unwrap_or(self.group.partition_count(topic));
        let origin = match (committed, self.options.start) {
            (Some(offset), _) => Origin::Offset(offset),
            // It was added to a topic that the group already reads, so all that it holds is news.
            (None, _) if partition.number >= first_partitions => Origin::Offset(0),
            (None, Start::Ttl) => Origin::Time(horizon(&self.mappings, topic, self.time_of_day())),
            (None, Start::Earliest) => Origin::Time(0),
            // Not the end: a topic may be found a while after it was first written to.
            (None, Start::Latest) => Origin::Time(self.options.started_at),
        };
        let share = self.shares.get_mut(partition).expect("a live cursor has a share");
        (share.committed, share.first_partitions) = (committed, first_partitions);
        self.enter(Stream::Live, partition, State::Locating(origin));
        // Deleting a topic deletes its commits.
        if self.group.note_reading(partition) && committed.is_none() {
            self.begin_heal(partition, GapCause::Recreated);
        }
    }

    pub(super) fn take_bounds(&mut self, id: &CursorId, bounds: Result<Bounds, String>) {
        let now = self.now;
        let Some(cursor) = self.current(id) else { return };
        let State::Locating(origin) = *cursor.state() else { return };
        let bounds = match bounds {
            Ok(bounds) => bounds,
            Err(error) => return cursor.failed(error, now),
        };
        let offset = match origin {
            _ if id.stream == Stream::Resume => return self.start_resume(id, bounds),
            Origin::Repair(repair) => return self.start_repair(id, repair, bounds),
            Origin::Offset(offset) | Origin::Refused(offset) if bounds.has_lost(offset) => Err(GapCause::Retention),
            Origin::Offset(offset) | Origin::Refused(offset) if offset < bounds.low => Ok(bounds.low),
            Origin::Offset(offset) if offset <= bounds.end => Ok(offset),
            // The log may have grown back past a refused offset, with records below it that we never saw.
            Origin::Offset(_) | Origin::Refused(_) => Err(GapCause::Truncated),
            Origin::Time(_) => Ok(bounds.start()),
            Origin::End => Ok(bounds.end),
        };
        match (offset, origin) {
            (Err(cause), _) => return self.begin_heal(&id.partition, cause),
            // The runs before it may not have settled, so the ledger stays.
            (Ok(offset), Origin::Refused(refused)) => drop(cursor.ledger.read(refused, offset, now)),
            (Ok(offset), _) => cursor.ledger.jump_to(offset),
        }
        let offset = cursor.ledger.read_to();
        let share = self.shares.get_mut(&id.partition).expect("a live cursor has a share");
        share.locate(offset, origin, self.links.iter().map(|link| link.id), now);
        self.start_reading(id, bounds.end);
        if matches!(origin, Origin::Offset(_)) && offset > bounds.low {
            self.begin_resume(&id.partition, offset);
        }
    }
}
