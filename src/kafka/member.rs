//! Membership of a consumer group, and its committed offsets.
//!
//! The member fetches nothing: a [reader](super::Reader) does. So it is always free to be polled, however far behind
//! Redis is, and a partition can be moved to any offset without a word to the group.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use tokio::sync::Notify;

use super::client::{Client, Context, Signal, TIMEOUT};
use super::{Access, Error, list, offset_of, partition_of, raw, without_offsets};
use crate::topics::{Commit, Partition};

/// Starts a commit's metadata, and is followed by [`Commit::first_partitions`].
const FIRST_PARTITIONS: &str = "evictd.first_partitions=";

pub struct Member {
    pub group: Group,
    is_classic: bool,
    has_joined: bool,
}

impl Member {
    /// It joins once it has [subscribed](Self::subscribe). `arrivals` is notified when there is something to poll.
    pub fn new(access: &Access, group: &str, arrivals: Arc<Notify>) -> Result<Self, Error> {
        let config = access.member(group);
        let group = Group(Arc::new(Client::new(access, &config, Some(arrivals))?));
        Ok(Self { group, is_classic: super::access::is_classic(&config), has_joined: false })
    }

    pub fn poll(&mut self) -> Vec<Signal> {
        let client = &self.group.0;
        let errors = client.serve();
        let mut signals = std::mem::take(&mut *client.context().signals.lock().unwrap());
        for signal in &signals {
            self.has_joined = !matches!(signal, Signal::Revoked { is_lost: true, .. });
        }
        signals.extend(errors.into_iter().filter_map(|error| classify(error, client.context())));
        signals
    }

    /// The newer protocol sends no assignment to a member that joins and gets no partition.
    pub fn has_joined(&self) -> bool {
        self.has_joined || !self.is_classic && raw::member_epoch(self.group.0.client()) > 0
    }

    /// No topics leaves the group.
    pub fn subscribe(&self, topics: &[String]) -> Result<(), Error> {
        if topics.is_empty() {
            self.group.0.unsubscribe();
            return Ok(());
        }
        Ok(self.group.0.subscribe(&Vec::from_iter(topics.iter().map(String::as_str)))?)
    }

    pub fn release(&self, partitions: &[Partition]) -> Result<(), Error> {
        Ok(self.group.0.release(partitions)?)
    }

    /// Leaves the group. Blocks, and returns whether that finished in time.
    pub fn close(self, patience: Duration) -> bool {
        let (client, deadline) = (&self.group.0, Instant::now() + patience);
        client.prepare_to_close();
        let is_closing = client.close_queue().is_ok();
        while is_closing && !client.closed() && Instant::now() < deadline {
            client.poll(Duration::from_millis(10));
        }
        client.closed()
    }
}

/// None for what librdkafka retries by itself, and for what a fetch that slipped in before the pause ran into.
fn classify(error: KafkaError, context: &Context) -> Option<Signal> {
    use RDKafkaErrorCode::*;
    let reason = Error(context.last_error().unwrap_or_else(|| error.to_string()));
    match error {
        KafkaError::MessageConsumptionFatal(_) | KafkaError::MessageConsumption(Fatal) => Some(Signal::Fatal(reason)),
        KafkaError::MessageConsumption(
            BrokerTransportFailure
            | AllBrokersDown
            | Resolve
            | OperationTimedOut
            | Authentication
            | SSL
            | UnknownTopicOrPartition
            | UnknownPartition
            | UnknownTopic
            | UnknownTopicId
            | AutoOffsetReset,
        ) => None,
        _ => Some(Signal::Refused(reason)),
    }
}

/// A group's committed offsets. Every call blocks.
#[derive(Clone)]
pub struct Group(Arc<Client>);

impl Group {
    /// Those of the partitions that have a commit.
    pub fn committed(&self, partitions: &[Partition]) -> Result<BTreeMap<Partition, Commit>, Error> {
        let found = self.0.committed_offsets(without_offsets(partitions), TIMEOUT);
        let mut commits = BTreeMap::new();
        for entry in &found.map_err(|error| self.0.context().explain(error))?.elements() {
            let Some(offset) = offset_of(entry)? else { continue };
            let first_partitions = entry.metadata().strip_prefix(FIRST_PARTITIONS).and_then(|count| count.parse().ok());
            commits.insert(partition_of(entry), Commit { offset, first_partitions: first_partitions.unwrap_or(0) });
        }
        Ok(commits)
    }

    pub fn commit(&self, commits: &[(Partition, Commit)]) -> Result<(), Error> {
        let list = list(commits.iter().map(|(partition, commit)| (partition, Offset::Offset(commit.offset))));
        for (mut entry, (_, commit)) in list.elements().into_iter().zip(commits) {
            entry.set_metadata(format!("{FIRST_PARTITIONS}{}", commit.first_partitions));
        }
        self.0.commit(&list, CommitMode::Sync).map_err(|error| self.0.context().explain(error))
    }

    /// Whether we may use the group. It tries a commit to a partition that doesn't exist: the broker checks the
    /// permission first, and stores nothing.
    pub fn check_permission(access: &Access, group: &str, topic: &str) -> Result<bool, Error> {
        let outsider = Client::new(access, access.consumer().set("group.id", group), None)?;
        let [first, nowhere] = [0, i32::MAX].map(|number| Partition { topic: topic.into(), number });
        let is_denial =
            |error: &KafkaError| error.rdkafka_error_code() == Some(RDKafkaErrorCode::GroupAuthorizationFailed);
        match outsider.committed_offsets(without_offsets([&first]), TIMEOUT) {
            Ok(_) => Ok(!outsider
                .commit(&list([(&nowhere, Offset::Offset(0))]), CommitMode::Sync)
                .is_err_and(|error| is_denial(&error))),
            // If the coordinator may not even be looked up, the call times out, and the denial comes by itself.
            Err(error) if is_denial(&error) || outsider.serve().iter().any(is_denial) => Ok(false),
            Err(error) => Err(outsider.context().explain(error)),
        }
    }
}
