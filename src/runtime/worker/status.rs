//! What the worker shows over HTTP.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hyper::StatusCode;
use metrics::{counter, gauge};
use serde_json::json;

use super::Overview;
use crate::cache::{AllCounts, LiveIndex};
use crate::rules::mapping::Mappings;
use crate::runtime::http::{self, Page};
use crate::runtime::{telemetry, thread};
use crate::task::blocking;
use crate::topics::Partition;

/// The worker's loop waits for no server, so only a fault of its own keeps it from turning.
const HEALTH_PATIENCE: Duration = Duration::from_secs(90);
const TEXT: &str = "text/plain; charset=utf-8";

/// How one cache's worker stands.
pub struct Snapshot {
    pub taken: Instant,
    pub unready: Option<String>,
    pub redis_is_up: bool,
    pub lags: Vec<(Partition, i64)>,
    pub pending_since: Option<Instant>,
    pub patterns_pending: usize,
    pub recovering: usize,
    pub mappings: Arc<Mappings>,
    pub counts: Arc<AllCounts>,
    pub index: Arc<LiveIndex>,
}

#[derive(Clone, Default)]
struct State {
    mappings_hash: String,
    has_refused_mappings: bool,
    caches_in_use: Vec<String>,
    snapshots: BTreeMap<String, Arc<Snapshot>>,
}

pub struct Status {
    /// Whether the settings have several, so that metrics and reasons must say which.
    names_caches: bool,
    state: Mutex<State>,
    /// Scrapes take turns.
    scrape: Arc<tokio::sync::Mutex<()>>,
}

impl State {
    fn unready(&self, cache: &str) -> Option<&str> {
        self.snapshots.get(cache).map_or(Some("the worker is starting"), |snapshot| snapshot.unready.as_deref())
    }
}

impl Status {
    pub fn new(names_caches: bool) -> Self {
        Self { names_caches, state: Mutex::default(), scrape: Arc::default() }
    }

    pub fn note_mappings(&self, hash: &str, caches_in_use: Vec<String>) {
        let mut state = self.state.lock().unwrap();
        (state.mappings_hash, state.caches_in_use, state.has_refused_mappings) = (hash.into(), caches_in_use, false);
    }

    pub fn note_refusal(&self) {
        self.state.lock().unwrap().has_refused_mappings = true;
    }

    pub fn publish(&self, cache: &str, snapshot: Snapshot) {
        self.state.lock().unwrap().snapshots.insert(cache.to_owned(), Arc::new(snapshot));
    }

    pub fn forget(&self, cache: &str) {
        self.state.lock().unwrap().snapshots.remove(cache);
    }

    /// A copy, so that no worker waits while a page is made.
    fn state(&self) -> State {
        self.state.lock().unwrap().clone()
    }

    /// A line for each cache that isn't ready.
    fn unready(&self) -> Option<String> {
        let state = self.state();
        let lines = state.caches_in_use.iter().filter_map(|cache| {
            let reason = state.unready(cache)?;
            Some(if self.names_caches { format!("cache {cache}: {reason}") } else { reason.to_owned() })
        });
        Some(Vec::from_iter(lines).join("\n")).filter(|lines| !lines.is_empty())
    }

    pub async fn page(self: Arc<Self>, path: String) -> Page {
        let probe = |failure: Option<&str>| match failure {
            Some(reason) => http::page(StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{reason}\n")),
            None => http::page(StatusCode::OK, TEXT, "ok\n".into()),
        };
        let state = self.state();
        if let Some(cache) = state.caches_in_use.iter().find(|cache| path.strip_prefix("/readyz/") == Some(cache)) {
            return probe(state.unready(cache));
        }
        match path.as_str() {
            "/healthz" => {
                let is_stuck = state.snapshots.values().any(|snapshot| snapshot.taken.elapsed() > HEALTH_PATIENCE);
                probe(is_stuck.then_some("the worker's loop has stopped"))
            }
            "/readyz" => probe(self.unready().as_deref()),
            "/metrics" => self.measured("text/plain; version=0.0.4", |_| telemetry::metrics::render()).await,
            "/" => self.measured(TEXT, |status| status.overview().to_string()).await,
            "/status" => self.measured("application/json", |status| format!("{}\n", json!(status.overview()))).await,
            _ => http::page(StatusCode::NOT_FOUND, TEXT, "there is no such page\n".into()),
        }
    }

    /// A thousand namespaces take milliseconds to render, which deletes mustn't wait for.
    async fn measured(self: Arc<Self>, content_type: &'static str, render: fn(&Self) -> String) -> Page {
        let turn = self.scrape.clone().lock_owned().await;
        let render = move || {
            let _turn = turn;
            self.measure();
            render(&self)
        };
        http::page(StatusCode::OK, content_type, blocking(render).await)
    }

    fn overview(&self) -> Overview {
        let (mut overview, state) = (Overview::new(self.unready(), &telemetry::metrics::samples()), self.state());
        // A rule's counters stay after a reload has removed it or made it real.
        let rules = state.snapshots.values().flat_map(|snapshot| snapshot.mappings.rules());
        let shadows = BTreeSet::from_iter(rules.filter(|rule| rule.is_shadow()).map(|rule| rule.name()));
        overview.shadow_rules.retain(|name, _| shadows.contains(name.as_str()));
        overview
    }

    fn measure(&self) {
        let state = self.state();
        gauge!("evictd_mappings_info", "hash" => state.mappings_hash.clone()).set(1);
        gauge!("evictd_reload_failed").set(u8::from(state.has_refused_mappings));
        for cache in &state.caches_in_use {
            thread::working_for(self.names_caches.then_some(cache), || {
                gauge!("evictd_ready").set(u8::from(state.unready(cache).is_none()));
                state.snapshots.get(cache).inspect(|snapshot| snapshot.measure());
            });
        }
    }
}

impl Snapshot {
    fn measure(&self) {
        gauge!("evictd_redis_up").set(u8::from(self.redis_is_up));
        gauge!("evictd_assigned_partitions").set(self.lags.len() as f64);
        gauge!("evictd_oldest_pending_seconds").set(self.pending_since.map_or(Duration::ZERO, |since| since.elapsed()));
        gauge!("evictd_patterns_pending").set(self.patterns_pending as f64);
        gauge!("evictd_recovering_partitions").set(self.recovering as f64);
        for (Partition { topic, number }, lag) in &self.lags {
            gauge!("evictd_consumer_lag", "topic" => topic.clone(), "partition" => number.to_string()).set(*lag as f64);
        }
        for namespace in self.mappings.keyspace().namespaces() {
            let (counts, labels) = (self.counts.of(&namespace.name), [("namespace", namespace.name.clone())]);
            gauge!("evictd_namespace_ttl_seconds", &labels).set(namespace.ttl);
            counter!("evictd_keys_removed_total", &labels).absolute(counts.removed.get());
            counter!("evictd_keys_requested_total", &labels).absolute(counts.requested.get());
            counter!("evictd_keys_spared_total", &labels).absolute(counts.spared.get());
            counter!("evictd_unreadable_values_total", &labels).absolute(counts.unreadable.get());
            counter!("evictd_second_deletes_removed_total", &labels).absolute(counts.removed_again.get());
        }
        counter!("evictd_second_deletes_total")
            .absolute(self.counts.all().iter().map(|at| at.requested_again.get()).sum());
        self.index.measure();
    }
}
