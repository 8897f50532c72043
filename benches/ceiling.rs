//! Reads a topic through rdkafka and does nothing with it: the most that any consumer on that crate could do.
//! Prints a line after 10% and 100% of the events.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};

// Replaces C's malloc too: librdkafka allocates each message on one thread and we free it on another.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().collect();
    let [_, brokers, group, events, topic] = &args[..] else {
        println!("usage: ceiling BROKERS GROUP EVENTS TOPIC (`make bench` runs it)");
        return Ok(());
    };
    let events: u64 = events.parse()?;
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", brokers)
        .set("group.id", group)
        .set("auto.offset.reset", "earliest")
        .set("enable.auto.offset.store", "false")
        .set("fetch.queue.backoff.ms", "1")
        .set("queued.min.messages", "4000")
        .set("max.partition.fetch.bytes", "262144");
    let consumer: BaseConsumer = config.create()?;
    consumer.subscribe(&[topic])?;
    let mut seen = 0;
    loop {
        if consumer.poll(Duration::from_millis(100)).transpose()?.is_some() {
            seen += 1;
            if seen == events / 10 || seen == events {
                println!("{seen}");
            }
        }
    }
}
