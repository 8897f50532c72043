//! Operations that wait for their time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{JOB_BYTES, Round, Work};
use crate::engine::Moment;
use crate::rules::operation::Operation;

/// Operations that fall due within one step go together, so that a trickle of events is repeated in bulk.
const STEP: Duration = Duration::from_millis(20);
/// Lists are joined up to this size. A longer one would be copied again and again as it grew.
const LIST_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Schedule {
    /// Each with its size.
    waiting: BTreeMap<(Moment, Round), (Work, usize)>,
    pub size: usize,
}

impl Schedule {
    /// The records behind `source` wait for all that falls due then, even if this operation has no items.
    pub fn add(&mut self, due: Moment, round: Round, operation: &Operation, source: &Work) {
        let step = Duration::from_nanos_u128(due.as_nanos().next_multiple_of(STEP.as_nanos()));
        let (work, size) = self.waiting.entry((step, round)).or_default();
        let added = operation.items.size() + if *size == 0 { JOB_BYTES } else { 0 };
        match work.operations.iter_mut().rfind(|other| other.is_like(operation)) {
            _ if operation.items.is_empty() => {}
            Some(other) if other.items.size() + added < LIST_BYTES => {
                Arc::make_mut(&mut other.items).append(&operation.items)
            }
            _ => work.operations.push(operation.clone()),
        }
        work.holds.merge(&source.holds);
        work.known_since = work.known_since.max(source.known_since);
        *size += added;
        self.size += added;
    }

    pub fn next_due(&self) -> Option<Moment> {
        self.waiting.keys().next().map(|(due, _)| *due)
    }

    pub fn pop_due(&mut self, now: Moment) -> Option<(Round, Work)> {
        let ((_, round), (work, size)) =
            self.waiting.first_entry().filter(|first| first.key().0 <= now)?.remove_entry();
        self.size -= size;
        Some((round, work))
    }
}
