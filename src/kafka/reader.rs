//! Fetches ranges of partitions, outside any group, and hands their records over in runs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode;
use tokio::sync::Notify;

use super::client::Client;
use super::raw::Queue;
use super::{Access, Delivery, Error, list, without_offsets};
use crate::topics::{FetchError, Range};

/// How many records are taken from librdkafka at a time.
const BUFFER_RECORDS: usize = 128;
/// Large records come one at a time, since each may fan out.
const RUN_BYTES: usize = 32 << 10;

pub enum Polled<'a, Tag> {
    /// All that the partition holds from one offset up to another. Transaction markers and compaction leave offsets
    /// with no record, so there may be none.
    Run {
        tag: &'a Tag,
        from: i64,
        to: i64,
        records: &'a [Delivery],
    },
    Failed(&'a Tag, FetchError),
    /// Something of no interest, with more behind it.
    Nothing,
    Drained,
}

/// `Tag` is the caller's name for a range.
pub struct Reader<Tag> {
    // These three must be dropped in this order.
    buffer: Vec<Delivery>,
    queue: Queue,
    client: Client,
    /// How much of `buffer` has been handed over.
    taken: usize,
    /// What is left of each range, by topic and partition.
    ranges: HashMap<Arc<str>, HashMap<i32, (Tag, Range)>>,
}

impl<Tag: PartialEq> Reader<Tag> {
    /// `arrivals` is notified when something comes after [`Polled::Drained`].
    pub fn new(access: &Access, group: Option<&str>, is_live: bool, arrivals: Arc<Notify>) -> Result<Self, Error> {
        let mut config = access.consumer();
        // librdkafka wants a group's name even though it won't join it, nor commit to it.
        config.set("group.id", group.unwrap_or("evictd-replay")).set("enable.partition.eof", "true");
        if !is_live {
            config.set("fetch.wait.max.ms", "10");
        }
        let client = Client::new(access, &config, None)?;
        let queue = Queue::new(client.client(), arrivals);
        Ok(Self { buffer: Vec::new(), queue, client, taken: 0, ranges: HashMap::new() })
    }

    /// Fetches these ranges and no others. One whose tag is unchanged carries on from where it is.
    pub fn fetch(&mut self, wanted: Vec<(Tag, Range)>) -> Result<(), Error> {
        let (mut before, mut starting) = (std::mem::take(&mut self.ranges), Vec::new());
        for (tag, range) in wanted {
            let (topic, number) = (range.partition.topic.clone(), range.partition.number);
            let running = before.get_mut(&topic).filter(|ranges| ranges.get(&number).is_some_and(|at| at.0 == tag));
            let entry = running.and_then(|ranges| ranges.remove(&number)).unwrap_or_else(|| {
                starting.push(range.clone());
                (tag, range)
            });
            self.ranges.entry(topic).or_default().insert(number, entry);
        }
        let stopping = without_offsets(before.values().flat_map(HashMap::values).map(|(_, range)| &range.partition));
        if stopping.count() > 0 {
            // librdkafka discards what it has fetched of them, and so must we.
            self.client.incremental_unassign(&stopping)?;
            self.buffer.drain(..std::mem::take(&mut self.taken));
            self.buffer.retain(|at| before.get(at.topic()).is_none_or(|ranges| !ranges.contains_key(&at.partition())));
        }
        if !starting.is_empty() {
            starting.iter().for_each(|range| self.queue.receive(self.client.client(), &range.partition));
            let starts = starting.iter().map(|range| (&range.partition, Offset::Offset(range.from)));
            self.client.incremental_assign(&list(starts))?;
        }
        Ok(())
    }

    /// Gives what has arrived, `most` records at most, without waiting.
    #[inline]
    pub fn poll(&mut self, most: usize) -> Polled<'_, Tag> {
        if self.taken == self.buffer.len() {
            self.taken = 0;
            self.queue.refill(&mut self.buffer, BUFFER_RECORDS);
        }
        let rest = &self.buffer[self.taken..];
        let Some(first) = rest.first() else { return Polled::Drained };
        let mut bytes = 0;
        let fits = |next: &&Delivery| {
            let had_room = bytes < RUN_BYTES;
            bytes += next.size();
            had_room && next.error().is_none() && next.shares_partition_with(first)
        };
        let mut records = &rest[..rest.iter().take(most).take_while(fits).count()];
        self.taken += records.len().max(1);

        let range = self.ranges.get_mut(first.topic()).and_then(|ranges| ranges.get_mut(&first.partition()));
        let Some((tag, range)) = range.filter(|(_, range)| range.from < range.to) else { return Polled::Nothing };
        let reached = match first.error() {
            None => records[records.len() - 1].offset() + 1,
            Some(RDKafkaErrorCode::PartitionEOF) => first.offset(),
            Some(RDKafkaErrorCode::AutoOffsetReset) => return Polled::Failed(tag, FetchError::OutOfRange),
            Some(_) => {
                let reason = Error(String::from_utf8_lossy(first.value().unwrap_or_default()).into_owned());
                return Polled::Failed(tag, FetchError::Refused(reason.to_string()));
            }
        };
        if reached <= range.from {
            return Polled::Nothing;
        }
        if reached > range.to {
            records = &records[..records.partition_point(|record| record.offset() < range.to)];
        }
        let from = std::mem::replace(&mut range.from, reached.min(range.to));
        Polled::Run { tag, from, to: range.from, records }
    }

    /// Call it now and then, or the client's log lines pile up. Gives the last error that it met.
    pub fn serve(&self) -> Option<String> {
        self.client.serve();
        self.client.context().last_error()
    }
}

/// Blocks. Shows `visit` the records of each range, until it returns false for one of that range's.
pub fn read_ranges(
    access: &Access,
    group: Option<&str>,
    ranges: &[Range],
    patience: Duration,
    mut visit: impl FnMut(&Delivery) -> bool,
) -> Result<(), Error> {
    let mut unread = Vec::from_iter(ranges.iter().cloned().enumerate().filter(|(_, range)| range.from < range.to));
    let (mut reader, mut heard_at) = (Reader::new(access, group, false, Arc::default())?, Instant::now());
    reader.fetch(unread.clone())?;
    while !unread.is_empty() {
        match reader.poll(usize::MAX) {
            Polled::Run { tag: &place, to, records, .. } => {
                if !records.iter().all(&mut visit) || to == ranges[place].to {
                    unread.retain(|(other, _)| *other != place);
                    reader.fetch(unread.clone())?;
                }
                heard_at = Instant::now();
            }
            Polled::Failed(&place, FetchError::OutOfRange) => {
                let partition = &ranges[place].partition;
                return Err(Error(format!("records of {partition} were removed while it was being read")));
            }
            Polled::Failed(_, FetchError::Refused(reason)) => return Err(Error(reason)),
            Polled::Nothing => {}
            Polled::Drained if heard_at.elapsed() > patience => {
                let silence = format!("nothing has been delivered for {patience:?}");
                return Err(reader.client.context().explain(silence));
            }
            Polled::Drained => {
                reader.serve();
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
    Ok(())
}
