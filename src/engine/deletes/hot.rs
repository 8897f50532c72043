//! Spares a hot key most of its second deletes.
//!
//! Time is cut into windows. A key's first delete in a window is repeated as usual. All its others share one repeat,
//! counted from the window's end. No deadline ever moves, so a key that is always hot still settles.

use std::time::Duration;

use super::recent::{Recent, Trial};
use crate::engine::Moment;
use crate::rules::keyspace::KeyList;
use crate::rules::operation::Operation;

const WINDOW: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct HotKeys {
    /// What has been deleted in this window, and what more than once.
    deleted: Recent,
    hot: Recent,
    trial: Trial,
}

impl HotKeys {
    /// Takes the hot items out of an operation that has just been acknowledged. If there were any, gives the window's
    /// end, and those of them that don't have their shared repeat yet.
    pub fn take(&mut self, operation: &mut Operation, now: Moment) -> Option<(Moment, Operation)> {
        if !self.trial.is_worthwhile(now) {
            return None;
        }
        if now >= self.deleted.since + WINDOW {
            self.deleted.restart(now);
            self.hot.restart(now);
        }
        let mut items = KeyList::default();
        let repeats = self.deleted.sift(operation, |item| items.push(item));
        self.trial.note(operation.items.len(), repeats, now);
        (repeats > 0).then(|| {
            let mut hot = operation.with_items(items);
            self.hot.sift(&mut hot, |_| {});
            (self.deleted.since + WINDOW, hot)
        })
    }
}
