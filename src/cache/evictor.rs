//! Carries out operations: keys and fields go to an outlet, and patterns to the index or the sweep.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};

use super::deleter::Deleter;
use super::judge::Judge;
use super::outlet::Outlet;
use super::resolver::Resolver;
use super::router::Target;
use super::sweep::Sweeper;
use super::{Access, AllCounts, Error, Inspector, LiveIndex, Metered, Pace, Topology, Verb, Witness};
use crate::rules::operation::{Action, Operation};
use crate::task::Task;

pub struct Options {
    pub verb: Verb,
    pub scan_share: f64,
    /// Holds back the operations that are sent in bulk.
    pub pace: Option<Pace>,
    /// Keys a second. Without a `pace`, it holds back the deletes of values that `holds` can't judge.
    pub recovery_rate: u32,
    /// A worker keeps a witness, and an index of up to this many bytes.
    pub witness: Option<Witness>,
    pub index_memory: usize,
}

pub struct Evictor {
    pub deleter: Deleter,
    pub index: Arc<LiveIndex>,
    inspector: Arc<Inspector>,
    counts: Arc<AllCounts>,
    /// For live operations, and for those in bulk. A paced sweep is slow, so each has a sweeper of its own.
    resolvers: [Arc<Resolver>; 2],
    _tasks: Vec<Task>,
}

impl Evictor {
    pub fn start(access: Access, counts: Arc<AllCounts>, options: Options) -> Self {
        let topology = Topology::new(access);
        let key_prefix = options.witness.as_ref().map(|witness| witness.key_prefix.clone()).unwrap_or_default();
        let deleter = Deleter::spawn(topology.clone(), options.verb, options.witness);
        let inspector = Inspector::following(deleter.health(), topology, options.scan_share);
        let outlet = |pace| Outlet::new(deleter.clone(), counts.clone(), pace, options.verb);
        let own = options.pace.is_none().then(|| outlet(Some(Pace::new(options.recovery_rate, Metered::Removed))));
        let outlets = [None, options.pace].map(outlet);
        let paced = own.unwrap_or_else(|| outlets[1].clone());
        let (judge, task) = Judge::start(inspector.clone(), outlets[0].clone(), paced);
        let (index, tasks) = LiveIndex::start(judge.clone(), options.index_memory, key_prefix);
        let mut tasks = Vec::from_iter(tasks.into_iter().chain([task]));
        let resolvers = outlets.map(|outlet| {
            let (sweeper, more) = Sweeper::start(outlet.clone(), judge.clone());
            tasks.extend(more);
            Arc::new(Resolver { outlet, sweeper, index: index.clone(), judge: judge.clone() })
        });
        Self { deleter, index, inspector, counts, resolvers, _tasks: tasks }
    }

    /// Resolves when Redis has acknowledged all of it.
    pub fn evict(&self, operations: Vec<Operation>, is_bulk: bool, is_repeat: bool) -> BoxFuture<'static, ()> {
        let resolver = &self.resolvers[usize::from(is_bulk)];
        let (outlet, mut lists, mut parts) = (&resolver.outlet, Vec::new(), Vec::new());
        for operation in operations {
            let (namespace, items) = (&operation.namespace, operation.items.clone());
            let evicted = match operation.action.clone() {
                _ if namespace.lists_keys => resolver.clone().evict_members(operation.clone(), is_repeat).boxed(),
                Action::Delete if namespace.field.is_none() && namespace.announce.is_none() => {
                    lists.push((self.counts.of(&namespace.name), items));
                    continue;
                }
                Action::Delete => {
                    let target = if namespace.field.is_some() { Target::Field } else { Target::Key };
                    outlet.delete(target, vec![(self.counts.of(&namespace.name), items)], is_repeat)
                }
                Action::DeleteMatching(shape) if shape.field().is_some() => {
                    resolver.clone().evict_fields(shape, items, is_repeat).boxed()
                }
                Action::DeleteMatching(shape) => resolver.clone().evict_keys(shape, items).boxed(),
            };
            parts.push(outlet.announce_after(evicted, operation));
        }
        parts.extend((!lists.is_empty()).then(|| outlet.delete(Target::Key, lists, is_repeat)));
        if parts.len() == 1 { parts.remove(0) } else { join_all(parts).map(drop).boxed() }
    }

    pub fn has_room(&self, is_bulk: bool) -> bool {
        self.resolvers[usize::from(is_bulk)].outlet.has_room()
    }

    pub fn passes(&self) -> usize {
        self.resolvers.iter().map(|resolver| resolver.sweeper.passes.load(Ordering::Relaxed)).sum()
    }

    /// Whether Redis takes deletes, sweeps and reads. None until it has been tried.
    pub fn verdict(&self) -> Option<Result<(), Error>> {
        let sweeps = self.resolvers.iter().find_map(|resolver| resolver.sweeper.trouble());
        let reads = sweeps.or_else(|| self.inspector.trouble());
        Some(self.deleter.health().borrow().verdict.clone()?.and(reads.map_or(Ok(()), Err)))
    }
}
