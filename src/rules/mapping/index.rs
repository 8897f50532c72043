//! Finds the few rules that can match a record among the many on its topic.

use foldhash::HashMap;

use super::Rule;
use super::when::{Condition, any_text, is_unanswerable, meets_placeholder};
use crate::rules::decode::{Change, Event, Path};

/// With fewer rules than this, trying each is quicker than a lookup.
const WORTH_INDEXING: usize = 5;

/// Rules by the value that one of their equality tests wants.
#[derive(Debug, Default)]
pub struct RuleIndex {
    /// Tried on every record.
    unindexed: Vec<usize>,
    paths: Vec<IndexedPath>,
}

#[derive(Debug)]
struct IndexedPath {
    path: Path,
    by_text: HashMap<String, Vec<usize>>,
    all: Vec<usize>,
}

fn equality_tests(rule: &Rule) -> impl Iterator<Item = (&Path, &[String])> {
    rule.when.tests.iter().filter_map(|test| match &test.condition {
        Condition::OneOf { texts, null: false } => Some((&test.path, texts.as_slice())),
        _ => None,
    })
}

impl RuleIndex {
    /// Indexes `members`, which are ascending indexes into `rules`.
    pub fn new(rules: &[Rule], members: &[usize]) -> Self {
        if members.len() < WORTH_INDEXING {
            return Self { unindexed: members.to_vec(), paths: Vec::new() };
        }
        let mut sharers: HashMap<(&Path, &str), usize> = HashMap::default();
        for (path, texts) in members.iter().flat_map(|member| equality_tests(&rules[*member])) {
            texts.iter().for_each(|text| *sharers.entry((path, text)).or_default() += 1);
        }
        let mut unindexed = Vec::new();
        let mut paths: HashMap<&Path, IndexedPath> = HashMap::default();
        for &member in members {
            // A rule is filed under the test that it shares with the fewest others.
            let rivals =
                |(path, texts): &(&Path, &[String])| texts.iter().map(|text| sharers[&(*path, text.as_str())]).max();
            let Some((path, texts)) = equality_tests(&rules[member]).min_by_key(rivals) else {
                unindexed.push(member);
                continue;
            };
            let new = || IndexedPath { path: path.clone(), by_text: HashMap::default(), all: Vec::new() };
            let indexed = paths.entry(path).or_insert_with(new);
            indexed.all.push(member);
            texts.iter().for_each(|text| indexed.by_text.entry(text.clone()).or_default().push(member));
        }
        Self { unindexed, paths: paths.into_values().collect() }
    }

    /// Every rule that may match, in the order in which they were written.
    #[inline(always)]
    pub fn candidates<'a>(&'a self, event: &Event, scratch: &'a mut Vec<usize>) -> &'a [usize] {
        if self.paths.is_empty() { &self.unindexed } else { self.look_up(event, scratch) }
    }

    fn look_up<'a>(&self, event: &Event, scratch: &'a mut Vec<usize>) -> &'a [usize] {
        scratch.clone_from(&self.unindexed);
        for indexed in &self.paths {
            // A long list that repeats itself is cut short: trying every rule is then cheaper.
            let limit = scratch.len() + 2 * indexed.all.len();
            let scopes = event.changes().iter().flat_map(Change::scopes);
            let needs_all = scopes.take(if indexed.path.root.is_row() { usize::MAX } else { 1 }).any(|scope| {
                let (start, before) = (event.start(&indexed.path, scope), scratch.len());
                is_unanswerable(event, &start)
                    || any_text(start.found, start.steps, &mut |text| {
                        scratch.extend(indexed.by_text.get(text).into_iter().flatten());
                        scratch.len() > limit
                    })
                    || scratch.len() == before && meets_placeholder(&start)
            });
            if needs_all {
                scratch.extend(&indexed.all);
            }
        }
        scratch.sort_unstable();
        scratch.dedup();
        scratch
    }
}
