//! Redis Cluster: every shard is served, through resharding and the loss of one.

use crate::support::{Cache, Cluster, Shop, shop};

/// Keys that share one slot, so that a single command or pattern covers several of them.
const ONE_SLOT: &str = r#"
namespaces:
  carts: { key: "carts:{{eu}}:{id}", ttl: 5m, again_after: off }
  pages: { key: "pages:{{eu}}:{customer}:{page}", ttl: 5m, again_after: off }
rules:
  changed:
    topic: TOPIC
    evict:
      - carts: { id: data.order }
      - pages: { customer: data.customer, page: "*" }
"#;

fn keys_in_one_slot(ids: shop::Ids) -> Vec<String> {
    ids.flat_map(|id| [format!("carts:{{eu}}:{id}"), format!("pages:{{eu}}:{id}:1")]).collect()
}

#[test]
fn a_cluster_is_detected_from_any_seed_even_a_replica() {
    let mut cluster = Cluster::start();
    let replica = cluster.add_replica(cluster.servers[1].node);
    let mut shop = Shop::on(cluster);
    shop.evictd.set("redis.url", format!("redis://127.0.0.1:{}", replica.port));
    let _worker = shop.evictd.worker();

    shop.round_trip(0..2000);
}

#[test]
fn a_slot_that_is_half_moved_loses_its_stale_keys_on_both_sides() {
    let shop = Shop::on(Cluster::start());
    shop.set_mappings(ONE_SLOT);
    let _worker = shop.evictd.worker();
    shop.cache.fill(&keys_in_one_slot(0..600));

    shop.cache.move_slot(shop.cache.slot_of("{eu}"), || {
        shop.publish(0..200);
        shop.cache.wait_gone(&keys_in_one_slot(0..200));
    });
    shop.publish(200..400);
    shop.wait_committed();

    shop.cache.assert_gone(&keys_in_one_slot(0..400));
    shop.cache.assert_cached(&[keys_in_one_slot(400..600), shop::bystanders()].concat());
}

#[test]
fn keys_that_move_between_shards_during_a_sweep_are_not_missed() {
    let mut shop = Shop::on(Cluster::start());
    shop.set_mappings(ONE_SLOT);
    shop.evictd.set("patterns.index_memory", "0").set("patterns.scan_share", 0.05);
    let filler: Vec<String> = (0..60_000).map(|n| format!("filler:{n}")).collect();
    shop.cache.fill(&[filler, keys_in_one_slot(0..330)].concat());
    let _worker = shop.evictd.worker();

    let slot = shop.cache.slot_of("{eu}");
    for first in (0..300).step_by(10) {
        shop.publish(first..first + 10);
        shop.cache.move_slot(slot, || ());
    }
    shop.wait_committed();

    shop.cache.assert_gone(&keys_in_one_slot(0..300));
    shop.cache.assert_cached(&keys_in_one_slot(300..330));
}

#[test]
fn resharding_under_load_misses_nothing_even_when_a_witness_moves() {
    let shop = Shop::on(Cluster::start());
    let _worker = shop.evictd.worker();
    shop.round_trip(0..30);
    let witnesses = shop.cache.primaries().into_iter().flat_map(|node| node.query::<Vec<String>>("KEYS evictd:*"));
    let witness_slots: Vec<u16> = witnesses.map(|key| shop.cache.slot_of(&key)).collect();

    shop.under_load(|| {
        for slot in (0..16384).step_by(100).chain(witness_slots) {
            shop.cache.move_slot(slot, || ());
        }
    });
}

#[test]
fn one_shard_down_does_not_stop_the_others() {
    let shop = Shop::on(Cluster::start());
    let worker = shop.evictd.worker();
    shop.round_trip(0..30);
    shop.fill(30..330);
    let down = &shop.cache.servers[2];
    let stranded: Vec<String> = down.query("KEYS orders:*");
    let mut reachable = shop::order_keys(30..330);
    reachable.retain(|key| !stranded.contains(key));
    down.run("SAVE");

    down.kill();
    for first in (30..330).step_by(30) {
        shop.publish(first..first + 30);
    }
    shop.cache.wait_gone(&reachable);
    worker.wait_stalled();
    assert_eq!(shop.committed(), 30);

    down.restart();
    shop.wait_settled(0..330);
}

#[test]
fn a_slot_that_nobody_claims_is_named_and_ends_an_eviction() {
    let shop = Shop::on(Cluster::start());
    shop.cache.primaries().iter().for_each(|node| node.run("CONFIG SET cluster-require-full-coverage no"));
    shop.cache.owner_of(77).run("CLUSTER DELSLOTS 77");

    shop.evictd.run(&["evict", "searches", "--all", "--patience", "2s"]).exits(1).says("slot 77");
}
