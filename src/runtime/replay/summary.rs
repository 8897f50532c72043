//! What a replay or an eviction by hand did.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::cache::{AllCounts, Evictor};
use crate::rules::keyspace::counted;
use crate::runtime::terminal::{Table, count};

#[derive(Serialize)]
pub struct Summary {
    pub dry_run: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub records: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected: Option<u64>,
    pub namespaces: BTreeMap<String, Line>,
    pub sweep_passes: usize,
    pub seconds: f64,
}

#[derive(Serialize)]
pub struct Line {
    keys_requested: u64,
    /// Those that existed. None if Redis wasn't asked.
    keys_removed: Option<u64>,
    patterns: u64,
    /// Times that a key was left alone, though it may be stale. A replay can meet one at each of its passes.
    keys_spared: u64,
    #[serde(skip)]
    why_spared: String,
    sample: Vec<String>,
}

impl Summary {
    /// With no evictor, Redis wasn't asked.
    pub(super) fn of(all: &AllCounts, evictor: Option<&Evictor>, dry_run: bool, took: Duration) -> Self {
        let used = all.all().into_iter().filter(|counts| counts.requested.get() + counts.patterns.get() > 0);
        let namespaces = used.map(|counts| {
            let line = Line {
                keys_requested: counts.requested.get(),
                keys_removed: evictor.map(|_| counts.removed.get()),
                patterns: counts.patterns.get(),
                keys_spared: counts.spared.get(),
                why_spared: counts.why_spared.get().map(ToString::to_string).unwrap_or_default(),
                sample: counts.sample(),
            };
            (counts.name.clone(), line)
        });
        let (namespaces, sweep_passes) = (namespaces.collect(), evictor.map_or(0, Evictor::passes));
        Self { dry_run, records: None, rejected: None, namespaces, sweep_passes, seconds: took.as_secs_f64() }
    }

    /// Whether every record was read and every key that a pattern came near could be judged.
    pub fn is_clean(&self) -> bool {
        self.rejected.unwrap_or(0) == 0 && self.namespaces.values().all(|line| line.keys_spared == 0)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((records, rejected)) = self.records.zip(self.rejected) {
            writeln!(f, "{} records read, {} rejected, in {:.1} s", count(records), count(rejected), self.seconds)?;
        }
        let mut table = Table::new(1, &["namespace", "keys requested", "keys existed", "patterns"]);
        for (name, line) in &self.namespaces {
            table.row(name, [count(line.keys_requested), count(line.keys_removed), count(line.patterns)]);
            line.sample.iter().for_each(|example| table.row(&format!("  {example}"), []));
        }
        write!(f, "{table}")?;
        for (name, line) in self.namespaces.iter().filter(|(_, line)| line.keys_spared > 0) {
            let keys = counted(line.keys_spared, "key");
            if self.records.is_some() && line.keys_spared > 1 {
                writeln!(f, "{name}: up to {keys} spared {}", line.why_spared)?;
                writeln!(f, "  A key counts each time that the replay meets it.")?;
            } else {
                writeln!(f, "{name}: {keys} spared {}", line.why_spared)?;
            }
        }
        if self.dry_run {
            writeln!(f, "This was a dry run: nothing was deleted.")?;
        }
        Ok(())
    }
}
