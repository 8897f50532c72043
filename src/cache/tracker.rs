//! Hears of every key written under some prefixes, on every primary, through client tracking.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use redis::{PushInfo, PushKind, Value};

use super::echoes::Echoes;
use super::nodes::Node;
use super::slots::SLOTS;
use super::{Access, Address, Connection, Error, Map};

/// Nothing is published here. Subscribing puts the connection under the output limit for pub/sub
/// clients; a plain tracker has none, and one that stops reading can evict the whole cache.
const CHANNEL: &str = "evictd:tracking";
/// A cluster's barrier costs each primary tens of microseconds, so it is kept to a few hundred a second.
const CLUSTER_PAUSE: Duration = Duration::from_millis(2);
/// Where shards are hidden it takes 64 commands.
const ECHOES_PAUSE: Duration = Duration::from_millis(50);

pub enum Heard<'a> {
    Key(&'a [u8]),
    /// Writes may have gone unheard, for this reason.
    Deaf(&'static str),
}

pub struct Trackers {
    connections: Vec<Connection>,
    is_cluster: bool,
    echoes: Option<Arc<Echoes>>,
}

impl Trackers {
    /// `hear` runs on the connections' own tasks and must not wait. No prefix may start with another.
    pub async fn start(
        access: &Access,
        map: &Map,
        key_prefix: &str,
        prefixes: &[Vec<u8>],
        hear: impl Fn(Heard<'_>) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let echoes = map.hides_shards().then(|| Arc::new(Echoes::new(key_prefix)));
        let listener = echoes.clone();
        let hear = Arc::new(move |heard: Heard<'_>| match (&heard, &listener) {
            (Heard::Key(key), Some(echoes)) if echoes.hear(key) => {}
            _ => hear(heard),
        });
        let mut tracking = redis::cmd("CLIENT").arg(&["TRACKING", "ON", "BCAST"]).take();
        for prefix in prefixes.iter().filter(|prefix| !prefix.is_empty()) {
            tracking.arg("PREFIX").arg(prefix);
        }
        if let Some(own) = echoes.as_ref().map(|echoes| echoes.prefix.as_bytes())
            && !prefixes.iter().any(|prefix| own.starts_with(prefix))
        {
            tracking.arg("PREFIX").arg(own);
        }
        let start = async |address: &Address| {
            let hear = hear.clone();
            let on_push = move |push| {
                relay(push, &*hear);
                Ok::<(), ()>(())
            };
            let mut connection = access.connect_for_pushes(address, on_push).await?;
            let refused = |command, error| Error::at(address, format_args!("{command} was refused: {error}"));
            connection.inner.subscribe(CHANNEL).await.map_err(|error| refused("SUBSCRIBE", error))?;
            tracking.exec_async(&mut connection.inner).await.map_err(|error| refused("CLIENT TRACKING", error))?;
            Ok(connection)
        };
        let connections = try_join_all(map.primaries.iter().map(start)).await?;
        let trackers = Self { connections, is_cluster: map.is_cluster(), echoes };
        // An index that could never be used isn't worth seeding.
        trackers.barrier().await?;
        Ok(trackers)
    }

    /// How long to leave between barriers, for what each costs Redis.
    pub fn barrier_pause(&self) -> Option<Duration> {
        self.echoes.as_ref().map(|_| ECHOES_PAUSE).or(self.is_cluster.then_some(CLUSTER_PAUSE))
    }

    /// Returns once every write acknowledged before the call has been heard: Redis queues a write's
    /// announcement ahead of any later reply.
    pub async fn barrier(&self) -> Result<(), Error> {
        if let Some(echoes) = &self.echoes {
            echoes.barrier(&self.connections[0]).await?;
        } else if !self.is_cluster {
            self.connections[0].attempt("PING", &[]).await?;
        }
        if !self.is_cluster {
            return Ok(());
        }
        // The map can be a moment behind, so the nodes themselves vouch that no other takes writes.
        let nodes = try_join_all(self.connections.iter().map(Node::ask)).await?;
        let nodes: Option<Vec<_>> = nodes.into_iter().collect();
        let nodes = nodes.ok_or_else(|| Error::of_cluster("CLUSTER NODES was refused"))?;
        let is_tracked = |id: &String| nodes.iter().any(|node| node.id == *id);
        // A slot that changes hands between two answers is counted twice, or missed at the price of a new index.
        let owned: usize = nodes.iter().map(Node::owned_count).sum();
        let complete = owned >= SLOTS && nodes.iter().flat_map(Node::destination_ids).all(is_tracked);
        complete.then_some(()).ok_or_else(|| Error::of_cluster("slots have moved to a primary that isn't tracked"))
    }
}

fn relay(push: PushInfo, hear: &impl Fn(Heard<'_>)) {
    match (push.kind, push.data.first()) {
        (PushKind::Invalidate, Some(Value::Array(keys))) => {
            for key in keys {
                match key {
                    Value::BulkString(key) => hear(Heard::Key(key)),
                    _ => hear(Heard::Deaf("Redis announced something other than a key")),
                }
            }
        }
        (PushKind::Invalidate, _) => hear(Heard::Deaf("a database was flushed or reloaded")),
        (PushKind::Disconnection, _) => hear(Heard::Deaf("the tracking connection closed")),
        _ => {}
    }
}
