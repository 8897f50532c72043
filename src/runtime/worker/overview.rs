//! One screen on a running worker. It is made from the metrics, and so holds names and counts alone.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use metrics::Key;
use serde::{Deserialize, Serialize};

use crate::runtime::terminal::{Table, count, printable};

/// With these, the text fits 80 columns by 24 lines.
const NAME_WIDTH: usize = 30;
const TOPIC_ROWS: usize = 5;
const SHADOW_ROWS: usize = 3;
const ALL_ROWS: usize = 14;

/// Counts run from the worker's start, and cover all its caches.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Overview {
    pub ready: bool,
    /// Why it isn't ready.
    pub reason: Option<String>,
    version: String,
    mappings: String,
    reload_failed: bool,
    partitions: u64,
    recovering_partitions: u64,
    oldest_pending_seconds: f64,
    index_keys: u64,
    index_bytes: u64,
    topics: BTreeMap<String, Topic>,
    namespaces: BTreeMap<String, Namespace>,
    pub(super) shadow_rules: BTreeMap<String, ShadowRule>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Topic {
    lag: u64,
    /// Of its latest deletes. None until it has had one.
    delay_seconds: Option<f64>,
    matched: u64,
    rejected: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Namespace {
    keys_requested: u64,
    keys_removed: u64,
    /// Rechecks that found a stale entry. None if there has been no recheck.
    stale: Option<u64>,
    /// None if no pattern needs it.
    index_ready: Option<bool>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct ShadowRule {
    cached: u64,
    absent: u64,
}

impl Overview {
    pub(super) fn new(reason: Option<String>, samples: &[(Key, f64)]) -> Self {
        let mut all =
            Self { ready: reason.is_none(), reason, version: env!("CARGO_PKG_VERSION").into(), ..Self::default() };
        samples.iter().for_each(|(key, value)| all.add(key, *value));
        all
    }

    fn add(&mut self, key: &Key, value: f64) {
        let label = |name: &str| key.labels().find(|label| label.key() == name).map_or("", |label| label.value());
        let (count, outcome) = (value as u64, label("outcome"));
        let (topic, namespace, rule) = (label("topic"), label("namespace"), label("rule"));
        match key.name().trim_start_matches("evictd_") {
            "mappings_info" => self.mappings = label("hash").into(),
            "reload_failed" => self.reload_failed |= count > 0,
            "assigned_partitions" => self.partitions += count,
            "recovering_partitions" => self.recovering_partitions += count,
            "oldest_pending_seconds" => self.oldest_pending_seconds = self.oldest_pending_seconds.max(value),
            "index_keys" => self.index_keys += count,
            "index_bytes" => self.index_bytes += count,
            "consumer_lag" => row(&mut self.topics, topic).lag += count,
            "last_delay_seconds" => {
                let delay = row(&mut self.topics, topic).delay_seconds.get_or_insert(0.0);
                *delay = delay.max((value * 1e3).round() / 1e3);
            }
            // Each cache reads the same records.
            "records_total" if outcome != "ignored" => {
                let Topic { matched, rejected, .. } = row(&mut self.topics, topic);
                let records = if outcome == "rejected" { rejected } else { matched };
                *records = count.max(*records);
            }
            "keys_requested_total" => row(&mut self.namespaces, namespace).keys_requested += count,
            "keys_removed_total" => row(&mut self.namespaces, namespace).keys_removed += count,
            "rechecks_total" => {
                let stale = row(&mut self.namespaces, namespace).stale.get_or_insert(0);
                *stale += if outcome == "stale" { count } else { 0 };
            }
            "index_ready" => *row(&mut self.namespaces, namespace).index_ready.get_or_insert(true) &= count > 0,
            "shadow_keys_total" if outcome == "cached" => row(&mut self.shadow_rules, rule).cached += count,
            "shadow_keys_total" if outcome == "absent" => row(&mut self.shadow_rules, rule).absent += count,
            _ => {}
        }
    }
}

fn row<'a, Row: Default>(rows: &'a mut BTreeMap<String, Row>, name: &str) -> &'a mut Row {
    rows.entry(name.to_owned()).or_default()
}

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.reason {
            None => writeln!(f, "ready")?,
            Some(reason) => reason.lines().try_for_each(|line| writeln!(f, "NOT READY: {}", printable(line)))?,
        }
        let refused = if self.reload_failed { "; THOSE ON DISK WERE REFUSED" } else { "" };
        writeln!(f, "evictd {}, mappings {}{refused}", shortened(&self.version, 16), shortened(&self.mappings, 16))?;
        write!(f, "partitions {}, recovering {}; ", self.partitions, self.recovering_partitions)?;
        let index = bytesize::ByteSize(self.index_bytes);
        writeln!(f, "oldest pending {}; index {index}", seconds(self.oldest_pending_seconds))?;

        let topics = self.topics.iter().map(|(name, it)| {
            let delay = it.delay_seconds.map_or("-".into(), seconds);
            ([it.lag, it.rejected, it.matched], name, vec![count(it.lag), delay, count(it.matched), count(it.rejected)])
        });
        let namespaces = self.namespaces.iter().map(|(name, it)| {
            let index = it.index_ready.map_or("-", |is_ready| if is_ready { "ready" } else { "sweeping" });
            let cells = vec![count(it.keys_requested), count(it.keys_removed), count(it.stale), index.into()];
            ([it.stale.unwrap_or(0), u64::from(it.index_ready == Some(false)), it.keys_requested], name, cells)
        });
        let rules = self.shadow_rules.iter();
        let rules = rules.map(|(name, it)| ([it.cached, it.absent, 0], name, vec![count(it.cached), count(it.absent)]));
        let room = ALL_ROWS - self.topics.len().min(TOPIC_ROWS) - self.shadow_rules.len().min(SHADOW_ROWS);
        f.write_str(&worst(&["topic", "lag", "delay", "matched", "rejected"], topics.collect(), TOPIC_ROWS))?;
        f.write_str(&worst(&["namespace", "requested", "removed", "stale", "index"], namespaces.collect(), room))?;
        f.write_str(&worst(&["shadow rule", "would remove", "absent"], rules.collect(), SHADOW_ROWS))
    }
}

/// A table of `room` rows at most. Each starts with its claim to a place.
fn worst(headings: &[&str], mut rows: Vec<([u64; 3], &String, Vec<String>)>, room: usize) -> String {
    if rows.is_empty() {
        return String::new();
    }
    rows.sort_by_key(|(claim, ..)| Reverse(*claim));
    let hidden = if rows.len() > room { rows.split_off(room - 1).len() } else { 0 };
    let mut table = Table::new(1, headings);
    rows.into_iter().for_each(|(_, name, cells)| table.row(&shortened(name, NAME_WIDTH), cells));
    if hidden > 0 { format!("\n{table}and {hidden} more, in the JSON\n") } else { format!("\n{table}") }
}

fn seconds(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.0} ms", seconds * 1e3) } else { format!("{seconds:.1} s") }
}

/// Long names tend to differ at their ends, so the middle is what goes.
fn shortened(text: &str, width: usize) -> String {
    let mut letters = Vec::from_iter(printable(text).chars());
    if letters.len() > width {
        letters.splice(width / 3..=letters.len() - (width - width / 3), ['…']);
    }
    letters.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use metrics::Label;

    use super::*;

    fn sample(name: &'static str, labels: &[(&'static str, &str)], value: u64) -> (Key, f64) {
        let labels = Vec::from_iter(labels.iter().map(|(name, value)| Label::new(*name, (*value).to_owned())));
        (Key::from_parts(name, labels), value as f64)
    }

    #[test]
    fn a_thousand_of_everything_fit_one_screen_with_the_worst_first() {
        let mut samples =
            vec![sample("evictd_rechecks_total", &[("namespace", "worst\u{1b}[2J\n"), ("outcome", "stale")], 1)];
        for number in 0..1000 {
            let name = format!("a-name-that-is-far-too-long-for-its-column-{number}");
            samples.extend([
                sample("evictd_consumer_lag", &[("topic", &name)], number),
                sample("evictd_records_total", &[("topic", &name)], 99_000_000_000),
                sample("evictd_keys_requested_total", &[("namespace", &name)], 99_000_000_000),
                sample("evictd_shadow_keys_total", &[("rule", &name), ("outcome", "cached")], number),
            ]);
        }
        let text = Overview::new(None, &samples).to_string();
        assert!(text.lines().count() < 24 && text.lines().all(|line| line.chars().count() <= 80), "{text}");
        let after = |heading| text.lines().skip_while(|line| !line.starts_with(heading)).nth(1).unwrap();
        assert!(after("topic").contains("column-999 ") && after("namespace").starts_with(r"worst\x1b[2J\n"), "{text}");
        assert!(text.contains("and 996 more"), "{text}");
    }

    #[test]
    fn caches_are_added_up() {
        let of = |cache, is_indexed| {
            let labels = [("cache", cache), ("namespace", "users")];
            [sample("evictd_keys_removed_total", &labels, 2), sample("evictd_index_ready", &labels, is_indexed)]
        };
        let users = &Overview::new(None, &[of("us", 0), of("default", 1)].concat()).namespaces["users"];
        assert_eq!((users.keys_removed, users.index_ready), (4, Some(false)));
    }
}
