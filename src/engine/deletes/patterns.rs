//! Patterns that wait their turn, each held once.
//!
//! A sweep can take minutes. So only a few jobs of one shape are out at a time, and whatever comes meanwhile gathers
//! into the next. Memory then follows the distinct patterns, not the records that named them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::FixedState;

use super::{JOB_BYTES, Round, Work};
use crate::engine::Moment;
use crate::rules::keyspace::KeySet;
use crate::rules::operation::{Action, Operation, OperationKind};

const MOST_JOBS: usize = 4;
/// An eviction by what entries hold stays out until the leases that it met have settled. Later ones mustn't wait for that.
const MOST_HOLDING_JOBS: usize = 32_768;
/// The replay stream saves patterns up, to make as few sweeps as can be: about a million of them, or for this long.
const BULK_BYTES: usize = 32 << 20;
const BULK_LINGER: Duration = Duration::from_secs(30);

#[derive(Default)]
struct Queue {
    /// Its one operation gets `values` when it is sent.
    gathered: Work,
    values: KeySet,
    jobs_out: usize,
}

impl Queue {
    fn size(&self) -> usize {
        self.gathered.operations.len() * JOB_BYTES + self.values.allocated() + self.gathered.times.size()
    }
}

#[derive(Default)]
pub struct Patterns {
    is_bulk: bool,
    queues: HashMap<(Round, OperationKind), Queue, FixedState>,
    /// The queues that may have a job to send.
    stirred: Vec<(Round, OperationKind)>,
    /// The memory of those that wait.
    pub size: usize,
    /// Those that wait, and those that are out.
    pub count: usize,
    /// When patterns that are saved up go at the latest.
    bulk_due: Option<Moment>,
}

/// A set of keys can take as long to read as a sweep does, so it counts as a pattern here.
pub fn is_gathered(operation: &Operation) -> bool {
    operation.action != Action::Delete || operation.namespace.lists_keys
}

fn most_jobs((_, (_, action)): &(Round, OperationKind)) -> usize {
    if matches!(action, Action::DeleteMatching(shape) if !shape.held().is_empty()) {
        MOST_HOLDING_JOBS
    } else {
        MOST_JOBS
    }
}

impl Patterns {
    pub fn new(is_bulk: bool) -> Self {
        Self { is_bulk, ..Self::default() }
    }

    pub(super) fn add(&mut self, round: Round, Work { operations, holds, known_since, mut times }: Work) {
        let mut kinds = Vec::from_iter(operations.into_iter().map(|operation| ((round, operation.kind()), operation)));
        // A record is done when its slowest pattern is, so the timestamps go with the busiest queue.
        kinds.sort_by_cached_key(|(kind, _)| std::cmp::Reverse(self.queues.get(kind).map(|queue| queue.jobs_out)));
        for (kind, operation) in kinds {
            let queue = self.queues.entry(kind.clone()).or_default();
            self.size -= queue.size();
            self.count += operation.items.iter().filter_map(|values| queue.values.insert(values)).count();
            let gathered = &mut queue.gathered;
            self.stirred.extend(gathered.operations.is_empty().then_some(kind));
            (gathered.operations, gathered.known_since) = (vec![operation], gathered.known_since.max(known_since));
            gathered.holds.merge(&holds);
            gathered.times.append(&mut times);
            self.size += queue.size();
        }
    }

    pub(super) fn acknowledge(&mut self, round: Round, operation: &Operation) {
        let Some(kind) = is_gathered(operation).then(|| (round, operation.kind())) else { return };
        self.queues.get_mut(&kind).expect("a queue is kept while it has a job out").jobs_out -= 1;
        self.count -= operation.items.len();
        self.stirred.push(kind);
    }

    /// Lets the patterns that are saved up go at the end of this step.
    pub fn hurry(&mut self) {
        self.bulk_due = Some(Moment::ZERO);
    }

    /// Adds the work whose turn has come.
    pub(super) fn release(&mut self, now: Moment, due: &mut Vec<(Round, Work)>) {
        if self.is_bulk && (1..BULK_BYTES).contains(&self.size) && now < *self.bulk_due.get_or_insert(now + BULK_LINGER)
        {
            return;
        }
        self.bulk_due = None;
        for kind in self.stirred.drain(..) {
            let Some(queue) = self.queues.get_mut(&kind).filter(|queue| queue.jobs_out < most_jobs(&kind)) else {
                continue;
            };
            self.size -= queue.size();
            let mut work = std::mem::take(&mut queue.gathered);
            if let Some(operation) = work.operations.first_mut() {
                operation.items = Arc::new(std::mem::take(&mut queue.values).into_keys());
                queue.jobs_out += 1;
                due.push((kind.0, work));
            } else if queue.jobs_out == 0 {
                self.queues.remove(&kind);
            }
        }
    }
}
