//! What we keep for a partition while the group has given it to us.

use std::collections::BTreeMap;

use super::cursor::{Origin, Repair};
use super::ledger::Hold;
use super::{LinkId, Moment};

#[derive(Default)]
pub struct Share {
    /// Changes when its offsets lose their meaning, so that a late answer about the old ones is ignored.
    pub epoch: u64,
    pub committed: Option<i64>,
    pub first_partitions: i32,
    /// Where the group began, if it began with us. No delete before that can have been rolled back.
    pub fresh_start: Option<i64>,
    /// What each link's witness says of it. None until the cursor has been located.
    pub trust: Option<BTreeMap<LinkId, Trust>>,
    /// What its replay cursor, if it has one, was opened for.
    pub repair: Option<Repair>,
    pub heal: Heal,
}

impl Share {
    /// The live cursor has been placed at `offset`.
    pub fn locate(&mut self, offset: i64, origin: Origin, links: impl Iterator<Item = LinkId>, now: Moment) {
        self.trust.get_or_insert_with(|| links.map(|link| (link, Trust::Unread { until: offset })).collect());
        match origin {
            Origin::Time(_) => self.fresh_start = Some(offset),
            Origin::End => self.heal.skipped_at = Some(now),
            Origin::Offset(_) | Origin::Refused(_) | Origin::Repair(_) => {}
        }
    }
}

/// What a mark was written from.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Claim {
    /// None while a gap is being healed.
    pub settled: Option<i64>,
    /// Lower than `settled` while a rollback is being repaired.
    pub vouched: Option<i64>,
}

/// What is known of one partition's marks on one link.
pub enum Trust {
    /// Deletes for the records below `until` went over other links.
    Unread { until: i64 },
    /// With what we have written to each mark, and which is to be overwritten next.
    Read { claims: [Option<Claim>; 2], next: usize },
}

#[derive(Default)]
pub struct Heal {
    /// Keeps the partition from settling until the heal is sent, and then goes with it.
    pub hold: Option<Hold>,
    /// When the cursor skipped to the partition's end. The heal stands in for all before that.
    pub skipped_at: Option<Moment>,
    /// When the last heal was sent, in epoch milliseconds. Data with an older mark has been rolled back past it.
    pub sent_at: Option<i64>,
}

impl Heal {
    pub fn is_waiting(&self) -> bool {
        self.hold.is_some()
    }

    pub fn was_after(&self, time: i64) -> bool {
        self.sent_at.is_some_and(|sent_at| sent_at > time)
    }
}
