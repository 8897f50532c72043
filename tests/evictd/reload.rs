//! New mappings take effect without a restart, and bad ones never do.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{Cache, Evictd, Kafka, Redis, Topic, Worker, wait_until};

const FILE: &str = "mappings/mappings.yaml";
const APPLIED: &str = r#"evictd_reloads_total{outcome="applied"}"#;
const REFUSED: &str = r#"evictd_reloads_total{outcome="refused"}"#;

/// A namespace for each name, evicted by the topic beside it.
fn mappings(rules: &[(&str, &Topic)]) -> String {
    let mut file = json!({});
    for (name, topic) in rules {
        file["namespaces"][name] = json!({"key": format!("{name}:{{id}}"), "ttl": "5m"});
        file["rules"][name] = json!({"topic": topic.name, "evict": [{*name: {"id": "data.id"}}]});
    }
    serde_json::to_string_pretty(&file).unwrap()
}

fn keys(namespace: &str, ids: std::ops::Range<u32>) -> Vec<String> {
    ids.map(|id| format!("{namespace}:{id}")).collect()
}

fn events(ids: std::ops::Range<u32>) -> impl Iterator<Item = String> {
    ids.map(|id| json!({"id": id}).to_string())
}

#[track_caller]
fn assert_evicts(redis: &Redis, topic: &Topic, namespace: &str, id: u32) {
    redis.fill(&keys(namespace, id..id + 1));
    topic.publish(events(id..id + 1));
    redis.wait_gone(&keys(namespace, id..id + 1));
}

fn hashes_in_force(worker: &Worker) -> Vec<String> {
    let (_, page) = worker.get("/metrics").unwrap();
    page.lines()
        .filter(|line| line.starts_with("evictd_mappings_info") && line.ends_with(" 1"))
        .map(Into::into)
        .collect()
}

#[test]
fn a_changed_file_replaces_the_rules() {
    let (kafka, redis) = (Kafka::shared(), Redis::start());
    let topic = kafka.topic(1);
    let evictd = Evictd::new(&kafka, &redis.url(), &mappings(&[("old", &topic)]));
    let worker = evictd.worker();
    let before = hashes_in_force(&worker);

    evictd.write(FILE, mappings(&[("new", &topic)]));
    worker.wait_metric(APPLIED, 1);

    redis.fill(&keys("old", 1..2));
    assert_evicts(&redis, &topic, "new", 1);
    topic.wait_committed(&evictd.group);
    redis.assert_cached(&keys("old", 1..2));
    let after = hashes_in_force(&worker);
    assert!(after.len() == 1 && after != before, "{before:?} became {after:?}");
    let (_, page) = worker.get("/metrics").unwrap();
    assert!(!page.contains(r#"evictd_namespace_ttl_seconds{namespace="old"}"#), "{page}");
}

#[test]
fn sighup_reloads_at_once() {
    let (kafka, redis) = (Kafka::shared(), Redis::start());
    let topic = kafka.topic(1);
    let worker = Evictd::new(&kafka, &redis.url(), &mappings(&[("users", &topic)])).worker();

    // No file changed, so only the signal can have caused it.
    worker.signal("HUP");
    worker.wait_metric(APPLIED, 1);
    assert_evicts(&redis, &topic, "users", 1);
    worker.stop();
}

#[test]
fn a_config_map_update_is_noticed() {
    let (kafka, redis) = (Kafka::shared(), Redis::start());
    let topic = kafka.topic(1);
    let mut evictd = Evictd::new(&kafka, &redis.url(), "");
    evictd.set("mappings", "mount");
    let mount = evictd.home.join("mount");
    // As the kubelet does it. The two files have the same size and time, so only their content tells them apart.
    let publish = |version: &str, namespace: &str| {
        let file = evictd.write(&format!("mount/{version}/shop.yaml"), mappings(&[(namespace, &topic)]));
        fs::File::open(file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        symlink(version, mount.join("..data_tmp")).unwrap();
        fs::rename(mount.join("..data_tmp"), mount.join("..data")).unwrap();
    };
    publish("..1", "old");
    symlink("..data/shop.yaml", mount.join("shop.yaml")).unwrap();
    let worker = evictd.worker();

    publish("..2", "new");
    fs::remove_dir_all(mount.join("..1")).unwrap();
    worker.wait_metric(APPLIED, 1);
    assert_evicts(&redis, &topic, "new", 1);
}

#[test]
fn a_new_topic_is_read_from_before_the_reload() {
    let (kafka, redis) = (Kafka::shared(), Redis::start());
    let (first, second) = (kafka.topic(2), kafka.topic(2));
    let evictd = Evictd::new(&kafka, &redis.url(), &mappings(&[("users", &first)]));
    let _worker = evictd.worker();
    redis.fill(&keys("orders", 0..10));
    second.publish(events(0..10));

    evictd.write(FILE, mappings(&[("orders", &second), ("users", &first)]));
    redis.wait_gone(&keys("orders", 0..10));
    assert_evicts(&redis, &first, "users", 1);
}

#[test]
fn bad_mappings_leave_the_old_in_force_loudly() {
    let (kafka, redis) = (Kafka::shared(), Redis::start());
    let topic = kafka.topic(1);
    let good = mappings(&[("users", &topic)]);
    let evictd = Evictd::new(&kafka, &redis.url(), &good);
    let worker = evictd.worker();

    let failing_test = format!("tests: [{{name: wishful, topic: {}, value: {{id: 1}}, evicts: []}}]", topic.name);
    let lint_error = "namespaces: { carts: { key: 'carts:{id}' } }";
    let cases = [("rules: [", "extra.yaml"), (lint_error, "ttl-missing"), (&failing_test, "wishful")];
    for (id, (bad, said)) in (1..).zip(cases) {
        evictd.write("mappings/extra.yaml", bad);
        worker.wait_metric(REFUSED, id);
        worker.wait_log(said);
        assert_eq!(worker.metric("evictd_reload_failed"), 1.0);
        assert!(worker.is_ready());
        assert_evicts(&redis, &topic, "users", id);
    }

    // A folder emptied by a bad deploy must not switch invalidation off.
    let refused = worker.metric(REFUSED);
    fs::rename(evictd.home.join("mappings"), evictd.home.join("aside")).unwrap();
    fs::create_dir(evictd.home.join("mappings")).unwrap();
    worker.wait_metric(REFUSED, refused + 1.0);
    assert_evicts(&redis, &topic, "users", 9);

    evictd.write(FILE, good);
    wait_until("good mappings end the alarm", || worker.metric("evictd_reload_failed") == 0.0);
}

#[test]
fn work_in_flight_survives_a_reload_that_renumbers_the_namespaces() {
    let (kafka, redis) = (Kafka::shared(), Redis::start());
    let (topic, other) = (kafka.topic(3), kafka.topic(1));
    let evictd = Evictd::new(&kafka, &redis.url(), &mappings(&[("users", &topic)]));
    let worker = evictd.worker();
    redis.fill(&keys("users", 0..20_000));
    redis.fill(&keys("accounts", 0..100));

    redis.run("CONFIG SET min-replicas-to-write 1");
    topic.publish(events(0..10_000));
    worker.wait_metric("evictd_oldest_pending_seconds", 0.1);
    evictd.write(FILE, mappings(&[("accounts", &other), ("users", &topic)]));
    worker.wait_metric(APPLIED, 1);
    topic.publish(events(10_000..20_000));
    redis.run("CONFIG SET min-replicas-to-write 0");

    topic.wait_committed(&evictd.group);
    redis.assert_gone(&keys("users", 0..20_000));
    redis.assert_cached(&keys("accounts", 0..100));
    assert_eq!(worker.metric(r#"evictd_keys_removed_total{namespace="accounts"}"#), 0.0);
}
