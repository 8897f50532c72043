//! `evictd replay`: which records it reads, and what it reports.

use std::process::Command;
use std::time::Instant;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{
    Cache, Cluster, Output, Process, Producer, Sentinel, Shop, Topic, minutes, repeat_during, shop, unique, wait_until,
};

const DAY: u64 = 24 * 60;

pub fn replay<C: Cache>(shop: &Shop<C>, arguments: &[&str]) -> Output {
    shop.evictd.run(&[&["replay"], arguments].concat())
}

fn summary<C: Cache>(shop: &Shop<C>, arguments: &[&str]) -> Value {
    replay(shop, &[arguments, &["--json"]].concat()).exits(0).json()
}

pub fn with_backlog<C: Cache>(shop: Shop<C>, ids: shop::Ids) -> Shop<C> {
    shop.fill(ids.clone());
    shop.publish(ids);
    shop
}

#[test]
fn every_way_to_give_a_range() {
    let shop = Shop::open();
    for (first, age) in [(0, 3 * DAY), (3, 180), (6, 60), (9, 5)] {
        shop.topic.publish_aged(minutes(age), shop::changes(first..first + 3));
    }
    let ago = |age: u64, format: &str| (Timestamp::now() - minutes(age)).strftime(format).to_string();
    let two_hours_ago_in_india = (Timestamp::now() - minutes(120) + minutes(330)).strftime("%FT%T+05:30").to_string();
    let named = format!("{0}:0:2,{0}:1:2,{0}:2:2", shop.topic.name);

    for (arguments, evicted) in [
        (vec!["--from", "earliest"], 0..12),
        (vec!["--from", "ttl"], 9..12),
        (vec!["--from", "2h"], 6..12),
        (vec!["--from", "4h", "--to", "30m"], 3..9),
        (vec!["--from", &ago(120, "%FT%TZ")], 6..12),
        (vec!["--from", &ago(120, "%F %H:%M")], 6..12),
        (vec!["--from", &two_hours_ago_in_india], 6..12),
        (vec!["--from", &ago(DAY, "%F")], 3..12),
        (vec!["--from", "earliest", "--to", &ago(120, "%F %T")], 0..6),
        (vec!["--from", "0:1,1:1,2:1", "--to", "0:3,1:3,2:3"], 3..9),
        (vec!["--from", &named], 6..12),
    ] {
        shop.fill(0..12);
        let mut command = shop.evictd.command(&[&["replay"], &arguments[..]].concat());
        command.env("TZ", "JST-9");
        let output = Output::of(&Process::start(command)).exits(0).says(&shop.topic.name);
        let kept = [shop::keys(0..evicted.start), shop::keys(evicted.end..12)].concat();
        let mut left = shop.cache.present(&shop::keys(0..12));
        left.sort_by_key(|key| kept.iter().position(|kept| kept == key));
        assert_eq!(left, kept, "{arguments:?}: {output:?}");
    }
    shop.cache.assert_cached(&shop::bystanders());
}

#[test]
fn the_summary_counts_each_namespace() {
    let shop = with_backlog(Shop::open(), 0..10);
    shop.publish(10..30);

    let summary = summary(&shop, &["--from", "earliest"]);

    shop.assert_evicted(0..10);
    assert_eq!((&summary["records"], &summary["rejected"], &summary["resume"]), (&json!(30), &json!(0), &Value::Null));
    let (orders, searches) = (&summary["namespaces"]["orders"], &summary["namespaces"]["searches"]);
    assert_eq!((&orders["keys_requested"], &orders["keys_removed"]), (&json!(30), &json!(10)));
    assert_eq!((&searches["patterns"], &searches["keys_removed"]), (&json!(30), &json!(20)));
    replay(&shop, &["--from", "earliest"]).exits(0).says("orders").says("searches").says("30");
}

#[test]
fn with_no_topic_named_it_reads_all_that_the_rules_name() {
    let shop = with_backlog(Shop::open(), 0..9);
    shop.set_mappings(&shop::mappings("^TOPIC.*", "1s"));
    let other = Topic::named(&shop.kafka, &format!("{}.eu", shop.topic.name), 1);
    other.create(&[]);
    other.publish(shop::changes(9..18));
    shop.fill(9..18);

    replay(&shop, &[&other.name, "--from", "earliest"]).exits(0);
    shop.assert_evicted(9..18);
    shop.cache.assert_cached(&shop::keys(0..9));

    shop.fill(9..18);
    replay(&shop, &["--from", "earliest"]).exits(0);
    shop.assert_evicted(0..18);
}

#[test]
fn rule_and_namespace_narrow_it() {
    let shop = with_backlog(Shop::open(), 0..9);

    replay(&shop, &["--from", "earliest", "--rule", "order-changed"]).exits(0);
    assert_eq!(shop.cache.present(&shop::keys(0..9)), shop::customer_keys(0..9));

    shop.fill(0..9);
    replay(&shop, &["--from", "earliest", "--namespace", "searches", "--namespace", "reports"]).exits(0);
    assert_eq!(shop.cache.present(&shop::keys(0..9)), shop::order_keys(0..9));
}

#[test]
fn it_ends_on_an_empty_topic_and_an_empty_range() {
    let shop = Shop::open();
    assert_eq!(summary(&shop, &["--from", "earliest"])["records"], 0);

    shop.topic.publish_aged(minutes(180), shop::changes(0..2));
    assert_eq!(summary(&shop, &["--from", "1h"])["records"], 0);
    assert_eq!(summary(&shop, &["--from", "6h", "--to", "5h"])["records"], 0);
    assert_eq!(summary(&shop, &["--from", "earliest"])["records"], 2);
}

#[test]
fn it_ends_on_a_marker_an_aborted_batch_and_an_open_transaction() {
    let shop = Shop::open();
    shop.fill(0..27);
    let transaction = |ids| {
        let transaction = Producer::in_transaction(&shop.kafka);
        shop.topic.publish_with(&transaction, shop::changes(ids));
        transaction
    };
    let replay_once_stable_at = |end: i64| {
        wait_until("the markers are written", || shop.topic.ends() == [end; 3]);
        assert_eq!(summary(&shop, &["--from", "earliest"])["records"], 9);
    };

    transaction(0..9).commit();
    replay_once_stable_at(4);
    transaction(9..18).abort();
    replay_once_stable_at(8);
    let _open = transaction(18..27);
    replay_once_stable_at(8);

    shop.assert_evicted(0..9);
    shop.cache.assert_cached(&shop::keys(9..27));
}

#[test]
fn it_ends_on_a_compacted_topic_when_the_last_offset_is_gone() {
    let mut shop = Shop::open();
    shop.topic = Topic::named(&shop.kafka, &unique("compacted"), 1);
    shop.topic.create(&[("cleanup.policy", "compact"), ("segment.ms", "100"), ("min.cleanable.dirty.ratio", "0")]);
    shop.set_again_after("1s");
    let publish = |key: &str, id: u64| {
        let change = shop::changes(id..id + 1).next().unwrap();
        shop.topic.publish_record(shop.topic.record().key(key.as_bytes()).payload(change.as_bytes()));
    };
    shop.fill(0..3);
    publish("kept", 0);
    publish("overwritten", 1);
    wait_until("offset 1 is compacted away", || {
        publish("overwritten", 2);
        shop.topic.read().iter().all(|record| rdkafka::Message::offset(record) != 1)
    });

    assert_eq!(summary(&shop, &["--from", "earliest", "--to", "0:2"])["records"], 1);
    shop.cache.assert_cached(&shop::keys(1..3));
    summary(&shop, &["--from", "earliest"]);
    assert_eq!(shop.cache.present(&shop::order_keys(0..3)), shop::order_keys(1..2));
}

#[test]
fn it_ends_on_a_topic_that_is_still_being_written() {
    let shop = with_backlog(Shop::open(), 0..300);

    repeat_during(vec![Box::new(|| shop.publish(1000..1100))], || {
        replay(&shop, &["--from", "earliest"]).exits(0);
    });

    shop.assert_evicted(0..300);
}

#[test]
fn it_needs_no_group_and_disturbs_no_worker() {
    let mut shop = Shop::open();
    let worker = shop.evictd.worker();
    shop.round_trip(0..30);
    let members = shop.kafka.members(&shop.evictd.group);
    shop.fill(0..30);

    replay(&shop, &["--from", "earliest", "--to", "0:5,1:5,2:5"]).exits(0);
    assert_eq!((shop.kafka.members(&shop.evictd.group), shop.committed()), (members, 30));
    worker.stop();

    shop.publish(30..60);
    replay(&shop, &["--from", "earliest"]).exits(0);
    assert_eq!(shop.committed(), 30);

    shop.fill(0..60);
    shop.evictd.set("kafka.group", Value::Null);
    replay(&shop, &["--from", "earliest"]).exits(0);
    shop.assert_evicted(0..60);
}

#[test]
fn a_dry_run_writes_nothing_and_shows_a_sample() {
    let shop = with_backlog(Shop::open(), 0..30);
    let writes = shop.cache.info("rdb_changes_since_last_save");

    let summary = summary(&shop, &["--from", "earliest", "--dry-run"]);
    replay(&shop, &["--from", "earliest", "--dry-run"]).exits(0).says("orders:");

    assert_eq!(shop.cache.info("rdb_changes_since_last_save"), writes);
    assert_eq!(shop.cache.calls("unlink"), 0);
    let orders = &summary["namespaces"]["orders"];
    assert_eq!(orders["keys_requested"], 30);
    assert!(shop::order_keys(0..30).contains(&orders["sample"][0].as_str().unwrap().to_owned()));
}

#[test]
fn rate_caps_exact_keys_and_those_of_patterns() {
    let shop = with_backlog(Shop::open(), 0..300);
    // A busy machine can only make it slower, so a lower bound is safe.
    for (rule, keys_a_second) in [("order-changed", "100"), ("customer-changed", "300")] {
        let start = Instant::now();
        replay(&shop, &["--from", "earliest", "--rule", rule, "--rate", keys_a_second]).exits(0);
        assert!(start.elapsed().as_secs_f64() > 2.4, "three seconds' worth of {rule} took {:?}", start.elapsed());
    }
    shop.assert_evicted(0..300);
}

#[test]
fn progress_is_a_bar_on_a_terminal_and_an_occasional_line_elsewhere() {
    let shop = Shop::open();
    shop.topic.publish(shop::order_changes(0..24_000));
    let mut on_terminal = Command::new("python3");
    on_terminal.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", env!("CARGO_BIN_EXE_evictd")]);
    on_terminal.args(["replay", "--from", "earliest", "--rate", "12000"]);
    on_terminal.current_dir(&shop.evictd.home).env("TERM", "xterm");

    Output::of(&Process::start(on_terminal)).says("/24,000 records read").says("/s").says(" left");

    let piped = replay(&shop, &["--from", "earliest", "--rate", "2000"]).exits(0).says("total=24000");
    assert!(!piped.stderr.contains(['\r', '\x1b']));
}

#[test]
fn all_patterns_share_a_handful_of_sweeps() {
    let shop = Shop::open();
    shop.fill(0..100);
    shop.publish(0..100_000);
    shop.cache.run("DEBUG POPULATE 50000 filler");
    let scans = |arguments: &[&str]| {
        let before = shop.cache.calls("scan");
        shop.evictd.run(arguments).exits(0);
        shop.cache.calls("scan") - before
    };

    let one_pass = scans(&["evict", "searches", "customer=nobody"]);
    let whole_replay = scans(&["replay", "--from", "earliest"]);

    assert!(whole_replay <= 10 * one_pass, "{whole_replay} SCANs, where one pass takes {one_pass}");
    shop.assert_evicted(0..100);
}

#[test]
fn it_works_on_sentinel() {
    let shop = with_backlog(Shop::on(Sentinel::start()), 0..300);
    replay(&shop, &["--from", "earliest"]).exits(0);
    shop.assert_evicted(0..300);
}

#[test]
fn it_works_on_a_cluster() {
    let shop = with_backlog(Shop::on(Cluster::start()), 0..300);
    replay(&shop, &["--from", "earliest"]).exits(0);
    shop.assert_evicted(0..300);
}

/// Exit races with librdkafka's threads, and it takes hundreds of runs to lose that race once.
#[test]
fn it_exits_cleanly_while_its_kafka_clients_are_still_starting() {
    let shop = Shop::open();
    std::thread::scope(|scope| {
        for _ in 0..6 {
            scope.spawn(|| (0..75).for_each(|_| drop(replay(&shop, &["--from", "earliest"]).exits(0))));
        }
    });
}
