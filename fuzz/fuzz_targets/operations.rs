//! What operators type and servers say: points in history, Redis URLs, witness marks and CLUSTER NODES.

#![no_main]

use evictd::cache::{Access, Address, Node};
use evictd::commands::Point;
use evictd::engine::Mark;

libfuzzer_sys::fuzz_target!(|text: &str| {
    text.parse::<Point>().ok();
    Access::new(&text.to_owned().into(), Default::default(), Default::default(), Default::default()).ok();
    if let Some(mark) = Mark::decode(text) {
        assert_eq!(Mark::decode(&mark.encode()), Some(mark));
    }
    if let Some(node) = Node::parse(text, &Address { host: "cache".into(), port: 6379 }) {
        node.owned().take(100).for_each(|slot| _ = (node.keeps(slot), node.destination(slot)));
    }
});
