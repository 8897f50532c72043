//! The stamp that a key's entry is held against, from events that several partitions deliver in any order.

use std::cmp::Ordering;

use super::history::Position;
use crate::rules::version::{Effect, Stamp};

/// In one partition, order is known. Across several it doesn't matter, since the highest version wins, unless the
/// row may have been deleted and created again. Then only timestamps can say which event came last.
#[derive(Clone, Debug, Default)]
pub struct Latest {
    in_order: Stamp,
    /// Of the event that came last, with its time and its partition.
    last: Stamp,
    time: i64,
    range: Option<u32>,
    is_spread: bool,
    may_restart: bool,
    has_unversioned: bool,
}

impl Latest {
    pub fn add(&mut self, stamp: &Stamp, at: Position) {
        let (range, time) = (at.range as u32, at.time.unwrap_or(0));
        let is_same_partition = *self.range.get_or_insert(range) == range;
        self.in_order.advance(stamp);
        self.is_spread |= !is_same_partition;
        self.may_restart |= stamp.effect != Effect::Written;
        let is_lower = || {
            let versions = stamp.version.as_ref().zip(self.last.version.as_ref());
            versions.and_then(|(next, last)| next.compare(last)) == Some(Ordering::Less)
        };
        if *stamp == Stamp::default() {
            self.has_unversioned = true;
        } else if is_same_partition || time > self.time || time == self.time && !is_lower() {
            match stamp.version {
                Some(_) => self.last.clone_from(stamp),
                None => self.last.advance(stamp),
            }
            (self.time, self.range) = (time, Some(range));
        }
    }

    pub fn stamp(&self) -> Stamp {
        if !(self.is_spread && self.may_restart) {
            return self.in_order.clone();
        }
        let mut stamp = self.last.clone();
        if self.has_unversioned && stamp.effect != Effect::Deleted {
            stamp.advance(&Stamp::default());
        }
        stamp
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::version::Effect::*;
    use crate::rules::version::Version;

    fn stamp(effect: Effect, version: &str) -> Stamp {
        Stamp { version: (!version.is_empty()).then(|| Version::parse(version)), effect }
    }

    /// However the events are dealt to partitions, and however those take turns.
    #[track_caller]
    fn always_gives(events: &[(Effect, &str)], expected: (Effect, &str)) {
        let mut dice = fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let mut partitions = [const { Vec::new() }; 3];
            for (time, (effect, version)) in events.iter().enumerate().rev() {
                partitions[dice.usize(..3)].push((time as i64 + 1, stamp(*effect, version)));
            }
            let mut latest = Latest::default();
            while partitions.iter().any(|left| !left.is_empty()) {
                let range = dice.usize(..3);
                if let Some((time, stamp)) = partitions[range].pop() {
                    latest.add(&stamp, Position { range, offset: 0, time: Some(time) });
                }
            }
            assert_eq!(latest.stamp(), stamp(expected.0, expected.1));
        }
    }

    #[test]
    fn the_highest_version_wins() {
        always_gives(&[(Written, "1"), (Written, "9"), (Written, "4")], (Written, "9"));
    }

    #[test]
    fn a_row_that_is_created_again_starts_afresh() {
        always_gives(&[(Written, "9"), (Deleted, "9"), (Created, "1"), (Written, "2")], (Written, "2"));
        always_gives(&[(Created, "1"), (Written, "9"), (Deleted, "9")], (Deleted, "9"));
    }

    #[test]
    fn an_event_with_no_version_keeps_the_one_before() {
        always_gives(&[(Written, "9"), (Deleted, "9"), (Created, "1"), (MayBeGone, "")], (MayBeGone, "1"));
    }
}
