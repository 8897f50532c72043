//! Runs one rule on one event: from its targets to keys and patterns in the plan.

mod bind;
mod carried;
mod gap;
mod missing;
mod search;
mod stamp;
mod value;

use super::rule::{Rule, Target};

use crate::rules::decode::{Change, Event, Form, NodeId, Path, Root};
use crate::rules::keyspace::{Added, KeyBuilder, Keyspace};
use crate::rules::plan::Plan;
use bind::Binder;
use gap::Gap;
pub(super) use gap::fields_in;

/// The most keys and patterns that one record may ask for.
const MAX_KEYS: usize = 100_000;
/// The most work that one record may cause, in bytes of key text or their like. Keys can be long, and lists that
/// multiply can take long and yield none.
const MAX_WORK: usize = 128 << 20;
/// What visiting one list item counts for.
const ITEM_WORK: usize = 32;
/// This many bytes that are only scanned count as one of work.
const SCANNED_PER_WORK: usize = 8;
const TOO_MANY_KEYS: &str = "the record fans out past 100,000 keys; the rest are not deleted";
const TOO_MUCH_WORK: &str =
    "the record fans out into too many combinations, or too much key text; the rest are not deleted";
/// The most rejections, and notices, that are kept for one record.
const MAX_REMARKS: usize = 16;

#[derive(Clone, Copy)]
pub enum TargetOutcome {
    Evicted,
    Skipped,
    Rejected,
}

impl TargetOutcome {
    pub const NAMES: [&str; 3] = ["evicted", "skipped", "rejected"];
}

/// Something that a rule has to say about a record. It never quotes the record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub rule: String,
    pub reason: String,
}

/// What rules have made of the current record, and the buffers that they work in.
#[derive(Default)]
pub struct RecordState {
    pub keys: usize,
    pub patterns: usize,
    pub rejections: Vec<Rejection>,
    pub notices: Vec<Rejection>,
    /// For each rule and [`TargetOutcome`]. Unlike the rest, these outlast the record.
    pub counts: Vec<[u64; 3]>,
    pub lists_fields: bool,
    work: usize,
    /// Set once the record has asked for too much.
    exhausted: bool,
    builder: KeyBuilder,
    /// For each list that is being fanned out, the item in hand.
    cursors: Vec<(NodeId, NodeId)>,
}

impl RecordState {
    pub fn new(rules: usize, lists_fields: bool) -> Self {
        Self { counts: vec![[0; 3]; rules], lists_fields, ..Self::default() }
    }

    #[inline(always)]
    pub fn start_record(&mut self) {
        (self.keys, self.patterns, self.work, self.exhausted) = (0, 0, 0, false);
        if !self.rejections.is_empty() || !self.notices.is_empty() {
            std::hint::cold_path();
            self.rejections.clear();
            self.notices.clear();
        }
    }

    #[inline]
    fn room(&self) -> usize {
        MAX_KEYS.saturating_sub(self.keys + self.patterns)
    }
}

pub struct RuleRun<'a> {
    pub keyspace: &'a Keyspace,
    pub rule: &'a Rule,
    pub number: usize,
    pub event: &'a Event,
    pub plan: &'a mut Plan,
    pub state: &'a mut RecordState,
}

impl<'a> RuleRun<'a> {
    /// Returns whether the rule matched.
    #[inline(always)]
    pub fn apply(mut self) -> bool {
        let (rule, event) = (self.rule, self.event);
        let mut matched = false;
        let has_many_rows = event.changes().len() > 1;
        if has_many_rows && rule.when.failed_record_test(event).is_some() {
            return false;
        }
        for change in event.changes() {
            if has_many_rows {
                self.spend_on_item();
                if self.state.exhausted {
                    return true;
                }
            }
            if !rule.when.applies_to(event, change) {
                continue;
            }
            matched = true;
            match (&event.form, &event.key_error) {
                (_, Some(reason)) if rule.when.tests.iter().any(|test| test.path.root == Root::Key) => {
                    self.reject(|| reason.clone());
                    break;
                }
                (Form::Truncate, _) => {
                    rule.namespaces().into_iter().for_each(|namespace| self.evict_whole(namespace));
                    if rule.keys.is_some() {
                        self.reject(|| "a truncate names no rows, so `keys` can't tell what to delete".to_owned());
                    }
                }
                (Form::Tombstone, _) => self.evict_for_tombstone(change),
                (Form::Broken(reason), _) => {
                    self.reject(|| reason.clone());
                    // A bad record never empties a namespace, but keys that its key or headers name still go.
                    let is_safe = |target: &&Target| {
                        target.paths().all(|path| path.root.outside_value())
                            && (target.reads(Root::Key) || target.reads(Root::Header))
                    };
                    rule.targets.iter().filter(is_safe).for_each(|target| self.evict(target, change));
                }
                _ => {
                    for target in &rule.targets {
                        self.evict(target, change);
                    }
                    self.evict_keys(change);
                }
            }
        }
        matched
    }

    #[inline(never)]
    fn evict_for_tombstone(&mut self, change: &'a Change) {
        let (rule, event) = (self.rule, self.event);
        let reads_key = rule.paths().any(|path| path.root == Root::Key);
        let reads_columns = event.has_rows && rule.paths().any(|path| path.root.is_row());
        match &event.key_error {
            Some(reason) if reads_key || reads_columns => self.reject(|| reason.clone()),
            None if reads_columns && !reads_key && event.has_key_without_columns() => self.reject(|| {
                "a tombstone's key has no columns; if it is the id alone, bind it too, as in `[data.id, key]`"
                    .to_owned()
            }),
            _ => {}
        }
        // One follows every delete, and a test that it can't answer is no reason to empty a namespace.
        let is_in_doubt = rule.when.is_in_doubt(event, change);
        for target in &rule.targets {
            if is_in_doubt && target.is_whole() {
                self.count(TargetOutcome::Skipped)
            } else {
                self.evict(target, change)
            }
        }
        self.evict_keys(change);
    }

    #[inline(always)]
    fn evict(&mut self, target: &'a Target, change: &'a Change) {
        let Some(bindings) = &target.bindings else { return self.evict_whole(target.namespace) };
        let namespace = &self.keyspace.namespaces()[target.namespace];
        let template = namespace.inputs(target.layout);
        self.state.builder.start(template);
        let (mut scope, mut second) = change.first_and_second_scope();
        while !self.state.exhausted {
            Binder { run: self, target, namespace, template, bindings, scope, failure: None }.bind_from(0);
            let Some(next) = second.take().filter(|_| target.reads(Root::Data)) else { break };
            scope = next;
        }
    }

    #[inline(always)]
    fn evict_keys(&mut self, change: &Change) {
        if let Some(keys) = &self.rule.keys {
            change.scopes().for_each(|scope| self.evict_carried(keys, scope));
        }
    }

    fn evict_whole(&mut self, namespace: usize) {
        let added = self.keyspace.namespaces()[namespace].plan_whole(self.plan.namespace(namespace));
        self.note_added(added);
    }

    #[inline(always)]
    fn note_added(&mut self, added: Added) {
        self.state.keys += added.keys;
        self.state.patterns += added.patterns;
        if added.overflowed { self.give_up(TOO_MANY_KEYS) } else { self.count(TargetOutcome::Evicted) }
    }

    #[inline]
    fn spend(&mut self, work: usize) {
        self.state.work += work;
        if self.state.work > MAX_WORK {
            self.give_up(TOO_MUCH_WORK);
        }
    }

    /// Each item of a list, and each of many rows, looks fields up afresh.
    #[inline]
    fn spend_on_item(&mut self) {
        self.spend(ITEM_WORK + self.event.widest());
    }

    #[cold]
    fn give_up(&mut self, reason: &str) {
        if !std::mem::replace(&mut self.state.exhausted, true) {
            self.reject(|| reason.to_owned());
        }
    }

    #[inline]
    fn count(&mut self, outcome: TargetOutcome) {
        self.state.counts[self.number][outcome as usize] += 1;
    }

    #[cold]
    fn reject_gap(&mut self, path: &Path, gap: Gap, purpose: &str) {
        let (event, lists_fields) = (self.event, self.state.lists_fields);
        self.reject(|| gap.describe(path, purpose, event, lists_fields));
    }

    fn reject(&mut self, reason: impl FnOnce() -> String) {
        self.count(TargetOutcome::Rejected);
        self.state.work += 8 * ITEM_WORK;
        remark(&mut self.state.rejections, self.rule, reason);
    }

    fn notice(&mut self, reason: impl FnOnce() -> String) {
        remark(&mut self.state.notices, self.rule, reason);
    }
}

#[cold]
fn remark(remarks: &mut Vec<Rejection>, rule: &Rule, reason: impl FnOnce() -> String) {
    if remarks.len() < MAX_REMARKS {
        let reason = reason();
        if !remarks.iter().any(|known| known.reason == reason && known.rule == rule.name) {
            remarks.push(Rejection { rule: rule.name.clone(), reason });
        }
    }
}
