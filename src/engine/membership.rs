//! The consumer group: its topics, our share of their partitions, and the commits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::cursor::State;
use super::share::Share;
use super::{Command, Engine, GapCause, Moment, Notice, Stream};
use crate::topics::{Commit, Partition, Topic, TopicState};

const TOPICS_INTERVAL: Duration = Duration::from_secs(2);
/// How long a rebalance waits for what has settled to be witnessed and committed. Nothing else is waited for.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Group {
    is_asking_topics: bool,
    ask_topics_at: Moment,
    /// None until Kafka has first answered.
    topics: Option<BTreeMap<String, TopicState>>,
    pub topics_trouble: Option<String>,
    /// The topics to read, and those that the group has been told of.
    wanted: Vec<String>,
    subscribed: Vec<String>,
    /// Each topic as it was when it last existed.
    last_found: BTreeMap<String, Topic>,
    /// The id that each partition's topic had when we last read it.
    read_ids: BTreeMap<Partition, String>,
    /// The partitions that are being handed back, and the deadline.
    revoked: Option<(Vec<Partition>, Moment)>,
    /// The commit that is unanswered: each partition, its share's epoch, and the offset.
    committing: Vec<(Partition, u64, i64)>,
    commit_at: Moment,
    /// Why commits are failing, and since when.
    pub commit_trouble: Option<(Moment, String)>,
}

impl Group {
    pub fn ask_topics_now(&mut self) {
        self.ask_topics_at = Moment::ZERO;
    }

    pub fn partition_count(&self, topic: &str) -> i32 {
        self.last_found.get(topic).map_or(0, |topic| topic.partitions)
    }

    pub fn topic_id(&self, topic: &str) -> Option<&String> {
        self.last_found.get(topic)?.id.as_ref()
    }

    /// Returns whether the topic had another id when we last read this partition.
    pub fn note_reading(&mut self, partition: &Partition) -> bool {
        let Some(id) = self.topic_id(&partition.topic).cloned() else { return false };
        self.read_ids.insert(partition.clone(), id.clone()).is_some_and(|read| read != id)
    }

    /// Whether there is a topic to read, and so a group to join. None until that is known.
    pub fn is_needed(&self) -> Option<bool> {
        self.topics.as_ref().map(|_| !self.wanted.is_empty())
    }

    pub fn has_subscribed(&self) -> bool {
        !self.subscribed.is_empty()
    }

    /// Of all the topics to read.
    pub fn partitions(&self) -> impl Iterator<Item = Partition> {
        self.wanted.iter().flat_map(|topic| self.partitions_of(topic.as_str().into()))
    }

    pub fn partitions_of(&self, topic: Arc<str>) -> impl Iterator<Item = Partition> + use<> {
        (0..self.partition_count(&topic)).map(move |number| Partition { topic: topic.clone(), number })
    }

    /// A topic that exists, or may, and that we aren't allowed to read.
    pub fn refusal(&self) -> Option<String> {
        self.topics.iter().flatten().find_map(|(topic, state)| match state {
            TopicState::Unavailable(cause) => Some(format!("Kafka: topic {topic} can't be read: {cause}")),
            _ => None,
        })
    }
}

impl Engine {
    pub(super) fn ask_topics(&mut self) {
        let group = &mut self.group;
        if self.options.is_member && !self.is_stopping && !group.is_asking_topics && group.ask_topics_at <= self.now {
            (group.is_asking_topics, group.ask_topics_at) = (true, self.now + TOPICS_INTERVAL);
            self.commands.push(Command::AskTopics);
        }
    }

    pub(super) fn take_topics(&mut self, topics: Result<BTreeMap<String, TopicState>, String>) {
        (self.group.is_asking_topics, self.group.topics_trouble) = (false, topics.as_ref().err().cloned());
        let Some(topics) = topics.ok().filter(|_| !self.is_stopping) else { return };
        let (before, mut wanted) = (self.group.topics.take().unwrap_or_default(), Vec::new());
        for (name, state) in &topics {
            let is_news = match (before.get(name), state) {
                (None | Some(TopicState::Found(_)), TopicState::Found(_)) => false,
                (before, state) => before != Some(state),
            };
            if is_news {
                self.report(Notice::Topic(name.clone(), state.clone()));
            }
            match state {
                TopicState::Found(found) => self.take_topic(name, found),
                TopicState::Unavailable(_) if self.group.wanted.contains(name) => {}
                TopicState::Unavailable(_) | TopicState::Missing => continue,
            }
            wanted.push(name.clone());
        }
        (self.group.topics, self.group.wanted) = (Some(topics), wanted);
    }

    pub(super) fn subscribe(&mut self) {
        if self.group.wanted != self.group.subscribed && !self.is_stopping && !self.waits_for_index() {
            self.group.subscribed = self.group.wanted.clone();
            self.commands.push(Command::Subscribe(self.group.wanted.clone()));
        }
    }

    fn take_topic(&mut self, name: &str, found: &Topic) {
        let before = self.group.last_found.insert(name.to_owned(), found.clone()).and_then(|before| before.id);
        if before.zip(found.id.as_ref()).is_none_or(|(before, now)| before == *now) {
            return;
        }
        self.commands.push(Command::ResetReaders);
        self.is_fetch_outdated.fill(true);
        for partition in Vec::from_iter(self.shares.keys().filter(|partition| *partition.topic == *name).cloned()) {
            if self.group.note_reading(&partition) {
                self.begin_heal(&partition, GapCause::Recreated);
            }
        }
    }

    pub(super) fn assign(&mut self, partitions: Vec<Partition>) {
        self.deletes(Stream::Live).coverage.forget();
        for partition in partitions {
            self.close(Stream::Replay, &partition);
            self.open(Stream::Live, &partition, if self.is_stopping { State::Stopped } else { State::Assigned });
            let share = Share { epoch: self.next_epoch(), ..Share::default() };
            self.shares.insert(partition, share);
        }
    }

    /// Nothing is drained: the next owner reads again what hasn't settled.
    pub(super) fn revoke(&mut self, partitions: Vec<Partition>, is_lost: bool) {
        for partition in &partitions {
            Stream::BOTH.into_iter().for_each(|stream| self.enter(stream, partition, State::Stopped));
            if is_lost {
                self.forget(partition);
            }
        }
        let earlier = self.group.revoked.take().into_iter().flat_map(|(earlier, _)| earlier);
        self.group.revoked = Some((earlier.chain(partitions).collect(), self.now + HANDOVER_PATIENCE));
    }

    fn forget(&mut self, partition: &Partition) {
        self.shares.remove(partition);
        Stream::BOTH.into_iter().for_each(|stream| self.close(stream, partition));
    }

    /// Whether something waits on the next commit, so that no interval should delay it.
    pub(super) fn is_hurried(&self) -> bool {
        self.is_stopping || self.group.revoked.is_some()
    }

    pub(super) fn is_leaving(&self, partition: &Partition) -> bool {
        self.is_stopping || self.group.revoked.as_ref().is_some_and(|(revoked, _)| revoked.contains(partition))
    }

    /// Whether the witnesses and the group know all that we do of this partition.
    pub(super) fn is_handed_over(&self, partition: &Partition) -> bool {
        self.to_commit(partition).is_none() && self.links.iter().all(|link| !self.is_witness_due(link, partition))
    }

    pub(super) fn release(&mut self) {
        let Some((partitions, deadline)) = self.group.revoked.take() else { return };
        if self.now < deadline && !partitions.iter().all(|partition| self.is_handed_over(partition)) {
            self.group.revoked = Some((partitions, deadline));
            return;
        }
        partitions.iter().for_each(|partition| self.forget(partition));
        self.commands.push(Command::Release(partitions));
    }

    /// Commits follow the witnesses, so that a witness that is behind the commit is evidence of a rollback.
    fn to_commit(&self, partition: &Partition) -> Option<i64> {
        let share = self.shares.get(partition)?;
        // A start that is only worked out would move with each restart, and skip records.
        let offset = self.witnessed(partition).max(share.fresh_start);
        offset.filter(|_| offset > share.committed)
    }

    pub(super) fn commit(&mut self) {
        let is_hurried = self.is_hurried() && self.group.commit_trouble.is_none();
        if !self.group.committing.is_empty() || self.now < self.group.commit_at && !is_hurried {
            return;
        }
        let mut commits = Vec::new();
        for (partition, share) in &self.shares {
            if let Some(offset) = self.to_commit(partition) {
                commits.push((partition.clone(), Commit { offset, first_partitions: share.first_partitions }));
                self.group.committing.push((partition.clone(), share.epoch, offset));
            }
        }
        if commits.is_empty() {
            self.group.commit_trouble = None;
        } else {
            self.group.commit_at = self.now + self.options.commit_interval;
            self.commands.push(Command::Commit(commits));
        }
    }

    pub(super) fn take_commit_outcome(&mut self, outcome: Result<(), String>) {
        for (partition, epoch, offset) in self.group.committing.drain(..).filter(|_| outcome.is_ok()) {
            if let Some(share) = self.shares.get_mut(&partition).filter(|share| share.epoch == epoch) {
                share.committed = Some(offset);
            }
        }
        let since = self.group.commit_trouble.take().map_or(self.now, |(since, _)| since);
        self.group.commit_trouble = outcome.err().map(|error| (since, error));
    }
}
