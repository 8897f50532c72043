//! Primaries that stall and roll back, and the workers' links to them. A pipeline is applied whole.

use std::collections::BTreeMap;

use super::{WORKERS, World};
use crate::cache::Chain;
use crate::engine::{Fact, JobId, WitnessReply};

/// Twice as long as Redis may be silent before it counts as stalled.
const STALL: u64 = 500;

#[derive(Default)]
pub struct Primary {
    /// Cached versions by key, and the witness's fields under their own names.
    data: BTreeMap<String, String>,
    /// When each write was made, and what it replaced.
    undo: Vec<(u64, String, Option<String>)>,
    stalled_until: u64,
    down_until: u64,
    pub refuses_witness: bool,
}

impl Primary {
    fn set(&mut self, now: u64, name: &str, value: Option<String>) {
        let before = match value {
            Some(value) => self.data.insert(name.to_owned(), value),
            None => self.data.remove(name),
        };
        self.undo.push((now, name.to_owned(), before));
    }
}

const WITNESS: &str = "witness/";

pub struct Link {
    /// None while it is down.
    pub id: Option<u64>,
    /// The worker has yet to find out.
    pub has_rolled_back: bool,
    chain: Chain,
    /// Rises with each reconnect.
    connection: u64,
    /// Pipelines arrive in order, and so do their answers.
    last_arrival: u64,
    last_answer: u64,
}

impl Link {
    pub fn new() -> Self {
        Self { id: None, has_rolled_back: false, chain: Chain::new(0), connection: 0, last_arrival: 0, last_answer: 0 }
    }
}

#[derive(Clone)]
pub enum Pipeline {
    Delete(JobId, Vec<String>),
    Witness { link: u64, read: Vec<String>, write: Vec<(String, String)> },
}

impl World {
    pub(super) fn primary_of(&self, key: &str) -> usize {
        key.bytes().map(usize::from).sum::<usize>() % self.primaries.len()
    }

    pub(super) fn cached(&self, key: &str) -> Option<u32> {
        let shared = self.primaries[self.primary_of(key)].data.get(key).and_then(|version| version.parse().ok());
        shared.into_iter().chain(self.local_copies.get(key).copied()).min()
    }

    pub(super) fn keys_under(&self, prefix: &str) -> Vec<String> {
        let on = |primary: &Primary| {
            Vec::from_iter(
                primary
                    .data
                    .range(prefix.to_owned()..)
                    .map(|(key, _)| key)
                    .take_while(|key| key.starts_with(prefix))
                    .cloned(),
            )
        };
        self.primaries.iter().flat_map(on).collect()
    }

    /// A service's SET. One that waited out a stall runs after whatever the workers had sent meanwhile.
    pub(super) fn store(&mut self, key: String, version: u32) {
        let (now, place) = (self.now, self.primary_of(&key));
        self.local_copies.extend(key.starts_with("orders").then(|| (key.clone(), version)));
        let primary = &mut self.primaries[place];
        match primary.stalled_until.checked_sub(now).filter(|_| now > 0) {
            Some(wait) => self.after(wait + 2, move |world| {
                world.primaries[place].set(now + wait + 2, &key, Some(version.to_string()))
            }),
            None if now < primary.down_until => {}
            None => primary.set(now, &key, Some(version.to_string())),
        }
    }

    pub(super) fn stall(&mut self, primary: usize, until: u64) {
        if self.primaries[primary].stalled_until < self.now {
            self.primaries[primary].stalled_until = until;
        }
    }

    pub(super) fn is_any_stalled(&self) -> bool {
        self.primaries.iter().any(|primary| self.now < primary.stalled_until)
    }

    pub(super) fn delete_witness(&mut self, primary: usize) {
        let fields = self.keys_under(WITNESS);
        fields.iter().for_each(|field| self.primaries[primary].set(self.now, field, None));
    }

    pub(super) fn roll_back(&mut self, place: usize, depth: u64, breaks_connections: bool) {
        self.workers.iter_mut().flatten().for_each(|worker| {
            worker.promises.clear();
            worker.links[place].has_rolled_back = true;
        });
        let primary = &mut self.primaries[place];
        while let Some((_, name, before)) = primary.undo.pop_if(|(at, ..)| *at > self.now - depth) {
            match before {
                Some(value) => primary.data.insert(name, value),
                None => primary.data.remove(&name),
            };
        }
        if breaks_connections {
            primary.down_until = self.now + self.random.u64(50..1500);
            (0..WORKERS).for_each(|worker| self.connect(worker, place));
        }
    }

    /// Drops the link, and makes another once the primary is up.
    pub(super) fn connect(&mut self, place: usize, primary: usize) {
        let (connection, wait) =
            (self.next_id(), self.primaries[primary].down_until.saturating_sub(self.now) + self.latency());
        let Some(worker) = &mut self.workers[place] else { return };
        (worker.links[primary].id, worker.links[primary].connection) = (None, connection);
        self.announce_links(place);
        self.later(place, wait, move |world| {
            if world.link(place, primary).connection == connection {
                world.begin_link(place, primary);
            }
        });
    }

    fn link(&mut self, worker: usize, primary: usize) -> &mut Link {
        &mut self.worker(worker).links[primary]
    }

    fn begin_link(&mut self, place: usize, primary: usize) {
        let (id, seed, now) = (self.next_id(), self.random.u64(..), self.now);
        let worker = self.worker(place);
        let link = &mut worker.links[primary];
        (link.id, link.has_rolled_back, link.chain, worker.prompt_since) = (Some(id), false, Chain::new(seed), now);
        self.announce_links(place);
    }

    fn announce_links(&mut self, place: usize) {
        let ids = self.worker(place).links.iter().filter_map(|link| link.id).collect();
        self.step(place, Fact::Links { ids, hides_shards: false });
    }

    /// A pipeline that has been sent still arrives if its worker dies.
    pub(super) fn send(&mut self, place: usize, primary: usize, pipeline: Pipeline) {
        let (now, latency, life) = (self.now, self.latency(), self.worker(place).life);
        let link = self.link(place, primary);
        let Some(id) = link.id else { return self.fail(place, primary, pipeline) };
        link.last_arrival = link.last_arrival.max(now + latency);
        let (delay, connection, receipt) = (link.last_arrival - now, link.connection, link.chain.issue());
        let sent = Sent { place, life, primary, id, connection, at: now, receipt, pipeline };
        self.after(delay, move |world| world.apply(sent));
    }

    fn fail(&mut self, place: usize, primary: usize, pipeline: Pipeline) {
        self.later(place, 50, move |world| match pipeline {
            Pipeline::Delete(..) => world.send(place, primary, pipeline),
            Pipeline::Witness { link, .. } => world.step(place, Fact::Witness(link, None)),
        });
    }

    fn apply(&mut self, sent: Sent) {
        let (now, latency) = (self.now, self.latency());
        let Primary { stalled_until, down_until, .. } = self.primaries[sent.primary];
        let link =
            self.workers[sent.place].as_mut().filter(|it| it.life == sent.life).map(|it| &mut it.links[sent.primary]);
        if now < down_until || link.as_ref().is_some_and(|link| link.connection != sent.connection) {
            if link.is_some() {
                self.fail(sent.place, sent.primary, sent.pipeline);
            }
            return;
        }
        if now < stalled_until {
            link.into_iter().for_each(|link| link.last_arrival = link.last_arrival.max(stalled_until + 1));
            return self.after(stalled_until - now, move |world| world.apply(sent));
        }
        let primary = &mut self.primaries[sent.primary];
        let (is_written, field) = (!primary.refuses_witness, |name: &String| format!("{WITNESS}{name}"));
        let (mut found, mut writes) = (Vec::new(), Vec::new());
        match &sent.pipeline {
            Pipeline::Delete(_, keys) => keys.iter().for_each(|key| primary.set(now, key, None)),
            Pipeline::Witness { read, write, .. } => {
                (found, writes) =
                    (read.iter().map(|name| primary.data.get(&field(name)).cloned()).collect(), write.clone());
            }
        }
        let (number, [ours, previous]) = &sent.receipt;
        writes.push((ours.clone(), number.to_string()));
        writes
            .into_iter()
            .filter(|_| is_written)
            .for_each(|(name, value)| primary.set(now, &field(&name), Some(value)));
        let previous = primary.data.get(&field(previous)).and_then(|number| number.parse().ok());
        let Some(link) = link else { return };
        link.last_answer = link.last_answer.max(now + latency);
        let delay = link.last_answer - now;
        self.later(sent.place, delay, move |world| world.answer(sent, found, is_written, previous));
    }

    fn answer(&mut self, sent: Sent, found: Vec<Option<String>>, is_written: bool, previous: Option<u64>) {
        if self.now - sent.at > STALL {
            self.worker(sent.place).prompt_since = self.now;
        }
        let link = self.link(sent.place, sent.primary);
        if link.id == Some(sent.id) && !link.chain.check(sent.receipt.0, is_written, previous) {
            self.begin_link(sent.place, sent.primary);
        }
        match sent.pipeline {
            Pipeline::Delete(job, _) => self.deleted(sent.place, job),
            Pipeline::Witness { link, .. } => {
                let reply = WitnessReply { found, refusal: (!is_written).then(|| "OOM".into()) };
                let is_unbroken = self.link(sent.place, sent.primary).id == Some(link);
                self.step(sent.place, Fact::Witness(link, is_unbroken.then_some(reply)));
            }
        }
    }
}

struct Sent {
    place: usize,
    life: u64,
    primary: usize,
    id: u64,
    connection: u64,
    at: u64,
    receipt: (u64, [String; 2]),
    pipeline: Pipeline,
}
