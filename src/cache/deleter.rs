//! Deletes keys on whichever primary holds them, retrying for as long as it takes.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::sync::{mpsc, oneshot, watch};

use super::router::{Found, Gauges, Keys, MAX_UNROUTED_BYTES, Order, Router};
use super::witness::Exchange;
use super::{Exchanged, Health, Topology, Verb, Witness};

#[derive(Clone)]
pub struct Deleter {
    orders: mpsc::UnboundedSender<Order>,
    gauges: Arc<Gauges>,
}

impl Deleter {
    pub fn spawn(topology: Arc<Topology>, verb: Verb, witness: Option<Witness>) -> Self {
        let (orders, inbox) = mpsc::unbounded_channel();
        let (unrouted, room, health) = Default::default();
        let gauges = Arc::new(Gauges { unrouted, room, health, prompt_since: Mutex::new(Instant::now()) });
        tokio::spawn(Router::new(topology, verb, witness, gauges.clone()).run(inbox));
        Self { orders, gauges }
    }

    /// Starts at once. Resolves when Redis has acknowledged every key, with what it said of each list.
    pub fn delete(&self, lists: Vec<Keys>) -> impl Future<Output = Vec<Found>> + use<> {
        let (done, found) = oneshot::channel();
        self.gauges.unrouted.fetch_add(lists.iter().map(|keys| keys.list.size()).sum(), Ordering::Relaxed);
        self.orders.send(Order::Delete(lists, done)).ok();
        async { found.await.expect("the router outlives every deleter") }
    }

    /// Reads some fields of a link's witness, then writes others. None unless the link is shown to be unbroken afterwards.
    pub fn exchange(
        &self,
        link: u64,
        read: Vec<String>,
        write: Vec<(String, String)>,
    ) -> impl Future<Output = Option<Exchanged>> + use<> {
        let (done, exchanged) = oneshot::channel();
        self.orders.send(Order::Exchange(link, Exchange { read, write, done })).ok();
        async { exchanged.await.ok() }
    }

    pub fn has_room(&self) -> bool {
        *self.gauges.room.borrow() && self.gauges.unrouted.load(Ordering::Relaxed) < MAX_UNROUTED_BYTES
    }

    pub async fn room(&self) {
        let mut room = self.gauges.room.subscribe();
        while !self.has_room() {
            room.changed().await.expect("we hold the sender");
        }
    }

    pub fn health(&self) -> watch::Receiver<Health> {
        self.gauges.health.subscribe()
    }

    /// Every primary has been answering promptly since then.
    pub fn prompt_since(&self) -> Instant {
        *self.gauges.prompt_since.lock().unwrap()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::cache::router::Target;
    use crate::cache::{Access, Credentials, Tls};

    #[tokio::test]
    async fn deletes_that_nobody_waits_for_are_not_retried_for_ever() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("redis://{}", silent.local_addr().unwrap()).into();
        let access = Access::new(&url, Credentials::default(), Credentials::default(), Tls::default()).unwrap();
        let deleter = Deleter::spawn(Topology::new(access), Verb::Unlink, None);
        let mut health = deleter.health();

        drop(deleter.delete(vec![Keys { group: 0, target: Target::Key, list: Arc::new(["a"].iter().collect()) }]));
        drop(deleter);

        let ended = tokio::time::timeout(Duration::from_secs(10), health.wait_for(|_| false)).await;
        assert!(ended.is_ok(), "the router is still running");
    }
}
