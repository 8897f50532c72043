//! What the witness shows of the group's other members, which renew their partitions' marks about once a second.
//!
//! A worker whose index is still being seeded joins only once nobody else is doing the work. And commits that advance
//! with no mark in our Redis come from another deployment that shares the group by mistake.

use std::collections::BTreeMap;
use std::time::Duration;

use super::mark::{Mark, Marks};
use super::{Command, Engine, Moment, Notice};
use crate::topics::{Commit, Partition};

const LOOK_INTERVAL: Duration = Duration::from_secs(2);
/// A mark that is older than this has no healthy owner, or else a clock is wrong. Either way, we join.
const MARK_PATIENCE: i64 = 3000;
/// How long marks may stand still behind a commit.
const RENEWAL_PATIENCE: Duration = Duration::from_millis(1500);
/// How long joining waits for the first sight of the marks.
const FIRST_LOOK_PATIENCE: Duration = Duration::from_secs(1);

pub const SHARED_GROUP: &str = "another deployment with another Redis is using this Kafka group, so each misses the \
    other's partitions; give each its own kafka.group, and what was missed is then replayed";

/// Another member's partition, as we last saw it.
struct Sighting {
    commit: Option<i64>,
    marks: Marks,
    /// When its commit was first seen to have advanced past these marks.
    advanced_at: Option<Moment>,
    is_foreign: bool,
}

#[derive(Default)]
pub struct Neighbours {
    /// None while a look is under way.
    look_at: Option<Moment>,
    /// Commits are read first, so that the marks, which come before them, can't be the older.
    commits: Option<BTreeMap<Partition, Commit>>,
    sightings: BTreeMap<Partition, Sighting>,
    /// A commit that was on its way during a rollback has no marks behind it, so none counts until then.
    calm_at: Moment,
    pub is_seeding: bool,
}

impl Neighbours {
    pub fn new() -> Self {
        Self { look_at: Some(Moment::ZERO), ..Self::default() }
    }

    fn foreign(&self) -> Option<&Partition> {
        self.sightings.iter().find(|(_, sighting)| sighting.is_foreign).map(|(partition, _)| partition)
    }

    /// A link has ended, and the next one's marks can't be compared with those seen so far.
    pub fn forget(&mut self, now: Moment) {
        self.sightings.clear();
        (self.commits, self.calm_at) = (None, now + 2 * LOOK_INTERVAL);
    }
}

impl Engine {
    fn others_partitions(&self) -> Vec<Partition> {
        self.group.partitions().filter(|partition| !self.shares.contains_key(partition)).collect()
    }

    pub(super) fn look_at_neighbours(&mut self) {
        self.neighbours.sightings.retain(|partition, _| !self.shares.contains_key(partition));
        if self.neighbours.look_at.is_some_and(|at| at <= self.now) {
            let partitions = self.others_partitions();
            self.neighbours.look_at = partitions.is_empty().then_some(self.now + LOOK_INTERVAL);
            self.commands.extend((!partitions.is_empty()).then_some(Command::AskCommits(Vec::new(), partitions)));
        }
    }

    pub(super) fn take_neighbours_commits(&mut self, commits: Result<BTreeMap<Partition, Commit>, String>) {
        self.neighbours.look_at = Some(self.now + LOOK_INTERVAL);
        self.neighbours.commits = commits.ok().filter(|_| self.now >= self.neighbours.calm_at);
    }

    /// The partitions whose marks the next exchange is to read, with their commits.
    pub(super) fn neighbours_to_read(&mut self) -> Vec<(Partition, Option<i64>)> {
        let waits = self.neighbours.is_seeding && !self.group.has_subscribed();
        let Some(commits) = self.neighbours.commits.take().or(waits.then(BTreeMap::new)) else { return Vec::new() };
        let with_commit = |partition| (commits.get(&partition).map(|commit| commit.offset), partition);
        self.others_partitions().into_iter().map(with_commit).map(|(commit, partition)| (partition, commit)).collect()
    }

    pub(super) fn take_neighbours_marks(&mut self, partition: Partition, commit: Option<i64>, marks: Marks) {
        let is_unwitnessed = marks.iter().flatten().all(|mark| mark.offset < commit);
        let unchanged = self.neighbours.sightings.get(&partition).filter(|before| before.marks == marks);
        let has_advanced = |before: &Sighting| before.commit.is_some_and(|before| Some(before) < commit);
        let advanced_at = unchanged
            .filter(|_| is_unwitnessed)
            .and_then(|before| before.advanced_at.or(has_advanced(before).then_some(self.now)));
        // A member that repairs a rollback also commits past its marks, but it soon renews them.
        let is_foreign = advanced_at.is_some_and(|at| self.now >= at + RENEWAL_PATIENCE);
        if is_foreign && self.neighbours.foreign().is_none() {
            self.report(Notice::GroupIsShared(partition.clone()));
        }
        self.neighbours.sightings.insert(partition, Sighting { commit, marks, advanced_at, is_foreign });
    }

    /// Whether to leave the partitions with their owners for now, since our patterns would be slower than theirs.
    pub(super) fn waits_for_index(&self) -> bool {
        let is_fresh = |mark: &Mark| (self.time_of_day() - mark.written_at).abs() < MARK_PATIENCE;
        let is_owned = |partition: Partition| match self.neighbours.sightings.get(&partition) {
            Some(sighting) => sighting.marks.iter().flatten().any(is_fresh),
            None => self.now < FIRST_LOOK_PATIENCE,
        };
        self.neighbours.is_seeding && !self.group.has_subscribed() && self.group.partitions().all(is_owned)
    }

    /// Why the worker shouldn't count as ready, if its neighbours are the reason.
    pub(super) fn neighbours_obstacle(&self) -> Option<String> {
        let foreign = self.neighbours.foreign().map(|partition| format!("{SHARED_GROUP} (partition {partition})"));
        foreign
            .or_else(|| self.waits_for_index().then(|| "the worker seeds its index before it takes partitions".into()))
    }
}
