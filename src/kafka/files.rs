//! Notices when Kafka's certificates have been replaced.

use std::path::Path;
use std::time::Instant;

use super::Access;
use super::client::Client;
use super::login::{CHECK_INTERVAL, SASL};
use crate::secret::Secret;

/// The certificates and other secret files, which librdkafka reads only when a client is made.
pub struct Files {
    access: Access,
    in_use: Contents,
    seen: (Instant, Contents),
}

type Contents = Vec<Vec<u8>>;

impl Files {
    /// Call it before the clients are made.
    pub fn watch(access: Access) -> Self {
        let in_use = contents(&access);
        Self { access, seen: (Instant::now(), in_use.clone()), in_use }
    }

    /// Whether new clients are due: the files have changed, have stopped changing, and can be used.
    pub fn are_replaced(&mut self) -> bool {
        if self.in_use.is_empty() || self.seen.0.elapsed() < CHECK_INTERVAL {
            return false;
        }
        let (_, before) = std::mem::replace(&mut self.seen, (Instant::now(), contents(&self.access)));
        if before != self.seen.1 || before == self.in_use {
            return false;
        }
        self.in_use = before;
        let tried = Client::new(&self.access, &self.access.consumer(), None);
        tried.inspect_err(|error| tracing::warn!(%error, "Kafka's new files can't be used; the old ones stand")).is_ok()
    }
}

fn contents(access: &Access) -> Contents {
    let content = |(name, value): (&String, &Secret)| {
        let text = value.current();
        if name.ends_with(".location") {
            // A pipe can be read only once.
            return Some(Path::new(&text).is_file().then(|| std::fs::read(&text).ok()).flatten().unwrap_or_default());
        }
        (value.is_in_file() && !SASL.contains(&name.as_str())).then(|| text.into_bytes())
    };
    access.properties.iter().filter_map(content).collect()
}
