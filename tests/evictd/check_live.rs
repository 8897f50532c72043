//! `evictd check --live` tries each connection, topic and permission, and says what to change.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::redis_security::restrict;
use crate::support::{
    Cache, Cluster, Evictd, Kafka, Output, Producer, Redis, Shop, StubRegistry, avro_orders, free_port, shop, unique,
};

fn check<C: Cache>(shop: &Shop<C>) -> Output {
    shop.evictd.run(&["check", "--live"])
}

#[test]
fn it_passes_on_a_sound_setup_and_changes_nothing() {
    let shop = Shop::open();
    shop.fill(0..9);
    shop.publish(0..9);
    let before: String = shop.cache.query("DEBUG DIGEST");

    check(&shop).exits(0).says(&shop.topic.name);
    assert!(shop.evictd.run(&["check", "--live", "--json"]).exits(0).json().is_object());

    assert_eq!(shop.cache.query::<String>("DEBUG DIGEST"), before);
    assert_eq!(shop.topic.committed(&shop.evictd.group), [None; 3]);
}

#[test]
fn it_passes_on_a_kafka_that_has_never_had_a_group() {
    let (kafka, redis) = (Kafka::private(), Redis::start());
    let topic = kafka.topic(1);
    Evictd::new(&kafka, &redis.url(), &shop::mappings(&topic.name, "1s")).run(&["check", "--live"]).exits(0);
}

#[test]
fn both_absent_servers_are_named_in_one_run() {
    let mut shop = Shop::open();
    let [kafka, redis] = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    shop.evictd.set("kafka.brokers", kafka.as_str()).set("redis.url", format!("redis://{redis}"));

    check(&shop).exits(1).says(&kafka).says(&redis);
}

#[test]
fn missing_topics_are_named() {
    let mut shop = Shop::open();
    let (source, dead) = (unique("absent"), unique("absent"));
    shop.set_mappings(&shop::mappings(&source, "1s"));
    shop.evictd.set("kafka.dead_letter_topic", dead.as_str());

    shop.evictd.run(&["check", "--live", "--strict"]).exits(1).says(&source).says(&dead);
}

#[test]
fn each_missing_redis_permission_is_named() {
    let mut shop = Shop::open();
    for (permissions, named) in [
        ("~* &* +@all -unlink", "unlink"),
        ("~* &* +@all -scan", "scan"),
        ("~* &* +@all -hset", "hset"),
        ("~orders:* ~reports:* ~currencies:* ~evictd:* &* +@all", "searches"),
    ] {
        restrict(&mut shop, permissions);
        let output = shop.evictd.run(&["check", "--live", "--strict"]).exits(1);
        assert!(format!("{output:?}").to_lowercase().contains(named), "{permissions}: {output:?}");
    }
}

#[test]
fn a_read_only_redis_fails() {
    let shop = Shop::open();
    shop.cache.run(&format!("REPLICAOF 127.0.0.1 {}", free_port()));
    check(&shop).exits(1).says("replica");
}

#[test]
fn every_primary_of_a_cluster_is_tried() {
    let shop = Shop::on(Cluster::start());
    check(&shop).exits(0);

    let last = &shop.cache.servers[2];
    last.run("ACL SETUSER default -unlink");
    check(&shop).exits(1).says(&last.port.to_string());
}

const USERS: &str = r#"
namespaces:
  users: { key: "users:{id}", ttl: 5m }
  feeds: { key: "feeds:{page}:{owner}", ttl: 5m }
rules:
  renamed: { topic: TOPIC, evict: [users: { id: data.id }] }
  posted: { topic: TOPIC, evict: [feeds: { owner: data.owner, page: "*" }] }
"#;
const IDS: std::ops::Range<u16> = 31_700..31_730;

/// Its cache has integers for `id` and `owner`.
fn users<C: Cache>(shop: Shop<C>) -> Shop<C> {
    shop.set_mappings(USERS);
    shop.cache.fill(&Vec::from_iter(IDS.flat_map(|id| [format!("users:{id}"), format!("feeds:1:{id}")])));
    shop
}

fn as_decimal(id: u16) -> String {
    BASE64_STANDARD.encode(id.to_be_bytes())
}

fn events(ids: impl Iterator<Item = u16>, spell: fn(u16) -> String) -> impl Iterator<Item = String> {
    ids.map(move |id| format!(r#"{{"id": "{}", "owner": {id}}}"#, spell(id)))
}

const MISSPELLED: &str = "rule renamed, in users: events give base64 for `id`; the cached keys have integers";

#[test]
fn a_part_that_events_spell_otherwise_fails_until_the_latest_are_right() {
    let shop = users(Shop::on(Cluster::start()));
    shop.topic.publish(events(IDS.take(3), as_decimal));
    assert!(!check(&shop).exits(0).stdout.contains("spell"), "three events are too few to go by");

    shop.topic.publish(events(IDS, as_decimal));
    let output = check(&shop).exits(1).says(MISSPELLED).says("feeds spell `owner` alike");
    let printed = format!("{output:?}");
    assert!(IDS.clone().all(|id| !printed.contains(&as_decimal(id)) && !printed.contains(&format!("users:{id}"))));

    shop.topic.publish(events(0..300, |id| id.to_string()));
    check(&shop).exits(0).says("users spell `id` alike");
    assert_eq!(shop.topic.committed(&shop.evictd.group), [None; 3]);
}

#[test]
fn a_shadow_rules_spelling_is_compared_too() {
    let shop = users(Shop::open());
    shop.set_mappings(&USERS.replace("topic: TOPIC,", "topic: TOPIC, shadow: true,"));
    shop.topic.publish(events(IDS, as_decimal));
    check(&shop).exits(1).says(MISSPELLED).says("feeds spell `owner` alike");
}

#[test]
fn only_a_shadow_rule_needs_exists() {
    let mut shop = users(Shop::open());
    restrict(&mut shop, "~* &* +@all -exists");
    shop.evictd.run(&["check", "--live", "--strict"]).exits(0);

    shop.set_mappings(&USERS.replacen("topic: TOPIC,", "topic: TOPIC, shadow: true,", 1));
    let output = check(&shop).exits(0).says("warning  EXISTS in users").says("+exists");
    assert!(!output.stdout.contains("EXISTS in feeds"), "{output:?}");
}

#[test]
fn a_patterns_bound_part_is_compared_too() {
    let shop = users(Shop::open());
    shop.topic.publish(IDS.map(|id| format!(r#"{{"id": {id}, "owner": {id}.0}}"#)));
    check(&shop).exits(1).says("in feeds: events give numbers with a point for `owner`; the cached keys have integers");
}

#[test]
fn records_are_found_behind_aborted_and_open_transactions() {
    let shop = users(Shop::open());
    let transaction = |ids, spell| {
        let producer = Producer::in_transaction(&shop.kafka);
        shop.topic.publish_with(&producer, events(ids, spell));
        producer
    };
    transaction(IDS, as_decimal).commit();
    transaction(0..3000, |id| id.to_string()).abort();
    let _open = transaction(0..300, |id| id.to_string());
    check(&shop).exits(1).says(MISSPELLED);
}

#[test]
fn avro_records_are_read_through_the_registry() {
    let (mut shop, registry) = (Shop::open(), StubRegistry::of_orders(1));
    shop.evictd.set("schema_registry.url", registry.url.as_str());
    shop.set_mappings(
        "{namespaces: {carts: {key: 'carts:{id}', ttl: 5m}},
          rules: {r: {topic: TOPIC, format: avro, evict: [carts: {id: data.order}]}}}",
    );
    shop.cache.fill(&Vec::from_iter(IDS.map(|id| format!("carts:{id}-b"))));
    shop.topic.publish(avro_orders(0..30, |_| 0));
    check(&shop).exits(1).says("events give integers for `id`; the cached keys have lower-case text");
}

#[test]
fn a_topic_that_is_mostly_rejected_fails_and_some_junk_does_not() {
    let shop = users(Shop::open());
    shop.topic.publish(events(IDS, |id| id.to_string()).chain(vec!["junk".into(); 9]));
    check(&shop).exits(0);

    shop.set_mappings(&USERS.replace("ttl: 5m }\n  feeds", "ttl: 5m, parts: { id: int } }\n  feeds"));
    shop.topic.publish(events(IDS.cycle().take(300), as_decimal));
    let output = check(&shop).exits(1).says("are rejected, the last by rule renamed");
    assert!(IDS.clone().all(|id| !output.stdout.contains(&as_decimal(id))), "{output:?}");
}

#[test]
fn keys_that_are_spared_for_a_colon_fail_with_the_cure() {
    let shop = users(Shop::open());
    shop.cache.fill(&shop::strings(&["users:ann:lee"]));
    let output = check(&shop).exits(1).says("the keys of users: patterns spare 1 sampled key").says("id: any");
    assert!(!output.stdout.contains("ann:lee"));

    for cure in ["parts: { id: any }", "allow: [foreign-keys]"] {
        shop.set_mappings(&USERS.replace("ttl: 5m }\n  feeds", &format!("ttl: 5m, {cure} }}\n  feeds")));
        check(&shop).exits(0);
    }
}
