//! `evictd why` tells each cause of a stale key from the others.

use serde_json::{Value, json};

use crate::support::{Cache, Redis, Shop, minutes};
use crate::verify::{change, entry};

const MAPPINGS: &str = r#"
namespaces:
  users: { key: "users:{id}", ttl: 15m, again_after: off, version: cached.version, parts: { id: int } }
  searches: { key: "searches:{id}:{query}", ttl: 15m, again_after: off }
  currencies: { key: "currencies:{code}", ttl: 15m }
rules:
  changed:
    topic: TOPIC
    evict:
      - users: { id: data.id }
        version: data.version
      - searches: { id: data.id, query: "*" }
"#;

fn open(mappings: &str) -> Shop {
    let shop = Shop::open();
    shop.set_mappings(mappings);
    shop
}

/// As a worker that had handled everything would have.
fn settle(shop: &Shop) {
    shop.topic.commit(&shop.evictd.group, &shop.topic.ends());
}

#[track_caller]
fn why(shop: &Shop, arguments: &str, verdict: &str) -> Value {
    let words = Vec::from_iter(["why", "--json"].into_iter().chain(arguments.split(' ')));
    let story = shop.evictd.run(&words).exits(0).json();
    assert_eq!(story["verdict"], verdict, "{story:#}");
    story
}

fn each(story: &Value, field: &str) -> Value {
    story["events"].as_array().unwrap().iter().map(|event| event[field].clone()).collect()
}

#[test]
fn no_namespace_fits_the_key() {
    let shop = open(MAPPINGS);
    shop.cache.run("SET users::42 x");
    assert_eq!(why(&shop, "users::42", "no-namespace")["cached"], true);
    for (key, hint) in [("users::42", "Spring's layout"), ("app:users:42", "prefix"), ("usres:42", "`users:{id}`")] {
        shop.evictd.run(&["why", key]).exits(0).says("near miss  users: ").says(hint).says("No namespace fits");
    }
    assert_eq!(why(&shop, "x\u{1b}[2J", "no-namespace")["key"], r"x\x1b[2J");
}

#[test]
fn no_rule_names_it() {
    let shop = open(MAPPINGS);
    shop.topic.publish([change(421, 1), change(142, 1), r#"{"ID":421,"at":"14:42:00"}"#.into()]);
    for key in ["users:42", "searches:42:421"] {
        let story = why(&shop, key, "no-rule");
        assert_eq!(
            [&story["events"], &story["rejected"], &story["other_rejected"]],
            [&json!([]), &json!([]), &json!(1)]
        );
    }
    shop.evictd.run(&["why", "currencies:EUR"]).says("none evicts from currencies").says("today's");
}

#[test]
fn the_record_was_rejected() {
    let shop = open(MAPPINGS);
    shop.topic.publish([r#"{"ID":42}"#]);
    shop.cache.run("SET searches:42:lamp x EX 900");
    why(&shop, "searches:42:lamp", "rejected");
    let story = why(&shop, "users:42", "rejected");
    assert!(story["rejected"][0]["detail"].as_str().unwrap().contains("data.id"), "{story:#}");
    let command = story["cause"].as_str().unwrap().split('`').nth(1).unwrap();
    shop.evictd.run(&Vec::from_iter(command.split(' ').skip(1))).exits(1).says("offset 0: rejected");
}

#[test]
fn the_worker_has_not_reached_it_and_then_it_is_evicted_and_written_again() {
    let shop = open(MAPPINGS);
    shop.cache.run(&format!("SET users:42 {} EX 900", entry(1)));
    shop.topic.publish([change(421, 9), change(42, 2)]);
    let story = why(&shop, "users:42", "not-reached");
    let time = story["events"][0]["time"].as_str().unwrap();
    assert!(jiff::Timestamp::now() - minutes(2) < time.parse().unwrap());
    let event = json!({"time": time, "topic": shop.topic.name, "partition": 1, "offset": 0, "rule": "changed", "by": "key", "detail": "2", "settled": false});
    assert_eq!((&story["events"], &story["cached"]), (&json!([event]), &json!(true)));

    let worker = shop.evictd.worker();
    shop.wait_committed();
    assert_eq!(why(&shop, "users:42", "evicted")["cached"], false);
    assert_eq!(each(&why(&shop, "searches:42:lamp", "evicted"), "detail"), json!(["searches:42:*"]));
    assert_eq!(worker.log().matches("partitions revoked").count(), 0, "asking must not disturb the group");
    worker.stop();

    shop.cache.run(&format!("SET users:42 {} EX 900", entry(1)));
    let story = why(&shop, "users:42", "written-again");
    assert!(story["freshness"] == "stale" && story["written"].as_str() > Some(time), "{story:#}");
    shop.evictd
        .run(&["why", "users:42"])
        .says("Known")
        .says("Inferred\n  It was written at about")
        .says("an old version");
    shop.cache.run(&format!("SET users:42 {}", entry(2)));
    assert_eq!(why(&shop, "users:42", "written-again")["freshness"], "fresh");
}

#[test]
fn it_outlived_its_event_or_was_spared() {
    let shop = open(MAPPINGS);
    shop.topic.publish_aged(minutes(5), [change(42, 1)]);
    shop.topic.publish_aged(minutes(1), [change(42, 2)]);
    settle(&shop);
    shop.cache.run("SET users:42 x EX 600");
    assert_eq!(each(&why(&shop, "users:42", "survived"), "detail"), json!(["1", "2"]));
    assert_eq!(each(&why(&shop, "users:42 --from 3m", "survived"), "detail"), json!(["2"]));
    why(&shop, "users:42 --to 8m", "no-rule");
    assert!(why(&shop, "searches:42:16:9", "spared")["cause"].as_str().unwrap().contains("query: any"));
}

#[test]
fn an_entry_that_is_just_older_than_its_record_was_not_written_since() {
    let shop = open(MAPPINGS);
    shop.cache.run(&format!("SET users:42 {} PX 899900", entry(1)));
    shop.topic.publish([change(42, 2)]);
    settle(&shop);
    let story = why(&shop, "users:42", "survived");
    assert!(story["written"].as_str() < story["events"][0]["time"].as_str(), "{story:#}");
    assert!(!story["cause"].as_str().unwrap().contains("since"), "{story:#}");
}

#[test]
fn it_follows_held_values_fields_and_members_in_the_cache_that_has_them() {
    let mut shop = open(
        r#"
namespaces:
  carts: { key: "carts:{cart}", ttl: 15m, holds: { id: "cached.items[*]" } }
  prices: { key: prices, field: "{id}:{currency}", ttl: 15m }
  tags: { key: "tags:{id}", members: keys, ttl: 15m }
  pages: { key: "pages:{path}", ttl: 15m }
  far: { key: "far:{id}", ttl: 15m, cache: us }
rules:
  changed:
    topic: TOPIC
    evict: [carts: { id: data.id }, prices: { id: data.id, currency: "*" }, tags: { id: data.id }, far: { id: data.id }]
"#,
    );
    let us = Redis::start();
    shop.evictd.set("caches.us.url", us.url());
    shop.topic.publish_aged(minutes(1), [change(42, 1), change(421, 1), change(7, 1)]);
    settle(&shop);
    for command in
        [r#"SET carts:1 {"items":[42]}"#, "HSET prices 42:EUR x", "SADD tags:42 pages:a", "ZADD tags:7 1 pages:b"]
    {
        shop.cache.run(command);
    }
    assert_eq!(each(&why(&shop, "carts:1", "written-again"), "detail"), json!(["carts:* holding id=42"]));
    shop.evictd.run(&["why", "carts:2"]).says("3 evictions went by what it held");
    assert_eq!(each(&why(&shop, "prices --field 42:EUR", "written-again"), "by"), json!(["pattern"]));
    why(&shop, "prices --field 4:EUR", "no-rule");
    shop.evictd.run(&["why", "prices"]).exits(2).says("add --field");
    assert_eq!(each(&why(&shop, "pages:a", "evicted"), "detail"), json!(["tags:42"]));
    assert_eq!(each(&why(&shop, "pages:b", "evicted"), "detail"), json!(["tags:7"]));
    why(&shop, "pages:c", "no-rule");
    why(&shop, "tags:42", "lists-keys");
    // That cache's own group has committed nothing.
    us.run("SET far:42 x");
    assert_eq!(why(&shop, "far:42", "not-reached")["cached"], true);
}

#[test]
fn a_set_that_many_records_name_is_not_asked_about_for_each() {
    let shop = open(
        r#"
namespaces:
  tags: { key: "tags:{id}", members: keys, ttl: 15m }
  pages: { key: "pages:{path}", ttl: 15m }
rules:
  changed: { topic: TOPIC, evict: [tags: { id: data.id }] }
"#,
    );
    shop.topic.publish((0..10_000).map(|version| change(7, version)).chain([change(42, 1), change(42, 2)]));
    settle(&shop);
    shop.cache.run("SADD tags:42 pages:a");

    assert_eq!(each(&why(&shop, "pages:a", "evicted"), "detail"), json!(["tags:42", "tags:42"]));
    let asked = shop.cache.calls("sismember");
    assert!(asked < 2000, "{asked}");
}

#[test]
fn explain_prints_times_and_stops_where_it_is_told() {
    let shop = open(MAPPINGS);
    shop.topic.publish_aged(minutes(5), [change(1, 1)]);
    shop.topic.publish([change(2, 1)]);
    let arguments = ["explain", "--topic", &shop.topic.name, "--from", "10m", "--to", "3m", "--json"];
    let line = shop.evictd.run(&arguments).exits(0).json();
    let time = line["time"].as_str().unwrap();
    assert!(
        line["keys"] == json!(["users:1"])
            && time.parse::<jiff::Timestamp>().unwrap() < jiff::Timestamp::now() - minutes(4)
    );
    shop.evictd.run(&arguments[..7]).says(&format!("{time}, partition 0, offset 0: matched"));
}
