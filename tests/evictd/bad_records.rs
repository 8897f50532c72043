//! A bad record is counted, logged and copied aside, and never blocks its partition.

use rdkafka::Message;
use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};
use serde_json::json;

use crate::support::{Cache, Shop, Topic, shop, unique, wait_until};

const REJECTED: &str = r#"evictd_records_total{outcome="rejected"}"#;

fn header(record: &OwnedMessage, name: &str) -> String {
    let found = record.headers().unwrap().iter().find(|header| header.key == name);
    String::from_utf8(found.unwrap_or_else(|| panic!("no header {name}")).value.unwrap().to_vec()).unwrap()
}

#[test]
fn broken_records_are_rejected_and_their_payloads_stay_out_of_the_log() {
    let shop = Shop::open();
    let worker = shop.evictd.worker();
    let bad: [Vec<u8>; 6] = [
        br#"{"order": "private-text"#.to_vec(),
        b"\xff\xfe private-text".to_vec(),
        br#"{"order": {"card": "private-text"}}"#.to_vec(),
        br#"{"order": 1} private-text"#.to_vec(),
        format!(r#"{{"order":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000)).into_bytes(),
        vec![b'{'; 900_000],
    ];

    shop.topic.publish(&bad);
    shop.topic.publish([r#"{"unrelated": true}"#]);
    shop.topic.publish_record(shop.topic.record().key(b"a tombstone"));
    shop.round_trip(10..19);

    assert_eq!(worker.metric(REJECTED), 6.0);
    assert_eq!(worker.metric("evictd_records_total"), 17.0);
    let log = worker.log();
    let names_the_record =
        |line: &str| [&shop.topic.name, "partition", "offset"].iter().all(|part| line.contains(part));
    assert!(log.lines().any(|line| line.contains("reject") && names_the_record(line)));
    assert!(!log.contains("private-text"));
}

#[test]
fn a_flood_of_bad_records_does_not_flood_the_log() {
    let shop = Shop::open();
    let worker = shop.evictd.worker();

    shop.topic.publish(std::iter::repeat_n("not JSON", 20_000));
    shop.round_trip(0..9);

    assert_eq!(worker.metric(REJECTED), 20_000.0);
    assert!(worker.log().lines().count() < 1000);
}

#[test]
fn a_rejected_record_still_loses_its_other_keys() {
    let shop = Shop::open();
    let worker = shop.evictd.worker();
    shop.fill(1..2);

    shop.topic.publish([r#"{"order": 1, "customer": ""}"#]);
    shop.wait_committed();

    assert_eq!(worker.metric(REJECTED), 1.0);
    shop.cache.assert_gone(&shop::order_keys(1..2));
    shop.cache.assert_cached(&shop::customer_keys(1..2));
}

#[test]
fn a_record_that_fans_out_too_far_is_rejected_after_the_limit() {
    let shop = Shop::open();
    shop.set_mappings(&shop::mappings("TOPIC", "1s").replace("id: data.order", r#"id: "data.order[*]""#));
    let worker = shop.evictd.worker();
    shop.cache.fill(&shop::order_keys(99_990..100_010));

    shop.topic.publish([json!({ "order": (0..110_000).collect::<Vec<_>>() }).to_string()]);
    shop.wait_committed();

    assert_eq!(worker.metric(REJECTED), 1.0);
    shop.cache.assert_gone(&shop::order_keys(99_990..100_000));
    shop.cache.assert_cached(&shop::order_keys(100_000..100_010));
}

#[test]
fn a_header_name_that_is_not_utf8_harms_nothing() {
    let mut shop = Shop::open();
    let dead = shop.kafka.topic(1);
    shop.evictd.set("kafka.dead_letter_topic", dead.name.as_str());
    shop.set_mappings(&shop::mappings("TOPIC", "1s").replace("id: data.order", "id: header.order"));
    let worker = shop.evictd.worker();
    shop.fill(1..2);

    for value in [r#"{"order": 0}"#, "not JSON"] {
        shop.topic.publish_with_raw_headers(value.as_bytes(), &[(b"\xff\xfe", b"\xff"), (b"order", b"1")]);
    }
    shop.wait_committed();

    shop.cache.assert_gone(&shop::order_keys(1..2));
    worker.wait_metric(r#"evictd_dead_letters_total{outcome="written"}"#, 1);
}

#[test]
fn a_dead_letter_is_the_record_with_its_origin_and_is_not_read_again() {
    let mut shop = Shop::open();
    let dead = Topic::named(&shop.kafka, &format!("{}.dead", shop.topic.name), 1);
    dead.create(&[]);
    shop.evictd.set("kafka.dead_letter_topic", dead.name.as_str());
    shop.set_mappings(&shop::mappings("^TOPIC.*", "1s"));
    let worker = shop.evictd.worker();
    shop.publish(0..3);

    let headers = OwnedHeaders::new().insert(Header { key: "trace", value: Some("abc") });
    shop.topic
        .publish_record(shop.topic.record().partition(2).key(b"\xffkey").payload(br#"{"order": []}"#).headers(headers));
    wait_until("the dead letter arrives", || dead.ends() == [1]);
    shop.round_trip(3..9);

    let [letter] = &dead.read()[..] else { panic!("more than one dead letter") };
    assert_eq!((letter.key(), letter.payload()), (Some(&b"\xffkey"[..]), Some(&br#"{"order": []}"#[..])));
    let headers = ["trace", "evictd.topic", "evictd.partition", "evictd.offset", "evictd.rule"];
    assert_eq!(headers.map(|name| header(letter, name)), ["abc", &shop.topic.name, "2", "1", "order-changed"]);
    assert!(header(letter, "evictd.reason").contains("data.order"));
    assert_eq!(worker.metric(REJECTED), 1.0);
    assert_eq!(worker.metric(r#"evictd_dead_letters_total{outcome="written"}"#), 1.0);
}

#[test]
fn a_missing_dead_letter_topic_blocks_nothing() {
    let mut shop = Shop::open();
    shop.evictd.set("kafka.dead_letter_topic", unique("absent")).property("topic.metadata.propagation.max.ms", "500");
    let worker = shop.evictd.worker();

    shop.topic.publish(["not JSON"]);
    shop.round_trip(0..9);

    worker.wait_metric(r#"evictd_dead_letters_total{outcome="dropped"}"#, 1);
}
