//! Keeps the live index true to Redis, and resolves patterns from it.
//!
//! Whenever a write may have gone unheard the index is *unknown*, never empty: it is thrown away, and a new one is
//! seeded after a pause. Patterns wait for one that is on its way, since a sweep would take as long and slow it down.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::sleep;

use super::judge::{Case, Judge};
use super::outlet::{Matches, Outlet, Purpose};
use super::patterns::{Candidate, Reading, tracked_prefixes};
use super::session::{Progress, Session};
use super::{Heard, Trackers};
use crate::rules::keyspace::{Fit, KeyList, KeySet, Shape};
use crate::task::Task;
use crate::trouble::Trouble;

/// Below this a sweep takes a few milliseconds, and tracking isn't worth its cost to each write.
const LEAST_KEYS: u64 = 20_000;
/// The same for a sweep that reads values.
const LEAST_VALUES: u64 = 1000;
const SIZE_CHECK_INTERVAL: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct LiveIndex {
    judge: Arc<Judge>,
    cap: AtomicUsize,
    key_prefix: String,
    shapes: watch::Sender<Vec<Arc<Shape>>>,
    current: Mutex<Option<(Arc<Session>, Arc<Trackers>)>>,
    /// Whether another session is about to start, if there is none. It is also told of a session's progress.
    is_starting: watch::Sender<bool>,
    /// Each is given the session once it has heard of every write that was acknowledged before now.
    barriers: mpsc::UnboundedSender<oneshot::Sender<Arc<Session>>>,
}

impl LiveIndex {
    /// It is kept up for as long as the tasks are.
    pub(super) fn start(judge: Arc<Judge>, cap: usize, key_prefix: String) -> (Arc<Self>, [Task; 2]) {
        let ((barriers, inbox), (shapes, current, is_starting)) = (mpsc::unbounded_channel(), Default::default());
        let index = Arc::new(Self { judge, cap: cap.into(), key_prefix, shapes, current, is_starting, barriers });
        (index.clone(), [Task::spawn(index.clone().maintain()), Task::spawn(index.serve_barriers(inbox))])
    }

    pub fn cover(&self, shapes: Vec<Arc<Shape>>) {
        // Which values are read depends on what other namespaces claim.
        let reads_alike = |(a, b): (&Arc<Shape>, &Arc<Shape>)| a.held().is_empty() || a.has_same_neighbours(b);
        self.restart_if(|covered| {
            let before = std::mem::replace(covered, shapes);
            before != *covered || !before.iter().zip(&*covered).all(reads_alike)
        });
    }

    /// Changes the most memory that it may take, which builds it anew.
    pub fn limit(&self, cap: usize) {
        self.restart_if(|_| self.cap.swap(cap, Ordering::Relaxed) != cap);
    }

    fn restart_if(&self, change: impl FnOnce(&mut Vec<Arc<Shape>>) -> bool) {
        if self.shapes.send_if_modified(change) {
            self.end_session(self.cap() > 0);
        }
    }

    fn end_session(&self, is_another_starting: bool) {
        self.current.lock().unwrap().take().inspect(|(session, _)| session.lose("it was replaced"));
        self.is_starting.send_replace(is_another_starting);
    }

    fn cap(&self) -> usize {
        self.cap.load(Ordering::Relaxed)
    }

    fn current(&self) -> Option<(Arc<Session>, Arc<Trackers>)> {
        self.current.lock().unwrap().clone().filter(|(session, _)| session.lost.borrow().is_none())
    }

    fn serves(&self, shape: &Shape) -> bool {
        self.current().is_some_and(|(session, _)| session.state().index.lookup(shape).is_some())
    }

    /// Whether it can't answer for this shape yet, but is about to.
    fn is_seeding(&self, shape: &Shape) -> bool {
        match self.current.lock().unwrap().as_ref() {
            // A session that is lost is about to end, and then it is known whether another follows.
            Some((session, _)) => session.lost.borrow().is_some() || session.state().index.is_seeding(shape),
            None => *self.is_starting.borrow() && self.shapes.borrow().iter().any(|covered| **covered == *shape),
        }
    }

    /// Whether every shape is served, or known not to be for now: the database is small or in trouble, tracking is
    /// refused, or its keys don't fit.
    pub fn is_seeded(&self) -> bool {
        !self.shapes.borrow().clone().iter().any(|shape| self.is_seeding(shape))
    }

    pub async fn seeded(&self) {
        self.wait_until(|| self.is_seeded()).await;
    }

    async fn wait_until(&self, is_so: impl Fn() -> bool) {
        let mut changes = self.is_starting.subscribe();
        while !is_so() {
            changes.changed().await.expect("we hold the sender");
        }
    }

    /// Sets the index's gauges.
    pub fn measure(&self) {
        let mut ready = std::collections::BTreeMap::new();
        for shape in self.shapes.borrow().iter() {
            *ready.entry(shape.namespace().to_owned()).or_insert(true) &= self.serves(shape);
        }
        for (namespace, is_ready) in ready {
            metrics::gauge!("evictd_index_ready", "namespace" => namespace).set(u8::from(is_ready));
        }
        let (keys, bytes) = self.current().map_or((0, 0), |(session, _)| {
            let index = &session.state().index;
            (index.key_count(), index.allocated())
        });
        metrics::gauge!("evictd_index_keys").set(keys as f64);
        metrics::gauge!("evictd_index_bytes").set(bytes as f64);
    }

    async fn maintain(self: Arc<Self>) {
        let mut trouble = Trouble::new("patterns are swept, as there is no live index", "the live index is back");
        let (mut shapes, mut pause) = (self.shapes.subscribe(), FIRST_PAUSE);
        loop {
            let covered = shapes.borrow_and_update().clone();
            let started = Instant::now();
            let reason = tokio::select! {
                biased;
                _ = shapes.changed() => continue,
                reason = self.session(&covered, &mut trouble), if self.cap() > 0 && !covered.is_empty() => reason,
            };
            trouble.report(Some(&reason));
            pause = if started.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { pause };
            let was_tracking = self.current.lock().unwrap().is_some();
            self.end_session(was_tracking && pause == FIRST_PAUSE);
            tokio::time::timeout(pause, shapes.changed()).await.ok();
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Returns why it ended.
    async fn session(&self, shapes: &[Arc<Shape>], trouble: &mut Trouble) -> String {
        let inspector = &self.judge.inspector;
        let least = if shapes.iter().all(|shape| shape.held().is_empty()) { LEAST_KEYS } else { LEAST_VALUES };
        let pays = |sizes: Vec<Option<u64>>| sizes.iter().any(|size| size.is_none_or(|size| size >= least));
        while !inspector.sizes().await.is_ok_and(pays) {
            self.is_starting.send_replace(false);
            sleep(SIZE_CHECK_INTERVAL).await;
        }
        // A failover behind one address, or a swapped database, is something that only the deleter finds out.
        let mut deleter = inspector.deleter.clone();
        if !deleter.wait_for(|health| health.verdict.is_some()).await.is_ok_and(|now| now.verdict == Some(Ok(()))) {
            self.is_starting.send_replace(false);
            deleter.wait_for(|health| health.verdict == Some(Ok(()))).await.map(drop).ok();
        }
        let (links, map) = (deleter.borrow().links.clone(), inspector.topology.map());
        let session = Arc::new(Session::new(self.cap(), shapes, self.is_starting.clone()));
        let listener = session.clone();
        let hear = move |heard: Heard<'_>| listener.hear(heard);
        match Trackers::start(inspector.topology.access(), &map, &self.key_prefix, &tracked_prefixes(shapes), hear)
            .await
        {
            Ok(trackers) => *self.current.lock().unwrap() = Some((session.clone(), Arc::new(trackers))),
            Err(refusal) => return refusal.to_string(),
        }
        let mut lost = session.lost.subscribe();
        tokio::select! {
            reason = session.keep_pruned(inspector, trouble) => reason,
            reason = session.keep_read(inspector, shapes) => reason,
            reason = lost.wait_for(Option::is_some).map(|lost| lost.ok()?.clone()) => reason.unwrap_or_default(),
            () = deleter.wait_for(|now| now.links != links).map(drop) => "a primary was reconnected, or its data replaced".into(),
        }
    }

    /// Answers all who wait for a barrier with the next one.
    async fn serve_barriers(self: Arc<Self>, mut inbox: mpsc::UnboundedReceiver<oneshot::Sender<Arc<Session>>>) {
        let mut waiting = Vec::new();
        while inbox.recv_many(&mut waiting, usize::MAX).await > 0 {
            let Some((session, trackers)) = self.current() else {
                waiting.clear();
                continue;
            };
            trackers.barrier().await.unwrap_or_else(|error| session.lose(error));
            waiting.drain(..).for_each(|waiter| _ = waiter.send(session.clone()));
            if let Some(pause) = trackers.barrier_pause() {
                sleep(pause).await;
            }
        }
    }

    /// Deals with the keys that match these patterns. None if the index can't tell which those are.
    pub(super) async fn resolve(
        &self,
        shape: &Arc<Shape>,
        patterns: &KeyList,
        outlet: &Outlet,
        purpose: &Purpose,
    ) -> Option<()> {
        // It may be these very patterns that show the index to be lost.
        if self.attempt(shape, patterns, outlet, purpose).await.is_none() {
            self.attempt(shape, patterns, outlet, purpose).await?;
        }
        metrics::counter!("evictd_patterns_total", "via" => "index").increment(patterns.len() as u64);
        Some(())
    }

    async fn attempt(&self, shape: &Arc<Shape>, patterns: &KeyList, outlet: &Outlet, purpose: &Purpose) -> Option<()> {
        self.wait_until(|| !self.is_seeding(shape)).await;
        let (waiter, heard_all) = oneshot::channel();
        self.serves(shape).then(|| self.barriers.send(waiter).ok())??;
        let (session, mut progress) = (heard_all.await.ok()?, Progress::default());
        if let Purpose::Judge = purpose {
            return self.judge(&session, shape, patterns, outlet).await;
        }
        while progress.pattern < patterns.len() {
            let mut matches = Matches::new(outlet);
            session.resolve(shape, patterns, &mut progress, |found| matches.add(shape, found.key, found.fit)).await?;
            match purpose {
                Purpose::Visit(visit) => matches.show(visit).await,
                _ => matches.delete().await,
            }
        }
        Some(())
    }

    async fn judge(&self, session: &Session, shape: &Arc<Shape>, patterns: &KeyList, outlet: &Outlet) -> Option<()> {
        let mut lost = session.lost.subscribe();
        tokio::select! {
            () = session.written.drained() => {}
            () = lost.wait_for(Option::is_some).map(drop) => return None,
        }
        let (case, mut progress) = (Case::new([(shape, patterns)]), Progress::default());
        while progress.pattern < patterns.len() {
            let (mut keys, mut unreadable) = (KeySet::default(), KeyList::default());
            let sort = |found: Candidate| match found.fit {
                Fit::No => {}
                Fit::Yes if found.is_unreadable => unreadable.push(found.key),
                _ => drop(keys.insert(found.key)),
            };
            session.resolve(shape, patterns, &mut progress, sort).await?;
            // They are discarded at once, so that later evictions needn't meet them.
            for key in unreadable.iter() {
                self.judge.discard(shape, key);
                session.change(|index| index.note(key, &Reading::Nothing));
            }
            self.judge.judge(&case, keys.keys(), outlet).await.ok()?;
        }
        self.judge.settled(&case).await;
        Some(())
    }
}
