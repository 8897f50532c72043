//! One throttled SCAN over every primary, for sweeps, the index, `evict` and `audit` alike.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use futures_util::future::{join, join_all};
use redis::Value;

use super::channel::Channel;
use super::nodes::Node;
use super::slots::SLOTS;
use super::{Address, Error, Inspector, Page, needs_reconnect};
use crate::rules::keyspace::escape_glob;

/// About half a millisecond of a primary's time.
const PAGE_KEYS: u32 = 1000;
/// From afar, larger pages keep the round trips from dominating a pass.
const MOST_PAGE_KEYS: u32 = 10_000;
/// A pass that finds slots moving this many times over gives up.
const MAX_ROUNDS: usize = 20;
const ROUND_PAUSE: Duration = Duration::from_millis(20);

/// What a node said of itself before and after it was scanned.
type Views = Option<(Node, Node)>;

impl Inspector {
    /// How many keys each primary holds, or none for one that forbids DBSIZE.
    pub async fn sizes(&self) -> Result<Vec<Option<u64>>, Error> {
        let size = async |address| {
            let reply = self.channel_to_primary(address).await?.ask(redis::cmd("DBSIZE")).await?;
            Ok(redis::from_redis_value(reply).ok())
        };
        let map = self.topology.refresh().await?;
        map.check_scannable()?;
        join_all(map.primaries.iter().map(size)).await.into_iter().collect()
    }

    /// Shows `visit` every key that starts with `prefix` and exists throughout the pass, some
    /// perhaps twice. After an error, keys may have been missed.
    pub async fn pass<Visited>(self: &Arc<Self>, prefix: &[u8], visit: impl Fn(Page) -> Visited) -> Result<(), Error>
    where
        Visited: Future<Output = Result<(), Error>>,
    {
        let glob = Vec::from_iter(escape_glob(prefix).chain(*b"*"));
        let scan = |address, is_cluster| self.scan(address, is_cluster, &glob, &visit);
        let mut unswept: BTreeSet<u16> = (0..SLOTS as u16).collect();
        for round in 0..MAX_ROUNDS {
            let map = if round == 0 {
                self.topology.refresh().await?
            } else {
                // The node that drew the last map may not have heard of the move yet.
                tokio::time::sleep(ROUND_PAUSE).await;
                self.topology.second_opinion().await?
            };
            map.check_scannable()?;
            let owners: BTreeSet<_> = unswept.iter().filter_map(|slot| map.owner(*slot)).collect();
            let scans = owners.iter().map(|owner| scan(map.primaries[*owner].clone(), map.is_cluster()));
            let views = join_all(scans).await.into_iter().collect::<Result<Vec<_>, _>>()?;
            if views.iter().any(Option::is_none) {
                if self.topology.refresh().await? == map {
                    return Ok(());
                }
                continue;
            }
            // A key that left a node before the SCAN reached it is at its destination by now.
            let mut leaving: BTreeMap<&Address, Vec<u16>> = BTreeMap::new();
            for (before, after) in views.iter().flatten().filter(|(before, after)| before.epoch == after.epoch) {
                for slot in before.owned().filter(|slot| after.owns(*slot)) {
                    match after.destination(slot) {
                        Some(destination) => leaving.entry(destination).or_default().push(slot),
                        None if before.keeps(slot) => drop(unswept.remove(&slot)),
                        None => {}
                    }
                }
            }
            for (destination, slots) in leaving {
                if let Some((_, after)) = scan(destination.clone(), true).await? {
                    slots.iter().filter(|slot| after.keeps(**slot)).for_each(|slot| _ = unswept.remove(slot));
                }
            }
            if unswept.is_empty() {
                return Ok(());
            }
        }
        Err(Error::of_cluster(format!(
            "no primary held slot {} throughout a SCAN pass; unless it is moving, run `redis-cli --cluster check`",
            unswept.first().unwrap_or(&0)
        )))
    }

    /// The kept connection, unless it has closed, lost its login, or leads to what is now a replica.
    async fn channel_to_primary(&self, address: &Address) -> Result<Arc<Channel>, Error> {
        let channel = self.channel(address, false).await?;
        let is_replica = |hello| {
            let hello = redis::from_redis_value::<HashMap<String, Value>>(hello).unwrap_or_default();
            hello.get("role") == Some(&Value::BulkString(b"replica".to_vec()))
        };
        match channel.ask(redis::cmd("HELLO").arg(2).take()).await {
            Ok(Value::ServerError(refusal)) if !needs_reconnect(&refusal) => return Ok(channel),
            Ok(Value::ServerError(_)) | Err(_) => {}
            Ok(hello) if is_replica(hello.clone()) => {}
            Ok(_) => return Ok(channel),
        }
        self.forget(address);
        self.channel(address, false).await
    }

    async fn scan<Visited>(
        self: &Arc<Self>,
        address: Address,
        is_cluster: bool,
        glob: &[u8],
        visit: &impl Fn(Page) -> Visited,
    ) -> Result<Views, Error>
    where
        Visited: Future<Output = Result<(), Error>>,
    {
        let channel = self.channel_to_primary(&address).await?;
        let before = if is_cluster { Node::ask(&channel.connection).await? } else { None };
        if is_cluster && before.is_none() {
            static SAID: Once = Once::new();
            SAID.call_once(|| {
                tracing::warn!("Redis forbids CLUSTER NODES: a sweep can't see a slot that is migrating")
            });
        }
        let began = Instant::now();
        let (mut cursor, mut keys) = page(&channel, 0, glob, began).await?;
        loop {
            let visited = visit(Page { keys, address: address.clone(), inspector: self.clone() });
            if cursor == 0 {
                visited.await?;
                break;
            }
            let (next, visited) = join(page(&channel, cursor, glob, began), visited).await;
            (cursor, keys) = visited.and(next)?;
        }
        let Some(before) = before else { return Ok(None) };
        Ok(Node::ask(&channel.connection).await?.map(|after| (before, after)))
    }
}

async fn page(channel: &Channel, cursor: u64, glob: &[u8], began: Instant) -> Result<(u64, Vec<Vec<u8>>), Error> {
    // The first pages after a rest find the CPU's caches cold, and take Redis up to twice as long. So a pass rests
    // seldom and for longer, as far as that adds little to its length.
    channel.save_up(began.elapsed() / 4).await;
    let count = (channel.round_trip().as_micros() as u32).clamp(PAGE_KEYS, MOST_PAGE_KEYS);
    let mut command = redis::cmd("SCAN");
    command.arg(cursor).arg("COUNT").arg(count);
    if glob != b"*" {
        command.arg("MATCH").arg(glob);
    }
    let (page, address) = (channel.ask(command).await?, &channel.connection.address);
    Error::check(address, "SCAN", &page)?;
    redis::from_redis_value(page).map_err(|_| Error::at(address, "SCAN got an unexpected reply"))
}
