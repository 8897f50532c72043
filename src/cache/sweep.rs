//! The shared sweep: one SCAN pass serves every pattern that arrived before it started.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::judge::{Case, Judge};
use super::outlet::{Matches, Outlet, Purpose, Visit};
use super::{Error, Page};
use crate::rules::keyspace::{KeyList, Shape};
use crate::task::Task;

const RETRY_AFTER: Duration = Duration::from_millis(500);
/// Patterns that were held back until a pass had ended get this long to join the next.
const PAUSE: Duration = Duration::from_millis(1);

/// Each purpose has passes of its own, so that none is slowed by another's reads.
fn lane(purpose: &Purpose) -> usize {
    match purpose {
        Purpose::Delete => 0,
        Purpose::Judge => 1,
        Purpose::Visit(_) => 2,
    }
}

struct Order {
    shape: Arc<Shape>,
    patterns: Arc<KeyList>,
    purpose: Purpose,
    done: oneshot::Sender<Arc<Case>>,
}

pub struct Sweeper {
    outlet: Outlet,
    judge: Arc<Judge>,
    /// By lane.
    orders: [mpsc::UnboundedSender<Order>; 3],
    /// Why each lane's last pass failed.
    troubles: Mutex<[Option<Error>; 3]>,
    pub passes: AtomicUsize,
}

impl Sweeper {
    /// It sweeps for as long as the tasks are kept.
    pub fn start(outlet: Outlet, judge: Arc<Judge>) -> (Arc<Self>, [Task; 3]) {
        let lanes = std::array::from_fn(|_| mpsc::unbounded_channel());
        let (orders, (troubles, passes)) = (lanes.each_ref().map(|(orders, _)| orders.clone()), Default::default());
        let sweeper = Arc::new(Self { outlet, judge, orders, troubles, passes });
        (sweeper.clone(), lanes.map(|(_, inbox)| Task::spawn(sweeper.clone().run(inbox))))
    }

    pub fn trouble(&self) -> Option<Error> {
        self.troubles.lock().unwrap().iter().flatten().next().cloned()
    }

    /// Resolves when every key that matched these patterns at the first poll, and throughout, has been dealt with.
    pub async fn resolve(&self, shape: Arc<Shape>, patterns: Arc<KeyList>, purpose: Purpose) {
        let ((done, swept), is_judged) = (oneshot::channel(), matches!(purpose, Purpose::Judge));
        self.orders[lane(&purpose)].send(Order { shape, patterns, purpose, done }).ok();
        match swept.await {
            Ok(case) if is_judged => self.judge.settled(&case).await,
            Ok(_) => {}
            // A sweeper that has ended has acknowledged nothing.
            Err(_) => std::future::pending().await,
        }
    }

    async fn run(self: Arc<Self>, mut inbox: mpsc::UnboundedReceiver<Order>) {
        let mut orders = Vec::new();
        while inbox.recv_many(&mut orders, usize::MAX).await > 0 {
            let case = loop {
                let case = Case::new(orders.iter().map(|order| (&order.shape, &*order.patterns)));
                let swept = self.pass(&case, &orders).await;
                self.troubles.lock().unwrap()[lane(&orders[0].purpose)] = swept.clone().err();
                if swept.is_ok() {
                    break case;
                }
                tokio::time::sleep(RETRY_AFTER).await;
                orders.extend(std::iter::from_fn(|| inbox.try_recv().ok()));
            };
            self.passes.fetch_add(1, Ordering::Relaxed);
            metrics::counter!("evictd_sweep_passes_total").increment(1);
            metrics::counter!("evictd_patterns_total", "via" => "sweep").increment(case.patterns.len() as u64);
            orders.drain(..).for_each(|order| _ = order.done.send(case.clone()));
            drop(case);
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn pass(&self, case: &Arc<Case>, orders: &[Order]) -> Result<(), Error> {
        let (purpose, inspector, mut visitors) = (&orders[0].purpose, &self.judge.inspector, Vec::new());
        for order in orders {
            if let Purpose::Visit(visit) = &order.purpose {
                visitors.push((Case::new([(&order.shape, &*order.patterns)]), visit.clone()));
            }
        }
        let (scanning, visitors) = (Mutex::new(BTreeSet::new()), &visitors);
        let visit = |Page { keys, address, .. }| {
            // Matching happens here and now, so that it isn't taken for time that Redis spent on the next page.
            let (mut near, mut matches, mut scratch) = (KeyList::default(), Matches::new(&self.outlet), Vec::new());
            for key in &keys {
                match (purpose, case.patterns.find(key, &mut scratch)) {
                    (_, None) => {}
                    (Purpose::Delete, Some((shape, fit))) => matches.add(shape, key, fit),
                    (_, Some(_)) => near.push(key),
                }
            }
            let scanning = &scanning;
            async move {
                match purpose {
                    Purpose::Delete => {}
                    Purpose::Judge => self.judge.judge(case, &near, &self.outlet).await?,
                    Purpose::Visit(_) => self.show(visitors, &near).await,
                }
                // A pass can be long, so a server's trouble ends as soon as every primary is being swept again.
                if matches!(purpose, Purpose::Delete) || !near.is_empty() {
                    let mut scanning = scanning.lock().unwrap();
                    if scanning.insert(address) && scanning.len() >= inspector.topology.map().primaries.len() {
                        self.troubles.lock().unwrap()[lane(purpose)].take_if(|error| error.is_about_one_server);
                    }
                }
                matches.delete().await;
                Ok(())
            }
        };
        inspector.pass(case.patterns.prefix(), visit).await
    }

    async fn show(&self, visitors: &[(Arc<Case>, Visit)], keys: &KeyList) {
        for (case, visit) in visitors {
            let (mut matches, mut scratch) = (Matches::new(&self.outlet), Vec::new());
            for key in keys.iter() {
                case.patterns.find(key, &mut scratch).into_iter().for_each(|(shape, fit)| matches.add(shape, key, fit));
            }
            matches.show(visit).await;
        }
    }
}
