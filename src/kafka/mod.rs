//! Kafka, through a client for each job: being in the group, fetching records, asking about topics and offsets, and
//! writing dead letters. None of them waits for another.

mod access;
mod client;
mod dead_letters;
mod files;
mod login;
mod member;
mod metadata;
mod raw;
mod reader;

pub use access::{Access, Auth, check_property};
pub use client::Signal;
pub use dead_letters::{DeadLetters, Letter};
pub use files::Files;
pub use member::{Group, Member};
pub use metadata::Metadata;
pub use raw::{Delivery, prepare_mock_cluster};
pub use reader::{Polled, Reader, read_ranges};

use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{Offset, TopicPartitionList};

use crate::topics::Partition;

/// Something that Kafka didn't do. The text never holds a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("Kafka: {0}")]
pub struct Error(String);

impl From<rdkafka::error::KafkaError> for Error {
    fn from(error: rdkafka::error::KafkaError) -> Self {
        Self(error.to_string())
    }
}

fn list<'a>(entries: impl IntoIterator<Item = (&'a Partition, Offset)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in entries {
        let mut entry = list.add_partition(&partition.topic, partition.number);
        entry.set_offset(offset).expect("no offset of ours is negative");
    }
    list
}

fn without_offsets<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> TopicPartitionList {
    list(partitions.into_iter().map(|partition| (partition, Offset::Invalid)))
}

fn partition_of(entry: &TopicPartitionListElem<'_>) -> Partition {
    Partition { topic: entry.topic().into(), number: entry.partition() }
}

/// The entry's offset, if that is a number.
fn offset_of(entry: &TopicPartitionListElem<'_>) -> Result<Option<i64>, Error> {
    entry.error()?;
    Ok(entry.offset().to_raw().filter(|offset| *offset >= 0))
}
