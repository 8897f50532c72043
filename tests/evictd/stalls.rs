//! Nothing that surrounds a worker stops its deletes, and a partition that does stop says why.

use std::io::Read;
use std::net::TcpStream;

use crate::support::{Cache, Kafka, PATIENCE, Producer, Redis, Shop, StubRegistry, avro_orders, shop};

#[test]
fn log_lines_that_nobody_reads_are_dropped_and_counted() {
    let mut shop = Shop::open();
    shop.evictd.set("log.level", "debug").property("debug", "all");
    let worker = shop.evictd.spawn_worker_after("mkfifo log && exec 3<>log 2>log");

    shop.under_load(|| worker.wait_metric("evictd_log_lines_dropped_total", 1));

    assert_eq!(worker.get("/healthz").unwrap().0, 200);
    worker.stop();
}

#[test]
fn idle_http_connections_leave_descriptors_for_redis_and_are_closed() {
    let shop = Shop::open();
    let worker = shop.evictd.spawn_worker_after("ulimit -n 160");
    worker.wait_ready();
    shop.cache.run("SAVE");
    shop.cache.kill();
    worker.wait_unready();

    let idle = Vec::from_iter((0..200).map(|_| TcpStream::connect(&worker.address).unwrap()));
    shop.cache.restart();

    shop.round_trip(0..30);
    worker.wait_ready();
    for mut connection in idle {
        connection.set_read_timeout(Some(PATIENCE)).unwrap();
        assert_eq!(connection.read(&mut [0]).unwrap(), 0);
    }
}

/// Live events come one at a time, so whatever is kept for each batch that waits would add up. Here each event is a
/// fetch of its own, which is made only once the one before has been read.
#[test]
fn patterns_that_repeat_during_a_long_sweep_hold_up_no_exact_key() {
    const ROUND: u32 = 10_000;
    let kafka = Kafka::shared();
    let mut shop = Shop::reading(kafka.clone(), kafka.topic(1), Redis::start());
    shop.report_spared_keys();
    shop.evictd.set("patterns.index_memory", 0).set("patterns.scan_share", 0.001);
    shop.evictd
        .property("max.partition.fetch.bytes", "1")
        .property("queued.min.messages", "1")
        .property("fetch.queue.backoff.ms", "0");
    shop.cache.run("DEBUG POPULATE 1000000");
    shop.fill(0..3);
    let (worker, singly) = (shop.evictd.worker(), Producer::new(&kafka, &[("batch.num.messages", "1")]));

    for round in 1..=8 {
        shop.topic.publish_with(&singly, (0..ROUND).map(|event| format!(r#"{{"customer":{}}}"#, event % 100)));
        worker.wait_metric("evictd_records_total", round * ROUND);
    }
    shop.topic.publish(shop::order_changes(0..3));

    shop.cache.wait_gone(&shop::order_keys(0..3));
    assert_eq!(worker.metric("evictd_sweep_passes_total"), 0.0, "the sweep was too short to show anything");
    assert!(worker.metric("evictd_patterns_pending") < 5000.0, "patterns that wait aren't held once each");
}

/// One partition of Avro records, and a registry that has schema 0.
fn avro_shop() -> (Shop, StubRegistry) {
    let (kafka, registry) = (Kafka::shared(), StubRegistry::of_orders(1));
    let mut shop = Shop::reading(kafka.clone(), kafka.topic(1), Redis::start());
    shop.set_mappings(
        "namespaces: { orders: { key: 'orders:{id}', ttl: 15m } }
rules: { changed: { topic: TOPIC, format: avro, evict: [orders: { id: data.order }] } }",
    );
    shop.evictd.set("schema_registry.url", registry.url.as_str());
    shop.cache.fill(&shop::order_keys(0..3));
    (shop, registry)
}

/// Each id is allowed most of a second to reach the registry's followers, so one after another would outlast the test.
#[test]
fn records_with_different_unknown_schemas_share_one_wait() {
    let (shop, _registry) = avro_shop();
    let worker = shop.evictd.worker();

    shop.topic.publish(avro_orders(100..300, |order| order).chain(avro_orders(0..3, |_| 0)));

    shop.cache.wait_gone(&shop::order_keys(0..3));
    assert_eq!(worker.metric(r#"evictd_records_total{outcome="rejected"}"#), 200.0);
}

#[test]
fn a_partition_that_does_not_move_fails_readiness_with_the_reason() {
    let (shop, registry) = avro_shop();
    let worker = shop.evictd.worker();
    registry.fail_with(Some(503));

    shop.topic.publish(avro_orders(0..3, |_| 0));

    worker.wait_unready_for(&format!("partition {}:0 isn't moving: the Schema Registry", shop.topic.name));
    assert_eq!(worker.get("/healthz").unwrap().0, 200);
    registry.fail_with(None);
    shop.cache.wait_gone(&shop::order_keys(0..3));
    worker.wait_ready();
}
