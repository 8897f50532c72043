//! What `verify` found.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::rules::keyspace::counted;
use crate::runtime::terminal::{Table, count};

pub const EXAMPLES: usize = 5;

#[derive(Default, Serialize)]
pub struct Report {
    pub ok: bool,
    pub namespaces: BTreeMap<String, Line>,
    pub without_version: Vec<String>,
    pub records: u64,
    pub rejected: u64,
    /// Records that were too recent to count.
    pub recent: u64,
    /// Partitions in which retention has removed part of the range.
    pub incomplete: Vec<String>,
    pub seconds: f64,
}

#[derive(Default, Serialize)]
pub struct Line {
    /// Keys that an event gives a version.
    pub checked: u64,
    /// Those of them that have an entry.
    pub cached: u64,
    pub stale: u64,
    pub unreadable: u64,
    /// Of the entries that could be compared. None if none could.
    pub fresh_share: Option<f64>,
    pub fixed: u64,
    pub examples: Vec<String>,
}

impl Line {
    fn compared(&self) -> u64 {
        self.cached - self.unreadable
    }

    fn fresh(&self) -> u64 {
        self.compared() - self.stale
    }
}

impl Report {
    pub(super) fn finish(mut self, took: Duration) -> Self {
        for line in self.namespaces.values_mut() {
            line.fresh_share = (line.compared() > 0).then(|| line.fresh() as f64 / line.compared() as f64);
        }
        Self { ok: self.total(|line| line.stale) == 0, seconds: took.as_secs_f64(), ..self }
    }

    fn total(&self, count: fn(&Line) -> u64) -> u64 {
        self.namespaces.values().map(count).sum()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.namespaces.is_empty() {
            writeln!(f, "{} records read in {:.1} s", count(self.records), self.seconds)?;
        }
        let mut table = Table::new(1, &["namespace", "checked", "cached", "stale", "unreadable", "fresh"]);
        for (name, line) in &self.namespaces {
            // Rounded down, so that only a namespace with no stale entry shows 100%.
            let per_million = (line.fresh() * 1_000_000).checked_div(line.compared());
            let share = per_million.map_or("-".into(), |share| format!("{}%", share as f64 / 1e4));
            table
                .row(name, [count(line.checked), count(line.cached), count(line.stale), count(line.unreadable), share]);
            line.examples.iter().for_each(|example| table.row(&format!("  stale: {example}"), []));
        }
        write!(f, "{table}")?;
        let unnamed = self.namespaces.iter().filter(|(_, line)| line.checked == 0).map(|(name, _)| name.as_str());
        for (what, names) in [
            ("not checked, as they have no `version`", self.without_version.join(", ")),
            ("no event gave a version for", Vec::from_iter(unnamed).join(", ")),
            ("retention has removed history that the range may reach into", self.incomplete.join(", ")),
        ] {
            if !names.is_empty() {
                writeln!(f, "note: {what}: {names}")?;
            }
        }
        for (count, noun, what) in [
            (self.total(|line| line.unreadable), "value", "couldn't be compared; `evictd check --live` says why"),
            (self.rejected, "record", "couldn't be read in full; `evictd explain --from` says why"),
            (self.recent, "record", "of the last 10 s didn't count"),
        ] {
            if count > 0 {
                writeln!(f, "note: {} {what}", counted(count, noun))?;
            }
        }
        match (self.total(Line::compared), self.total(|line| line.stale), self.total(|line| line.fixed)) {
            (0, ..) => writeln!(f, "no entry could be compared, so this proves nothing"),
            (compared, 0, _) => writeln!(f, "ok: none of {} is stale", count(compared)),
            (_, stale, 0) => {
                writeln!(f, "{} stale: `evictd why KEY` gives the cause, and --fix deletes them", count(stale))
            }
            (_, stale, _) => writeln!(f, "{} stale, and now deleted", count(stale)),
        }
    }
}
