//! Asks about keys on whichever primary holds them, over kept connections apart from those that delete.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::try_join_all;
use redis::{Arg, Cmd, Pipeline, Value};
use tokio::sync::watch;

use super::channel::Channel;
use super::{Access, Address, Error, Health, Topology, is_forbidden, needs_reconnect};

/// Under a millisecond of a primary's time.
const MOST_COMMANDS: usize = 1000;
/// More redirects than this mean that the nodes disagree.
const MAX_HOPS: usize = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub struct Inspector {
    pub(super) topology: Arc<Topology>,
    share: f64,
    kept: Mutex<HashMap<Address, Arc<tokio::sync::Mutex<Option<Kept>>>>>,
    /// Only a write finds out about a failover behind one address, so this reconnects whenever the deleter does.
    pub(super) deleter: watch::Receiver<Health>,
    /// The latest error of anyone who is still insisting.
    trouble: Mutex<Weak<Error>>,
    /// A proxy may hang up on a command that it doesn't know.
    hung_up_on_no_touch: AtomicBool,
}

struct Kept {
    channel: Arc<Channel>,
    /// The deleter's links when it was opened.
    links: Vec<u64>,
    was_told_not_to_touch: bool,
}

impl Inspector {
    /// `share` is the most of a primary's time that it may take. It connects on first use.
    pub fn new(topology: Arc<Topology>, share: f64) -> Arc<Self> {
        Self::following(watch::channel(Health::default()).1, topology, share)
    }

    /// One that shares nothing with this deleter, but reconnects whenever that does.
    pub fn beside(deleter: watch::Receiver<Health>, access: Access, share: f64) -> Arc<Self> {
        Self::following(deleter, Topology::new(access), share)
    }

    pub(super) fn following(deleter: watch::Receiver<Health>, topology: Arc<Topology>, share: f64) -> Arc<Self> {
        let (kept, trouble, hung_up_on_no_touch) = Default::default();
        Arc::new(Self { topology, share, kept, deleter, trouble, hung_up_on_no_touch })
    }

    /// Runs commands whose first argument is their one key, and gives the replies in order. A refusal that is for good,
    /// such as NOPERM or WRONGTYPE, is that command's reply. After an error, it is worth asking again.
    pub async fn ask(&self, commands: &[Cmd]) -> Result<Vec<Value>, Error> {
        Ok(self.ask_traced(commands).await?.into_iter().map(|(_, reply)| reply).collect())
    }

    /// As [`Self::ask`], but any refusal other than WRONGTYPE is an error.
    pub(super) async fn read(&self, commands: &[Cmd]) -> Result<Vec<Value>, Error> {
        let replies = self.ask(commands).await?;
        for (command, reply) in commands.iter().zip(&replies) {
            if let Value::ServerError(refusal) = reply
                && refusal.code() != "WRONGTYPE"
            {
                return Err(self.refusal(&String::from_utf8_lossy(word(command, 0)), word(command, 1), refusal));
            }
        }
        Ok(replies)
    }

    /// As [`Self::ask`], with the id of the connection that gave each reply: a cursor is good on no other.
    pub async fn ask_traced(&self, commands: &[Cmd]) -> Result<Vec<(u64, Value)>, Error> {
        let mut replies = Vec::with_capacity(commands.len());
        for some in commands.chunks(MOST_COMMANDS) {
            match self.route(some).await {
                Ok(more) => replies.extend(more),
                Err(error) => return self.topology.second_opinion().await.and(Err(error)),
            }
        }
        Ok(replies)
    }

    /// Tries until it succeeds. Meanwhile, [`Self::trouble`] says why it hasn't.
    pub async fn insist<T, Tried: Future<Output = Result<T, Error>>>(&self, mut attempt: impl FnMut() -> Tried) -> T {
        let (mut pause, mut _shown) = (FIRST_PAUSE, None);
        loop {
            let error = match attempt().await {
                Ok(done) => return done,
                Err(error) => Arc::new(error),
            };
            *self.trouble.lock().unwrap() = Arc::downgrade(&error);
            _shown = Some(error);
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    pub fn trouble(&self) -> Option<Error> {
        self.trouble.lock().unwrap().upgrade().map(Arc::unwrap_or_clone)
    }

    /// The error for a refusal that [`Self::ask`] gave as a reply.
    pub fn refusal(&self, command: &str, key: &[u8], refusal: &redis::ServerError) -> Error {
        let map = self.topology.map();
        Error::refused(map.primary_of(key).unwrap_or(&map.primaries[0]), command, refusal)
    }

    async fn route(&self, commands: &[Cmd]) -> Result<Vec<(u64, Value)>, Error> {
        let map = self.topology.map();
        let map = if map.primaries.is_empty() { self.topology.refresh().await? } else { map };
        // For each server, its commands, and whether they need ASKING.
        let mut shares: BTreeMap<Address, Vec<(usize, bool)>> = BTreeMap::new();
        for (at, command) in commands.iter().enumerate() {
            let owner = map.primary_of(word(command, 1)).ok_or_else(|| Error::of_cluster("a slot has no primary"))?;
            match shares.get_mut(owner) {
                Some(share) => share.push((at, false)),
                None => drop(shares.insert(owner.clone(), vec![(at, false)])),
            }
        }
        let (mut replies, mut has_moved) = (vec![(0, Value::Nil); commands.len()], false);
        for _ in 0..MAX_HOPS {
            let sent = std::mem::take(&mut shares);
            let answers = try_join_all(sent.iter().map(|(address, share)| self.send(address, share, commands))).await?;
            for ((address, share), (id, answers)) in sent.iter().zip(answers) {
                let mut answers = answers.into_iter();
                for &(at, is_asking) in share {
                    replies[at] = (id, answers.nth(usize::from(is_asking)).unwrap_or_default());
                    let Value::ServerError(refusal) = &replies[at].1 else { continue };
                    if let ("MOVED" | "ASK", Some(to)) = (refusal.code(), address.redirect(refusal)) {
                        has_moved |= refusal.code() == "MOVED";
                        shares.entry(to).or_default().push((at, refusal.code() == "ASK"));
                    } else if !is_forbidden(Some(refusal.code())) {
                        if needs_reconnect(refusal) {
                            self.forget(address);
                        }
                        return Err(Error::refused(address, &String::from_utf8_lossy(word(&commands[at], 0)), refusal));
                    }
                }
            }
            if shares.is_empty() {
                if has_moved {
                    self.topology.second_opinion().await.ok();
                }
                return Ok(replies);
            }
        }
        Err(Error::of_cluster("the cluster's nodes disagree about which of them holds a key"))
    }

    async fn send(
        &self,
        address: &Address,
        share: &[(usize, bool)],
        commands: &[Cmd],
    ) -> Result<(u64, Vec<Value>), Error> {
        let mut pipeline = Pipeline::with_capacity(share.len());
        for &(at, is_asking) in share {
            if is_asking {
                pipeline.cmd("ASKING");
            }
            pipeline.add_command(commands[at].clone());
        }
        // A server may close a connection that has been idle.
        let channel = self.channel(address, true).await?;
        if let Ok(replies) = channel.send(&pipeline).await {
            return Ok((channel.id, replies));
        }
        self.forget(address);
        let channel = self.channel(address, true).await?;
        Ok((channel.id, channel.send(&pipeline).await.inspect_err(|_| self.forget(address))?))
    }

    pub(super) async fn channel(&self, address: &Address, reads_keys: bool) -> Result<Arc<Channel>, Error> {
        let place = self.kept.lock().unwrap().entry(address.clone()).or_default().clone();
        let mut place = place.lock().await;
        let links = self.deleter.borrow().links.clone();
        loop {
            let mut kept = match place.take().filter(|kept| kept.links == links) {
                Some(kept) => kept,
                None => {
                    let channel = Arc::new(Channel::open(self.topology.access(), address, self.share).await?);
                    let was_told_not_to_touch = self.hung_up_on_no_touch.load(Ordering::Relaxed);
                    Kept { channel, links: links.clone(), was_told_not_to_touch }
                }
            };
            // Our reads shouldn't keep a key from being evicted. Before Redis 7.2 this is refused, and they do.
            if reads_keys && !std::mem::replace(&mut kept.was_told_not_to_touch, true) {
                let is_open = kept.channel.ask(redis::cmd("PING")).await.is_ok();
                if kept.channel.ask(redis::cmd("CLIENT").arg(&["NO-TOUCH", "ON"]).take()).await.is_err() {
                    self.hung_up_on_no_touch.fetch_or(is_open, Ordering::Relaxed);
                    continue;
                }
            }
            return Ok(place.insert(kept).channel.clone());
        }
    }

    /// The next use opens a new connection.
    pub(super) fn forget(&self, address: &Address) {
        self.kept.lock().unwrap().remove(address);
    }
}

fn word(command: &Cmd, at: usize) -> &[u8] {
    match command.args_iter().nth(at) {
        Some(Arg::Simple(word)) => word,
        _ => &[],
    }
}
