//! Finds the primaries, and follows them through failovers and resharding.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use redis::{RedisError, Value};
use tokio::sync::watch;

use super::{Access, Address, Connection, Endpoint, Error, Map, is_forbidden};

/// Shorter than for a delete: another server can answer in this one's place.
const ASK_TIMEOUT: Duration = Duration::from_millis(1500);

pub struct Topology {
    access: Access,
    map: watch::Sender<Arc<Map>>,
    connections: Mutex<HashMap<Address, Connection>>,
    /// The cluster node to ask first. Holding it makes refreshes take turns, so none undoes a later one.
    informant: tokio::sync::Mutex<usize>,
    /// For each Sentinel, held until it has answered, so that questions don't pile up at a silent one.
    turns: Vec<Arc<tokio::sync::Mutex<()>>>,
    /// Of the Sentinels' configuration that is believed.
    epoch: AtomicU64,
}

impl Topology {
    pub fn new(access: Access) -> Arc<Self> {
        let (map, connections, informant, epoch) = Default::default();
        let turns = access.seeds.iter().map(|_| Arc::default()).collect();
        Arc::new(Self { access, map, connections, informant, turns, epoch })
    }

    pub fn access(&self) -> &Access {
        &self.access
    }

    pub fn watch(&self) -> watch::Receiver<Arc<Map>> {
        self.map.subscribe()
    }

    pub fn map(&self) -> Arc<Map> {
        self.map.borrow().clone()
    }

    /// Asks Redis where the primaries are now.
    pub async fn refresh(self: &Arc<Self>) -> Result<Arc<Map>, Error> {
        let mut informant = self.informant.lock().await;
        let known = self.map();
        let found = match &self.access.sentinel_name {
            Some(name) => self.ask_sentinels(name).await?,
            None if known.primaries.is_empty() => self.ask_seeds().await?,
            None if known.is_cluster() => self.ask_nodes(&known, &mut informant).await?,
            None => return Ok(known),
        };
        if found != *known {
            self.map.send_replace(Arc::new(found));
        }
        Ok(self.map())
    }

    /// As [`Self::refresh`], from another node: one that is cut off from the rest keeps giving the old map.
    pub(super) async fn second_opinion(self: &Arc<Self>) -> Result<Arc<Map>, Error> {
        *self.informant.lock().await += 1;
        self.refresh().await
    }

    /// One host may be a node of a cluster, or all there is. Several must be nodes of one cluster, or all but one of
    /// them would be left stale.
    async fn ask_seeds(&self) -> Result<Map, Error> {
        let seeds = &self.access.seeds;
        let answers = join_all(seeds.iter().map(|seed| self.ask_node(seed, false))).await;
        let mut maps = seeds.iter().zip(&answers).filter_map(|(seed, answer)| Some((seed, answer.as_ref().ok()?)));
        let first = maps.clone().next().map(|(_, map)| map);
        let is_stranger = |map: &Map| !map.is_cluster() || first.is_some_and(|first| !first.overlaps(map));
        if let Some((seed, _)) = maps.find(|(_, map)| seeds.len() > 1 && is_stranger(map)) {
            let cause =
                "redis.url names several hosts, which aren't nodes of one cluster; name one server, or its Sentinels";
            return Err(Error::at(seed, cause));
        }
        answers.into_iter().reduce(Result::or).expect("a URL has at least one host")
    }

    async fn ask_nodes(&self, known: &Map, informant: &mut usize) -> Result<Map, Error> {
        let nodes: Vec<_> = self.access.seeds.iter().chain(&known.primaries).collect();
        let mut tried = 0;
        loop {
            let answer = self.ask_node(nodes[*informant % nodes.len()], true).await;
            tried += 1;
            if answer.is_ok() || tried == nodes.len() {
                return answer;
            }
            *informant += 1;
        }
    }

    async fn ask_node(&self, address: &Address, is_cluster: bool) -> Result<Map, Error> {
        let (slots, hello) = (redis::cmd("CLUSTER").arg("SLOTS").take(), redis::cmd("HELLO").arg(2).take());
        let refusal = match self.ask(address, &slots).await {
            Ok(Ok(ranges)) => {
                return Map::cluster(ranges, address).ok_or_else(|| Error::at(address, "no slot is served"));
            }
            Ok(Err(refusal)) if is_cluster || !is_forbidden(refusal.code()) => return Err(Error::at(address, refusal)),
            Ok(Err(refusal)) => refusal,
            Err(_)
                if !is_cluster
                    && self.hangs_up_on(address, &slots).await?
                    && self.hangs_up_on(address, &hello).await? =>
            {
                return Ok(Map::single(Endpoint::Twemproxy, address.clone()));
            }
            Err(silence) => return Err(silence),
        };
        // Taking one node for the whole of a cluster would sweep only that node. No ACL can forbid HELLO.
        let hello = self.ask::<HashMap<String, Value>>(address, &hello).await?;
        let mode = hello.ok().and_then(|mut hello| redis::from_redis_value::<String>(hello.remove("mode")?).ok());
        match mode.as_deref() {
            Some("cluster") => Err(Error::at(address, format_args!("a cluster needs CLUSTER SLOTS: {refusal}"))),
            Some("sentinel") => Err(Error::at(address, "this is a Sentinel; use redis+sentinel://host:port/name")),
            _ => Ok(Map::single(self.identify(address, &refusal).await, address.clone())),
        }
    }

    /// Whether the server closes a connection that has just worked, as one that is down or restarting doesn't.
    async fn hangs_up_on(&self, address: &Address, command: &redis::Cmd) -> Result<bool, Error> {
        let mut connection = self.access.connect(address).await?;
        connection.inner.set_response_timeout(ASK_TIMEOUT);
        connection.attempt("PING", &[]).await?;
        Ok(connection.inner.send_packed_command(command).await.is_err_and(|error| !error.is_timeout()))
    }

    /// A plain Redis refuses the cluster's commands in words of its own. A proxy may pass CLUSTER SLOTS on to a shard,
    /// but not ASKING, which is about the connection.
    async fn identify(&self, address: &Address, refused_slots: &RedisError) -> Endpoint {
        let is_plain = |refusal: &RedisError| refusal.to_string().contains("cluster support disabled");
        let is_silenced = |refusal: &RedisError| refusal.code() == Some("NOPERM");
        if (is_plain(refused_slots) || is_silenced(refused_slots))
            && let Ok(Err(refused_asking)) = self.ask::<Value>(address, &redis::cmd("ASKING")).await
            && (is_plain(&refused_asking) || is_silenced(&refused_asking) && is_plain(refused_slots))
        {
            return Endpoint::Plain;
        }
        Endpoint::Unknown
    }

    /// Believes the Sentinel with the newest configuration, as Sentinels do among themselves. A failover takes a
    /// majority, so the rest are waited for only if this one is behind what was believed before.
    async fn ask_sentinels(self: &Arc<Self>, name: &str) -> Result<Map, Error> {
        let ask = async |place: usize| {
            let (turn, topology, name) = (self.turns[place].clone().lock_owned().await, self.clone(), name.to_owned());
            // On a task of its own, so that a Sentinel that is merely the slowest keeps its connection.
            let asked = tokio::spawn(async move {
                let _turn = turn;
                topology.ask_sentinel(&topology.access.seeds[place], &name).await
            });
            asked.await.unwrap_or_else(|failure| Err(Error::at(&self.access.seeds[place], failure)))
        };
        let mut pending = FuturesUnordered::from_iter((0..self.turns.len()).map(ask));
        let (mut answers, mut failure) = (Vec::new(), None);
        while let Some(answer) = pending.next().await {
            match answer {
                Ok(answer) => answers.push(answer),
                Err(error) => failure = Some(error),
            }
            let is_current = answers.iter().any(|(epoch, _)| *epoch >= self.epoch.load(Ordering::Relaxed));
            if is_current && answers.len() > self.turns.len() / 2 {
                break;
            }
        }
        let (epoch, primary) =
            answers.into_iter().max().ok_or_else(|| failure.expect("a URL has at least one host"))?;
        self.epoch.store(epoch, Ordering::Relaxed);
        Ok(Map::single(Endpoint::Plain, primary))
    }

    async fn ask_sentinel(&self, sentinel: &Address, name: &str) -> Result<(u64, Address), Error> {
        // The epoch comes first, so that a failover in between can't lend a new one to the old address.
        let state =
            self.ask::<HashMap<String, String>>(sentinel, redis::cmd("SENTINEL").arg("MASTER").arg(name)).await?;
        let epoch = state.ok().and_then(|state| state.get("config-epoch")?.parse().ok()).unwrap_or(0);
        match self.ask(sentinel, redis::cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(name)).await? {
            Ok(Some((host, port))) => Ok((epoch, Address { host, port })),
            Ok(None) => Err(Error::at(sentinel, format_args!("this Sentinel watches no primary named {name:?}"))),
            Err(refusal) => Err(Error::at(sentinel, refusal)),
        }
    }

    /// [`Connection::query`], on a connection that is kept for as long as it answers.
    async fn ask<T: redis::FromRedisValue>(
        &self,
        address: &Address,
        command: &redis::Cmd,
    ) -> Result<Result<T, RedisError>, Error> {
        let kept = self.connections.lock().unwrap().remove(address);
        let mut connection = match kept {
            Some(connection) => connection,
            None if self.access.sentinel_name.is_some() => self.access.connect_to_sentinel(address).await?,
            None => self.access.connect(address).await?,
        };
        connection.inner.set_response_timeout(ASK_TIMEOUT);
        let reply = connection.query(command).await?;
        self.connections.lock().unwrap().insert(address.clone(), connection);
        Ok(reply)
    }
}
