//! Finds the cached values that rechecks and `verify` couldn't judge. No value is ever printed.

use std::collections::BTreeMap;

use super::Trials;
use crate::cache::{Error, Inspector};
use crate::rules::cached::{Cached, ValueReader};
use crate::rules::keyspace::{KeySet, Keyspace, Level, Namespace, split_item};
use crate::rules::plan::Plan;
use crate::rules::version::Version;

/// From the latest events, and as many again from a scan.
const MOST_KEYS: usize = 200;

#[derive(Default)]
struct VersionSample {
    items: KeySet,
    /// One that an event gave, and how many gave one that is neither a number nor an instant.
    given: Option<Version>,
    unreadable: usize,
}

/// By namespace, for those that have a `version`.
#[derive(Default)]
pub struct Versions(BTreeMap<usize, VersionSample>);

impl Versions {
    pub fn add_events(&mut self, plan: &Plan) {
        for (namespace, evictions) in plan.iter() {
            for (item, stamp) in evictions.stamps.iter() {
                let sample = self.0.entry(namespace).or_default();
                if sample.items.keys().len() < MOST_KEYS {
                    sample.items.insert(item);
                }
                match &stamp.version {
                    Some(version) if version.is_readable() => sample.given = Some(version.clone()),
                    version => sample.unreadable += usize::from(version.is_some()),
                }
            }
        }
    }

    /// A scan gives no fields, so those come from events alone.
    pub fn add_key(&mut self, keyspace: &Keyspace, key: &[u8]) {
        let Some(index) = keyspace.owner(key) else { return };
        let namespace = &keyspace.namespaces()[index];
        if namespace.version.is_some() && namespace.field.is_none() && str::from_utf8(key).is_ok() {
            let items = &mut self.0.entry(index).or_default().items;
            if items.keys().len() < 2 * MOST_KEYS {
                items.insert(key);
            }
        }
    }

    pub async fn report(&self, trials: &mut Trials, keyspace: &Keyspace, inspector: &Inspector) {
        for (index, sample) in &self.0 {
            let namespace = &keyspace.namespaces()[*index];
            // A read that is refused has a trial of its own.
            let (read, mut problems) = sample.read(namespace, inspector).await.unwrap_or_default();
            if sample.unreadable > 0 {
                problems
                    .push(format!("{} of the latest events give one that is no number or instant", sample.unreadable));
            }
            if read > 0 || !problems.is_empty() {
                let outcome = if problems.is_empty() { Ok(()) } else { Err(problems.join("; ")) };
                let help =
                    "such entries are never found stale: point both `version`s at one number or instant, in JSON";
                trials.note(format!("the versions of {}", namespace.name), outcome, Level::Error, help);
            }
        }
    }
}

impl VersionSample {
    /// Gives how many values there were, and what is wrong with them.
    async fn read(&self, namespace: &Namespace, inspector: &Inspector) -> Result<(usize, Vec<String>), Error> {
        let path = namespace.version.as_ref().expect("only such namespaces are sampled");
        let locations = Vec::from_iter(self.items.keys().iter().map(split_item));
        let (mut values, mut reader) = (inspector.values(&locations), ValueReader::new(&[], Some(path)));
        let (mut read, mut faults) = (0, BTreeMap::<_, usize>::new());
        for _ in &locations {
            let Some(cached) = values.next().await?.parse(&mut reader) else { continue };
            let fault = match cached {
                Cached::Lease | Cached::Null => continue,
                Cached::Unreadable => Some("aren't JSON".to_owned()),
                Cached::Value(contents) => match contents.version() {
                    None => Some(format!("have no `{path}`")),
                    Some(held) if !held.is_readable() => Some(format!("have no number or instant in `{path}`")),
                    Some(held) => (self.given.as_ref().filter(|given| given.compare(held).is_none()))
                        .map(|_| "have a number where events have an instant, or the reverse".to_owned()),
                },
            };
            read += 1;
            fault.into_iter().for_each(|fault| *faults.entry(fault).or_default() += 1);
        }
        Ok((read, faults.iter().map(|(fault, count)| format!("{count} of {read} sampled values {fault}")).collect()))
    }
}
