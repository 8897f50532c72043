//! One seeded run that mixes the faults under load, on three workers and a Cluster with replicas, against a model of
//! what must be deleted. `CHAOS_SEED`, `CHAOS_EVENTS` and `CHAOS_FAULTS` choose the run.

use std::thread;
use std::time::{Duration, Instant};

use crate::support::shop::{self, Ids};
use crate::support::{Cache, Cluster, Kafka, Node, Redis, Shop, StubRegistry, Topic, Worker, avro_orders, wait_until};

/// One event in this many has its order cached.
const CACHED_ONE_IN: u64 = 25;
/// One event in this many also evicts two patterns, whose keys are cached.
const PATTERNS_ONE_IN: u64 = 250;
const AGAIN_AFTER: Duration = Duration::from_secs(1);
/// The model is checked this often, since one fault's replay could hide what an earlier one lost. In between, a fault
/// strikes while the workers still recover from the last.
const FAULTS_PER_CHECK: usize = 4;

/// A gap in a topic empties its namespaces, so gaps are made in a topic and a namespace of their own.
const PRICES: &str = r#"
namespaces:
  prices: { key: "prices:{id}", ttl: 15m }
rules:
  price-changed: { topic: PRICES, evict: [prices: { id: data.order }] }
"#;

/// Each round brings new schemas, so that faults strike while partitions are held for one.
const INVOICES: &str = r#"
namespaces:
  invoices: { key: "invoices:{id}", ttl: 15m }
rules:
  invoiced: { topic: INVOICES, format: avro, evict: [invoices: { id: data.order }] }
"#;
const INVOICES_PER_ROUND: u64 = 300;
const INVOICES_PER_SCHEMA: u64 = 100;

#[derive(Clone, Copy, Debug)]
enum Fault {
    WorkerKilled,
    WorkerRestarted,
    RedisFrozen,
    RedisRefusesWrites,
    ConnectionsKilled,
    SnapshotRestored,
    StaleReplicaPromoted,
    Resharded,
    KafkaKilled,
    RecordsRemoved,
    TopicRecreated,
    SlowReaders,
}

const FAULTS: [Fault; 12] = [
    Fault::WorkerKilled,
    Fault::WorkerRestarted,
    Fault::RedisFrozen,
    Fault::RedisRefusesWrites,
    Fault::ConnectionsKilled,
    Fault::SnapshotRestored,
    Fault::StaleReplicaPromoted,
    Fault::Resharded,
    Fault::KafkaKilled,
    Fault::RecordsRemoved,
    Fault::TopicRecreated,
    Fault::SlowReaders,
];

fn events(ids: Ids) -> impl Iterator<Item = String> {
    ids.map(|id| match id % PATTERNS_ONE_IN {
        0 => format!(r#"{{"order":{id},"customer":{id}}}"#),
        _ => format!(r#"{{"order":{id}}}"#),
    })
}

fn cached_keys(ids: Ids) -> Vec<String> {
    let keys = |id: u64| {
        if id.is_multiple_of(PATTERNS_ONE_IN) { shop::keys(id..id + 1) } else { shop::order_keys(id..id + 1) }
    };
    ids.filter(|id| id.is_multiple_of(CACHED_ONE_IN)).flat_map(keys).collect()
}

struct Chaos {
    workers: [Worker; 3],
    prices: Topic,
    invoices: Topic,
    /// Each shard's two servers, by index.
    shards: [[usize; 2]; 3],
    random: fastrand::Rng,
    /// The model: keys whose change was published after they were cached, and keys that no change names.
    stale: Vec<String>,
    bystanders: Vec<String>,
}

impl Chaos {
    /// Caches the keys of the changes, and publishes them before, during and after the fault.
    fn round(&mut self, shop: &Shop<Cluster>, fault: Fault, ids: Ids) {
        let keys = cached_keys(ids.clone());
        shop.cache.fill(&keys);
        self.stale.extend(keys);
        let third = (ids.end - ids.start) / 3;
        let (middle, last) = (ids.start + third, ids.start + 2 * third);
        shop.topic.publish(events(ids.start..middle));
        self.strike(shop, fault, middle..last);
        shop.topic.publish(events(last..ids.end));
    }

    fn publish_invoices(&mut self, shop: &Shop<Cluster>, round: u64) {
        let ids = round * INVOICES_PER_ROUND..(round + 1) * INVOICES_PER_ROUND;
        let keys: Vec<String> = ids.clone().map(|id| format!("invoices:{id}")).collect();
        shop.cache.fill(&keys);
        self.stale.extend(keys);
        self.invoices.publish(avro_orders(ids, |id| id / INVOICES_PER_SCHEMA));
    }

    fn strike(&mut self, shop: &Shop<Cluster>, fault: Fault, ids: Ids) {
        let load = || shop.topic.publish(events(ids.clone()));
        let victim = self.random.usize(..3);
        let [primary, replica] = self.shard(&shop.cache, victim);
        // How long a fault lasts is part of the seeded run, not a wait for anything.
        let lasting = Duration::from_millis(self.random.u64(200..1500));
        match fault {
            Fault::WorkerKilled | Fault::WorkerRestarted => {
                self.workers[victim].wait_ready();
                thread::scope(|scope| {
                    scope.spawn(load);
                    match fault {
                        Fault::WorkerKilled => self.workers[victim].kill(),
                        _ => self.workers[victim].stop(),
                    }
                });
                self.workers[victim] = shop.evictd.spawn_worker();
            }
            Fault::RedisFrozen => {
                primary.process.signal("STOP");
                load();
                thread::sleep(lasting);
                primary.process.signal("CONT");
            }
            Fault::RedisRefusesWrites => {
                primary.run("CONFIG SET min-replicas-to-write 9");
                load();
                thread::sleep(lasting);
                primary.run("CONFIG SET min-replicas-to-write 0");
            }
            Fault::ConnectionsKilled => {
                load();
                primary.run("CLIENT KILL TYPE normal");
                primary.run("CLIENT KILL TYPE pubsub");
            }
            Fault::SnapshotRestored => {
                primary.run("SAVE");
                load();
                shop.wait_committed();
                primary.restart();
                wait_whole(&shop.cache, primary.node, replica.node);
            }
            Fault::StaleReplicaPromoted => {
                replica.wait_in_step_with(primary.node);
                replica.stop_replicating();
                load();
                shop.wait_committed();
                primary.kill();
                shop.cache.promote(replica.node);
                primary.restart();
                wait_whole(&shop.cache, replica.node, primary.node);
            }
            Fault::Resharded => thread::scope(|scope| {
                scope.spawn(load);
                for key in self.random.choose_multiple(cached_keys(ids.clone()), 30) {
                    shop.cache.move_slot(shop.cache.slot_of(&key), || ());
                }
                shop.cache.wait_agreed();
            }),
            Fault::KafkaKilled => {
                shop.kafka.restart();
                load();
            }
            Fault::RecordsRemoved => self.lose_prices(shop, ids, |prices| prices.remove_records()),
            Fault::TopicRecreated => self.lose_prices(shop, ids, Topic::recreate),
            Fault::SlowReaders => {
                self.write_back(shop, ids.start);
                load();
            }
        }
    }

    /// Publishes changes of prices while every worker is frozen, and makes Kafka lose them.
    fn lose_prices(&mut self, shop: &Shop<Cluster>, ids: Ids, lose: impl FnOnce(&mut Topic)) {
        // A topic that was never read leaves no trace of having been another.
        self.prices.publish(shop::order_changes(0..9));
        self.prices.wait_committed(&shop.evictd.group);
        let lost = ids.start..ids.start + 30;
        let keys: Vec<String> = lost.clone().map(|id| format!("prices:{id}")).collect();
        shop.cache.fill(&keys);

        self.workers.iter().for_each(|worker| worker.signal("STOP"));
        self.prices.publish(shop::order_changes(0..3));
        self.prices.publish(shop::order_changes(lost));
        lose(&mut self.prices);
        self.workers.iter().for_each(|worker| worker.signal("CONT"));

        shop.topic.publish(events(ids));
        shop.cache.wait_gone(&keys);
        self.stale.extend(keys);
    }

    /// Writes keys back after their first delete. Those that land within `again_after` must go again.
    fn write_back(&mut self, shop: &Shop<Cluster>, round: u64) {
        shop.wait_committed();
        for attempt in 0..5 {
            let id = u64::from(u32::MAX) + 5 * round + attempt;
            let keys = shop::keys(id..id + 1);
            shop.cache.fill(&keys);
            let start = Instant::now();
            shop.publish(id..id + 1);
            shop.cache.wait_gone(&keys);
            shop.cache.fill(&keys);
            if start.elapsed() < AGAIN_AFTER {
                self.stale.extend(keys);
            }
        }
    }

    /// The shard's primary and replica.
    fn shard<'a>(&self, cluster: &'a Cluster, shard: usize) -> [&'a Redis; 2] {
        let [one, other] = self.shards[shard].map(|index| &cluster.servers[index]);
        if one.is_primary() { [one, other] } else { [other, one] }
    }

    #[track_caller]
    fn check(&self, shop: &Shop<Cluster>) {
        shop.wait_committed();
        shop.cache.wait_gone(&self.stale);
        shop.cache.assert_cached(&self.bystanders);
        assert!(self.workers.iter().all(|worker| worker.is_running()), "a worker has ended");
    }
}

fn wait_whole(cluster: &Cluster, primary: Node, replica: Node) {
    wait_until("the shard has one primary", || !replica.is_primary());
    replica.wait_in_step_with(primary);
    cluster.wait_agreed();
}

fn size(variable: &str, default: u64) -> u64 {
    std::env::var(variable)
        .map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{variable} isn't a number")))
}

#[test]
fn no_stale_key_is_left_and_no_bystander_is_gone() {
    let (seed, events, faults) = (size("CHAOS_SEED", 1), size("CHAOS_EVENTS", 120_000), size("CHAOS_FAULTS", 12));
    let mut cluster = Cluster::start();
    for primary in cluster.primaries() {
        cluster.add_replica(primary);
    }
    let mut shop = Shop::with(Kafka::private(), cluster);
    let prices = shop.kafka.topic(3);
    shop.evictd.write("mappings/prices.yaml", PRICES.replace("PRICES", &prices.name));
    let (invoices, schemas) = (shop.kafka.topic(6), faults * INVOICES_PER_ROUND / INVOICES_PER_SCHEMA);
    let registry = StubRegistry::of_orders(schemas.try_into().unwrap());
    shop.evictd.write("mappings/invoices.yaml", INVOICES.replace("INVOICES", &invoices.name));
    shop.evictd.set("schema_registry.url", registry.url.as_str());
    shop.evictd.property("session.timeout.ms", "3000");
    let mut bystanders = shop::bystanders();
    // Enough keys to turn the index on, inside the namespaces where they are most at risk.
    bystanders.extend((0..40_000).flat_map(|n| [format!("orders:kept-{n}"), format!("searches:kept-{n}:1")]));
    shop.cache.fill(&bystanders);

    let workers = [(); 3].map(|()| shop.evictd.spawn_worker());
    workers.iter().for_each(Worker::wait_ready);
    let random = fastrand::Rng::with_seed(seed);
    let mut chaos =
        Chaos { workers, prices, invoices, shards: [[0, 3], [1, 4], [2, 5]], random, stale: Vec::new(), bystanders };

    let (start, per_fault, mut deck) = (Instant::now(), events.div_ceil(faults), Vec::new());
    for round in 0..faults {
        if deck.is_empty() {
            deck = FAULTS.to_vec();
            chaos.random.shuffle(&mut deck);
        }
        let fault = deck.pop().unwrap();
        println!("{:>4}s  fault {}: {fault:?}", start.elapsed().as_secs(), round + 1);
        chaos.publish_invoices(&shop, round);
        chaos.round(&shop, fault, round * per_fault..(round + 1) * per_fault);
        if deck.len().is_multiple_of(FAULTS_PER_CHECK) || round + 1 == faults {
            chaos.check(&shop);
        }
    }
    println!(
        "seed {seed}: {} events and {faults} faults in {}s; all {} stale keys are gone and all {} bystanders are there",
        per_fault * faults,
        start.elapsed().as_secs(),
        chaos.stale.len(),
        chaos.bystanders.len()
    );
}
