//! Holds each cached entry against its key's latest event.
//!
//! Events are folded into a table of keys, whose entries are read when the range ends or the table is full. One that
//! looks stale is only a *suspect*, since its row may have been created anew by an event that the table hasn't had.
//! So the suspects are followed through the whole range, if it took several tables, and through whatever has been
//! published since.

mod report;
mod table;

use std::time::{Duration, Instant};

use bytesize::ByteSize;
use jiff::Timestamp;
pub use report::Report;

use super::audit;
use super::entries::Entries;
use super::history::{History, Point, Position};
use crate::config::Settings;
use crate::rules::cached::ValueReader;
use crate::rules::keyspace::{Evictions, KeyList, Keyspace, parse_duration};
use crate::rules::mapping::{Mappings, Outcome};
use crate::rules::operation::Operation;
use crate::rules::plan::Plan;
use crate::rules::version::{Effect, Freshness, Stamp};
use crate::runtime::replay;
use crate::runtime::thread::block_on;
use crate::topics::Range;
use report::{EXAMPLES, Line};
use table::{Row, Rows, Table};

/// The worker may not have finished with a younger event.
const GRACE: Duration = Duration::from_secs(10);
/// Records that share a partition and a time share a plan, up to this many.
const PLAN_RECORDS: u64 = 64;

#[derive(clap::Args)]
pub struct Options {
    /// Where to start: earliest, ttl, an age (2h), a time, or offsets (TOPIC:0:120)
    #[arg(long, value_name = "POINT", default_value = "ttl")]
    from: Point,
    /// Delete the stale entries
    #[arg(long)]
    fix: bool,
    /// Check only this namespace; may be repeated
    #[arg(long = "namespace", value_name = "NAMESPACE")]
    pub namespaces: Vec<String>,
    /// How much of the range's keys to keep in hand; a range with more is checked in parts
    #[arg(long, value_name = "SIZE", default_value = "128MiB")]
    pub memory: ByteSize,
    /// How long to retry while a server is in trouble
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    patience: Duration,
}

/// Blocks.
pub fn verify(settings: &Settings, mappings: &Mappings, options: &Options) -> anyhow::Result<Report> {
    let (started, all) = (Instant::now(), mappings.keyspace().namespaces().iter());
    let chosen = all.filter(|each| options.namespaces.is_empty() || options.namespaces.contains(&each.name));
    let (with, without): (Vec<_>, Vec<_>) = chosen.partition(|each| each.version.is_some());
    let [with, without_version] = [with, without].map(|some| Vec::from_iter(some.iter().map(|each| each.name.clone())));
    let namespaces = with.iter().map(|name| (name.clone(), Line::default())).collect();
    let mut report = Report { namespaces, without_version, ..Report::default() };
    let mappings = mappings.only(&[], &with)?;
    if with.is_empty() || mappings.rules().is_empty() {
        return Ok(report.finish(started.elapsed()));
    }

    let recent_from = (Timestamp::now() - GRACE).as_millisecond();
    let history = History::open(settings, mappings, options.patience)?;
    let extent = history.extent(&[], &options.from, &Point::Latest)?;
    report.incomplete = extent.incomplete.iter().map(ToString::to_string).collect();
    let entries = Entries::open(settings, options.patience)?;
    Verifier { history, options, ranges: extent.ranges, recent_from, entries }.run(&mut report)?;
    Ok(report.finish(started.elapsed()))
}

struct Verifier<'a> {
    history: History<'a>,
    options: &'a Options,
    ranges: Vec<Range>,
    /// In epoch milliseconds.
    recent_from: i64,
    entries: Entries,
}

impl Verifier<'_> {
    fn run(&self, report: &mut Report) -> anyhow::Result<()> {
        let (mut table, mut suspects, mut was_split) = (Table::default(), Table::default(), false);
        // Suspects may take half as much again, and what one table adds.
        let most = self.options.memory.as_u64() as usize;
        let counts = self.each_stamp(&self.ranges, |namespace, item, stamp, at| {
            if table.size >= most {
                was_split = true;
                self.screen(std::mem::take(&mut table), &mut suspects, report)?;
                if suspects.size >= most / 2 {
                    self.confirm(std::mem::take(&mut suspects), true, report)?;
                }
            }
            self.note(table.get_or_add(namespace, item), stamp, at);
            Ok(())
        })?;
        [report.records, report.rejected, report.recent] = counts;
        self.screen(table, &mut suspects, report)?;
        self.confirm(suspects, was_split, report)
    }

    fn keyspace(&self) -> &Keyspace {
        self.history.mappings.keyspace()
    }

    fn is_recent(&self, at: Position) -> bool {
        at.time.is_some_and(|time| time > self.recent_from)
    }

    fn note(&self, row: &mut Row, stamp: &Stamp, at: Position) {
        if self.is_recent(at) { row.is_excused |= stamp.effect != Effect::Written } else { row.latest.add(stamp, at) }
    }

    /// Returns how many records were read, were rejected and were too recent.
    fn each_stamp(
        &self,
        ranges: &[Range],
        mut visit: impl FnMut(usize, &[u8], &Stamp, Position) -> anyhow::Result<()>,
    ) -> anyhow::Result<[u64; 3]> {
        let mut drain = |plan: &mut Plan, at| {
            plan.take().iter().try_for_each(|(namespace, evictions)| {
                evictions.stamps.iter().try_for_each(|(item, stamp)| visit(*namespace, item, stamp, at))
            })
        };
        let (mut plan, mut last) = (Plan::default(), Position { range: 0, offset: 0, time: None });
        let share_a_plan = if self.history.mappings.multiplies_lists() { 1 } else { PLAN_RECORDS };
        let [mut planned, mut rejected, mut recent] = [0; 3];
        let read = self.history.evaluate(ranges, |evaluator, record, at| {
            if planned == share_a_plan || (at.range, at.time) != (last.range, last.time) {
                drain(&mut plan, std::mem::replace(&mut last, at))?;
                planned = 0;
            }
            planned += 1;
            recent += u64::from(self.is_recent(at));
            rejected += u64::from(evaluator.apply(record, &mut plan, |_, _| {})? == Outcome::Rejected);
            Ok(())
        })?;
        drain(&mut plan, last)?;
        Ok([read, rejected, recent])
    }

    /// Shows `visit` each row that has a version to go by, with the judgement of its entry.
    fn judge(&self, namespace: usize, rows: &Rows, mut visit: impl FnMut(usize, Freshness)) -> anyhow::Result<()> {
        let mut reader = ValueReader::new(&[], self.keyspace().namespaces()[namespace].version.as_ref());
        self.entries.each(&rows.items, |at, stored| {
            let row = &rows.rows[at];
            if !row.is_excused
                && let Some(found) = row.latest.stamp().judge(stored.parse(&mut reader))
            {
                visit(at, found);
            }
        })
    }

    fn line<'r>(&self, report: &'r mut Report, namespace: usize) -> &'r mut Line {
        report.namespaces.entry(self.keyspace().namespaces()[namespace].name.clone()).or_default()
    }

    /// Counts a table's entries, and keeps those that look stale.
    fn screen(&self, table: Table, suspects: &mut Table, report: &mut Report) -> anyhow::Result<()> {
        for (namespace, rows) in table.namespaces {
            let line = self.line(report, namespace);
            self.judge(namespace, &rows, |at, found| {
                if found == Freshness::Stale {
                    if suspects.get(namespace, rows.items.get(at)).is_some() {
                        return;
                    }
                    suspects.get_or_add(namespace, rows.items.get(at)).clone_from(&rows.rows[at]);
                }
                line.checked += 1;
                line.cached += u64::from(found != Freshness::Absent);
                line.unreadable += u64::from(found == Freshness::Unreadable);
            })?;
        }
        Ok(())
    }

    /// Reports the suspects that are stale, and deletes them if it may.
    fn confirm(&self, mut suspects: Table, was_split: bool, report: &mut Report) -> anyhow::Result<()> {
        if suspects.namespaces.is_empty() {
            return Ok(());
        }
        if was_split {
            self.follow(&mut suspects)?;
        }
        // This comes after the entries were read, so it has every event that they could reflect.
        self.each_stamp(&self.history.since(&self.ranges)?, |namespace, item, stamp, _| {
            suspects.get(namespace, item).into_iter().for_each(|row| row.is_excused |= stamp.effect != Effect::Written);
            Ok(())
        })?;
        let mut operations = Vec::new();
        for (namespace, Rows { items, rows, .. }) in suspects.namespaces {
            let keys =
                KeyList::from_iter(items.iter().zip(rows).filter(|(_, row)| !row.is_excused).map(|(item, _)| item));
            let line = self.line(report, namespace);
            line.stale += keys.len() as u64;
            line.fixed += if self.options.fix { keys.len() as u64 } else { 0 };
            let examples = keys.iter().take(EXAMPLES - line.examples.len());
            line.examples.extend(examples.map(|item| audit::masked(self.keyspace(), namespace, item)));
            operations.extend(Operation::all(
                &self.history.mappings,
                namespace,
                Evictions { keys, ..Evictions::default() },
            ));
        }
        if self.options.fix {
            let options = replay::Options { rate: None, dry_run: false, patience: self.options.patience };
            block_on(replay::evict(self.history.settings, operations, options, |_| {}))?;
        }
        Ok(())
    }

    /// Judges the suspects again, on all their events.
    fn follow(&self, suspects: &mut Table) -> anyhow::Result<()> {
        suspects.namespaces.values_mut().for_each(|rows| rows.rows.fill(Row::default()));
        self.each_stamp(&self.ranges, |namespace, item, stamp, at| {
            suspects.get(namespace, item).into_iter().for_each(|row| self.note(row, stamp, at));
            Ok(())
        })?;
        for (namespace, rows) in &mut suspects.namespaces {
            let mut is_stale = vec![false; rows.rows.len()];
            self.judge(*namespace, rows, |at, found| is_stale[at] = found == Freshness::Stale)?;
            rows.rows.iter_mut().zip(is_stale).for_each(|(row, is_stale)| row.is_excused = !is_stale);
        }
        Ok(())
    }
}
