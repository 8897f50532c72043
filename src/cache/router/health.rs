//! Whether each primary takes deletes, and whether there is room for more.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use redis::Value;
use tokio::sync::watch;

use super::request::Chunk;
use super::server::{Server, State};
use super::{Payload, Router, Sent};
use crate::cache::{Address, Error, needs_reconnect};

/// How much may be handed over before the router has had a turn.
pub const MAX_UNROUTED_BYTES: usize = 512 << 10;
/// While one shard is down the others go on, until this much is held in all.
const MAX_HELD_BYTES: usize = 32 << 20;

#[derive(Clone, Default, PartialEq)]
pub struct Health {
    /// Whether every primary takes deletes. None until that is known.
    pub verdict: Option<Result<(), Error>>,
    /// The ids of the links that keep a witness.
    pub links: Vec<u64>,
    /// See [`Map::hides_shards`](crate::cache::Map::hides_shards).
    pub hides_shards: bool,
}

/// What the router shows to its deleters.
pub struct Gauges {
    pub unrouted: AtomicUsize,
    pub room: watch::Sender<bool>,
    pub health: watch::Sender<Health>,
    /// Every primary has been answering promptly since then.
    pub prompt_since: Mutex<Instant>,
}

impl Router {
    pub(super) fn check(&mut self) {
        self.refresh(self.verdict().is_some_and(|verdict| verdict.is_err()));
        self.servers.retain(|address, server| server.held() > 0 || self.map.primaries.contains(address));
        let idle = self.servers.iter().filter(|(_, server)| server.held() == 0).map(|(address, _)| address.clone());
        idle.collect::<Vec<_>>().iter().for_each(|address| self.probe(address));
    }

    /// Redis can refuse deletes and still answer PING, so a worker deletes a key that never exists.
    pub(super) fn probe(&mut self, address: &Address) {
        let mut pipeline = redis::pipe();
        match self.witness.as_ref().and_then(|witness| witness.probe_key(&self.map, address)) {
            Some(key) => pipeline.cmd(self.verb).arg(key),
            None => pipeline.cmd("PING"),
        };
        self.send(address.clone(), pipeline, Payload::Probe);
    }

    pub(super) fn take_probe(&mut self, sent: &Sent, replies: Result<Vec<Value>, Error>) {
        let (trouble, must_reconnect) = match replies.as_deref() {
            Ok([Value::ServerError(refusal)]) => {
                let names_the_command = refusal.details().is_some_and(|text| text.contains("'unlink'"));
                // These say something of the probe's own key, and nothing of deletes in a namespace.
                let is_harmless = matches!(refusal.code(), "MOVED" | "ASK" | "NOPERM") && !names_the_command;
                ((!is_harmless).then(|| Error::refused(&sent.address, "UNLINK", refusal)), needs_reconnect(refusal))
            }
            Ok(_) => (None, false),
            Err(error) => (Some(error.clone()), true),
        };
        // Keys that wait for another try say more than the probe does.
        if trouble.is_some() || self.servers.get(&sent.address).is_some_and(|server| server.held() == 0) {
            self.judge(sent, trouble, must_reconnect);
        }
    }

    pub(super) fn stalled(&self) {
        *self.gauges.prompt_since.lock().unwrap() = Instant::now();
    }

    pub(super) fn judge(&mut self, sent: &Sent, trouble: Option<Error>, must_reconnect: bool) {
        let Some(server) = self.servers.get_mut(&sent.address) else { return };
        if must_reconnect && matches!(&server.state, State::Up(open) if open.id == sent.connection) {
            server.state = State::Down;
        }
        match trouble {
            _ if server.failures != sent.failures => {}
            Some(error) => self.fail(&sent.address, error),
            None => server.succeeded(),
        }
    }

    pub(super) fn fail(&mut self, address: &Address, error: Error) {
        let Some(server) = self.servers.get_mut(address) else { return };
        server.failed(error);
        if !self.map.primaries.contains(address) {
            server.take_queue().into_iter().for_each(|chunk| self.route(chunk));
        }
        self.stalled();
        self.refresh(true);
    }

    fn primaries(&self) -> impl Iterator<Item = (&Address, &Server)> {
        self.map.primaries.iter().filter_map(|address| self.servers.get_key_value(address))
    }

    fn verdict(&self) -> Option<Result<(), Error>> {
        if self.map.primaries.is_empty() {
            return self.map_trouble.clone().map(Err);
        }
        if !self.unmapped.is_empty() {
            return Some(Err(Error::of_cluster("Redis Cluster has slots that no primary serves")));
        }
        let failed = self.servers.values().find_map(|server| server.verdict.clone()?.err());
        failed.map(Err).or_else(|| self.primaries().all(|(_, server)| server.verdict.is_some()).then_some(Ok(())))
    }

    pub(super) fn publish(&mut self) {
        let held = self.servers.values().map(Server::held).chain(self.unmapped.iter().map(Chunk::size)).sum::<usize>();
        let is_hungry = match self.map.primaries.len() {
            0 => held < MAX_UNROUTED_BYTES,
            _ => self.primaries().any(|(_, server)| server.is_hungry()),
        };
        self.gauges.room.send_replace(is_hungry && held < MAX_HELD_BYTES);

        let links = self.primaries().flat_map(|(_, server)| server.links()).map(|link| link.id).collect();
        let health = Health { verdict: self.verdict(), links, hides_shards: self.map.hides_shards() };
        self.gauges.health.send_if_modified(|before| std::mem::replace(before, health) != *before);
    }
}
