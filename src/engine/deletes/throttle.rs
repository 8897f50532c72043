//! `at_most_every`: the first eviction of a key or pattern goes at once, and more within that time become one at its end.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;

use crate::engine::Moment;
use crate::rules::keyspace::KeyList;
use crate::rules::operation::{Operation, OperationKind};

/// Past this much, an item that isn't known yet goes at once and isn't remembered.
const MAX_BYTES: usize = 16 << 20;
/// What an item costs beside its text.
const ITEM_BYTES: usize = 64;
const PRUNE_INTERVAL: Duration = Duration::from_secs(1);

/// When each item last went, or is next to go.
type Turns = HashMap<Box<[u8]>, Moment>;

#[derive(Default)]
pub struct Throttle {
    turns: HashMap<OperationKind, Turns>,
    size: usize,
    prune_at: Moment,
}

impl Throttle {
    /// Leaves in the operation what goes now. Gives what goes later, by when; a list is empty if all that falls due then
    /// was already waiting.
    pub fn defer(&mut self, operation: &mut Operation, every: Duration, now: Moment) -> BTreeMap<Moment, KeyList> {
        self.prune(now);
        let turns = self.turns.entry(operation.kind()).or_default();
        let (mut at_once, mut later) = (KeyList::default(), BTreeMap::<_, KeyList>::new());
        for item in operation.items.iter() {
            match turns.get_mut(item) {
                Some(turn) if *turn > now => drop(later.entry(*turn).or_default()),
                Some(turn) => {
                    *turn = now.max(*turn + every);
                    if *turn > now { later.entry(*turn).or_default() } else { &mut at_once }.push(item);
                }
                None => {
                    at_once.push(item);
                    if self.size < MAX_BYTES {
                        self.size += item.len() + ITEM_BYTES;
                        turns.insert(item.into(), now);
                    }
                }
            }
        }
        operation.items = Arc::new(at_once);
        later
    }

    fn prune(&mut self, now: Moment) {
        if now >= self.prune_at {
            self.turns.retain(|(namespace, _), turns| {
                let expired = turns.extract_if(|_, turn| *turn + namespace.at_most_every.unwrap_or_default() <= now);
                self.size -= expired.map(|(item, _)| item.len() + ITEM_BYTES).sum::<usize>();
                !turns.is_empty()
            });
            self.prune_at = now + PRUNE_INTERVAL;
        }
    }
}
