//! Samples the values of namespaces that have `holds`, for `audit` and `check --live`. No value is kept or shown.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::cache::{Error, Location, Page, Stored};
use crate::rules::cached::{Cached, ValueReader};
use crate::rules::keyspace::{Held, Keyspace, Namespace, UNSET, counted};

/// So many of a namespace's values are read, and then one in so many, once every path has been seen.
const FIRST_VALUES: u64 = 10_000;
const THEN_ONE_IN: u64 = 64;
const EXAMPLES: usize = 3;
/// Matching takes memory for each place at which a key could be split.
pub const LONGEST_KEY: usize = 4 << 10;

pub const UNREADABLE_CURE: &str =
    "each eviction by `holds` deletes such values, whatever they hold; store JSON of up to 16 MiB";
pub const UNSEEN_CURE: &str =
    "evictions by that name remove nothing; compare the path, and the name's type, with a cached value";

pub struct Survey<'a> {
    keyspace: &'a Keyspace,
    /// By namespace.
    samples: RefCell<BTreeMap<usize, ValueSample>>,
}

/// What one namespace's values showed.
pub struct ValueSample {
    keys: u64,
    /// Leases and cached nulls aren't counted.
    pub readable: u64,
    pub unreadable: u64,
    /// Keys, which may be personal data.
    pub unreadable_examples: Vec<Vec<u8>>,
    reader: ValueReader,
    /// A name for each path that no value has had so far.
    unseen: Vec<Arc<Held>>,
}

impl<'a> Survey<'a> {
    pub fn new(keyspace: &'a Keyspace) -> Self {
        let holding = keyspace.namespaces().iter().enumerate().filter(|(_, namespace)| !namespace.holds.is_empty());
        let samples = holding.map(|(at, namespace)| (at, ValueSample::new(namespace)));
        Self { keyspace, samples: RefCell::new(samples.collect()) }
    }

    /// The key's namespace, if its value is to be read.
    fn choose(&self, key: &[u8]) -> Option<usize> {
        let mut samples = self.samples.borrow_mut();
        let owner = (!samples.is_empty() && key.len() <= LONGEST_KEY).then(|| self.keyspace.owner(key))??;
        samples.get_mut(&owner)?.wants_another().then_some(owner)
    }

    pub async fn add(&self, page: &Page) -> Result<(), Error> {
        let chosen = page.keys.iter().filter_map(|key| Some((self.choose(key)?, (&key[..], None))));
        let (owners, locations): (Vec<usize>, Vec<Location>) = chosen.unzip();
        let mut values = page.inspector.values(&locations);
        for (owner, (key, _)) in owners.into_iter().zip(&locations) {
            let stored = values.next().await?;
            self.samples.borrow_mut().entry(owner).and_modify(|sample| sample.add(key, &stored));
        }
        Ok(())
    }

    pub fn finish(self) -> impl Iterator<Item = (usize, ValueSample)> {
        self.samples.into_inner().into_iter()
    }
}

impl ValueSample {
    fn new(namespace: &Namespace) -> Self {
        let mut unseen = Vec::new();
        for Held { name, paths, template } in namespace.holds.iter().map(Arc::as_ref) {
            let alone = |path| Held { name: name.clone(), paths: vec![path], template: template.clone() };
            unseen.extend(paths.iter().cloned().map(alone).map(Arc::new));
        }
        let reader = ValueReader::new(&unseen, None);
        Self { keys: 0, readable: 0, unreadable: 0, unreadable_examples: Vec::new(), reader, unseen }
    }

    fn wants_another(&mut self) -> bool {
        self.keys += 1;
        self.keys <= FIRST_VALUES || self.keys.is_multiple_of(THEN_ONE_IN) || !self.unseen.is_empty()
    }

    fn add(&mut self, key: &[u8], stored: &Stored) {
        let Some(cached) = stored.parse(&mut self.reader) else { return };
        match cached {
            Cached::Lease | Cached::Null => {}
            Cached::Unreadable => {
                self.unreadable += 1;
                self.unreadable_examples.extend((self.unreadable_examples.len() < EXAMPLES).then(|| key.to_vec()));
            }
            Cached::Value(contents) => {
                self.readable += 1;
                // An optional name is unset wherever its path leads nowhere.
                self.unseen.retain(|name| contents.held(name).iter().all(|value| value == UNSET.as_bytes()));
            }
        }
    }

    /// Names the paths that none of the readable values has.
    pub fn unseen_paths(&self) -> Option<String> {
        let paths = Vec::from_iter(self.unseen.iter().map(|name| format!("`{}`", name.paths[0])));
        (self.readable > 0 && !paths.is_empty())
            .then(|| format!("no value has {}, of {} read", paths.join(" or "), counted(self.readable, "value")))
    }
}
