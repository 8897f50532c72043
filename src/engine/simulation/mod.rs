//! Real engines in a made-up world, with no thread, socket or sleep. A seed picks a few kinds of fault and when they
//! strike. Once they have stopped, everything must settle, no stale entry may be left, and no namespace may have been
//! emptied without evidence. All along, no record may settle while its entries are stale.
//!
//! `SIMULATION_SEED` runs one seed and prints its story. `SIMULATION_SEEDS` sets how many are run.

mod faults;
mod kafka;
mod redis;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use faults::Fault;
use kafka::Kafka;
use redis::Primary;
use worker::Worker;

use crate::rules::mapping::{Mappings, Sources, compile};

const TOPICS: [&str; 2] = ["orders", "prices"];
const WORKERS: usize = 3;
/// Each topic has a row for every change, and a few hot ones that change again and again.
const CHANGES: usize = 30;
const HOT_ROWS: usize = 2;
const FAULTS_BEGIN: u64 = 2500;
const FAULTS_END: u64 = 8000;
/// By then every very slow reader has finished, and a recheck after it has been made.
const RECHECKS_END: u64 = FAULTS_END + 36_000;
const GIVE_UP: u64 = 90_000;
/// The time of day at which every run starts.
const EPOCH: i64 = 1_800_000_000_000;

/// Every kind of operation. `EXTRA` stands for what a reload changes.
const NAMESPACES: [&str; 6] = [
    "orders: { key: 'orders:{id}', ttl: 15m, announce: changes }",
    "searches: { key: 'searches:{id}:{page}', ttl: 15m EXTRA }",
    "summaries: { key: 'summaries:{number}', ttl: 15m, holds: { order: cached.order } }",
    "pages: { key: 'pages:{id}', ttl: 15m }",
    "tags: { key: 'tags:{id}', ttl: 15m, members: keys }",
    "prices: { key: prices, field: '{id}', ttl: 15m, version: cached.v EXTRA }",
];
const RULES: &str = "rules:
  orders:
    topic: orders
    evict: [orders: { id: data.id }, searches: { id: data.id, page: '*' }, summaries: { order: data.id }, tags: { id: data.id }]
  prices: { topic: prices, evict: [{ prices: { id: data.id }, version: data.v }] }";

static MAPPINGS: LazyLock<[Arc<Mappings>; 3]> = LazyLock::new(|| {
    let mut namespaces = NAMESPACES;
    ["", ", again_after: [1s, 2s]", ", at_most_every: 2s"].map(|extra| {
        // A reload numbers them differently.
        namespaces.rotate_left(1);
        let text = format!("namespaces: {{ {} }}\n{RULES}", namespaces.join(", ").replace("EXTRA", extra));
        Arc::new(compile(Sources::text("mappings.yaml", &text)).into_mappings().unwrap())
    })
});

/// A topic's place in [`TOPICS`], and an id.
type Row = (usize, usize);

/// What is cached of a row: an entry in each namespace, named by the operation that reaches it. That of `tags` is
/// the page that the tag lists, and that of `summaries` the one that holds the order.
fn keys((topic, id): Row) -> Vec<String> {
    let namespaces = [&["orders", "searches", "summaries", "tags"][..], &["prices"]][topic];
    namespaces.iter().map(|namespace| format!("{namespace}/{id}/")).collect()
}

fn rows() -> impl Iterator<Item = Row> {
    (0..TOPICS.len()).flat_map(|topic| (0..CHANGES + HOT_ROWS).map(move |id| (topic, id)))
}

type Action = Box<dyn FnOnce(&mut World)>;

struct World {
    /// In milliseconds.
    now: u64,
    agenda: BTreeMap<(u64, u64), Action>,
    last_id: u64,
    random: fastrand::Rng,
    is_told: bool,
    faults: Vec<Fault>,
    /// The database: each row's version.
    versions: BTreeMap<Row, u32>,
    kafka: Kafka,
    primaries: Vec<Primary>,
    workers: [Option<Worker>; WORKERS],
    /// Versions that services keep in their own memory until they hear an announcement.
    local_copies: BTreeMap<String, u32>,
    /// The mappings that workers start with.
    mappings: Arc<Mappings>,
    registry_down_until: u64,
    /// The topics whose namespaces may be emptied, and those that were.
    evidence: BTreeSet<usize>,
    emptied: BTreeSet<usize>,
    broken_promise: Option<String>,
}

impl World {
    fn new(seed: u64, is_told: bool) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut world = Self {
            now: 0,
            agenda: BTreeMap::new(),
            last_id: 0,
            is_told,
            faults: faults::choose(&mut random),
            versions: BTreeMap::new(),
            kafka: Kafka::new(&mut random),
            primaries: (0..random.usize(1..=2)).map(|_| Primary::default()).collect(),
            workers: Default::default(),
            local_copies: BTreeMap::new(),
            mappings: random.choice(MAPPINGS.iter()).unwrap().clone(),
            registry_down_until: 0,
            evidence: BTreeSet::new(),
            emptied: BTreeSet::new(),
            broken_promise: None,
            random,
        };
        rows().for_each(|row| keys(row).into_iter().for_each(|key| world.store(key, 0)));
        (0..world.random.usize(1..=WORKERS)).for_each(|place| world.start_worker(place));
        for id in 0..CHANGES {
            let id = if world.random.u8(..3) == 0 { CHANGES + world.random.usize(..HOT_ROWS) } else { id };
            let (topic, at) = (world.random.usize(..TOPICS.len()), world.random.u64(FAULTS_BEGIN - 1500..FAULTS_END));
            world.after(at, move |world| world.change((topic, id)));
        }
        world.plan_faults();
        world.coordinate();
        world
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn after(&mut self, delay: u64, action: impl FnOnce(&mut Self) + 'static) {
        let id = self.next_id();
        self.agenda.insert((self.now + delay, id), Box::new(action));
    }

    /// How long a healthy server takes to answer.
    fn latency(&mut self) -> u64 {
        if self.random.u8(..8) == 0 { self.random.u64(20..100) } else { self.random.u64(1..10) }
    }

    fn tell(&self, what: impl FnOnce() -> String) {
        if self.is_told {
            println!("{:>6}  {}", self.now, what());
        }
    }

    /// A service commits a change and publishes it. Some reader may have fetched the old row just before.
    fn change(&mut self, row: Row) {
        let version = self.versions.entry(row).or_default();
        let (old, new) = (*version, *version + 1);
        *version = new;
        self.publish(row);
        if self.faults.contains(&Fault::SlowReaders) {
            let delay = self.random.u64(..950);
            self.after(delay, move |world| keys(row).into_iter().for_each(|key| world.store(key, old)));
        }
        if self.faults.contains(&Fault::VerySlowReaders) && TOPICS[row.0] == "prices" {
            let delay = self.random.u64(..26_000);
            self.after(delay, move |world| keys(row).into_iter().for_each(|key| world.store(key, old)));
        }
    }

    fn stale_key(&self, row: Row, version: u32) -> Option<String> {
        keys(row).into_iter().find(|key| self.cached(key).is_some_and(|cached| cached < version))
    }

    fn is_settled(&self) -> bool {
        let is_idle = |worker: &Worker| worker.engine.pending_since().is_none() && worker.engine.wake_at().is_none();
        // A repair may be stuck only on a partition that has lost its leader for good.
        let stuck = self.kafka.logs.values().filter(|log| log.leaderless_until == u64::MAX).count();
        self.kafka.is_committed()
            && self.workers.iter().flatten().all(|worker| is_idle(worker) && worker.engine.recovering() <= stuck)
    }

    fn run(&mut self) -> Result<(), String> {
        let mut calm_since =
            if self.faults.contains(&Fault::VerySlowReaders) { RECHECKS_END } else { FAULTS_END + 3000 };
        // A rollback or a recreated topic can take a couple of seconds to notice.
        while self.now < calm_since + 2500 {
            let ((at, _), action) = self.agenda.pop_first().expect("the coordinator never stops");
            if at > calm_since && at / 100 != self.now / 100 && !self.is_settled() {
                calm_since = at;
            }
            self.now = at;
            action(self);
            self.broken_promise.take().map_or(Ok(()), Err)?;
            if self.now > GIVE_UP {
                return Err("it never settled".into());
            }
        }
        if let Some(topic) = self.emptied.iter().find(|topic| !self.may_empty(**topic)) {
            return Err(format!("the namespaces of {} were emptied without evidence", TOPICS[*topic]));
        }
        for (row, version) in self.versions.iter().filter(|(row, _)| !self.kafka.is_unreadable(**row)) {
            if let Some(key) = self.stale_key(*row, *version) {
                return Err(format!("{key} is stale"));
            }
        }
        Ok(())
    }
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("it is a number"))
}

/// The seeds are shared out among a few tests, which the test runner spreads over the cores.
fn run_share(share: u64) {
    let only = number("SIMULATION_SEED");
    let seeds = only.map_or(0..number("SIMULATION_SEEDS").unwrap_or(4000), |seed| seed..seed + 1);
    let failures = seeds.filter(|seed| seed % 4 == share).filter_map(|seed| {
        let mut world = World::new(seed, only.is_some());
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| world.run()));
        let failure = outcome.unwrap_or(Err("it panicked".into())).err()?;
        Some(format!("SIMULATION_SEED={seed}: {failure}, with {:?}", world.faults))
    });
    let failures = Vec::from_iter(failures.take(5));
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn first_quarter_of_the_seeds() {
    run_share(0);
}

#[test]
fn second_quarter_of_the_seeds() {
    run_share(1);
}

#[test]
fn third_quarter_of_the_seeds() {
    run_share(2);
}

#[test]
fn last_quarter_of_the_seeds() {
    run_share(3);
}

fn millis(moment: Duration) -> u64 {
    moment.as_micros().div_ceil(1000) as u64
}
