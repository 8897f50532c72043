//! The live index answers patterns from memory, and misses no key whose SET was acknowledged before the event.

use std::sync::Mutex;

use crate::support::{Cache, Cluster, Kafka, Proxy, Redis, Sentinel, Shop, Worker, repeat_during, shop, wait_until};

const VIA_INDEX: &str = r#"evictd_patterns_total{via="index"}"#;
const VIA_SWEEP: &str = r#"evictd_patterns_total{via="sweep"}"#;
const BUILDS: &str = "evictd_index_builds_total";
const SEARCHES_READY: &str = r#"evictd_index_ready{namespace="searches"}"#;

/// Gives every primary enough keys for the index to be worth having.
pub fn make_large(shop: &Shop<impl Cache>) {
    let count = 25_000 * shop.cache.primaries().len();
    shop.cache.fill(&(0..count).map(|n| format!("filler:{n}")).collect::<Vec<_>>());
}

#[track_caller]
pub fn wait_indexed(worker: &Worker) {
    worker.wait_metric(SEARCHES_READY, 1);
    worker.wait_metric(r#"evictd_index_ready{namespace="reports"}"#, 1);
}

/// With no second delete, which would hide a key that the first one missed.
fn large<C: Cache>(cache: C) -> Shop<C> {
    let shop = Shop::on(cache);
    shop.set_again_after("off");
    make_large(&shop);
    shop
}

fn indexed_worker(shop: &Shop<impl Cache>) -> Worker {
    let worker = shop.evictd.worker();
    wait_indexed(&worker);
    worker
}

#[track_caller]
fn wait_more(worker: &Worker, selector: &str, more: u32) {
    worker.wait_metric(selector, worker.metric(selector) + f64::from(more));
}

/// While `disturb` runs, seeded writers cache keys and publish the change as soon as Redis has acknowledged them.
/// Each customer changes only once, so that no later event can make up for a miss.
#[track_caller]
fn race_writers(shop: &Shop<impl Cache>, disturb: impl FnOnce()) {
    let stale = Mutex::new(Vec::new());
    let writer = |seed: u64| {
        let (mut random, mut customer, stale) = (fastrand::Rng::with_seed(seed), seed * 1_000_000, &stale);
        Box::new(move || {
            let ids = customer..customer + random.u64(1..4);
            customer = ids.end;
            let mut keys = shop::keys(ids.clone());
            keys.extend((0..random.u8(..8)).map(|_| format!("searches:{}:{}", ids.start, random.u32(..))));
            shop.cache.fill(&keys);
            shop.publish(ids);
            stale.lock().unwrap().extend(keys);
        }) as Box<dyn FnMut() + Send>
    };
    repeat_during((1..=3).map(writer).collect(), disturb);
    shop.wait_committed();
    shop.cache.wait_gone(&stale.into_inner().unwrap());
    shop.cache.assert_cached(&shop::bystanders());
}

/// Waits until the index has been built anew and has answered patterns.
#[track_caller]
fn wait_rebuilt(worker: &Worker, disturb: impl FnOnce()) {
    wait_more(worker, VIA_INDEX, 50);
    let builds = worker.metric(BUILDS);
    disturb();
    worker.wait_metric(BUILDS, builds + 1.0);
    wait_indexed(worker);
    wait_more(worker, VIA_INDEX, 50);
}

fn patterns_cause_no_scan(shop: Shop<impl Cache>) {
    shop.report_spared_keys();
    shop.fill(0..100);
    let worker = indexed_worker(&shop);
    let scans = || shop.cache.primaries().iter().map(|node| node.calls("scan")).sum::<u64>();
    let seeded = scans();

    shop.publish(0..100);
    shop.wait_settled(0..100);
    // The echo of those deletes must not make the index forget keys that come back.
    shop.round_trip(0..100);
    race_writers(&shop, || wait_more(&worker, VIA_INDEX, 300));

    assert_eq!((scans(), worker.metric(VIA_SWEEP)), (seeded, 0.0));
    assert!(worker.metric(r#"evictd_keys_spared_total{namespace="searches"}"#) > 0.0);
}

#[test]
fn once_seeded_no_pattern_causes_a_scan() {
    patterns_cause_no_scan(large(Redis::start()));
}

#[test]
fn once_seeded_no_pattern_causes_a_scan_on_sentinel() {
    patterns_cause_no_scan(large(Sentinel::start()));
}

#[test]
fn once_seeded_no_pattern_causes_a_scan_on_a_cluster() {
    patterns_cause_no_scan(large(Cluster::start()));
}

#[test]
fn the_second_delete_resolves_the_pattern_afresh() {
    let shop = large(Redis::start());
    shop.set_again_after("3s");
    let worker = indexed_worker(&shop);

    let id = crate::second_deletes::write_back_in_time(&shop, |id| vec![format!("searches:{id}:new-page")]);

    shop.wait_committed();
    shop.cache.assert_gone(&[format!("searches:{id}:new-page")]);
    assert_eq!(worker.metric(VIA_SWEEP), 0.0);
}

#[test]
fn during_seeding() {
    let mut shop = large(Redis::start());
    shop.evictd.set("patterns.scan_share", 0.1);
    shop.cache.run("DEBUG POPULATE 50000 more");
    let mut worker = None;
    race_writers(&shop, || wait_more(worker.insert(indexed_worker(&shop)), VIA_INDEX, 50));
    assert_eq!(worker.unwrap().metric(VIA_SWEEP), 0.0, "a pattern made a pass of its own");
}

#[test]
fn during_generation_swaps_and_within_its_memory() {
    let mut shop = large(Redis::start());
    shop.evictd.set("patterns.index_memory", "4MiB");
    let worker = indexed_worker(&shop);
    let builds = worker.metric(BUILDS);

    race_writers(&shop, || {
        let (mut connection, mut churned) = (shop.cache.connect().unwrap(), 0..);
        wait_until("churn has forced two new generations", || {
            let mut churn = redis::pipe();
            for n in churned.by_ref().take(1000) {
                churn.set(format!("searches:churn-{n}:1"), "").del(format!("searches:churn-{n}:1"));
            }
            churn.exec(&mut connection).unwrap();
            assert!(worker.metric("evictd_index_bytes") <= f64::from(4 << 20));
            worker.metric(BUILDS) >= builds + 4.0
        });
        wait_more(&worker, VIA_INDEX, 50);
    });
}

#[test]
fn through_flushall() {
    let shop = large(Redis::start());
    let worker = indexed_worker(&shop);
    race_writers(&shop, || {
        wait_rebuilt(&worker, || {
            shop.cache.run("FLUSHALL");
            make_large(&shop);
            shop.cache.fill(&shop::bystanders());
        });
    });
}

#[test]
fn a_flush_of_another_database_does_not_mean_empty() {
    let shop = large(Redis::start());
    shop.fill(0..30);
    let _worker = indexed_worker(&shop);

    redis::pipe().cmd("SELECT").arg(1).cmd("FLUSHDB").exec(&mut shop.cache.connect().unwrap()).unwrap();
    shop.publish(0..30);

    shop.wait_settled(0..30);
}

#[test]
fn swapdb_brings_in_keys_unannounced() {
    let shop = large(Redis::start());
    shop.fill(30..60);
    shop.cache.run("SWAPDB 0 1");
    shop.cache.fill(&shop::bystanders());
    make_large(&shop);
    let _worker = indexed_worker(&shop);
    shop.round_trip(0..30);

    shop.cache.run("SWAPDB 0 1");
    shop.publish(30..60);

    shop.wait_settled(30..60);
}

#[test]
fn a_replica_that_held_no_partition_during_swapdb_takes_over_with_a_new_index() {
    let shop = Shop::reading(Kafka::shared(), Kafka::shared().topic(1), Redis::start());
    shop.set_again_after("off");
    shop.fill(30..60);
    for _database in 0..2 {
        shop.cache.fill(&shop::bystanders());
        make_large(&shop);
        shop.cache.run("SWAPDB 0 1");
    }
    shop.cache.run("SWAPDB 0 1");
    let (holder, standby) = (indexed_worker(&shop), indexed_worker(&shop));
    shop.round_trip(0..15);
    assert_eq!(standby.metric("evictd_assigned_partitions"), 0.0);

    shop.cache.run("SWAPDB 0 1");
    // The holder puts the witness right, which leaves its successor nothing to notice there.
    holder.wait_metric(crate::rollbacks::ROLLBACKS, 1);
    shop.round_trip(15..30);
    holder.wait_recovered();
    holder.stop();
    standby.wait_metric("evictd_assigned_partitions", 1);
    wait_indexed(&standby);
    shop.cache.assert_cached(&shop::keys(30..60));
    shop.publish(30..60);

    shop.wait_committed();
    shop.assert_evicted(30..60);
}

#[test]
fn through_a_killed_tracking_connection() {
    let shop = large(Redis::start());
    let worker = indexed_worker(&shop);
    let kill = || assert_eq!(shop.cache.query::<u32>("CLIENT KILL TYPE pubsub"), 1);
    race_writers(&shop, || wait_rebuilt(&worker, kill));
}

#[test]
fn through_a_tracking_connection_that_goes_silent() {
    let mut shop = large(Redis::start());
    let proxy = Proxy::to(shop.cache.port);
    shop.evictd.set("redis.url", format!("redis://127.0.0.1:{}", proxy.port));
    let worker = indexed_worker(&shop);
    race_writers(&shop, || wait_rebuilt(&worker, || proxy.accept_again()));
}

#[test]
fn through_a_failover() {
    let shop = large(Sentinel::start());
    let worker = indexed_worker(&shop);
    shop.cache.replica().wait_in_step_with(shop.cache.primary().node);
    race_writers(&shop, || wait_rebuilt(&worker, || shop.cache.fail_over()));
}

#[test]
fn through_a_reshard() {
    let shop = large(Cluster::start());
    shop.fill(0..100);
    let worker = indexed_worker(&shop);

    race_writers(&shop, || {
        for key in shop::customer_keys(0..50) {
            shop.cache.move_slot(shop.cache.slot_of(&key), || ());
        }
        wait_more(&worker, VIA_INDEX, 50);
    });
    shop.publish(0..100);

    shop.wait_settled(0..100);
}

#[test]
fn a_namespace_over_its_cap_falls_back_to_sweeps_and_says_so() {
    let mut shop = large(Redis::start());
    shop.evictd.set("patterns.index_memory", "1MiB");
    let worker = indexed_worker(&shop);
    let crowd: Vec<String> = (0..30_000).map(|n| format!("searches:crowd-{n:040}:1")).collect();

    race_writers(&shop, || {
        shop.cache.fill(&crowd);
        wait_until("the index is given up", || worker.metric(SEARCHES_READY) == 0.0);
        wait_more(&worker, VIA_SWEEP, 50);
    });

    shop.cache.assert_cached(&crowd);
    worker.wait_log("patterns.index_memory");
    assert!(worker.metric("evictd_index_bytes") <= f64::from(1 << 20));
}

#[test]
fn a_server_that_refuses_tracking_gets_sweeps() {
    let shop = large(Redis::start());
    shop.cache.run("ACL SETUSER default -client|tracking");
    let worker = shop.evictd.worker();

    race_writers(&shop, || wait_more(&worker, VIA_SWEEP, 100));

    assert_eq!(worker.metric(VIA_INDEX), 0.0);
}

#[test]
fn a_cluster_that_forbids_cluster_nodes_seeds_no_index_that_it_could_not_use() {
    let shop = large(Cluster::start());
    shop.cache.primaries().iter().for_each(|primary| primary.run("ACL SETUSER default -cluster|nodes"));
    let worker = shop.evictd.worker();

    shop.round_trip(0..30);

    worker.wait_log("CLUSTER NODES was refused");
    assert_eq!((worker.metric(BUILDS), worker.metric(VIA_INDEX)), (0.0, 0.0));
}

#[test]
fn a_stopped_worker_cannot_make_redis_grow_without_bound() {
    let shop = large(Redis::start());
    let worker = indexed_worker(&shop);
    let long_keys: Vec<String> = (0..1000).map(|n| format!("searches:long:{n:02000}")).collect();

    worker.signal("STOP");
    // 200 MB of announcements, for 2 MB of keys.
    (0..100).for_each(|_| shop.cache.fill(&long_keys));
    shop.fill(0..30);
    let peak: u64 = shop.cache.info("used_memory_peak").unwrap().parse().unwrap();
    worker.signal("CONT");

    assert!(peak < 64 << 20, "Redis grew to {peak} bytes");
    shop.publish(0..30);
    shop.wait_settled(0..30);
}

#[test]
fn the_index_is_rebuilt_when_only_the_deleting_connection_is_replaced() {
    let shop = large(Redis::start());
    let worker = indexed_worker(&shop);

    // The tracking connection counts as a pub/sub client, so it survives this.
    race_writers(&shop, || wait_rebuilt(&worker, || shop.cache.run("CLIENT KILL TYPE normal")));
}

#[test]
fn a_pattern_with_very_many_keys_loses_none_between_the_steps_of_its_lookup() {
    let shop = large(Redis::start());
    let keys: Vec<_> = (0..60_000).map(|page| format!("searches:7:{page}")).collect();
    shop.cache.fill(&keys);
    let worker = indexed_worker(&shop);

    shop.publish(7..8);

    shop.wait_committed();
    shop.cache.wait_gone(&keys);
    assert_eq!(worker.metric(VIA_SWEEP), 0.0);
}
