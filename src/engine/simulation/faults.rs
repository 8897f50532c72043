//! What can go wrong, and which combinations lie outside the guarantees.

use Fault::*;

use super::{CHANGES, FAULTS_BEGIN, FAULTS_END, MAPPINGS, TOPICS, WORKERS, World, keys};
use crate::engine::Fact;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Crash,
    Restart,
    Rebalance,
    /// A worker loses its partitions, and carries on for a while before it hears.
    Expulsion,
    Reload,
    SlowReaders,
    /// They take up to half a minute, and cache only what has a version.
    VerySlowReaders,
    /// A hot row changes many times in a row.
    Burst,
    /// Kafka delivers nothing for a while, and then only a trickle. Meanwhile a hot row changes again and again.
    Backlog,
    RedisStall,
    /// The data goes back a little or a lot, and the connections stay.
    SilentRollback,
    /// The same, with a reconnect.
    Failover,
    WitnessDeleted,
    WitnessRefused,
    Retention,
    Truncation,
    TopicRecreated,
    PartitionAdded,
    /// Producers' clocks are hours slow, or they stamp nothing.
    BadTimestamps,
    Leaderless,
    LeaderlessForGood,
    CoordinatorDown,
    NewSchemas,
    RegistryDown,
}

const RARE: [Fault; 22] = [
    VerySlowReaders,
    Burst,
    Crash,
    Restart,
    Rebalance,
    Expulsion,
    Reload,
    RedisStall,
    SilentRollback,
    Failover,
    WitnessDeleted,
    WitnessRefused,
    Retention,
    Truncation,
    TopicRecreated,
    PartitionAdded,
    BadTimestamps,
    Leaderless,
    LeaderlessForGood,
    CoordinatorDown,
    NewSchemas,
    RegistryDown,
];
/// These do harm mostly by what they make of the others, so half of all runs have each.
const COMMON: [Fault; 2] = [SlowReaders, Backlog];
const ROLLBACKS: &[Fault] = &[SilentRollback, Failover];
const HANDOVERS: &[Fault] = &[Crash, Restart, Rebalance, Expulsion];
/// A new partition has no marks at first.
const NO_WITNESS: &[Fault] = &[WitnessDeleted, WitnessRefused, PartitionAdded];

/// A run has no fault from every list of one entry. Each is a limit that the docs state.
const LIMITS: [&[&[Fault]]; 7] = [
    // Rechecks need the record, and resuming them its timestamp.
    &[&[VerySlowReaders], &[Retention, Truncation, TopicRecreated, BadTimestamps]],
    // With no witness, only what Kafka still has is replayed, by its timestamps.
    &[ROLLBACKS, NO_WITNESS, &[Retention, Truncation, TopicRecreated, BadTimestamps]],
    // Receipts are what shows a rollback that breaks no connection.
    &[&[SilentRollback], &[WitnessRefused]],
    // Only the reader that was past the cut can tell that a log which has grown back was truncated.
    &[
        &[Truncation],
        &[Crash, Restart, Rebalance, Expulsion, PartitionAdded, NewSchemas, RegistryDown, Retention, TopicRecreated],
    ],
    // Only the witness tells a new owner that the topic was another.
    &[&[TopicRecreated], HANDOVERS, &[WitnessDeleted, WitnessRefused]],
    // A topic that is made again is new to the group, which starts by timestamps.
    &[&[TopicRecreated], &[BadTimestamps]],
    // A heal skips to the partition's end, which takes a leader.
    &[&[LeaderlessForGood], &[Retention, Truncation, TopicRecreated]],
];

pub fn choose(random: &mut fastrand::Rng) -> Vec<Fault> {
    loop {
        let count = random.usize(2..=6);
        let mut faults = random.choose_multiple(RARE, count);
        faults.extend(COMMON.into_iter().filter(|_| random.bool()));
        if !LIMITS.iter().any(|lists| lists.iter().all(|list| list.iter().any(|fault| faults.contains(fault)))) {
            return faults;
        }
    }
}

impl World {
    pub(super) fn plan_faults(&mut self) {
        // Faults that strike together find the most.
        let (storm, length) = (self.random.u64(FAULTS_BEGIN..FAULTS_END - 2000), self.random.u64(400..2000));
        for fault in self.faults.clone() {
            for _ in 0..self.random.usize(1..=3) {
                let at = if self.random.bool() {
                    storm + self.random.u64(..length)
                } else {
                    self.random.u64(FAULTS_BEGIN..FAULTS_END)
                };
                self.after(at, move |world| world.strike(fault));
            }
        }
    }

    fn strike(&mut self, fault: Fault) {
        let (worker, primary) = (self.random.usize(..WORKERS), self.random.usize(..self.primaries.len()));
        let partition = self.random.choice(Vec::from_iter(self.kafka.logs.keys().cloned())).unwrap();
        let until = self.now + self.random.u64(1200..3000);
        self.tell(|| format!("FAULT {fault:?}: worker {worker}, primary {primary}, partition {partition}"));
        match fault {
            Crash => self.crash(worker),
            Restart if self.workers[worker].is_none() => self.start_worker(worker),
            Restart => self.stop_worker(worker),
            Rebalance => self.kafka.rotation += 1,
            Expulsion => self.expel(worker),
            Reload => {
                let mappings = self.random.choice(MAPPINGS.iter()).unwrap().clone();
                self.step(worker, Fact::Reloaded(mappings));
            }
            Burst => self.burst(150),
            Backlog => {
                let silence = self.random.u64(500..2000);
                (self.kafka.silent_until, self.kafka.slow_until) = (self.now + silence, self.now + silence + 2000);
                self.burst(40);
                // A delete that Redis has lost must cover none of the rest.
                if let Some(&rollback) = ROLLBACKS.iter().find(|fault| self.faults.contains(fault)) {
                    let delay = silence + self.random.u64(..800);
                    self.after(delay, move |world| world.strike(rollback));
                }
            }
            RedisStall => self.stall(primary, until),
            SilentRollback | Failover => {
                let depth = if self.random.bool() { self.random.u64(..300) } else { self.random.u64(..1500) };
                self.roll_back(primary, depth, fault == Failover);
                // The evidence must outlive a worker that dies just after its next write.
                if self.faults.contains(&Crash) && self.random.bool() {
                    let delay = self.random.u64(..300);
                    self.after(delay, move |world| world.crash(worker));
                }
            }
            WitnessDeleted => self.delete_witness(primary),
            WitnessRefused => self.primaries[primary].refuses_witness = true,
            Retention if self.random.bool() => self.remove_committed_records(),
            Retention => self.remove_records(&partition),
            Truncation => self.truncate(&partition),
            TopicRecreated => self.recreate(&partition.topic),
            PartitionAdded => self.grow(&partition.topic),
            Leaderless => self.kafka.lose_leader(&partition, until),
            LeaderlessForGood if *partition.topic == *TOPICS[1] => self.kafka.lose_leader(&partition, u64::MAX),
            CoordinatorDown => self.kafka.coordinator_down_until = until,
            RegistryDown => self.registry_down_until = until,
            SlowReaders | VerySlowReaders | BadTimestamps | NewSchemas | LeaderlessForGood => {}
        }
    }

    fn burst(&mut self, longest_pause: u64) {
        let (row, pause) = ((self.random.usize(..TOPICS.len()), CHANGES), self.random.u64(..longest_pause));
        let version = self.versions.get(&row).copied().unwrap_or_default();
        keys(row).into_iter().for_each(|key| self.store(key, version));
        (0..8).for_each(|turn| self.after(turn * pause, move |world| world.change(row)));
    }

    /// Records that were read and then removed are evidence only if Redis has lost their deletes.
    pub(super) fn may_empty(&self, topic: usize) -> bool {
        let has_rolled_back = ROLLBACKS.iter().any(|fault| self.faults.contains(fault));
        self.evidence.contains(&topic) || has_rolled_back && self.kafka.has_removed(TOPICS[topic])
    }
}
