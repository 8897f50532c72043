//! One key's story, from Kafka and Redis. The worker keeps nothing for it.

mod cause;
mod search;
mod story;

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use redis::Value;
pub use story::Story;

use super::audit;
use super::entries::Entries;
use super::history::{History, Point, time_text};
use crate::cache::Stored;
use crate::config::Settings;
use crate::kafka::Member;
use crate::rules::cached::{Cached, ValueReader};
use crate::rules::keyspace::{Fit, Keyspace, Namespace, format_duration, parse_duration};
use crate::rules::mapping::Mappings;
use crate::runtime::terminal::printable;
use crate::topics::Range;
use crate::trouble::patiently;
use search::{Clues, Search};

#[derive(clap::Args)]
pub struct Question {
    /// As Redis has it, with its prefix
    key: OsString,
    /// The entry's field, if KEY is a hash of entries
    #[arg(long, allow_hyphen_values = true)]
    field: Option<OsString>,
    /// Where to start reading
    #[arg(long, value_name = "POINT", default_value = "ttl")]
    from: Point,
    /// Where to stop; a record at that very point is left out
    #[arg(long, value_name = "POINT", default_value = "now")]
    to: Point,
    /// How long to retry while a server is in trouble
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_duration)]
    patience: Duration,
}

impl Question {
    fn key(&self) -> &[u8] {
        self.key.as_encoded_bytes()
    }

    pub fn field(&self) -> Option<&[u8]> {
        self.field.as_ref().map(|field| field.as_encoded_bytes())
    }

    /// Those that the entry fits, or else the one that it would fit but for a colon: an event can name such a key too.
    pub fn namespaces<'k>(&self, keyspace: &'k Keyspace) -> Vec<&'k Namespace> {
        let fits = |namespace: &&Namespace| {
            let takes =
                |field| namespace.shape(0, u64::MAX).field().is_none_or(|names| names.fit_whole(field) != Fit::No);
            namespace.shapes().iter().any(|shape| shape.fit_whole(self.key()) == Fit::Yes)
                && self.field().is_none_or(takes)
        };
        let spared = keyspace.spared(self.key()).map(|spared| &keyspace.namespaces()[spared.namespace]);
        keyspace.namespaces().iter().filter(fits).chain(spared).collect()
    }
}

/// Blocks.
pub fn why(settings: &Settings, mappings: &Mappings, question: &Question) -> anyhow::Result<Story> {
    let (keyspace, patience) = (mappings.keyspace(), question.patience);
    let homes = question.namespaces(keyspace);
    let mut story = Story {
        key: printable(question.key()),
        field: question.field().map(printable),
        namespace: homes.first().map(|home| home.name.clone()),
        nearest: audit::nearest(keyspace, question.key()),
        mappings: mappings.hash().to_owned(),
        ..Story::default()
    };
    // Any set of keys may list this one.
    let sets = keyspace.namespaces().iter().filter(|each| each.lists_keys && question.field().is_none());
    let concerned = Vec::from_iter(homes.iter().copied().chain(sets).map(|each| each.name.clone()));
    let narrowed = mappings.only(&[], &concerned)?;
    let has_rules = !homes.is_empty() && !narrowed.rules().is_empty();

    // The range, then the commits, then the entry: a record that counts as settled was so before the entry was read.
    let mut past = None;
    if has_rules {
        let history = History::open(settings, narrowed, patience)?;
        let extent = history.extent(&[], &question.from, &question.to)?;
        past = Some((commits(settings, &extent.ranges, patience)?, history, extent));
    }
    let entries = Entries::open(settings, patience)?;
    let stored = entries.one(question.key(), question.field())?;
    let held = Vec::from_iter(homes.iter().flat_map(|home| home.holds.clone()));
    let mut reader = ValueReader::new(&held, homes.iter().find_map(|home| home.version.as_ref()));
    let entry = stored.parse(&mut reader);
    story.cached = stored != Stored::Missing && !matches!(entry, Some(Cached::Lease));
    match entry {
        None => story.known.push("It isn't cached now.".into()),
        Some(Cached::Lease) => story.known.push("It holds a lease: a client is loading it now.".into()),
        Some(_) => note_age(&mut story, &entries, question, homes.first().copied())?,
    }

    if let Some((commits, history, extent)) = past {
        let (ranges, commits, clues) = (&extent.ranges, commits.as_deref(), Clues::default());
        Search { question, history: &history, ranges, commits, entries: &entries, entry, clues }.run(&mut story)?;
        if commits.is_none() {
            story.known.push("No kafka.group is set, so there is no telling which records are settled.".into());
        }
        let incomplete = extent.incomplete.iter();
        story.known.extend(incomplete.map(|at| format!("Retention has removed records of {at} that may be in range.")));
    }
    for rule in mappings.rules().iter().filter(|rule| rule.is_shadow()) {
        if rule.namespaces().iter().any(|at| Some(&keyspace.namespaces()[*at].name) == story.namespace.as_ref()) {
            story.known.push(format!("Rule {} is a shadow rule, so it deletes nothing.", rule.name()));
        }
    }
    (story.verdict, story.cause) =
        cause::of(&story, homes.first().copied(), keyspace.spared(question.key()), has_rules);
    Ok(story)
}

/// For each range, the first offset that the group hasn't settled. None if no group is set.
fn commits(settings: &Settings, ranges: &[Range], patience: Duration) -> anyhow::Result<Option<Vec<i64>>> {
    let Some(group) = &settings.kafka.group else { return Ok(None) };
    // It never subscribes, and so never joins.
    let outsider = Member::new(&settings.kafka_access()?, group, Arc::default())?;
    let partitions = Vec::from_iter(ranges.iter().map(|range| range.partition.clone()));
    let found = patiently(patience, || outsider.group.committed(&partitions))?;
    Ok(Some(partitions.iter().map(|partition| found.get(partition).map_or(0, |commit| commit.offset)).collect()))
}

/// Redis doesn't record when a key was written, but what is left of its TTL gives that away.
fn note_age(story: &mut Story, entries: &Entries, question: &Question, home: Option<&Namespace>) -> anyhow::Result<()> {
    let left = match entries.ask("PTTL", &[vec![question.key()]])?[..] {
        [Value::Int(millis @ 0..)] => Some(Duration::from_millis(millis as u64)),
        _ => None,
    };
    let in_seconds = |time: Duration| format_duration(Duration::from_secs(time.as_secs()));
    let expiry = left.map_or("has no TTL".into(), |left| format!("expires in {}", in_seconds(left)));
    let owner = if story.field.is_some() { "its hash" } else { "it" };
    story.known.push(format!("It is cached now, and {owner} {expiry}."));
    let Some(home) = home else { return Ok(()) };
    let (ttl, unknown) = (format_duration(home.ttl), |why| format!("There is no telling when it was written: {why}."));
    story.inferred.push(match left.and_then(|left| home.ttl.checked_sub(left)) {
        _ if home.sliding => unknown("reads renew its TTL"),
        _ if home.field.is_some() => unknown("the TTL is its hash's"),
        None => unknown("its TTL isn't the namespace's"),
        Some(age) => {
            story.written = Some((Timestamp::now() - age).as_millisecond());
            let (at, age) = (story.written.and_then(time_text).unwrap_or_default(), in_seconds(age));
            format!("It was written at about {at}, {age} ago, if it was given the namespace's TTL of {ttl}.")
        }
    });
    Ok(())
}
