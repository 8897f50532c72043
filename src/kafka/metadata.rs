//! Asks about topics and offsets on a client of its own: on one that fetches, a question waits behind the long poll.
//! Every call blocks.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use rdkafka::Offset;
use rdkafka::consumer::Consumer;

use super::client::{Client, TIMEOUT};
use super::{Access, Error, list, offset_of, raw, read_ranges};
use crate::topics::{Bounds, Partition, Range, Search, TopicState};

pub struct Metadata {
    client: Client,
    access: Access,
    group: Option<String>,
    /// Each partition's leader when its topic was last described, or None if it had none.
    leaders: Mutex<HashMap<Partition, Option<i32>>>,
}

impl Metadata {
    pub fn new(access: &Access, group: Option<&str>) -> Result<Self, Error> {
        let (client, group) = (Client::new(access, &access.consumer(), None)?, group.map(str::to_owned));
        Ok(Self { client, access: access.clone(), group, leaders: Mutex::default() })
    }

    fn ask<T, E: std::fmt::Display>(&self, question: impl FnOnce() -> Result<T, E>) -> Result<T, Error> {
        let (answer, context) = (question(), self.client.context());
        self.client.serve();
        answer.inspect(|_| context.forget_error()).map_err(|error| context.explain(error))
    }

    /// Every topic that we may see.
    pub fn topic_names(&self) -> Result<Vec<String>, Error> {
        let metadata = self.ask(|| self.client.fetch_metadata(None, TIMEOUT))?;
        Ok(metadata.topics().iter().map(|topic| topic.name().to_owned()).collect())
    }

    /// No name may be given twice.
    pub fn describe(&self, names: &[String]) -> Result<BTreeMap<String, TopicState>, Error> {
        if names.is_empty() {
            return Ok(BTreeMap::new());
        }
        let (topics, leaders) = self.ask(|| raw::describe_topics(self.client.client(), names, TIMEOUT))?;
        *self.leaders.lock().unwrap() = leaders;
        Ok(topics)
    }

    /// Splits questions into lists that each need one broker, so that a dead one holds up only its own.
    pub fn by_leader<T>(&self, questions: Vec<T>, partition: impl Fn(&T) -> &Partition) -> Vec<Vec<T>> {
        let (leaders, mut lists) = (self.leaders.lock().unwrap(), BTreeMap::<_, Vec<T>>::new());
        for question in questions {
            lists.entry(leaders.get(partition(&question)).copied()).or_default().push(question);
        }
        lists.into_values().collect()
    }

    fn offsets<'a>(&self, wanted: impl Iterator<Item = (&'a Partition, Offset)>) -> Result<Vec<Option<i64>>, Error> {
        let (wanted, leaders) = (Vec::from_iter(wanted), self.leaders.lock().unwrap());
        if let Some((partition, _)) = wanted.iter().find(|(partition, _)| leaders.get(partition) == Some(&None)) {
            return Err(Error(format!("partition {partition} has no leader")));
        }
        drop(leaders);
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        self.ask(|| self.client.offsets_for_times(list(wanted), TIMEOUT))?.elements().iter().map(offset_of).collect()
    }

    fn watermarks<'a>(
        &self,
        partitions: impl Iterator<Item = &'a Partition>,
        which: Offset,
    ) -> Result<Vec<i64>, Error> {
        let found = self.offsets(partitions.map(|partition| (partition, which)))?;
        found.into_iter().collect::<Option<_>>().ok_or_else(|| Error("a partition's offsets aren't available".into()))
    }

    /// Each partition's last stable offset.
    pub fn ends<'a>(&self, partitions: impl Iterator<Item = &'a Partition>) -> Result<Vec<i64>, Error> {
        self.watermarks(partitions, Offset::End)
    }

    pub fn bounds(&self, searches: &[Search]) -> Result<Vec<Bounds>, Error> {
        let partitions = || searches.iter().map(|search| &search.partition);
        // The end comes first: if no record is new enough, one that arrives meanwhile lies past it.
        let ends = self.ends(partitions())?;
        let firsts = self.offsets(partitions().map(|partition| (partition, Offset::Offset(0))))?;
        let found =
            self.offsets(searches.iter().map(|search| (&search.partition, Offset::Offset(search.time.max(0)))))?;
        let lows = self.watermarks(partitions(), Offset::Beginning)?;
        let bounds = searches.iter().enumerate().map(|(place, search)| {
            let (low, end) = (lows[place], ends[place].max(lows[place]));
            let [first_stamped, at_time] = [firsts[place], found[place]].map(|at| at.unwrap_or(end).clamp(low, end));
            let mut bounds = Bounds { low, first_stamped, at_time, end, is_broker_stamped: false };
            // Reading the topic's settings would take another permission, so its oldest record is asked instead.
            if search.needed.is_some_and(|needed| needed < low) && bounds.start() > low {
                let oldest = [Range { partition: search.partition.clone(), from: low, to: bounds.start() }];
                read_ranges(&self.access, self.group.as_deref(), &oldest, TIMEOUT, |record| {
                    bounds.is_broker_stamped = record.is_broker_stamped();
                    false
                })?;
            }
            Ok(bounds)
        });
        bounds.collect()
    }
}
