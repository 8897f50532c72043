//! Holds cached values against the stamps of their keys.

use super::{Error, Inspector, Stored};
use crate::rules::cached::{Cached, ValueReader};
use crate::rules::keyspace::{Namespace, split_item};
use crate::rules::version::{Freshness, Stamps};

impl Stored {
    /// None if there is no such entry.
    pub fn parse<'a>(&self, reader: &'a mut ValueReader) -> Option<Cached<'a>> {
        match self {
            Self::Missing => None,
            Self::Unreadable => Some(Cached::Unreadable),
            Self::Bytes(bytes) => Some(reader.read(bytes)),
        }
    }
}

impl Inspector {
    /// Gives a judgement for each stamp, in order. Every stamp must have a version.
    ///
    /// It waits an outage out, but not a refusal, which would hold up the other namespaces for good.
    pub async fn judge(&self, namespace: &Namespace, stamps: &Stamps) -> Result<Vec<Freshness>, Error> {
        if let Ok(judgements) = self.try_judge(namespace, stamps).await {
            return Ok(judgements);
        }
        let probes = Vec::from_iter(stamps.iter().map(|(item, _)| redis::cmd("STRLEN").arg(split_item(item).0).take()));
        self.insist(|| self.ask(&probes)).await;
        self.try_judge(namespace, stamps).await
    }

    async fn try_judge(&self, namespace: &Namespace, stamps: &Stamps) -> Result<Vec<Freshness>, Error> {
        let locations = Vec::from_iter(stamps.iter().map(|(item, _)| split_item(item)));
        let (mut values, mut reader) = (self.values(&locations), ValueReader::new(&[], namespace.version.as_ref()));
        let mut judgements = Vec::with_capacity(stamps.len());
        for (_, stamp) in stamps.iter() {
            let cached = values.next().await?.parse(&mut reader);
            judgements.push(stamp.judge(cached).expect("the stamp has a version"));
        }
        Ok(judgements)
    }
}
