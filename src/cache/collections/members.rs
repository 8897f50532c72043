//! Deletes the keys that sets list, as tags do.
//!
//! A set is read afresh each time and never changed: a writer may be listing a key again just as we would unlist it.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;

use super::{Slice, Walk};
use crate::cache::counts::Spared;
use crate::cache::resolver::Resolver;
use crate::cache::router::Target;
use crate::rules::keyspace::{KeyList, lint};
use crate::rules::operation::{Action, NamespaceRef, Operation};

impl Resolver {
    /// Resolves when Redis has acknowledged the delete of every key that the sets listed throughout.
    pub async fn evict_members(self: Arc<Self>, operation: Operation, is_repeat: bool) {
        let (this, Operation { namespace, action, items }) = (self.clone(), operation);
        let visit = move |sets| this.clone().delete_members(namespace.clone(), sets, is_repeat).boxed();
        match action {
            Action::Delete => visit(Arc::unwrap_or_clone(items)).await,
            Action::DeleteMatching(shape) => self.find(shape, items, Arc::new(visit)).await,
        }
    }

    async fn delete_members(self: Arc<Self>, namespace: NamespaceRef, sets: KeyList, is_repeat: bool) {
        let (counts, mut walk) = (self.outlet.counts_of(&namespace.name), Walk::new(&self.judge.inspector));
        let lists_foreign_keys = namespace.allow.contains(&lint::FOREIGN_KEYS);
        sets.iter().for_each(|set| walk.add_set(set, ()));
        while !walk.is_done() {
            let mut keys: BTreeMap<usize, KeyList> = BTreeMap::new();
            for Slice { names, .. } in walk.step().await {
                if names.is_none() {
                    counts.spare(Spared::NotSet);
                }
                for member in names.iter().flatten() {
                    match namespace.keyspace().member(member) {
                        Some((owner, key)) => keys.entry(owner).or_default().push(&key),
                        None if lists_foreign_keys => {}
                        None => counts.spare(Spared::Undeclared),
                    }
                }
            }
            let delete = |(owner, keys)| {
                let (namespace, items) = (namespace.sibling(owner), Arc::new(keys));
                let lists = vec![(self.outlet.counts_of(&namespace.name), Arc::clone(&items))];
                let deleted = self.outlet.delete(Target::Key, lists, is_repeat);
                self.outlet.announce_after(deleted, Operation { namespace, action: Action::Delete, items })
            };
            join_all(Vec::from_iter(keys.into_iter().map(delete))).await;
        }
    }
}
