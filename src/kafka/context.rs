//! librdkafka's callbacks, which only take notes: whoever polls acts on them afterwards.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList};

use super::{Error, Signal, entries};

#[derive(Default)]
pub struct Context {
    /// A rebalance that waits for its answer. librdkafka holds the group until it gets one.
    pub rebalance: Mutex<Option<Signal>>,
    /// Nobody is left to answer a rebalance, so the callback does.
    pub is_closing: AtomicBool,
    /// A poll that served a callback returns nothing, although more may be queued.
    pub served: AtomicBool,
    /// The text of the latest error, which says more than its code.
    last_error: Mutex<Option<String>>,
}

impl Context {
    pub fn last_error(&self) -> Option<String> {
        self.last_error.lock().unwrap().clone()
    }

    /// A call times out whatever the cause, so the cause is taken from the connection's last error.
    pub fn explain(&self, error: impl std::fmt::Display) -> Error {
        Error(self.last_error().map_or_else(|| error.to_string(), |cause| format!("{error}; last error: {cause}")))
    }

    pub fn forget_error(&self) {
        *self.last_error.lock().unwrap() = None;
    }
}

impl ClientContext for Context {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.served.store(true, Ordering::Relaxed);
        let is_serious = !matches!(level, RDKafkaLogLevel::Notice | RDKafkaLogLevel::Info | RDKafkaLogLevel::Debug);
        // Connection trouble repeats for as long as it lasts, so it is reported once, by whoever waits on it.
        let repeats = matches!(facility, "FAIL" | "ERROR" | "REQTMOUT" | "CONFWARN" | "COMMITFAIL" | "OFFSET");
        if is_serious && !repeats {
            tracing::warn!(target: "librdkafka", facility, "{message}");
        } else {
            tracing::debug!(target: "librdkafka", facility, "{message}");
        }
    }

    fn stats_raw(&self, _: &[u8]) {
        self.served.store(true, Ordering::Relaxed);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code();
        if !matches!(code, Some(RDKafkaErrorCode::AllBrokersDown | RDKafkaErrorCode::PartitionEOF)) {
            *self.last_error.lock().unwrap() = Some(reason.to_owned());
        }
    }
}

impl ConsumerContext for Context {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, kind: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let is_assignment = kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        if self.is_closing.load(Ordering::Relaxed) {
            answer(consumer, is_assignment, list).ok();
            return;
        }
        let partitions = entries(list).unwrap_or_default().into_iter().map(|(partition, _)| partition).collect();
        let signal = if is_assignment { Signal::Assigned(partitions) } else { Signal::Revoked(partitions) };
        *self.rebalance.lock().unwrap() = Some(signal);
    }

    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        self.served.store(true, Ordering::Relaxed);
        // The next commit carries the same offsets or later ones.
        if let Err(error) = result {
            tracing::debug!(%error, "a commit failed");
        }
    }
}

pub fn answer(consumer: &BaseConsumer<Context>, is_assignment: bool, list: &TopicPartitionList) -> KafkaResult<()> {
    match (consumer.rebalance_protocol(), is_assignment) {
        (RebalanceProtocol::Cooperative, true) => consumer.incremental_assign(list),
        (RebalanceProtocol::Cooperative, false) => consumer.incremental_unassign(list),
        (_, true) => consumer.assign(list),
        (_, false) => consumer.unassign(),
    }
}
