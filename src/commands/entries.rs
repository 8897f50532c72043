//! Reads cached entries for `verify` and `why`. Every call blocks, and waits out trouble with Redis.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use redis::{Cmd, Value};
use tokio::runtime::{Builder, Runtime};

use crate::cache::{Error, Inspector, Stored, Topology};
use crate::config::Settings;
use crate::rules::keyspace::{KeyList, split_item};
use crate::trouble::patiently;

/// One MGET asks for this many keys at most, and for this many bytes, going by the longest value so far.
const MGET_KEYS: usize = 1000;
const MGET_BYTES: usize = 1 << 20;
/// Redis works on the next while one is being judged.
const MGETS_IN_FLIGHT: usize = 3;

pub struct Entries {
    inspector: Arc<Inspector>,
    is_cluster: bool,
    patience: Duration,
    runtime: Runtime,
}

impl Entries {
    pub fn open(settings: &Settings, patience: Duration) -> anyhow::Result<Self> {
        let (runtime, topology) =
            (Builder::new_current_thread().enable_all().build()?, Topology::new(settings.redis_access()?));
        let is_cluster = patiently(patience, || runtime.block_on(topology.refresh()))?.is_cluster();
        // Like a replay's exact keys, these aren't held to the share that scans are.
        Ok(Self { inspector: Inspector::new(topology, 1.0), is_cluster, patience, runtime })
    }

    /// See [`Inspector::ask`]. Any refusal but WRONGTYPE is an error.
    pub fn ask(&self, name: &str, arguments: &[Vec<&[u8]>]) -> anyhow::Result<Vec<Value>> {
        let commands = Vec::from_iter(arguments.iter().map(|arguments| redis::cmd(name).arg(arguments).take()));
        let replies = patiently(self.patience, || self.runtime.block_on(self.inspector.ask(&commands)))?;
        for (arguments, reply) in arguments.iter().zip(&replies) {
            if let Value::ServerError(refusal) = reply
                && refusal.code() != "WRONGTYPE"
            {
                return Err(self.inspector.refusal(name, arguments[0], refusal).into());
            }
        }
        Ok(replies)
    }

    pub fn one(&self, key: &[u8], field: Option<&[u8]>) -> anyhow::Result<Stored> {
        patiently(self.patience, || self.runtime.block_on(self.inspector.values(&[(key, field)]).next()))
    }

    /// Shows `visit` each item's index and value, once. The items are of one namespace.
    pub fn each(&self, items: &KeyList, mut visit: impl FnMut(usize, Stored)) -> anyhow::Result<()> {
        let done = Cell::new(0);
        let mut take = |stored| visit(done.replace(done.get() + 1), stored);
        let takes_mget = !self.is_cluster && items.iter().next().is_some_and(|item| split_item(item).1.is_none());
        patiently(self.patience, || {
            self.runtime.block_on(async {
                if takes_mget {
                    self.by_mget(items, done.get(), &mut take).await?;
                }
                while done.get() < items.len() {
                    let some = (done.get()..items.len()).take(MGET_KEYS);
                    let locations = Vec::from_iter(some.map(|at| split_item(items.get(at))));
                    let mut values = self.inspector.values(&locations);
                    for _ in &locations {
                        take(values.next().await?);
                    }
                }
                Ok::<_, Error>(())
            })
        })
    }

    /// Several times as fast as a command for each key. It stops early if Redis refuses.
    async fn by_mget(&self, keys: &KeyList, mut next: usize, take: &mut impl FnMut(Stored)) -> Result<(), Error> {
        let (count, mut longest) = (Cell::new(4), 1);
        let rounds = std::iter::from_fn(|| {
            let some = next..keys.len().min(next + count.get());
            next = some.end;
            let mut command = Cmd::with_capacity(some.len() + 1, 0);
            some.clone().fold(command.arg("MGET"), |command, at| command.arg(keys.get(at)));
            (!some.is_empty()).then_some(async move { self.inspector.ask(&[command]).await })
        });
        let mut replies = stream::iter(rounds).buffered(MGETS_IN_FLIGHT);
        while let Some(Value::Array(values)) = replies.next().await.transpose()?.and_then(|mut reply| reply.pop()) {
            for value in values {
                take(match value {
                    Value::BulkString(bytes) => {
                        longest = bytes.len().max(longest);
                        Stored::Bytes(bytes)
                    }
                    _ => Stored::Missing,
                });
            }
            count.set((MGET_BYTES / longest).clamp(1, MGET_KEYS.min(count.get() * 2)));
        }
        Ok(())
    }
}
