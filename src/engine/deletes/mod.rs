//! One stream's operations, from the moment they are asked for until their last delete has been acknowledged.
//!
//! A reader that fetched the old row just before a change can store it just after the delete. So an operation is sent
//! again at each of its namespace's `again_after`, counted from the first acknowledgement.

mod coverage;
mod hot;
mod patterns;
mod recent;
mod schedule;
mod seen;
mod throttle;

use std::collections::BTreeMap;
use std::time::Duration;

use super::ledger::Holds;
use super::{Batch, Job, JobId, Moment, Stream, Timestamps};
use crate::rules::operation::Operation;
use coverage::Coverage;
use hot::HotKeys;
use patterns::Patterns;
use schedule::Schedule;
use throttle::Throttle;

/// The most that may be under way. At that, reading waits, and the records left in Kafka grow old enough to need no
/// second delete.
const MAX_BYTES: usize = 64 << 20;
/// What a job costs beside its keys, here and on its way to Redis.
const JOB_BYTES: usize = 512;
/// A backlog that was there at the start needs no second deletes once it has been known of for a moment. If it is
/// large, waiting that out is cheaper than holding and repeating its deletes.
const WARM_UP: Duration = Duration::from_secs(1);
const WARM_UP_BACKLOG: i64 = 200_000;
const WARM_UP_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Round {
    First,
    /// For `again_after`.
    Again,
    /// For a second delete during which Redis stalled. It is never repeated, so a Redis that is always slow still settles.
    Last,
}

/// Operations that are sent together.
#[derive(Default)]
struct Work {
    operations: Vec<Operation>,
    holds: Holds,
    /// By when their records were known to be in Kafka.
    known_since: Moment,
    times: Timestamps,
}

struct Sent {
    work: Work,
    round: Round,
    at: Moment,
    size: usize,
}

pub struct Deletes {
    stream: Stream,
    /// Behind such an endpoint one shard can stall unseen, so no second delete is left out.
    pub hides_shards: bool,
    pub coverage: Coverage,
    throttle: Throttle,
    /// Exact keys, which go at the end of this step.
    ready: Vec<(Round, Work)>,
    pub patterns: Patterns,
    sent: BTreeMap<u64, Sent>,
    sent_bytes: usize,
    last_job: u64,
    prompt_since: Moment,
    hot_keys: HotKeys,
    schedule: Schedule,
    /// How many offsets were waiting when cursors started, and when the first of them did.
    backlog: i64,
    started_at: Option<Moment>,
}

impl Deletes {
    pub fn new(stream: Stream) -> Self {
        Self {
            stream,
            hides_shards: false,
            coverage: Coverage::default(),
            throttle: Throttle::default(),
            ready: Vec::new(),
            patterns: Patterns::new(stream == Stream::Replay),
            sent: BTreeMap::new(),
            sent_bytes: 0,
            last_job: 0,
            prompt_since: Moment::ZERO,
            hot_keys: HotKeys::default(),
            schedule: Schedule::default(),
            backlog: 0,
            started_at: None,
        }
    }

    pub fn submit(&mut self, batch: Batch, holds: Holds, known_since: Moment, now: Moment) {
        let Batch { operations, key_times: times, pattern_times, .. } = batch;
        let mut work = Work { operations, holds, known_since, times };
        self.coverage.apply(&mut work, now);
        for mut operation in std::mem::take(&mut work.operations) {
            if let Some(every) = operation.namespace.at_most_every.filter(|_| self.stream == Stream::Live) {
                for (due, items) in self.throttle.defer(&mut operation, every, now) {
                    self.schedule.add(due, Round::First, &operation.with_items(items), &work);
                }
            }
            work.operations.extend(Some(operation).filter(|operation| !operation.items.is_empty()));
        }
        self.queue(Round::First, work, pattern_times);
    }

    /// Exact keys and patterns part here, so that neither waits for the other.
    fn queue(&mut self, round: Round, mut work: Work, mut pattern_times: Timestamps) {
        let operations = Vec::from_iter(work.operations.extract_if(.., |operation| patterns::is_gathered(operation)));
        if operations.is_empty() {
            work.times.append(&mut pattern_times);
        } else {
            if work.operations.is_empty() {
                pattern_times.append(&mut work.times);
            }
            self.patterns.add(round, Work { operations, holds: work.holds.clone(), times: pattern_times, ..work });
        }
        // Records whose deletes were all left out still have their delay measured.
        if !work.operations.is_empty() || !work.times.all.is_empty() {
            self.ready.push((round, work));
        }
    }

    /// The jobs to send now.
    pub fn take_due(&mut self, now: Moment) -> Vec<Job> {
        while let Some((round, work)) = self.schedule.pop_due(now) {
            self.queue(round, work, Timestamps::default());
        }
        let mut due = std::mem::take(&mut self.ready);
        self.patterns.release(now, &mut due);
        let send = |(round, mut work): (Round, Work)| {
            let (times, operations) = (std::mem::take(&mut work.times), work.operations.clone());
            let items = operations.iter().map(|operation| operation.items.size()).sum::<usize>();
            let size = JOB_BYTES + items + times.size();
            (self.last_job, self.sent_bytes) = (self.last_job + 1, self.sent_bytes + size);
            self.sent.insert(self.last_job, Sent { work, round, at: now, size });
            let id = JobId { stream: self.stream, number: self.last_job };
            Job { id, is_repeat: round != Round::First, operations, times }
        };
        let jobs = due.into_iter().map(send).collect();
        if self.sent.is_empty() && self.schedule.size == 0 {
            self.coverage.release();
        }
        jobs
    }

    pub fn acknowledge(&mut self, job: JobId, prompt_since: Moment, now: Moment) {
        let Some(Sent { mut work, round, at, size }) = self.sent.remove(&job.number) else { return };
        self.sent_bytes -= size;
        if std::mem::replace(&mut self.prompt_since, prompt_since) != prompt_since {
            self.coverage.forget();
        }
        // How long slow readers had had to finish when it was sent. While Redis stalls, their writes only queue up.
        let grace =
            if self.hides_shards { Duration::ZERO } else { at.saturating_sub(work.known_since.max(prompt_since)) };
        for mut operation in std::mem::take(&mut work.operations) {
            self.patterns.acknowledge(round, &operation);
            let namespace = operation.namespace.clone();
            match (round, &namespace.again_after[..]) {
                (Round::First, delays @ [.., longest]) if grace < *longest => {
                    if let Some((from, hot)) = self.hot_keys.take(&mut operation, now) {
                        delays.iter().for_each(|delay| self.schedule.add(from + *delay, Round::Again, &hot, &work));
                    }
                    let owed = delays.iter().filter(|delay| grace < **delay);
                    owed.for_each(|delay| self.schedule.add(now + *delay, Round::Again, &operation, &work));
                }
                (Round::Again, [shortest, ..]) if prompt_since > at => {
                    self.schedule.add(now + *shortest, Round::Last, &operation, &work);
                }
                _ => {}
            }
        }
    }

    pub fn expect_backlog(&mut self, offsets: i64, now: Moment) {
        self.backlog += offsets;
        self.started_at.get_or_insert(now);
    }

    fn warm_at(&self, now: Moment) -> Option<Moment> {
        Some(self.started_at? + WARM_UP).filter(|warm_at| now < *warm_at && self.backlog >= WARM_UP_BACKLOG)
    }

    pub fn wake_at(&self, now: Moment) -> Option<Moment> {
        self.schedule.next_due().into_iter().chain(self.warm_at(now)).min()
    }

    pub fn has_room(&self, now: Moment) -> bool {
        self.sent_bytes + self.patterns.size + self.schedule.size
            < self.warm_at(now).map_or(MAX_BYTES, |_| WARM_UP_BYTES)
    }

    /// When the oldest job that Redis has yet to acknowledge was sent.
    pub fn pending_since(&self) -> Option<Moment> {
        self.sent.values().next().map(|sent| sent.at)
    }
}
