//! Turns patterns into keys in the cheapest way that applies: from their listed values, by the index, or by a sweep.

use std::sync::Arc;

use super::LiveIndex;
use super::judge::{Case, Judge};
use super::outlet::{Outlet, Purpose, Visit};
use super::sweep::Sweeper;
use crate::rules::keyspace::{KeyList, Shape};

/// Keys that needn't be searched for are visited about this many at a time.
const VISIT_KEYS: usize = 1024;

pub struct Resolver {
    pub outlet: Outlet,
    pub sweeper: Arc<Sweeper>,
    pub index: Arc<LiveIndex>,
    pub judge: Arc<Judge>,
}

impl Resolver {
    /// Resolves when every key that matched these patterns at the first poll is gone.
    pub async fn evict_keys(self: Arc<Self>, shape: Arc<Shape>, patterns: Arc<KeyList>) {
        if shape.held().is_empty() {
            return self.search(shape, patterns, Purpose::Delete).await;
        }
        if needs_search(&shape, &patterns) {
            return self.search(shape, patterns, Purpose::Judge).await;
        }
        let case = Case::new([(&shape, &*patterns)]);
        for keys in listed_keys(&shape, &patterns) {
            self.judge.inspector.insist(|| self.judge.judge(&case, &keys, &self.outlet)).await;
        }
        self.judge.settled(&case).await;
        metrics::counter!("evictd_patterns_total", "via" => "keys").increment(patterns.len() as u64);
    }

    /// Shows `visit` every key that matches these patterns throughout.
    pub async fn find(&self, shape: Arc<Shape>, patterns: Arc<KeyList>, visit: Visit) {
        if needs_search(&shape, &patterns) {
            return self.search(shape, patterns, Purpose::Visit(visit)).await;
        }
        for keys in listed_keys(&shape, &patterns) {
            visit(keys).await;
        }
    }

    async fn search(&self, shape: Arc<Shape>, patterns: Arc<KeyList>, purpose: Purpose) {
        if self.index.resolve(&shape, &patterns, &self.outlet, &purpose).await.is_none() {
            self.sweeper.resolve(shape, patterns, purpose).await;
        }
    }
}

/// That depends on the shape alone, so any one pattern tells.
fn needs_search(shape: &Shape, patterns: &KeyList) -> bool {
    patterns.iter().next().is_some_and(|values| shape.exact_keys(values).is_none())
}

/// The keys of patterns that need no search, some at a time.
fn listed_keys(shape: &Shape, patterns: &KeyList) -> impl Iterator<Item = KeyList> {
    let mut each = patterns.iter().map(|values| shape.exact_keys(values).expect("the shape needs no search"));
    std::iter::from_fn(move || {
        let mut keys = each.next()?;
        while keys.len() < VISIT_KEYS
            && let Some(more) = each.next()
        {
            keys.append(&more);
        }
        Some(keys)
    })
}
