//! Copies rejected records to a topic. It never waits: the original is still where it was.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use rdkafka::message::{DeliveryResult, Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer, ProducerContext, ThreadedProducer};

use super::{Access, Delivery, Error};
use crate::trouble::Trouble;

const DEFAULTS: [(&str, &str); 4] = [
    ("queue.buffering.max.kbytes", "32768"),
    ("message.timeout.ms", "30000"),
    // A record that was compressed in its own topic may not fit otherwise. Event Hubs takes no codec but this.
    ("compression.type", "gzip"),
    ("message.max.bytes", "16777216"),
];

pub struct Letter<'a> {
    pub original: &'a Delivery,
    pub rule: &'a str,
    pub reason: &'a str,
}

struct Receipts(Mutex<Trouble>);

impl Receipts {
    fn note(&self, failure: Option<&KafkaError>) {
        let outcome = if failure.is_some() { "dropped" } else { "written" };
        metrics::counter!("evictd_dead_letters_total", "outcome" => outcome).increment(1);
        self.0.lock().unwrap().report(failure);
    }
}

impl ClientContext for Receipts {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(target: "librdkafka", facility, "{message}");
    }

    fn error(&self, _: KafkaError, reason: &str) {
        tracing::debug!(target: "librdkafka", "{reason}");
    }
}

impl ProducerContext for Receipts {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        self.note(result.as_ref().err().map(|(error, _)| error));
    }
}

pub struct DeadLetters {
    producer: Arc<ThreadedProducer<Receipts>>,
    topic: String,
}

impl DeadLetters {
    pub fn new(access: &Access, topic: &str) -> Result<Self, Error> {
        let trouble = Trouble::new("dead letters are being dropped", "dead letters are being written again");
        let producer = access.client(&DEFAULTS).create_with_context(Receipts(trouble.into()));
        let producer = Arc::new(producer.map_err(Access::unusable)?);
        access.login.keep(&producer, ThreadedProducer::client);
        Ok(Self { producer, topic: topic.to_owned() })
    }

    pub fn send(&self, Letter { original, rule, reason }: Letter<'_>) {
        let (partition, offset) = (original.partition().to_string(), original.offset().to_string());
        let ours = [
            ("evictd.topic", original.topic()),
            ("evictd.partition", &partition),
            ("evictd.offset", &offset),
            ("evictd.rule", rule),
            ("evictd.reason", reason),
        ];
        let ours = ours.map(|(name, value)| (name.as_bytes(), Some(value.as_bytes())));
        let headers = original.headers().into_iter().chain(ours).fold(OwnedHeaders::new(), |headers, (name, value)| {
            headers.insert(Header { key: &String::from_utf8_lossy(name), value })
        });
        let record = BaseRecord::<[u8], [u8]> {
            key: original.key(),
            payload: original.value(),
            ..BaseRecord::to(&self.topic).headers(headers)
        };
        if let Err((error, _)) = self.producer.send(record) {
            self.producer.context().note(Some(&error));
        }
    }

    /// Blocks until every letter is written, or the time is up.
    pub fn flush(&self, patience: Duration) {
        self.producer.flush(patience).ok();
    }
}
