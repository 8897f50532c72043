//! One stream's way through one partition: its state, and its ledger.

use std::time::Duration;

use super::ledger::Ledger;
use super::{CursorId, Moment};
use crate::rules::decode::SchemaId;

/// How long a question that Kafka failed to answer waits to be asked again.
const RETRY_AFTER: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// Waits to hear what the group has committed.
    Assigned,
    /// Waits for the partition's bounds, to turn this into an offset.
    Locating(Origin),
    Reading,
    /// The next record can't be read without these. It is fetched again once they have come.
    AwaitingSchemas(Vec<SchemaId>),
    /// Its range has ended, it has been revoked, or the worker is stopping.
    Stopped,
}

/// Where a cursor is to start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// In epoch milliseconds. For a live cursor, the group is new to the topic.
    Time(i64),
    /// Anything that is missing from this offset on is a gap.
    Offset(i64),
    /// The broker has refused this offset.
    Refused(i64),
    /// What lies before the end is covered by a heal.
    End,
    Repair(Repair),
}

/// Records whose deletes must be sent again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Repair {
    pub from: i64,
    pub to: i64,
    /// A witness was missing, so it also goes back as far as the longest TTL, or as Kafka does.
    pub is_open_ended: bool,
    /// A witness has shown that the deletes from here on are lost. Only that justifies a heal if the records are too.
    pub proven_from: Option<i64>,
}

impl Repair {
    /// What our own marks may say meanwhile. An offset there is taken as proof, so a mere doubt leaves none.
    pub fn vouched(&self) -> Option<i64> {
        self.proven_from.filter(|proven| *proven == self.from && !self.is_open_ended)
    }
}

pub struct Cursor {
    pub id: CursorId,
    state: State,
    pub ledger: Ledger,
    /// The first offset that it isn't to read.
    pub until: i64,
    /// The records below this offset were there before it began.
    pub backlog_end: i64,
    /// When to put its state's question to Kafka. None while that is unanswered.
    pub ask_at: Option<Moment>,
    /// When it last moved, or had no need to.
    pub moved_at: Moment,
    /// When it last moved or changed state, or had no need to.
    pub stirred_at: Moment,
    /// The last thing that went wrong for it.
    pub trouble: Option<String>,
}

impl Cursor {
    pub fn new(id: CursorId, state: State, now: Moment) -> Self {
        let ledger = Ledger::default();
        Self {
            id,
            state,
            ledger,
            until: i64::MAX,
            backlog_end: 0,
            ask_at: Some(now),
            moved_at: now,
            stirred_at: now,
            trouble: None,
        }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// The only way to change state. With a new epoch, whatever the old state asked for or fetched is ignored.
    pub fn enter(&mut self, state: State, epoch: u64, now: Moment) {
        let is_finished = state == State::Reading && self.ledger.read_to() >= self.until;
        self.state = if is_finished { State::Stopped } else { state };
        (self.id.epoch, self.ask_at, self.stirred_at) = (epoch, Some(now), now);
    }

    /// Returns whether that was the last schema that it waited for.
    pub fn take_schema(&mut self, id: &SchemaId) -> bool {
        let State::AwaitingSchemas(awaited) = &mut self.state else { return false };
        awaited.retain(|other| other != id);
        awaited.is_empty()
    }

    pub fn moved(&mut self, now: Moment) {
        (self.moved_at, self.stirred_at, self.trouble) = (now, now, None);
    }

    pub fn failed(&mut self, error: String, now: Moment) {
        (self.ask_at, self.trouble) = (Some(now + RETRY_AFTER), Some(error));
    }
}
