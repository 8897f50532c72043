//! Reads the values of keys that a pattern has reached, and deletes those that hold what it names.
//!
//! Two kinds can't be judged at once. A lease is watched until it becomes a value, and an unreadable value is deleted
//! slowly, since its whole namespace may be like it. An eviction waits for both, and holds up no other meanwhile.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use hashbrown::HashMap;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use super::outlet::{Matches, Outlet};
use super::patterns::{PatternSet, Reading};
use super::queue::Queue;
use super::reading::Reader;
use super::router::Target;
use super::{Error, Inspector, Location, Stored};
use crate::rules::keyspace::{Fit, KeyList, Shape};
use crate::task::Task;

/// A lease that an eviction has waited this long for is voided.
const LEASE_PATIENCE: Duration = Duration::from_secs(30);
/// A lease is looked at again after a quarter of the time that it has been watched, within these bounds.
const LEAST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Patterns that are being evicted together.
pub struct Case {
    pub patterns: PatternSet,
    /// How many leases it waits for.
    leases: watch::Sender<usize>,
}

impl Case {
    pub fn new<'a>(orders: impl IntoIterator<Item = (&'a Arc<Shape>, &'a KeyList)>) -> Arc<Self> {
        let mut patterns = PatternSet::default();
        orders.into_iter().for_each(|(shape, values)| patterns.insert(shape, values));
        Arc::new(Self { patterns, leases: watch::Sender::default() })
    }
}

/// The cases that have met one lease.
struct Watch {
    cases: Vec<Arc<Case>>,
    since: Instant,
    due: Instant,
}

/// A key, and the lease in it.
type Lease = (Vec<u8>, Vec<u8>);

pub struct Judge {
    pub inspector: Arc<Inspector>,
    prompt: Outlet,
    /// For unreadable values.
    paced: Outlet,
    leases: Mutex<HashMap<Lease, Watch>>,
    met_a_lease: Notify,
    /// By namespace, the unreadable values that wait to be deleted.
    unreadable: Mutex<HashMap<String, (Arc<Queue>, Task)>>,
}

impl Judge {
    /// It watches leases for as long as the task is kept.
    pub fn start(inspector: Arc<Inspector>, prompt: Outlet, paced: Outlet) -> (Arc<Self>, Task) {
        let (leases, met_a_lease, unreadable) = Default::default();
        let judge = Arc::new(Self { inspector, prompt, paced, leases, met_a_lease, unreadable });
        (judge.clone(), Task::spawn(judge.watch_leases()))
    }

    /// Deals with those of the keys that can be judged now. [`Self::settled`] waits for the rest.
    pub async fn judge(&self, case: &Arc<Case>, keys: &KeyList, outlet: &Outlet) -> Result<(), Error> {
        if keys.is_empty() {
            return Ok(());
        }
        let locations: Vec<Location> = keys.iter().map(|key| (key, None)).collect();
        let (mut values, mut reader) = (self.inspector.values(&locations), Reader::new(case.patterns.shapes()));
        let mut stale = Matches::new(outlet);
        for (key, _) in &locations {
            let reading = reader.read(values.next().await?).await;
            self.decide(case, key, reading, &mut stale);
        }
        stale.delete().await;
        Ok(())
    }

    fn decide(&self, case: &Arc<Case>, key: &[u8], reading: Reading, stale: &mut Matches) {
        let found = match &reading {
            Reading::Nothing => None,
            Reading::Value(holdings) => case.patterns.find_holding(key, holdings, &mut Vec::new()),
            Reading::Lease(_) | Reading::Unreadable => case.patterns.find(key, &mut Vec::new()),
        };
        match (reading, found) {
            (_, None) => {}
            // A dry run has nothing to wait for.
            (Reading::Lease(_), Some((_, Fit::Yes))) if self.prompt.is_dry_run() => {}
            (Reading::Lease(lease), Some((_, Fit::Yes))) => {
                let (now, mut leases) = (Instant::now(), self.leases.lock().unwrap());
                let new = || Watch { cases: Vec::new(), since: now, due: now };
                leases.entry((key.to_vec(), lease)).or_insert_with(new).cases.push(case.clone());
                case.leases.send_modify(|count| *count += 1);
                self.met_a_lease.notify_one();
            }
            (Reading::Unreadable, Some((shape, Fit::Yes))) => self.discard(shape, key),
            (_, Some((shape, fit))) => stale.add(shape, key, fit),
        }
    }

    /// Queues a key whose value can't be read. Every later eviction of its namespace waits until it is gone.
    pub fn discard(&self, shape: &Shape, key: &[u8]) {
        if super::is_witness(key) {
            return;
        }
        let mut unreadable = self.unreadable.lock().unwrap();
        let (queue, _) = unreadable.entry_ref(shape.namespace()).or_insert_with(|| {
            let queue = Arc::<Queue>::default();
            (queue.clone(), Task::spawn(discard(queue, shape.namespace().to_owned(), self.paced.clone())))
        });
        queue.push(key);
    }

    /// Resolves when all that [`Self::judge`] left for later has been dealt with.
    pub async fn settled(&self, case: &Case) {
        case.leases.subscribe().wait_for(|count| *count == 0).await.map(drop).expect("the case holds the sender");
        let queue_of = |shape: &Arc<Shape>| Some(self.unreadable.lock().unwrap().get(shape.namespace())?.0.clone());
        let queues: Vec<_> = case.patterns.shapes().filter_map(queue_of).collect();
        for queue in queues {
            queue.drained().await;
        }
    }

    async fn watch_leases(self: Arc<Self>) {
        loop {
            if self.leases.lock().unwrap().is_empty() {
                self.met_a_lease.notified().await;
            }
            sleep(LEAST_PAUSE).await;
            let (now, mut due) = (Instant::now(), Vec::new());
            for (lease, watch) in self.leases.lock().unwrap().iter_mut().filter(|(_, watch)| watch.due <= now) {
                watch.due = now + ((now - watch.since) / 4).min(LONGEST_PAUSE);
                due.push((lease.clone(), now - watch.since >= LEASE_PATIENCE));
            }
            self.look_at(&due).await;
        }
    }

    /// Each lease comes with whether it is time to void it.
    async fn look_at(&self, due: &[(Lease, bool)]) {
        let locations: Vec<Location> = due.iter().map(|((key, _), _)| (&key[..], None)).collect();
        let (mut values, mut is_readable) = (self.inspector.values(&locations), true);
        let (mut stale, mut ended) = (Matches::new(&self.prompt), Vec::new());
        for (lease, is_overdue) in due {
            let read = if is_readable { values.next().await.ok() } else { None };
            is_readable = read.is_some();
            // While Redis can't be read the lease may still be there, and voiding it takes no read.
            let stored = read.unwrap_or_else(|| Stored::Bytes(lease.1.clone()));
            let is_there = matches!(&stored, Stored::Bytes(bytes) if *bytes == lease.1);
            if is_there && !is_overdue {
                continue;
            }
            let cases = self.leases.lock().unwrap().remove(lease).expect("only this task removes any").cases;
            let mut reader = Reader::new(cases.iter().flat_map(|case| case.patterns.shapes()));
            match reader.read(stored).await {
                Reading::Lease(_) if is_there => {
                    let found = cases[0].patterns.find(&lease.0, &mut Vec::new());
                    found.into_iter().for_each(|(shape, fit)| stale.add(shape, &lease.0, fit));
                }
                // The load under a later lease began after the eviction did.
                Reading::Lease(_) => {}
                reading => cases.iter().for_each(|case| self.decide(case, &lease.0, reading.clone(), &mut stale)),
            }
            ended.extend(cases);
        }
        stale.delete().await;
        ended.iter().for_each(|case| case.leases.send_modify(|count| *count -= 1));
    }
}

async fn discard(queue: Arc<Queue>, namespace: String, outlet: Outlet) {
    tracing::warn!(
        namespace,
        "an eviction by `holds` met a value that isn't JSON, or is over 16 MiB; such values are evicted unjudged"
    );
    let counts = outlet.counts_of(&namespace);
    loop {
        queue.stirred.notified().await;
        let keys = queue.take();
        counts.unreadable.add(keys.len() as u64);
        outlet.delete(Target::Key, vec![(counts.clone(), Arc::new(keys))], false).await;
        queue.finish();
    }
}
