//! Partitions' logs, and the group's coordinator.

use std::collections::BTreeMap;

use super::{EPOCH, Fault, Row, TOPICS, WORKERS, World};
use crate::engine::Fact;
use crate::topics::{Bounds, Commit, Partition, Search, Topic, TopicState};

pub struct Entry {
    pub row: Row,
    pub version: u32,
    pub timestamp: Option<i64>,
    pub schema: Option<u32>,
}

#[derive(Default)]
pub struct Log {
    pub low: i64,
    /// By offset. None is a transaction marker.
    pub entries: Vec<Option<Entry>>,
    /// Where it has been truncated.
    pub cuts: Vec<i64>,
    pub leaderless_until: u64,
    pub commit: Option<Commit>,
    /// The worker that has it, and whether it has been asked to hand it back.
    pub owner: Option<(usize, bool)>,
}

impl Log {
    pub fn end(&self) -> i64 {
        self.entries.len() as i64
    }
}

#[derive(Default)]
pub struct Kafka {
    pub logs: BTreeMap<Partition, Log>,
    /// How often each topic has been recreated.
    lives: [u32; 2],
    /// Changing it moves partitions between workers.
    pub rotation: usize,
    /// How many partitions in a row go to one worker.
    stride: usize,
    pub coordinator_down_until: u64,
    /// Records are held back until the first, and come one at a time until the second.
    pub silent_until: u64,
    pub slow_until: u64,
}

pub fn place_of(topic: &str) -> usize {
    TOPICS.iter().position(|name| *name == topic).unwrap()
}

impl Kafka {
    pub fn new(random: &mut fastrand::Rng) -> Self {
        let mut kafka = Self { stride: random.usize(1..=3), ..Self::default() };
        TOPICS.iter().for_each(|topic| (0..random.usize(1..=2)).for_each(|_| kafka.add_partition(topic)));
        kafka
    }

    fn partitions(&self, topic: &str) -> Vec<Partition> {
        self.logs.keys().filter(|partition| *partition.topic == *topic).cloned().collect()
    }

    pub fn add_partition(&mut self, topic: &str) {
        self.logs
            .insert(Partition { topic: topic.into(), number: self.partitions(topic).len() as i32 }, Log::default());
    }

    pub fn lose_leader(&mut self, partition: &Partition, until: u64) {
        self.logs.entry(partition.clone()).and_modify(|log| log.leaderless_until = log.leaderless_until.max(until));
    }

    pub fn topics(&self) -> BTreeMap<String, TopicState> {
        let describe = |(name, life): (&&str, u32)| {
            let (id, partitions) = (Some(format!("{name}-{life}")), self.partitions(name).len() as i32);
            ((*name).to_owned(), TopicState::Found(Topic { id, partitions, may_read: true, may_write: false }))
        };
        TOPICS.iter().zip(self.lives).map(describe).collect()
    }

    pub fn bounds(&self, search: &Search, now: u64) -> Result<Bounds, String> {
        let log = Some(&self.logs[&search.partition]).filter(|log| log.leaderless_until <= now).ok_or("no leader")?;
        let is_since =
            |offset: i64, time| log.entries[offset as usize].as_ref().is_some_and(|at| at.timestamp >= Some(time));
        let [first_stamped, at_time] =
            [0, search.time].map(|time| (log.low..log.end()).find(|at| is_since(*at, time)).unwrap_or(log.end()));
        Ok(Bounds { low: log.low, first_stamped, at_time, end: log.end(), is_broker_stamped: false })
    }

    pub fn is_committed(&self) -> bool {
        let mut readable = self.logs.values().filter(|log| log.leaderless_until < u64::MAX);
        readable.all(|log| log.owner.is_some() && log.commit.map(|commit| commit.offset) == Some(log.end()))
    }

    pub fn is_unreadable(&self, row: Row) -> bool {
        let dead = self.logs.values().filter(|log| log.leaderless_until == u64::MAX);
        dead.flat_map(|log| log.entries.iter().flatten()).any(|entry| entry.row == row)
    }

    pub fn has_removed(&self, topic: &str) -> bool {
        self.logs.iter().any(|(partition, log)| *partition.topic == *topic && log.low > 0)
    }

    pub fn disown(&mut self, worker: usize) -> Vec<Partition> {
        let lost =
            self.logs.iter_mut().filter_map(|(at, log)| log.owner.take_if(|(owner, _)| *owner == worker).map(|_| at));
        lost.cloned().collect()
    }
}

impl World {
    pub(super) fn publish(&mut self, row: Row) {
        let partition = self.random.choice(self.kafka.partitions(TOPICS[row.0])).unwrap();
        let today = EPOCH + self.now as i64;
        let is_bad = self.faults.contains(&Fault::BadTimestamps) && self.now > super::FAULTS_BEGIN;
        let timestamp = if is_bad { self.random.bool().then_some(today - 7_200_000) } else { Some(today) };
        let has_schema = [Fault::NewSchemas, Fault::RegistryDown].iter().any(|fault| self.faults.contains(fault));
        let entry =
            Entry { row, version: self.versions[&row], timestamp, schema: has_schema.then(|| self.random.u32(..8)) };
        self.tell(|| format!("{row:?} changes, at {partition}:{}", self.kafka.logs[&partition].end()));
        let entries = &mut self.kafka.logs.get_mut(&partition).unwrap().entries;
        entries.push(Some(entry));
        entries.extend((self.random.u8(..5) == 0).then_some(None));
        (0..WORKERS).for_each(|worker| self.poll_soon(worker));
    }

    pub(super) fn remove_records(&mut self, partition: &Partition) {
        // Records that nobody has had the chance to read.
        let row = (place_of(&partition.topic), self.random.usize(..super::CHANGES));
        (0..self.random.usize(..3)).for_each(|_| self.change(row));
        let log = self.kafka.logs.get_mut(partition).unwrap();
        log.low = log.low.max(log.end() - self.random.i64(0..2));
        if log.commit.map_or(0, |commit| commit.offset) < log.low {
            self.evidence.insert(row.0);
        }
    }

    /// Retention empties every partition of all that has been committed, which is evidence of nothing.
    pub(super) fn remove_committed_records(&mut self) {
        for log in self.kafka.logs.values_mut() {
            log.low = log.low.max(log.commit.map_or(0, |commit| commit.offset).min(log.end()));
        }
    }

    /// Some records land there before any worker can have noticed it.
    pub(super) fn grow(&mut self, topic: &str) {
        self.kafka.add_partition(topic);
        for _ in 0..4 {
            let id = self.random.usize(..super::CHANGES);
            self.change((place_of(topic), id));
        }
    }

    /// An unclean election cuts the log below the commit, and other records take those offsets.
    pub(super) fn truncate(&mut self, partition: &Partition) {
        let log = self.kafka.logs.get_mut(partition).unwrap();
        let Some(cut) = log.commit.map(|commit| commit.offset - 1).filter(|cut| (0..log.end()).contains(cut)) else {
            return;
        };
        if log.cuts.is_empty() && log.leaderless_until == 0 && self.evidence.insert(place_of(&partition.topic)) {
            log.entries.truncate(cut as usize);
            log.cuts.push(cut);
            (0..self.random.usize(..4)).for_each(|id| self.change((place_of(&partition.topic), id)));
        }
    }

    pub(super) fn recreate(&mut self, topic: &str) {
        self.change((place_of(topic), 0));
        for (_, log) in self.kafka.logs.iter_mut().filter(|(partition, _)| *partition.topic == *topic) {
            *log = Log { owner: log.owner, ..Log::default() };
        }
        self.kafka.lives[place_of(topic)] += 1;
        self.evidence.insert(place_of(topic));
    }

    /// Moves each partition towards the worker that should have it, as a cooperative rebalance does.
    pub(super) fn coordinate(&mut self) {
        self.after(100, Self::coordinate);
        let is_member = |place: &usize| self.workers[*place].as_ref().is_some_and(|worker| worker.is_member);
        let (members, mut news) = (Vec::from_iter((0..WORKERS).filter(is_member)), BTreeMap::<_, Vec<_>>::new());
        if members.is_empty() || self.now < self.kafka.coordinator_down_until {
            return;
        }
        for (place, (partition, log)) in self.kafka.logs.iter_mut().enumerate() {
            let wanted = members[(place / self.kafka.stride + self.kafka.rotation) % members.len()];
            let change = match log.owner {
                None => (wanted, false),
                Some((owner, false)) if owner != wanted && members.contains(&owner) => (owner, true),
                Some(_) => continue,
            };
            log.owner = Some(change);
            news.entry(change).or_default().push(partition.clone());
        }
        for ((worker, is_revoked), partitions) in news {
            self.step(
                worker,
                if is_revoked { Fact::Revoked { partitions, is_lost: false } } else { Fact::Assigned(partitions) },
            );
        }
    }
}
