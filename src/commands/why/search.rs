//! Finds the records that reach one key.

use memchr::memmem;
use redis::Value;

use super::Question;
use super::story::{By, Event, Story};
use crate::commands::entries::Entries;
use crate::commands::history::{History, Position};
use crate::commands::latest::Latest;
use crate::rules::cached::Cached;
use crate::rules::decode::Record;
use crate::rules::keyspace::{Evictions, Fit, KeySet, Pattern, Shape, counted, split_item};
use crate::rules::mapping::OpenParts;
use crate::rules::plan::Plan;
use crate::runtime::terminal::printable;
use crate::topics::Range;

/// How many records of each kind are kept, and how many sets are asked about at once.
const KEPT: usize = 1000;
const MOST_UNLISTING_BYTES: usize = 32 << 20;

pub struct Search<'a> {
    pub question: &'a Question,
    pub history: &'a History<'a>,
    pub ranges: &'a [Range],
    pub commits: Option<&'a [i64]>,
    pub entries: &'a Entries,
    pub entry: Option<Cached<'a>>,
    pub clues: Clues,
}

/// What the records have shown that can't go into the story yet.
#[derive(Default)]
pub struct Clues {
    latest: Latest,
    /// Sets whose members were evicted, which Redis hasn't been asked about yet.
    sets: Vec<(Vec<u8>, Event)>,
    /// Sets that don't list the key, so that Redis is asked about each once.
    unlisting: KeySet,
    /// Evictions that may have reached the key, by what it held or by a set that listed it.
    untraced: u64,
}

impl<'a> Search<'a> {
    pub fn run(mut self, story: &mut Story) -> anyhow::Result<()> {
        let (parts, mut plan) = (self.telling_parts(), Plan::default());
        story.records = self.history.evaluate(self.ranges, |evaluator, record, at| {
            evaluator.apply(record, &mut plan, |rule, plan| {
                let shares = plan.take();
                let found =
                    shares.iter().filter_map(|(namespace, share)| self.reach(*namespace, share, rule.name(), at));
                story.events.extend(found.min().map(|(by, detail)| self.event(at, rule.name(), by, detail)));
            })?;
            match evaluator.rejections() {
                [first, ..] if parts.iter().all(|part| mentions(record, part)) => {
                    let reason = printable(&first.reason);
                    story.rejected.push(self.event(at, &first.rule, By::Rejected, Some(reason)));
                }
                rejections => story.other_rejected += u64::from(!rejections.is_empty()),
            }
            if self.clues.sets.len() >= KEPT {
                self.ask_sets(story)?;
            }
            if story.events.len().max(story.rejected.len()) >= 2 * KEPT {
                keep_latest(story);
            }
            Ok(())
        })?;
        self.ask_sets(story)?;
        keep_latest(story);
        self.conclude(story);
        Ok(())
    }

    fn event(&self, at: Position, rule: &str, by: By, detail: Option<String>) -> Event {
        let partition = &self.ranges[at.range].partition;
        Event {
            time: at.time,
            topic: partition.topic.to_string(),
            partition: partition.number,
            offset: at.offset,
            rule: rule.to_owned(),
            by,
            detail,
            settled: self.commits.map(|commits| at.offset < commits[at.range]),
        }
    }

    /// The surest way in which one namespace's evictions reach the key.
    fn reach(&mut self, namespace: usize, share: &Evictions, rule: &str, at: Position) -> Option<(By, Option<String>)> {
        let (key, field) = (self.question.key(), self.question.field());
        // Deleting a key takes all its fields.
        let is_ours = |item: &[u8]| [(key, field), (key, None)].contains(&split_item(item));
        if share.keys.iter().any(is_ours) {
            let mut version = None;
            for (_, stamp) in share.stamps.iter().filter(|(item, _)| is_ours(item)) {
                self.clues.latest.add(stamp, at);
                version = stamp.version.as_ref().map(ToString::to_string);
            }
            return Some((By::Key, version));
        }
        if self.history.mappings.keyspace().namespaces()[namespace].lists_keys {
            for set in share.keys.iter().filter(|set| self.clues.unlisting.number_of(set).is_none()) {
                self.clues.sets.push((set.to_vec(), self.event(at, rule, By::Member, Some(printable(set)))));
            }
            self.clues.untraced += share.pattern_count() as u64;
            return None;
        }
        let patterns = share.patterns.iter().flat_map(|(shape, all)| all.iter().map(move |values| (shape, values)));
        let fitting = patterns.filter_map(|(shape, values)| {
            let by = self.fit(shape, values)?;
            Some((by, Some(printable(Pattern { shape: shape.clone(), values: values.to_vec() }.to_string()))))
        });
        fitting.min()
    }

    fn fit(&mut self, shape: &Shape, values: &[u8]) -> Option<By> {
        let fields = shape.field().zip(self.question.field());
        let field_fit = fields.map_or(Fit::Yes, |(names, field)| names.fit(shape.split(values).1, field));
        match (shape.fit(values, self.question.key()).min(field_fit), self.entry) {
            (Fit::No, _) => None,
            (Fit::AcrossColon, _) => Some(By::Spared),
            _ if shape.held().is_empty() => Some(By::Pattern),
            // A value that can't be read is deleted by any eviction that meets it.
            (_, Some(Cached::Unreadable)) => Some(By::Holds),
            (_, Some(Cached::Value(contents))) => contents.holds(shape, values).then_some(By::Holds),
            _ => {
                self.clues.untraced += 1;
                None
            }
        }
    }

    /// A set may list the key with its prefix or without, and may be sorted or not.
    fn ask_sets(&mut self, story: &mut Story) -> anyhow::Result<()> {
        let (key, mut sets) = (self.question.key(), std::mem::take(&mut self.clues.sets));
        let bare =
            key.strip_prefix(self.history.mappings.keyspace().key_prefix().as_bytes()).filter(|bare| *bare != key);
        for member in bare.into_iter().chain([key]) {
            for command in ["SISMEMBER", "ZSCORE"] {
                let questions = Vec::from_iter(sets.iter().map(|(set, _)| vec![set.as_slice(), member]));
                let mut replies = self.entries.ask(command, &questions)?.into_iter();
                let lists_it =
                    |_: &mut _| matches!(replies.next(), Some(Value::Int(1) | Value::BulkString(_) | Value::Double(_)));
                story.events.extend(sets.extract_if(.., lists_it).map(|(_, event)| event));
            }
        }
        if self.clues.unlisting.allocated() < MOST_UNLISTING_BYTES {
            sets.iter().for_each(|(set, _)| _ = self.clues.unlisting.insert(set));
        }
        Ok(())
    }

    /// The text of the key's parts that an event about it should have: not those that a rule leaves open.
    fn telling_parts(&self) -> Vec<&'a [u8]> {
        let keyspace = self.history.mappings.keyspace();
        let Some((namespace, layout, texts)) = keyspace.split(self.question.key()) else {
            return vec![self.question.key()];
        };
        let open = self.history.mappings.open_parts()[namespace].iter().fold(0, |open, more| match *more {
            OpenParts::Pattern(u64::MAX) => open,
            OpenParts::Expanded(parts) | OpenParts::Pattern(parts) => open | parts,
        });
        let parts = keyspace.namespaces()[namespace].templates[layout].placeholders.iter().zip(texts);
        let (bound, open): (Vec<_>, Vec<_>) = parts.partition(|(placeholder, _)| open >> placeholder.part & 1 == 0);
        let telling = if bound.is_empty() { open } else { bound };
        telling.into_iter().map(|(_, text)| text).chain(self.question.field()).collect()
    }

    fn conclude(&self, story: &mut Story) {
        let stamp = self.clues.latest.stamp();
        if let Some((latest, freshness)) = stamp.version.as_ref().zip(stamp.judge(self.entry)).filter(|_| story.cached)
        {
            let own = match self.entry {
                Some(Cached::Value(contents)) => {
                    contents.version().map_or("no version".into(), |own| format!("version {own}"))
                }
                Some(Cached::Null) => "null".into(),
                _ => "no JSON".to_owned(),
            };
            let freshness = story.freshness.insert(freshness.name());
            story.known.push(format!("It holds {own}, and its latest event has {latest}, so it is {freshness}."));
        }
        if self.clues.untraced > 0 {
            let some = counted(self.clues.untraced, "eviction");
            story
                .inferred
                .push(format!("{some} went by what it held or what listed it then, and may have reached it."));
        }
        if story.other_rejected > 0 {
            let records = counted(story.other_rejected, "record");
            story.known.push(format!("The rules rejected {records} in which its parts don't appear as text."));
        }
    }
}

fn keep_latest(story: &mut Story) {
    for events in [&mut story.events, &mut story.rejected] {
        events.sort_by_key(|event| event.time);
        story.omitted += events.drain(..events.len().saturating_sub(KEPT)).len();
    }
}

/// Whether the record has this text as a whole word: 42 isn't in 421, 1.42 or 14:42:00.
fn mentions(record: &Record, text: &[u8]) -> bool {
    let joins = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    [record.key, record.value].into_iter().flatten().any(|bytes| {
        memmem::find_iter(bytes, text).any(|at| {
            let (before, after) = (bytes[..at].last(), bytes.get(at + text.len()));
            !before.is_some_and(joins) && !after.is_some_and(|byte| joins(byte) || *byte == b':')
        })
    })
}
