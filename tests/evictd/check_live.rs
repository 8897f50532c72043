//! `evictd check --live` tries each connection, topic and permission, and says what to change.

use crate::redis_security::restrict;
use crate::support::{Cache, Cluster, Output, Shop, free_port, shop, unique};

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
