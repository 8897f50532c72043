//! Patterns over the fields of hashes. One walk of a hash serves all the patterns that reach it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;

use super::{Slice, Walk};
use crate::cache::counts::Spared;
use crate::cache::outlet::MOST_AT_ONCE;
use crate::cache::patterns::PatternSet;
use crate::cache::resolver::Resolver;
use crate::cache::router::Target;
use crate::rules::keyspace::{Fit, KeyList, Shape, escape_glob, push_item, split_item};

struct Patterns {
    shape: Arc<Shape>,
    /// Their key halves.
    hashes: PatternSet,
    /// By their values for the key.
    fields: BTreeMap<Vec<u8>, Fields>,
    is_repeat: bool,
}

/// The field halves of patterns whose key halves are the same.
#[derive(Default)]
struct Fields {
    values: KeyList,
    set: OnceLock<PatternSet>,
}

fn set_of(shape: &Arc<Shape>, patterns: &KeyList) -> PatternSet {
    let mut set = PatternSet::default();
    set.insert(shape, patterns);
    set
}

impl Patterns {
    fn reaching(&self, hash: &[u8]) -> Vec<&Fields> {
        let mut matched = BTreeSet::new();
        self.hashes.each_match(hash, &mut Vec::new(), |_, values, fit| {
            matched.extend((fit == Fit::Yes).then(|| values.to_vec()));
        });
        matched.iter().map(|values| &self.fields[values]).collect()
    }
}

impl Fields {
    fn set(&self, field: &Arc<Shape>) -> &PatternSet {
        self.set.get_or_init(|| set_of(field, &self.values))
    }

    fn glob(&self, field: &Shape) -> Vec<u8> {
        match self.values.len() {
            1 => field.glob(self.values.get(0)),
            _ => escape_glob(field.prefix().as_bytes()).chain(*b"*").collect(),
        }
    }
}

impl Resolver {
    /// Resolves when Redis has acknowledged the delete of every field that matched.
    pub async fn evict_fields(self: Arc<Self>, shape: Arc<Shape>, patterns: Arc<KeyList>, is_repeat: bool) {
        let mut fields: BTreeMap<Vec<u8>, Fields> = BTreeMap::new();
        for (key_values, field_values) in patterns.iter().map(|values| shape.split(values)) {
            fields.entry(key_values.to_vec()).or_default().values.push(field_values);
        }
        let (key_half, key_values) = (shape.key_half(), Arc::new(KeyList::from_iter(fields.keys())));
        let hashes = set_of(&key_half, &key_values);
        let (this, patterns) = (self.clone(), Arc::new(Patterns { shape, hashes, fields, is_repeat }));
        let visit = move |hashes| this.clone().clear(hashes, patterns.clone()).boxed();
        self.find(key_half, key_values, Arc::new(visit)).await;
    }

    async fn clear(self: Arc<Self>, hashes: KeyList, patterns: Arc<Patterns>) {
        let field = patterns.shape.field().expect("the pattern is over fields");
        let counts = self.outlet.counts_of(patterns.shape.namespace());
        let delete = |items: &mut KeyList| {
            self.outlet.delete(
                Target::Field,
                vec![(counts.clone(), Arc::new(std::mem::take(items)))],
                patterns.is_repeat,
            )
        };
        let (mut items, mut walk) = (KeyList::default(), Walk::new(&self.judge.inspector));
        for hash in hashes.iter() {
            if split_item(hash).1.is_some() {
                counts.spare(Spared::BinaryHash);
                continue;
            }
            for fields in patterns.reaching(hash) {
                for values in fields.values.iter() {
                    let Some(names) = field.exact_keys(values) else {
                        walk.add_hash(hash, Some(fields.glob(field)), fields.set(field));
                        break;
                    };
                    names.iter().for_each(|name| push_item(&mut items, hash, name));
                    if items.len() >= MOST_AT_ONCE {
                        delete(&mut items).await;
                    }
                }
            }
        }
        delete(&mut items).await;
        let mut scratch = Vec::new();
        while !walk.is_done() {
            for Slice { key, tag: set, names } in walk.step().await {
                let Some(names) = names else {
                    counts.spare(Spared::NotHash);
                    continue;
                };
                for name in names {
                    match set.find(&name, &mut scratch) {
                        Some((_, Fit::Yes)) => push_item(&mut items, &key, &name),
                        Some(_) => counts.spare(Spared::Colons),
                        None => {}
                    }
                }
            }
            delete(&mut items).await;
        }
    }
}
