//! What the workers of all caches share: the HTTP server, the mappings and their reloads, and the order to stop.

use std::sync::Arc;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};

use super::status::Status;
use super::{CacheThread, Order, Workload, reload};
use crate::cache::AllCounts;
use crate::config::{self, Settings};
use crate::rules::mapping::Mappings;
use crate::runtime::{http, telemetry, thread};
use crate::task::Task;

struct Process {
    settings: Settings,
    status: Arc<Status>,
    /// For each cache in the settings, whether or not it is in use.
    orders: Vec<(String, watch::Sender<Order>)>,
}

/// Runs until `shutdown` resolves or a worker fails. Then each drains, commits and leaves its group.
pub async fn run(settings: Settings, shutdown: impl Future<Output = ()>) -> anyhow::Result<()> {
    telemetry::metrics::install();
    settings.group()?;
    // All are tried now, so that no reload can bring a mistake in the settings to light.
    let caches = settings.cache_names().map(|name| Arc::new(settings.for_cache(name)));
    let caches = caches.map(|cache| Ok((cache.redis_access()?, cache))).collect::<anyhow::Result<Vec<_>>>()?;
    let (_watcher, mut reloads) = reload::watch(&settings)?;
    let (mappings, address) = (config::load_mappings_to_run(&settings)?, settings.http.listen);
    let listener = TcpListener::bind(address).await;
    let listener =
        listener.with_context(|| format!("can't listen on {address} (from {})", settings.origin("http.listen")))?;

    let (status, listen) = (Arc::new(Status::new(!settings.caches.is_empty())), listener.local_addr()?);
    let (mut process, (ended, mut endings)) =
        (Process { settings, status, orders: Vec::new() }, mpsc::unbounded_channel());
    for ((redis, settings), ended) in caches.into_iter().zip(std::iter::repeat(ended)) {
        let (sender, orders) = watch::channel(Order::Idle);
        process.orders.push((settings.cache_name().to_owned(), sender));
        let cache =
            CacheThread { settings, redis, listen, counts: AllCounts::new(false), status: process.status.clone() };
        thread::builder(cache.settings.cache_name()).spawn(move || {
            let outcome = thread::working_for(cache.settings.cache_label(), || thread::block_on(cache.serve(orders)));
            ended.send(outcome.map_err(|error| cache.settings.blame(error))).ok();
        })?;
    }
    process.hand_out(&mappings);
    let status = process.status.clone();
    let _http = Task::spawn(http::serve(listener, move |path| status.clone().page(path)));

    let mut shutdown = std::pin::pin!(shutdown);
    let mut outcome = loop {
        tokio::select! {
            biased;
            () = &mut shutdown => break Ok(()),
            Some(ending) = endings.recv() => break ending,
            Some(loaded) = reloads.recv() => process.reload(loaded),
        }
    };
    process.orders.iter().for_each(|(_, orders)| _ = orders.send_replace(Order::Stop));
    while let Some(ending) = endings.recv().await {
        outcome = outcome.and(ending);
    }
    outcome
}

impl Process {
    fn reload(&self, loaded: anyhow::Result<Mappings>) {
        match &loaded {
            Ok(mappings) => {
                tracing::info!(mappings = mappings.hash(), rules = mappings.rules().len(), "reloaded the mappings");
                self.hand_out(mappings);
            }
            Err(error) => {
                tracing::error!(diagnostics = %format!("{error:#}"), "the new mappings are refused; the old ones stay in force");
                self.status.note_refusal();
            }
        }
        let outcome = if loaded.is_ok() { "applied" } else { "refused" };
        metrics::counter!("evictd_reloads_total", "outcome" => outcome).increment(1);
    }

    fn hand_out(&self, mappings: &Mappings) {
        let in_use = self.settings.caches_in_use(mappings);
        let indexes = in_use.iter().filter(|cache| !cache.mappings.pattern_shapes().is_empty()).count();
        let index_memory = self.settings.patterns.index_memory / indexes.max(1);
        self.status.note_mappings(mappings.hash(), in_use.iter().map(|cache| cache.name.clone()).collect());
        for (name, orders) in &self.orders {
            let workload = in_use.iter().position(|cache| cache.name == *name).map(|place| Workload {
                mappings: in_use[place].mappings.clone(),
                index_memory,
                earlier: in_use[..place].iter().map(|cache| cache.mappings.clone()).collect(),
            });
            orders.send_replace(workload.map_or(Order::Idle, Order::Work));
        }
    }
}
