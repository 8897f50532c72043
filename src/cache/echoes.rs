//! The index's barrier where one endpoint may hide several shards.
//!
//! A proxy can answer a PING while a shard's announcements are still on their way. So a key is written on every shard,
//! and the barrier holds once each has been announced: a shard announces its writes in order.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use tokio::sync::watch;

use super::spread::spread;
use super::{Connection, Error};

const PATIENCE: Duration = Duration::from_secs(1);

pub struct Echoes {
    /// Starts every key that is written.
    pub prefix: String,
    /// A hash tag for each part of the slots.
    tags: Vec<String>,
    awaited: watch::Sender<HashSet<Vec<u8>>>,
}

impl Echoes {
    pub fn new(key_prefix: &str) -> Self {
        Self { prefix: format!("{key_prefix}evictd:barrier:"), tags: spread(""), awaited: watch::Sender::default() }
    }

    /// Returns whether the key is a barrier's, ours or another worker's.
    pub fn hear(&self, key: &[u8]) -> bool {
        let is_echo = key.starts_with(self.prefix.as_bytes());
        if is_echo {
            self.awaited.send_if_modified(|awaited| awaited.remove(key) && awaited.is_empty());
        }
        is_echo
    }

    pub async fn barrier(&self, connection: &Connection) -> Result<(), Error> {
        let (number, mut pipeline) = (RandomState::new().hash_one(()), redis::pipe());
        for tag in &self.tags {
            let key = format!("{}{{{tag}}}:{number:x}", self.prefix);
            pipeline.cmd("HSET").arg(&key).arg("").arg("").cmd("PEXPIRE").arg(&key).arg(0);
            self.awaited.send_modify(|awaited| _ = awaited.insert(key.into()));
        }
        let (address, replies) = (&connection.address, connection.send(&pipeline).await?);
        replies.iter().try_for_each(|reply| Error::check(address, "a write under evictd:barrier:", reply))?;
        let mut awaited = self.awaited.subscribe();
        let heard = tokio::time::timeout(PATIENCE, awaited.wait_for(HashSet::is_empty)).await;
        heard.map(drop).map_err(|_| Error::at(address, "client tracking doesn't announce the writes of every shard"))
    }
}
