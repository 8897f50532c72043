//! `evictd init`.

use std::fs;

use serde_json::Value;

use crate::support::{Evictd, free_port};

#[test]
fn what_it_writes_passes_a_strict_check() {
    let evictd = Evictd::bare();
    evictd.run(&["init", "new/place"]).exits(0).says("evictd.yaml");
    evictd.run(&["check", "--strict", "--config", "new/place/evictd.yaml"]).exits(0);
}

#[test]
fn it_leaves_the_group_for_the_user_to_choose() {
    let evictd = Evictd::bare();
    evictd.run(&["init"]).exits(0);
    let nowhere = format!("127.0.0.1:{}", free_port());
    let flags = ["run", "--listen", "127.0.0.1:0", "--brokers", &nowhere, "--redis", &format!("redis://{nowhere}")];
    evictd.run(&flags).exits(2).says("kafka.group");
}

#[test]
fn it_never_overwrites() {
    let evictd = Evictd::bare();
    let own = evictd.write("evictd.yaml", "not even: [yaml");
    evictd.run(&["init"]).exits(0).says("kept");
    assert_eq!(fs::read_to_string(own).unwrap(), "not even: [yaml");
    evictd.run(&["init", "evictd.yaml"]).exits(1).says("evictd.yaml");
}

#[test]
fn it_adds_no_example_to_mappings_that_are_there() {
    let evictd = Evictd::offline("namespaces: { users: { key: 'users:{id}', ttl: 5m } }");
    evictd.run(&["init"]).exits(0);
    assert_eq!(fs::read_dir(evictd.home.join("mappings")).unwrap().count(), 1);
}

#[test]
fn each_file_refers_to_a_schema_that_is_there() {
    let evictd = Evictd::bare();
    evictd.run(&["init"]).exits(0);
    let mappings = fs::read_dir(evictd.home.join("mappings")).unwrap().map(|entry| (entry.unwrap().path(), "rules"));
    for (file, property) in mappings.chain([(evictd.home.join("evictd.yaml"), "kafka")]) {
        let text = fs::read_to_string(&file).unwrap();
        let reference = text.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=").unwrap();
        let schema: Value = serde_json::from_slice(&fs::read(file.with_file_name(reference)).unwrap()).unwrap();
        assert!(schema["properties"][property].is_object(), "{file:?}");
    }
}
