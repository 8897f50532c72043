//! Metrics, health and logs tell an operator the truth.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::Value;

use crate::support::{Cache, Evictd, Kafka, Redis, Topic, free_port, wait_until};

fn mappings(topic: &Topic) -> String {
    format!(
        "namespaces:\n  users: {{ key: 'users:{{id}}', ttl: 5m }}\n\
         rules:\n  changed: {{ topic: {}, when: {{ data.kind: user }}, evict: [users: {{ id: data.id }}] }}\n",
        topic.name
    )
}

fn event(id: u32) -> String {
    format!(r#"{{"kind": "user", "id": {id}}}"#)
}

#[test]
fn counters_add_up_and_gauges_return_to_zero() {
    let (kafka, redis) = (Kafka::shared(), Redis::start());
    let topic = kafka.topic(2);
    let mut evictd = Evictd::new(&kafka, &redis.url(), &mappings(&topic));
    let worker = evictd.env("CACHE_TTL_USERS", "2m").worker();
    redis.fill(&["users:0".into(), "users:1".into()]);

    topic.publish((0..5).map(event));
    topic.publish([r#"{"kind": "other"}"#, r#"{"kind": "user", "id": null}"#, r#"{"kind": "user"}"#]);
    topic.wait_committed(&evictd.group);

    wait_until("the worker is idle", || {
        worker.metric("evictd_consumer_lag") == 0.0 && worker.metric("evictd_oldest_pending_seconds") == 0.0
    });
    for (series, expected) in [
        (r#"evictd_records_total{outcome="matched"}"#, 6),
        (r#"evictd_records_total{outcome="ignored"}"#, 1),
        (r#"evictd_records_total{outcome="rejected"}"#, 1),
        (r#"evictd_rule_targets_total{rule="changed",outcome="evicted"}"#, 5),
        (r#"evictd_rule_targets_total{rule="changed",outcome="skipped"}"#, 1),
        (r#"evictd_rule_targets_total{rule="changed",outcome="rejected"}"#, 1),
        (r#"evictd_keys_requested_total{namespace="users"}"#, 5),
        (r#"evictd_keys_removed_total{namespace="users"}"#, 2),
        (r#"evictd_namespace_ttl_seconds{namespace="users"}"#, 120),
        ("evictd_assigned_partitions", 2),
        ("evictd_mappings_info", 1),
        ("evictd_ready", 1),
        ("evictd_redis_up", 1),
    ] {
        assert_eq!(worker.metric(series), f64::from(expected), "{series}");
    }
}

#[test]
fn the_delay_runs_from_the_event_s_timestamp() {
    let (kafka, redis) = (Kafka::shared(), Redis::start());
    let topic = kafka.topic(1);
    let worker = Evictd::new(&kafka, &redis.url(), &mappings(&topic)).worker();

    let written = SystemTime::now() - Duration::from_secs(100);
    let timestamp = written.duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    topic.publish_record(topic.record().payload(event(1).as_bytes()).timestamp(timestamp));
    worker.wait_metric("evictd_invalidation_delay_seconds_count", 1);

    let delay = worker.metric("evictd_invalidation_delay_seconds_sum");
    assert!((100.0..=written.elapsed().unwrap().as_secs_f64() + 0.01).contains(&delay), "{delay}");
}

#[test]
fn a_redis_outage_shows_in_health_lag_and_two_log_lines() {
    let (kafka, redis) = (Kafka::shared(), Redis::start());
    let topic = kafka.topic(1);
    let evictd = Evictd::new(&kafka, &redis.url(), &mappings(&topic));
    let worker = evictd.worker();

    redis.run("CONFIG SET min-replicas-to-write 1");
    topic.publish((0..30).map(event));
    worker.wait_unready();
    worker.wait_metric("evictd_oldest_pending_seconds", 3);
    topic.publish((30..50).map(event));
    wait_until("the lag counts every record that isn't done", || worker.metric("evictd_consumer_lag") == 50.0);
    let (_, reason) = worker.get("/readyz").unwrap();
    assert!(reason.contains("Redis"), "{reason}");
    assert_eq!(worker.get("/healthz").unwrap().0, 200);
    assert_eq!(worker.metric("evictd_redis_up") + worker.metric("evictd_ready"), 0.0);

    redis.run("CONFIG SET min-replicas-to-write 0");
    worker.wait_ready();
    wait_until("the worker is idle", || {
        worker.metric("evictd_consumer_lag") == 0.0 && worker.metric("evictd_oldest_pending_seconds") == 0.0
    });
    let log = worker.log();
    let since: Vec<&str> = log.lines().skip_while(|line| !line.contains("NOREPLICAS")).collect();
    assert!((2..=4).contains(&since.len()), "{log}");
}

#[test]
fn a_worker_that_cannot_reach_kafka_is_alive_but_not_ready() {
    let (kafka, redis) = (Kafka::shared(), Redis::start());
    let mut evictd = Evictd::new(&kafka, &redis.url(), &mappings(&kafka.topic(1)));
    let worker = evictd.set("kafka.brokers", format!("127.0.0.1:{}", free_port())).spawn_worker();

    wait_until("/readyz blames Kafka", || matches!(worker.get("/readyz"), Some((503, why)) if why.contains("Kafka")));
    assert_eq!(worker.get("/healthz").unwrap().0, 200);
    worker.stop();
}

#[test]
fn a_revoked_partition_s_lag_goes_with_it() {
    let (kafka, redis) = (Kafka::shared(), Redis::start());
    let topic = kafka.topic(4);
    let evictd = Evictd::new(&kafka, &redis.url(), &mappings(&topic));
    let first = evictd.worker();
    let lag_series = || first.get("/metrics").unwrap().1.matches("\nevictd_consumer_lag{").count();
    wait_until("it reports four partitions", || lag_series() == 4);

    let _second = evictd.worker();
    wait_until("it reports its half", || lag_series() == 2);
}

#[test]
fn logs_are_json_on_request_and_quiet_while_all_is_well() {
    let (kafka, redis) = (Kafka::shared(), Redis::start());
    let topic = kafka.topic(1);
    let mut evictd = Evictd::new(&kafka, &redis.url(), &mappings(&topic));
    let worker = evictd.set("log.format", "json").worker();
    topic.publish([event(0)]);
    topic.wait_committed(&evictd.group);
    let at_start = worker.log();
    assert!(at_start.contains(&evictd.group) && at_start.lines().count() <= 5, "{at_start}");

    topic.publish((0..5000).map(event));
    topic.wait_committed(&evictd.group);
    assert_eq!(worker.log(), at_start);

    topic.publish([r#"{"kind": "user", "note": "private"}"#]);
    worker.wait_log("rejected");
    worker.stop();
    let lines: Vec<Value> = worker.log().lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().all(|line| ["timestamp", "level", "message"].iter().all(|field| line[field].is_string())));
    let rejection = lines.iter().find(|line| line["level"] == "WARN").unwrap();
    assert_eq!((&rejection["topic"], &rejection["offset"]), (&Value::from(topic.name.as_str()), &Value::from(5001)));
    assert!(!worker.log().contains("private") && worker.stdout().is_empty());
}
