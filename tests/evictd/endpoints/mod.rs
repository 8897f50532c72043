//! The ways that managed Redis is reached: proxies that hide shards, TLS clusters, and Sentinels.

mod shards;

use std::time::Duration;

use shards::{Front, Shards};

use crate::index::{make_large, wait_indexed};
use crate::support::{Cache, Certificates, Cluster, Proxy, Redis, Sentinel, Shop, free_port, shop, wait_until};

const EXACT: &str = r#"
namespaces:
  orders: { key: "orders:{id}", ttl: 15m, again_after: off, allow: [foreign-keys] }
rules:
  order-changed: { topic: "TOPIC", evict: [orders: { id: data.order }] }
"#;

/// With no second delete, so only a witness can show that a shard's keys have come back.
fn undoes_a_rollback_of_any_shard(front: Front, roll_back: fn(&Redis)) {
    let shop = Shop::on(Shards::behind(front));
    shop.set_mappings(EXACT);
    let _worker = shop.evictd.worker();
    for (shard, first) in shop.cache.servers.iter().zip((0..).step_by(100_000)) {
        let ids = Vec::from_iter((first..first + 100_000).step_by(997));
        let keys = Vec::from_iter(ids.iter().map(|id| format!("orders:{id}")));
        shop.cache.fill(&keys);
        assert!(!shard.present(&keys).is_empty(), "the shard has some");
        shard.run("SAVE");
        shop.topic.publish(ids.iter().flat_map(|&id| shop::order_changes(id..id + 1)));
        shop.wait_committed();
        shop.cache.assert_gone(&keys);

        roll_back(shard);

        shop.cache.wait_gone(&keys);
    }
    shop.cache.assert_cached(&shop::bystanders());
    shop.fill(0..9);
    shop.evictd.run(&["check", "--live"]).exits(0).says("may hide shards");
}

fn reload(shard: &Redis) {
    shard.run("DEBUG RELOAD NOSAVE");
}

#[test]
fn a_rollback_behind_twemproxy_is_undone() {
    undoes_a_rollback_of_any_shard(Front::Twemproxy, reload);
}

#[test]
fn a_shard_that_was_down_behind_twemproxy_is_repaired() {
    undoes_a_rollback_of_any_shard(Front::Twemproxy, |shard| {
        shard.kill();
        // Each of its witnesses is asked for, and refused, before it is back.
        let stand_in = std::net::TcpListener::bind(("127.0.0.1", shard.port)).unwrap();
        stand_in.incoming().take(3).for_each(drop);
        drop(stand_in);
        shard.restart();
    });
}

#[test]
fn a_rollback_behind_envoy_is_undone() {
    undoes_a_rollback_of_any_shard(Front::Envoy, reload);
}

#[test]
fn a_rollback_behind_a_cluster_of_one_shard_is_undone() {
    undoes_a_rollback_of_any_shard(Front::Serverless, reload);
}

#[test]
fn no_second_delete_is_skipped_where_shards_may_be_hidden() {
    fn second_deletes_of_a_backlog(shop: Shop<impl Cache>, hides_shards: bool) -> f64 {
        shop.set_mappings(&EXACT.replace("off", "1ms"));
        shop.topic.publish(shop::order_changes(0..50_000));
        let worker = shop.evictd.worker();
        shop.wait_committed();
        assert_eq!(worker.log().matches("may hide shards").count(), usize::from(hides_shards));
        worker.metric("evictd_second_deletes_total")
    }
    assert!(second_deletes_of_a_backlog(Shop::open(), false) < 50_000.0);
    assert!(second_deletes_of_a_backlog(Shop::on(Shards::behind(Front::Twemproxy)), true) >= 50_000.0);
}

#[test]
fn a_pattern_through_a_proxy_with_no_scan_gets_a_clear_error() {
    for (front, said) in [(Front::Twemproxy, "which has no SCAN"), (Front::Envoy, "SCAN was refused: unsupported")] {
        let shop = Shop::on(Shards::behind(front));
        shop.evictd.run(&["check", "--live"]).exits(1).says(said);
        let worker = shop.evictd.worker();
        shop.publish(0..1);
        worker.wait_log(said);
        worker.wait_unready();
    }
}

#[test]
fn the_index_waits_for_announcements_that_a_proxy_holds_back() {
    let shop = Shop::on(Shards::behind(Front::Tracking { shards: 4, delay: Duration::from_millis(300) }));
    shop.set_again_after("off");
    make_large(&shop);
    let worker = shop.evictd.worker();
    wait_indexed(&worker);

    (0..5).for_each(|round| shop.round_trip(round * 9..round * 9 + 9));

    worker.wait_metric(r#"evictd_patterns_total{via="index"}"#, 1);
}

#[test]
fn patterns_are_swept_where_a_shard_announces_nothing() {
    let shop = Shop::on(Shards::behind(Front::Tracking { shards: 3, delay: Duration::ZERO }));
    shop.set_again_after("off");
    make_large(&shop);
    let worker = shop.evictd.worker();
    worker.wait_log("doesn't announce the writes of every shard");

    shop.round_trip(0..30);

    assert_eq!(worker.metric("evictd_index_builds_total"), 0.0);
}

#[test]
fn check_live_names_a_plain_redis_and_a_cluster() {
    Shop::open().evictd.run(&["check", "--live"]).exits(0).says("is one plain Redis:");
    Shop::on(Cluster::start()).evictd.run(&["check", "--live"]).exits(0).says("is a cluster of 3 shards:");
}

/// Evicts a pattern over TLS, with a certificate for `localhost` alone, while one of its slots is half moved.
fn evict_from_a_tls_cluster(announcing: &str) -> (Shop<Cluster>, crate::support::Output) {
    let (mut shop, certificates) = (Shop::on(Cluster::start()), Certificates::issue_for("DNS:localhost"));
    let [ca, certificate, key] = ["ca.crt", "server.crt", "server.key"].map(|file| certificates.path(file));
    let (nodes, ports) = (shop.cache.primaries(), [(); 3].map(|()| free_port()));
    shop.evictd.set("redis.url", format!("rediss://localhost:{}", ports[0])).set("redis.ca_file", ca);
    shop.fill(7..8);
    let mut output = None;
    shop.cache.move_slot(shop.cache.slot_of("searches:7:1"), || {
        for (node, port) in nodes.iter().zip(ports) {
            node.run(&format!(
                "CONFIG SET tls-auth-clients no tls-cert-file {certificate} tls-key-file {key} tls-port {port}"
            ));
            node.run(&format!("CONFIG SET cluster-announce-port {port} {announcing}"));
        }
        let has_heard = |view: String| ports.iter().all(|port| view.contains(&format!(":{port}@")));
        wait_until("every node knows the TLS ports", || {
            nodes.iter().all(|node| has_heard(node.query("CLUSTER NODES")))
        });
        output = Some(shop.evictd.run(&["evict", "searches", "customer=7", "--patience", "5s"]));
        nodes.iter().for_each(|node| node.run("CONFIG SET cluster-announce-port 0"));
    });
    (shop, output.unwrap())
}

#[test]
fn a_tls_cluster_is_verified_by_name_whether_it_announces_names_or_addresses() {
    for announcing in ["", "cluster-announce-hostname localhost cluster-preferred-endpoint-type hostname"] {
        let (shop, output) = evict_from_a_tls_cluster(announcing);
        output.exits(0);
        shop.cache.assert_gone(&shop::strings(&["searches:7:1", "searches:7:2"]));
    }
}

#[test]
fn a_node_whose_certificate_is_for_another_name_is_refused() {
    let (mut shop, ours) = (Shop::open(), Certificates::issue_for("DNS:localhost"));
    let (theirs, ports) = (Certificates::issue_for("DNS:stranger.test"), [free_port(), free_port()]);
    let [seed, node] = [(&ours, ports[0]), (&theirs, ports[1])].map(|(certificates, port)| {
        let [certificate, key] = ["server.crt", "server.key"].map(|file| certificates.path(file));
        let tls = format!("tls-port {port}\ntls-auth-clients no\ntls-cert-file {certificate}\ntls-key-file {key}");
        Redis::start_with(&format!(
            "{tls}\ncluster-enabled yes\ncluster-port {}\ncluster-announce-port {}",
            free_port(),
            ports[1]
        ))
    });
    // Newer servers tell a TLS client this port in place of the other.
    seed.run(&format!("CONFIG SET cluster-announce-ip 127.0.0.1 cluster-announce-tls-port {}", ports[1]));
    seed.run("CLUSTER ADDSLOTSRANGE 0 16383");
    let both = [ours, theirs].map(|certificates| std::fs::read(certificates.path("ca.crt")).unwrap());
    let ca = shop.evictd.write("ca.crt", both.concat());
    shop.evictd.set("redis.url", format!("rediss://localhost:{}", ports[0])).set("redis.ca_file", ca);

    shop.evictd.run(&["check", "--live"]).exits(1).says(r#"not valid for name "localhost""#);

    assert_eq!(node.calls("unlink"), 0);
}

#[test]
fn sweeps_do_not_wait_for_one_silent_sentinel_of_three() {
    const SWEEPS: u64 = 20;
    let mut shop = Shop::on(Sentinel::start());
    let [silent, second, third] = [(); 3].map(|()| Proxy::to(shop.cache.sentinel.port));
    let hosts = [&silent, &second, &third].map(|proxy| format!("127.0.0.1:{}", proxy.port)).join(",");
    shop.evictd.set("redis.url", format!("redis+sentinel://{hosts}/cache"));
    let _worker = shop.evictd.worker();
    silent.go_silent();

    for id in 0..SWEEPS {
        shop.fill(id..id + 1);
        shop.publish(id..id + 1);
        shop.cache.wait_gone(&shop::keys(id..id + 1));
    }

    // It is asked again only once a question has timed out, so sweeps that waited would have asked twice each.
    let questions = silent.swallowed() / redis::cmd("SENTINEL").arg("MASTER").arg("cache").get_packed_command().len();
    assert!(questions < SWEEPS as usize, "{questions}");
}
