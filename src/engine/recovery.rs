//! Makes up for lost deletes. A rollback in Redis is *repaired*, by replaying records. A gap in Kafka leaves nothing
//! to replay, so it is *healed*, by emptying the namespaces that its topic feeds.

use std::collections::BTreeSet;
use std::time::Duration;

use super::cursor::{Origin, Repair, State};
use super::ledger::{Holds, Ledger};
use super::share::{Heal, Trust};
use super::{Batch, CursorId, Engine, GapCause, Notice, Stream};
use crate::rules::operation::Operation;
use crate::rules::plan::Evictions;
use crate::topics::{Bounds, Partition};

/// A heal waits at least this long for the topic's other partitions to report theirs, so that it is done once.
const LEAST_HEAL_DELAY: Duration = Duration::from_millis(300);

impl Engine {
    /// False if only shadow rules read it, and so there are no deletes to make up for.
    fn evicts_for(&self, partition: &Partition) -> bool {
        self.mappings.rules_reading(&partition.topic).any(|rule| !rule.is_shadow())
    }

    /// What is left of the partition's repair, if it has one.
    pub(super) fn repair(&self, partition: &Partition) -> Option<Repair> {
        let (repair, cursor) = (self.shares.get(partition)?.repair?, self.cursor(Stream::Replay, partition)?);
        // The ledger is at zero until the cursor has been located.
        let from = repair.from.max(cursor.ledger.settled()?);
        Some(Repair { from, proven_from: repair.proven_from.map(|proven| proven.max(from)), ..repair })
    }

    /// A witness vouches for what is below `vouched`, where we have sent all below `to`. Returns whether any is in doubt.
    pub(super) fn begin_repair(
        &mut self,
        partition: &Partition,
        vouched: Option<i64>,
        to: i64,
        is_proof: bool,
    ) -> bool {
        let floor = self.shares[partition].fresh_start.unwrap_or(0);
        let from = vouched.map(|offset| offset.max(floor));
        if from.unwrap_or(floor) >= to || !self.evicts_for(partition) {
            return false;
        }
        let proven_from = from.filter(|_| is_proof);
        let mut repair = Repair { from: from.unwrap_or(to), to, is_open_ended: from.is_none(), proven_from };
        if let Some(earlier) = self.repair(partition) {
            repair = Repair {
                from: repair.from.min(earlier.from),
                to: repair.to.max(earlier.to),
                is_open_ended: repair.is_open_ended || earlier.is_open_ended,
                proven_from: proven_from.into_iter().chain(earlier.proven_from).min(),
            };
        }
        self.locate_repair(partition, repair);
        true
    }

    fn locate_repair(&mut self, partition: &Partition, repair: Repair) {
        self.shares.get_mut(partition).expect("only a share is repaired").repair = Some(repair);
        let state = if self.is_leaving(partition) { State::Stopped } else { State::Locating(Origin::Repair(repair)) };
        self.open(Stream::Replay, partition, state);
    }

    pub(super) fn start_repair(&mut self, id: &CursorId, repair: Repair, bounds: Bounds) {
        if repair.proven_from.is_some_and(|offset| bounds.has_lost(offset)) {
            return self.begin_heal(&id.partition, GapCause::BeyondRepair);
        }
        let share = self.shares.get_mut(&id.partition).expect("only a share is repaired");
        let by_time = if repair.is_open_ended { bounds.start().max(share.fresh_start.unwrap_or(0)) } else { i64::MAX };
        let to = repair.to.min(bounds.end);
        let from = repair.from.min(by_time).max(bounds.low).min(to);
        share.repair = Some(Repair {
            from,
            to,
            is_open_ended: false,
            proven_from: repair.proven_from.map(|proven| proven.min(to)),
        });
        let cursor = self.current(id).expect("it has just been located");
        (cursor.ledger, cursor.until) = (Ledger::starting_at(from), to);
        self.start_reading(id, to);
    }

    /// Kafka has refused the replay stream's next offset.
    pub(super) fn take_lost_range(&mut self, partition: &Partition) {
        match self.repair(partition) {
            Some(repair) => self.locate_repair(partition, repair),
            None => self.report(Notice::RangeLost(partition.clone())),
        }
    }

    /// Skips to the partition's end, and commits nothing until its topic's namespaces have been emptied.
    pub(super) fn begin_heal(&mut self, partition: &Partition, cause: GapCause) {
        let epoch = self.next_epoch();
        let hold = self.cursor_mut(Stream::Live, partition).map(|cursor| cursor.ledger.hold_everything());
        let share = self.shares.get_mut(partition).expect("only a share is healed");
        let was_waiting = std::mem::replace(&mut share.heal, Heal { hold, ..Heal::default() }).is_waiting();
        (share.epoch, share.committed, share.fresh_start, share.repair) = (epoch, None, None, None);
        for trust in share.trust.iter_mut().flat_map(|trust| trust.values_mut()) {
            if let Trust::Read { claims, .. } = trust {
                *claims = [None; 2];
            }
        }
        self.close(Stream::Replay, partition);
        if !self.is_leaving(partition) {
            self.enter(Stream::Live, partition, State::Locating(Origin::End));
        }
        if !was_waiting && self.evicts_for(partition) {
            self.report(Notice::Gap(partition.clone(), cause));
        }
    }

    /// Ends the repairs that have settled, and sends the heals that are due.
    pub(super) fn recover(&mut self) {
        let is_repaired = |partition: &&Partition| {
            self.cursor(Stream::Replay, partition).is_some_and(|cursor| cursor.ledger.settled() >= Some(cursor.until))
        };
        let repaired = Vec::from_iter(self.shares.keys().filter(is_repaired).cloned());
        repaired.iter().for_each(|partition| self.close(Stream::Replay, partition));
        if !repaired.is_empty() && self.shares.keys().all(|partition| self.repair(partition).is_none()) {
            self.report(Notice::Repaired);
        }
        self.heal();
    }

    fn heal(&mut self) {
        let waiting = self.shares.iter().filter(|(_, share)| share.heal.is_waiting());
        let skipped = waiting.filter_map(|(partition, share)| Some((partition.clone(), share.heal.skipped_at?)));
        let (partitions, moments): (Vec<_>, Vec<_>) = skipped.unzip();
        let Some(known_since) = moments.into_iter().max() else { return };
        let topics = BTreeSet::from_iter(partitions.iter().map(|partition| &partition.topic));
        let fed = BTreeSet::from_iter(topics.into_iter().flat_map(|topic| self.mappings.namespaces_fed_by(topic)));
        let namespaces = self.mappings.keyspace().namespaces();
        // Once every slow reader of those records' time has finished, one sweep is enough.
        let delays = fed.iter().flat_map(|fed| &namespaces[*fed].again_after);
        let is_due = self.now >= known_since + delays.fold(LEAST_HEAL_DELAY, |longest, delay| longest.max(*delay));
        if !is_due || !partitions.iter().all(|partition| self.are_witnesses_read(partition)) {
            return;
        }
        let operations = fed.into_iter().flat_map(|index| {
            let mut whole = Evictions::default();
            namespaces[index].plan_whole(&mut whole);
            Operation::all(&self.mappings, index, whole)
        });
        let (batch, mut holds) = (Batch { operations: operations.collect(), ..Batch::default() }, Holds::default());
        let sent = || Heal { sent_at: Some(self.time_of_day()), ..Heal::default() };
        for (partition, sent) in Vec::from_iter(partitions.iter().map(|partition| (partition, sent()))) {
            let heal = &mut self.shares.get_mut(partition).expect("it was just listed").heal;
            holds.add(std::mem::replace(heal, sent).hold.expect("it was waiting"));
        }
        if partitions.iter().any(|partition| self.evicts_for(partition)) {
            self.report(Notice::Healing);
        }
        let deletes = &mut self.deletes[Stream::Replay as usize];
        deletes.submit(batch, holds, known_since, self.now);
        deletes.patterns.hurry();
    }
}
