//! The task behind a deleter: it shares keys out among the primaries and follows up every refusal.

mod health;
mod links;
mod request;
mod server;
mod target;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
pub use health::{Gauges, Health, MAX_UNROUTED_BYTES};
use redis::{Pipeline, Value};
use request::{Chunk, Grouping, Owner, Request, Resend, Response};
use server::{Open, Server, State};
pub use target::Target;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, MissedTickBehavior};

use super::witness::{Exchange, Witness};
use super::{Address, Error, Map, Topology};
use crate::rules::keyspace::KeyList;

const CHECK_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Unlink,
    /// Counts the keys that `Unlink` would remove.
    Exists,
}

pub struct Keys {
    /// A count is exact for a group, but may be credited to any of the group's lists.
    pub group: usize,
    pub target: Target,
    pub list: Arc<KeyList>,
}

/// What Redis said of a list.
#[derive(Clone, Copy, Default)]
pub struct Found {
    pub existed: u64,
    /// Fields whose key is of another type.
    pub not_in_hashes: u64,
}

pub enum Order {
    /// Answered for each list.
    Delete(Vec<Keys>, oneshot::Sender<Vec<Found>>),
    /// On the link with this id.
    Exchange(u64, Exchange),
}

/// An order to delete that is under way.
struct Deletion {
    found: Vec<Found>,
    /// How many of its keys Redis has yet to acknowledge.
    left: usize,
    done: oneshot::Sender<Vec<Found>>,
}

/// What a pipeline carries.
enum Payload {
    Delete(Request),
    Probe,
    /// On the link at this place among the connection's.
    Exchange(usize, Exchange),
}

/// A server's connection and its count of failures, when a pipeline was sent to it.
struct Sent {
    address: Address,
    connection: u64,
    failures: u64,
    at: Instant,
    /// The link whose receipt ends the pipeline, and that receipt's number.
    receipt: Option<(u64, u64)>,
}

enum Completion {
    Refreshed(Result<Arc<Map>, Error>),
    Connected(Address, Result<super::Connection, Error>),
    Answered(Sent, Payload, Result<Vec<Value>, Error>),
}

pub struct Router {
    topology: Arc<Topology>,
    verb: &'static str,
    witness: Option<Witness>,
    map: Arc<Map>,
    /// One for each primary in the map, and for any other node that keys were redirected to.
    servers: BTreeMap<Address, Server>,
    /// Keys whose slot has no primary yet.
    unmapped: Vec<Chunk>,
    map_trouble: Option<Error>,
    is_refreshing: bool,
    deletions: HashMap<u64, Deletion>,
    last_id: u64,
    pending: FuturesUnordered<BoxFuture<'static, Completion>>,
    gauges: Arc<Gauges>,
}

impl Router {
    pub fn new(topology: Arc<Topology>, verb: Verb, witness: Option<Witness>, gauges: Arc<Gauges>) -> Self {
        Self {
            topology,
            verb: if verb == Verb::Unlink { "UNLINK" } else { "EXISTS" },
            witness,
            map: Arc::default(),
            servers: BTreeMap::new(),
            unmapped: Vec::new(),
            map_trouble: None,
            is_refreshing: false,
            deletions: HashMap::new(),
            last_id: 0,
            pending: FuturesUnordered::new(),
            gauges,
        }
    }

    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Order>) {
        let mut maps = self.topology.watch();
        let mut checks = tokio::time::interval(CHECK_INTERVAL);
        checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut is_open = true;
        // A worker that gives up on a Redis that is down leaves deletions that nobody waits for.
        while is_open || self.deletions.values().any(|deletion| !deletion.done.is_closed()) {
            let pause_end = self.servers.values().filter_map(|server| server.paused_until).min();
            tokio::select! {
                order = inbox.recv(), if is_open => match order {
                    Some(Order::Delete(lists, done)) => self.accept(lists, done),
                    Some(Order::Exchange(link, exchange)) => self.exchange(link, exchange),
                    None => is_open = false,
                },
                Some(completion) = self.pending.next() => self.handle(completion),
                _ = maps.changed() => self.follow(self.topology.map()),
                _ = checks.tick() => self.check(),
                () = async { tokio::time::sleep_until(pause_end.unwrap()).await }, if pause_end.is_some() => {}
            }
            self.dispatch();
            self.publish();
        }
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn accept(&mut self, lists: Vec<Keys>, done: oneshot::Sender<Vec<Found>>) {
        self.gauges.unrouted.fetch_sub(lists.iter().map(|keys| keys.list.size()).sum(), Ordering::Relaxed);
        let (id, left) = (self.next_id(), lists.iter().map(|keys| keys.list.len()).sum());
        self.deletions.insert(id, Deletion { found: vec![Found::default(); lists.len()], left, done });
        for (list, keys) in lists.into_iter().enumerate().filter(|(_, keys)| !keys.list.is_empty()) {
            self.route(Chunk::new(Owner { deletion: id, list, group: keys.group, target: keys.target }, keys.list));
        }
        self.finish_if_done(id);
    }

    fn finish_if_done(&mut self, id: u64) {
        if let Entry::Occupied(deletion) = self.deletions.entry(id)
            && deletion.get().left == 0
        {
            let Deletion { found, done, .. } = deletion.remove();
            done.send(found).ok();
        }
    }

    /// Queues each key for the primary that holds it.
    fn route(&mut self, whole: Chunk) {
        let map = self.map.clone();
        let empty = || Chunk::new(whole.owner, Arc::default());
        if !map.is_cluster() {
            return self.queue(map.primaries.first(), Chunk { keys: whole.keys.clone(), ..empty() });
        }
        let mut shares: Vec<Option<Chunk>> = (0..=map.primaries.len()).map(|_| None).collect();
        for key in whole.keys.iter() {
            let slot = whole.owner.target.slot(key);
            shares[map.owner(slot).unwrap_or(map.primaries.len())].get_or_insert_with(empty).push(key, Some(slot));
        }
        for (place, share) in shares.into_iter().enumerate() {
            share.into_iter().for_each(|chunk| self.queue(map.primaries.get(place), chunk));
        }
    }

    fn queue(&mut self, address: Option<&Address>, chunk: Chunk) {
        match address.map(|address| (address, self.servers.get_mut(address))) {
            Some((_, Some(server))) => server.push(chunk),
            Some((address, None)) => self.servers.entry(address.clone()).or_default().push(chunk),
            None => self.unmapped.push(chunk),
        }
    }

    fn follow(&mut self, map: Arc<Map>) {
        if Arc::ptr_eq(&map, &self.map) {
            return;
        }
        let mut stranded = std::mem::take(&mut self.unmapped);
        for address in &map.primaries {
            self.servers.entry(address.clone()).or_default().is_cluster = map.is_cluster();
        }
        let in_doubt =
            |address: &Address, server: &Server| !map.primaries.contains(address) || server.verdict != Some(Ok(()));
        for (_, server) in self.servers.iter_mut().filter(|(address, server)| in_doubt(address, server)) {
            stranded.extend(server.take_queue());
        }
        if self.verb == "UNLINK" {
            self.verb = map.unlink();
        }
        if self.witness.is_some() && map.hides_shards() && !self.map.hides_shards() {
            tracing::info!("this endpoint may hide shards, so more witnesses are kept and every second delete is sent");
        }
        self.map = map;
        stranded.into_iter().for_each(|chunk| self.route(chunk));
        Vec::from_iter(self.servers.keys().cloned()).iter().for_each(|address| self.place_witness(address));
    }

    fn refresh(&mut self, after_trouble: bool) {
        if !std::mem::replace(&mut self.is_refreshing, true) {
            let topology = self.topology.clone();
            self.pending.push(Box::pin(async move {
                Completion::Refreshed(if after_trouble {
                    topology.second_opinion().await
                } else {
                    topology.refresh().await
                })
            }));
        }
    }

    fn handle(&mut self, completion: Completion) {
        match completion {
            Completion::Refreshed(result) => {
                (self.is_refreshing, self.map_trouble) = (false, result.err());
                self.follow(self.topology.map());
            }
            Completion::Connected(address, result) => {
                let id = self.next_id();
                let Some(server) = self.servers.get_mut(&address) else { return };
                let is_idle = server.held() == 0;
                match result {
                    Ok(connection) => {
                        server.state = State::Up(Open { id, connection: connection.into(), links: Vec::new() })
                    }
                    Err(error) => {
                        server.state = State::Down;
                        return self.fail(&address, error);
                    }
                }
                self.stalled();
                self.place_witness(&address);
                if is_idle {
                    self.probe(&address);
                }
            }
            Completion::Answered(sent, payload, mut replies) => {
                let receipt = self.take_receipt(&sent, matches!(payload, Payload::Exchange(..)), &mut replies);
                match payload {
                    Payload::Delete(request) => self.take_response(&sent, request.respond(&sent.address, replies)),
                    Payload::Probe => self.take_probe(&sent, replies),
                    Payload::Exchange(_, exchange) => {
                        if let Some((receipt, replies)) = receipt.zip(replies.ok()) {
                            exchange.finish(&sent.address, replies, receipt.refusal(&sent.address));
                        }
                    }
                }
            }
        }
    }

    fn take_response(&mut self, sent: &Sent, response: Response) {
        if let Some(server) = self.servers.get_mut(&sent.address) {
            server.answered(response.size);
        }
        let mut trouble = None;
        for (resend, chunk) in response.resends {
            match resend {
                Resend::Redirect { to, grouping } => {
                    self.queue(Some(&to), Chunk { grouping, ..chunk });
                    if grouping == Grouping::Together {
                        self.refresh(true);
                    }
                }
                Resend::Later(error) => {
                    self.route(chunk);
                    trouble = Some(error);
                }
            }
        }
        self.judge(sent, trouble, response.must_reconnect);
        for (owner, acknowledged, found) in response.deleted.into_iter().filter(|(_, keys, _)| *keys > 0) {
            let deletion = self.deletions.get_mut(&owner.deletion).expect("a deletion is kept while it has keys left");
            deletion.left -= acknowledged;
            deletion.found[owner.list].existed += found.existed;
            deletion.found[owner.list].not_in_hashes += found.not_in_hashes;
            self.finish_if_done(owner.deletion);
        }
    }

    fn dispatch(&mut self) {
        let mut requests = Vec::new();
        for (address, server) in &mut self.servers {
            server.paused_until.take_if(|until| *until <= Instant::now());
            match server.state {
                _ if server.paused_until.is_some() => {}
                State::Up(_) => {
                    requests.extend(std::iter::from_fn(|| Some((server.next_request(self.verb)?, address.clone()))));
                }
                State::Opening => {}
                State::Down => {
                    server.state = State::Opening;
                    let (topology, address) = (self.topology.clone(), address.clone());
                    self.pending.push(Box::pin(async move {
                        let connection = topology.access().connect(&address).await;
                        Completion::Connected(address, connection)
                    }));
                }
            }
        }
        for (request, address) in requests {
            self.send(address, request.pipeline(), Payload::Delete(request));
        }
    }

    /// Everything that a server is sent goes through here, so that a receipt follows it.
    fn send(&mut self, address: Address, mut pipeline: Pipeline, payload: Payload) {
        let Some(Server { state: State::Up(open), failures, .. }) = self.servers.get_mut(&address) else {
            return;
        };
        let place = if let Payload::Exchange(place, _) = payload { Some(place) } else { None };
        let link = open.links.get_mut(place.unwrap_or(0));
        let receipt = link.and_then(|link| Some((link.id, link.append(&mut pipeline, place.is_some())?)));
        let sent = Sent { address, connection: open.id, failures: *failures, at: Instant::now(), receipt };
        let connection = open.connection.clone();
        // Receipts must reach Redis, and be checked, in the order of their numbers. A task that tokio made yield could
        // be overtaken.
        self.pending.push(Box::pin(tokio::task::unconstrained(async move {
            Completion::Answered(sent, payload, connection.send(&pipeline).await)
        })));
    }
}
