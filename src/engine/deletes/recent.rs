//! Finds the items of an operation that have been seen lately.

use std::sync::Arc;
use std::time::Duration;

use super::seen::Seen;
use crate::engine::Moment;
use crate::rules::operation::{Action, Operation, OperationKind};

/// Room for nearly half a million keys, as a namespace's literal start isn't stored.
const MAX_BYTES: usize = 14 << 20;
/// If hardly any of this many items was a repeat, nobody looks for repeats for a while.
const TRIAL_ITEMS: usize = 150_000;
const WORTHWHILE_REPEATS: usize = TRIAL_ITEMS / 50;
const REST: Duration = Duration::from_secs(3);

/// The items seen since the last restart, which is known by a moment.
#[derive(Default)]
pub struct Recent {
    sets: foldhash::HashMap<OperationKind, Seen>,
    size: usize,
    pub since: Moment,
}

impl Recent {
    /// Forgets every item, and keeps the memory that was well used.
    pub fn restart(&mut self, since: Moment) {
        self.sets.retain(|_, set| !set.is_oversized());
        self.sets.values_mut().for_each(Seen::clear);
        (self.size, self.since) = (0, since);
    }

    /// Takes the items that have been seen out of the operation, and gives each to `repeated`. Returns how many they were.
    pub fn sift(&mut self, operation: &mut Operation, repeated: impl FnMut(&[u8])) -> usize {
        // The items that never came again make room. They are most of them, and the least likely to come.
        if self.size >= MAX_BYTES {
            self.sets.values_mut().for_each(Seen::thin);
            self.size = self.sets.values().map(Seen::size).sum();
        }
        let set = self.sets.entry(operation.kind()).or_insert_with(|| Seen::new(lead(operation)));
        let size = set.size();
        let new = set.sift(&operation.items, repeated);
        self.size += set.size() - size;
        let repeats = operation.items.len() - new.len();
        operation.items = Arc::new(new);
        repeats
    }
}

/// What all items of the operation's kind start with.
fn lead(operation: &Operation) -> &[u8] {
    match (&operation.action, &operation.namespace.templates[..]) {
        (Action::Delete, [template]) => template.lead.as_bytes(),
        _ => &[],
    }
}

/// Keeps the search for repeats from costing much where there are none.
#[derive(Default)]
pub struct Trial {
    items: usize,
    repeats: usize,
    rests_until: Moment,
}

impl Trial {
    pub fn is_worthwhile(&self, now: Moment) -> bool {
        now >= self.rests_until
    }

    pub fn note(&mut self, new: usize, repeats: usize, now: Moment) {
        (self.items, self.repeats) = (self.items + new + repeats, self.repeats + repeats);
        if self.items >= TRIAL_ITEMS {
            let rest = if self.repeats < WORTHWHILE_REPEATS { REST } else { Duration::ZERO };
            *self = Self { rests_until: now + rest, ..Self::default() };
        }
    }
}
