//! Decides what is read, deleted and committed, and when. It does no I/O and reads no clock: it is told
//! [facts](Fact), and answers with [commands](Command). `run`, `replay` and the simulation all drive this one engine.

mod cursor;
mod deletes;
mod ledger;
mod mark;
mod membership;
mod messages;
mod neighbours;
mod progress;
mod reading;
mod rechecks;
mod recovery;
mod schemas;
mod share;
#[cfg(test)]
mod simulation;
mod starting;
mod witness;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use mark::Mark;
pub use messages::*;
pub use neighbours::SHARED_GROUP;
pub use progress::{Stall, Standing};
pub use starting::{Start, horizon};

use crate::rules::mapping::Mappings;
use crate::topics::Partition;
use cursor::{Cursor, State};
use deletes::Deletes;
use membership::Group;
use neighbours::Neighbours;
use rechecks::Rechecks;
use schemas::Lookups;
use share::Share;
use witness::Link;

pub struct Options {
    /// Whether it joins a consumer group. If not, it reads only what [`Fact::Replay`] gives it.
    pub is_member: bool,
    pub start: Start,
    pub commit_interval: Duration,
    /// The time of day at moment zero, in epoch milliseconds.
    pub started_at: i64,
}

pub struct Engine {
    options: Options,
    mappings: Arc<Mappings>,
    now: Moment,
    cursors: BTreeMap<(Stream, Partition), Cursor>,
    /// The partitions that the group has given us. Each has a live cursor.
    shares: BTreeMap<Partition, Share>,
    group: Group,
    links: Vec<Link>,
    neighbours: Neighbours,
    /// For each of [`Stream::BOTH`].
    deletes: [Deletes; 2],
    rechecks: Rechecks,
    lookups: Lookups,
    /// For each stream, whether the cursors to fetch for have changed since the last [`Command::Fetch`].
    is_fetch_outdated: [bool; 3],
    /// For each stream, whether reading waited on us or on Redis at the last tick.
    is_full: [bool; 3],
    is_stopping: bool,
    last_epoch: u64,
    commands: Vec<Command>,
}

impl Engine {
    pub fn new(mappings: Arc<Mappings>, options: Options) -> Self {
        Self {
            options,
            mappings,
            now: Moment::ZERO,
            cursors: BTreeMap::new(),
            shares: BTreeMap::new(),
            group: Group::default(),
            links: Vec::new(),
            neighbours: Neighbours::new(),
            deletes: Stream::BOTH.map(Deletes::new),
            rechecks: Rechecks::default(),
            lookups: Lookups::default(),
            is_fetch_outdated: [false; 3],
            is_full: [false; 3],
            is_stopping: false,
            last_epoch: 0,
            commands: Vec::new(),
        }
    }

    /// Takes in a fact. The commands must be carried out in order, before any more records are read.
    pub fn step(&mut self, now: Moment, fact: Fact) -> Vec<Command> {
        self.now = now;
        // These come too often to look over every partition each time. What they change is seen at the next tick.
        let is_routine = matches!(
            fact,
            Fact::Read(..) | Fact::Acknowledged { .. } | Fact::Woken | Fact::Ends(_) | Fact::Rechecked(_)
        );
        match fact {
            Fact::Tick { is_cache_full } => {
                self.tick_rechecks();
                self.watch_progress(is_cache_full);
            }
            Fact::Woken => {}
            Fact::Reloaded(mappings) => self.reload(mappings),
            Fact::Replay(ranges) => self.replay(ranges),
            Fact::Stop => self.stop(),
            Fact::Topics(topics) => self.take_topics(topics),
            Fact::Assigned(partitions) => self.assign(partitions),
            Fact::Revoked { partitions, is_lost } => self.revoke(partitions, is_lost),
            Fact::Commits(cursors, commits) if cursors.is_empty() => self.take_neighbours_commits(commits),
            Fact::Commits(cursors, commits) => self.take_commits(cursors, commits),
            Fact::Committed(outcome) => self.take_commit_outcome(outcome),
            Fact::Bounds(answers) => answers.into_iter().for_each(|(id, bounds)| self.take_bounds(&id, bounds)),
            Fact::Ends(answers) => answers.into_iter().for_each(|(id, end)| self.take_end(&id, end)),
            Fact::Read(stream, batch) => self.take_batch(stream, batch),
            Fact::FetchFailed(id, error) => self.take_fetch_error(&id, error),
            Fact::Schema(id, outcome) => self.take_schema(id, outcome),
            Fact::Rechecked(stale) => self.take_stale(stale),
            Fact::Acknowledged { job: JobId { stream: Stream::Resume, .. }, .. } => self.finish_recheck(),
            Fact::Acknowledged { job, prompt_since } => self.deletes(job.stream).acknowledge(job, prompt_since, now),
            Fact::Links { ids, hides_shards } => self.take_links(ids, hides_shards),
            Fact::Seeding(is_seeding) => self.neighbours.is_seeding = is_seeding,
            Fact::Witness(link, reply) => self.take_witness(link, reply),
        }
        if !is_routine {
            self.ask_topics();
            self.subscribe();
            self.look_at_neighbours();
            self.end_resumes();
            self.ask_about_partitions();
            self.recover();
            self.write_witnesses();
            self.commit();
            self.release();
        }
        self.ask_schemas();
        if self.deletes(Stream::Replay).patterns.size > 0 && !self.is_replay_moving() {
            self.deletes(Stream::Replay).patterns.hurry();
        }
        self.commands.extend(self.deletes.iter_mut().flat_map(|deletes| deletes.take_due(now)).map(Command::Evict));
        self.update_fetches();
        std::mem::take(&mut self.commands)
    }

    /// When it needs a [`Fact::Woken`], if no other fact comes first.
    pub fn wake_at(&self) -> Option<Moment> {
        self.deletes.iter().filter_map(|deletes| deletes.wake_at(self.now)).min()
    }

    /// Whether it can take another batch. If not, the records wait in Kafka.
    pub fn has_room(&self, stream: Stream) -> bool {
        match stream {
            Stream::Resume => self.has_room_to_resume(),
            _ => self.deletes[stream as usize].has_room(self.now),
        }
    }

    pub fn mappings(&self) -> &Arc<Mappings> {
        &self.mappings
    }

    /// Work under way finishes under the old mappings, which it has already turned into operations.
    fn reload(&mut self, mappings: Arc<Mappings>) {
        self.mappings = mappings;
        self.group.ask_topics_now();
    }

    /// A repair is abandoned: the witness tells the partition's next owner of it.
    fn stop(&mut self) {
        self.is_stopping = true;
        for (stream, partition) in Vec::from_iter(self.cursors.keys().cloned()) {
            self.enter(stream, &partition, State::Stopped);
        }
    }

    fn deletes(&mut self, stream: Stream) -> &mut Deletes {
        &mut self.deletes[stream as usize]
    }

    fn next_epoch(&mut self) -> u64 {
        self.last_epoch += 1;
        self.last_epoch
    }

    /// The time of day, in epoch milliseconds.
    fn time_of_day(&self) -> i64 {
        self.options.started_at + self.now.as_millis() as i64
    }

    fn report(&mut self, notice: Notice) {
        self.commands.push(Command::Report(notice));
    }

    /// Replaces any cursor that the stream had on the partition.
    fn open(&mut self, stream: Stream, partition: &Partition, state: State) -> &mut Cursor {
        let id = CursorId { stream, partition: partition.clone(), epoch: self.next_epoch() };
        self.is_fetch_outdated[stream as usize] = true;
        self.cursors.insert((stream, partition.clone()), Cursor::new(id, state, self.now));
        self.cursor_mut(stream, partition).expect("it was just inserted")
    }

    fn close(&mut self, stream: Stream, partition: &Partition) {
        self.is_fetch_outdated[stream as usize] |= self.cursors.remove(&(stream, partition.clone())).is_some();
    }

    fn enter(&mut self, stream: Stream, partition: &Partition, state: State) {
        let (epoch, now) = (self.next_epoch(), self.now);
        self.cursor_mut(stream, partition).into_iter().for_each(|cursor| cursor.enter(state.clone(), epoch, now));
        self.is_fetch_outdated[stream as usize] = true;
    }

    fn cursor(&self, stream: Stream, partition: &Partition) -> Option<&Cursor> {
        self.cursors.get(&(stream, partition.clone()))
    }

    fn cursor_mut(&mut self, stream: Stream, partition: &Partition) -> Option<&mut Cursor> {
        self.cursors.get_mut(&(stream, partition.clone()))
    }

    /// None if the cursor has changed state, or gone, since it had this id.
    fn current(&mut self, id: &CursorId) -> Option<&mut Cursor> {
        self.cursor_mut(id.stream, &id.partition).filter(|cursor| cursor.id == *id)
    }
}
