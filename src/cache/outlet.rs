//! The way out for exact keys and fields, wherever they came from: counted, paced if need be, deleted and announced.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::watch;

use super::counts::Spared;
use super::deleter::Deleter;
use super::router::{Keys, Target};
use super::{AllCounts, Counts, Pace, Verb, is_witness};
use crate::rules::keyspace::{Fit, KeyList, Shape, push_item};
use crate::rules::operation::{Action, Operation};

/// A longer list goes in steps, so that other keys get their turn and no request outlasts its timeout.
pub const MOST_AT_ONCE: usize = 16_384;
/// There is room while fewer than this many deletes are going in steps.
const MOST_IN_STEPS: usize = 2;

/// Is given the keys that patterns match, a few at a time and some perhaps twice.
pub type Visit = Arc<dyn Fn(KeyList) -> BoxFuture<'static, ()> + Send + Sync>;

/// What is done with the keys that patterns match.
#[derive(Clone)]
pub enum Purpose {
    Delete,
    /// They are deleted if they hold what the patterns name.
    Judge,
    Visit(Visit),
}

type Lists = Vec<(Arc<Counts>, Arc<KeyList>)>;

#[derive(Clone)]
pub struct Outlet {
    deleter: Deleter,
    counts: Arc<AllCounts>,
    pace: Option<Arc<Pace>>,
    verb: Verb,
    /// Each delete that is going in steps holds a receiver.
    in_steps: watch::Sender<()>,
}

impl Outlet {
    pub fn new(deleter: Deleter, counts: Arc<AllCounts>, pace: Option<Pace>, verb: Verb) -> Self {
        Self { deleter, counts, pace: pace.map(Arc::new), verb, in_steps: watch::Sender::default() }
    }

    pub fn has_room(&self) -> bool {
        self.in_steps.receiver_count() < MOST_IN_STEPS && self.deleter.has_room()
    }

    pub fn is_dry_run(&self) -> bool {
        self.verb == Verb::Exists
    }

    pub fn counts_of(&self, namespace: &str) -> Arc<Counts> {
        self.counts.of(namespace)
    }

    /// A process that heard of an eviction any sooner could fill its own cache with the stale value again.
    pub fn announce_after(&self, deleted: BoxFuture<'static, ()>, operation: Operation) -> BoxFuture<'static, ()> {
        if operation.namespace.announce.is_none() || self.is_dry_run() {
            return deleted;
        }
        let deleter = self.deleter.clone();
        Box::pin(async move {
            deleted.await;
            let Operation { namespace, action, items } = &operation;
            let announce = namespace.announce.as_ref().expect("it has one");
            for step in steps(items, MOST_AT_ONCE) {
                let mut messages = KeyList::default();
                for item in step.iter() {
                    let message = match action {
                        Action::Delete => announce.of_item(item),
                        Action::DeleteMatching(shape) => announce.of_pattern(shape, item),
                    };
                    push_item(&mut messages, announce.channel.as_bytes(), &message);
                }
                deleter.delete(vec![Keys { group: 0, target: Target::Message, list: Arc::new(messages) }]).await;
            }
        })
    }

    /// Resolves when Redis has acknowledged every key or field.
    pub fn delete(&self, target: Target, lists: Lists, is_repeat: bool) -> BoxFuture<'static, ()> {
        lists.iter().for_each(|(counts, keys)| counts.request(keys, target == Target::Field, is_repeat));
        if self.pace.is_none() && lists.iter().all(|(_, keys)| keys.len() <= MOST_AT_ONCE) {
            return self.send(target, lists, is_repeat).map(drop).boxed();
        }
        let (outlet, in_steps) = (self.clone(), self.in_steps.subscribe());
        let step_keys = self.pace.as_ref().map_or(MOST_AT_ONCE, |pace| pace.keys_per_step().min(MOST_AT_ONCE));
        Box::pin(async move {
            for (counts, keys) in lists {
                for step in steps(&keys, step_keys) {
                    let (count, send) =
                        (step.len(), || outlet.send(target, vec![(counts.clone(), Arc::new(step))], is_repeat));
                    match &outlet.pace {
                        Some(pace) => pace.spend(count, send).await,
                        None => drop(send().await),
                    }
                }
            }
            drop(in_steps);
        })
    }

    /// Gives how many of the keys existed.
    fn send(&self, target: Target, lists: Lists, is_repeat: bool) -> impl Future<Output = u64> + use<> {
        // Redis counts a command's keys together, so those that are counted or charged apart get groups of their own.
        let group = |counts: &Counts| counts.number * 4 + usize::from(is_repeat) * 2 + usize::from(self.pace.is_some());
        let (lists, counts): (Vec<_>, Vec<_>) =
            lists.into_iter().map(|(at, list)| (Keys { group: group(&at), target, list }, at)).unzip();
        self.deleter.delete(lists).map(move |found| {
            for (counts, found) in counts.iter().zip(&found) {
                counts.remove(found.existed, is_repeat);
                (0..found.not_in_hashes).for_each(|_| counts.spare(Spared::NotHash));
            }
            found.iter().map(|found| found.existed).sum()
        })
    }
}

fn steps(keys: &KeyList, most: usize) -> impl Iterator<Item = KeyList> {
    let step = move |start: usize| (start..keys.len().min(start + most)).map(|at| keys.get(at)).collect();
    (0..keys.len()).step_by(most).map(step)
}

/// The keys that patterns have matched, on their way to an outlet.
pub struct Matches<'a> {
    outlet: &'a Outlet,
    lists: Vec<(Arc<Counts>, KeyList)>,
}

impl<'a> Matches<'a> {
    pub fn new(outlet: &'a Outlet) -> Self {
        Self { outlet, lists: Vec::new() }
    }

    pub fn add(&mut self, shape: &Shape, key: &[u8], fit: Fit) {
        let known = self.lists.iter().rposition(|(counts, _)| counts.name == shape.namespace());
        let place = known.unwrap_or_else(|| {
            self.lists.push((self.outlet.counts.of(shape.namespace()), KeyList::default()));
            self.lists.len() - 1
        });
        let (counts, keys) = &mut self.lists[place];
        match fit {
            // A template that is all part fits the witness too, whose loss would replay this very pattern.
            _ if is_witness(key) => {}
            Fit::Yes => keys.push(key),
            Fit::AcrossColon => counts.spare(Spared::Colons),
            Fit::No => {}
        }
    }

    pub async fn show(self, visit: &Visit) {
        for (_, keys) in self.lists.into_iter().filter(|(_, keys)| !keys.is_empty()) {
            visit(keys).await;
        }
    }

    pub async fn delete(self) {
        let lists = self.lists.into_iter().filter(|(_, keys)| !keys.is_empty());
        let lists = Vec::from_iter(lists.map(|(counts, keys)| (counts, Arc::new(keys))));
        if !lists.is_empty() {
            self.outlet.delete(Target::Key, lists, false).await;
        }
    }
}
