//! Leaves out the deletes that another delete does the work of.
//!
//! One that is asked for after a record was known to be in Kafka *covers* that record, if it is repeated as that record
//! needs. So a backlog needs each key and each pattern once. The covered record still waits until that delete is done.

use std::collections::VecDeque;

use super::Work;
use super::recent::{Recent, Trial};
use crate::engine::Moment;
use crate::engine::ledger::{Holds, Ledger};

/// Past this many batches that wait for earlier ones, the newest joins the one before it.
const MOST_WAITING: usize = 256;

#[derive(Default)]
pub struct Coverage {
    /// Each of these is sent, and repeated, as if its record had been known of only since `asked.since`.
    asked: Recent,
    trial: Trial,
    /// Has an offset for each batch that added to `asked`, held until its deletes are done.
    batches: Ledger,
    /// The holds of covered records, each until `batches` has settled up to the offset beside it.
    waiting: VecDeque<(i64, Holds)>,
    /// How many deletes have been left out.
    pub count: u64,
}

impl Coverage {
    pub(super) fn apply(&mut self, work: &mut Work, now: Moment) {
        if !self.trial.is_worthwhile(now) || work.operations.is_empty() {
            return;
        }
        if work.known_since > self.asked.since {
            // The later it is, the more it covers. Up to this, it costs no second delete.
            let longest = work.operations.iter().filter_map(|operation| operation.namespace.again_after.last()).max();
            self.asked.restart(work.known_since.max(now.saturating_sub(longest.copied().unwrap_or_default())));
        }
        work.known_since = self.asked.since;
        let (number, before) = (self.batches.read_to(), self.count);
        work.operations.retain_mut(|operation| {
            let repeats = self.asked.sift(operation, |_| {});
            self.trial.note(operation.items.len(), repeats, now);
            self.count += repeats as u64;
            !operation.items.is_empty()
        });
        if self.count > before {
            let earlier = (self.waiting.len() >= MOST_WAITING).then(|| self.waiting.pop_back()).flatten();
            let mut holds = earlier.map(|(_, holds)| holds).unwrap_or_default();
            holds.merge(&work.holds);
            self.waiting.push_back((number, holds));
        }
        work.holds.add(self.batches.read(number, number + 1, now).expect("it follows the last").0);
    }

    /// Lets the records settle whose covering deletes are done.
    pub fn release(&mut self) {
        self.batches.tidy();
        let settled = self.batches.settled();
        while self.waiting.pop_front_if(|(number, _)| Some(*number) <= settled).is_some() {}
    }

    pub fn forget(&mut self) {
        self.asked = Recent::default();
    }
}
