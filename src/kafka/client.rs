//! A librdkafka consumer, and its callbacks. They only take notes: whoever polls acts on them afterwards.

use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};
use tokio::sync::Notify;
use tracing::subscriber::NoSubscriber;

use super::{Access, Error, list, partition_of, without_offsets};
use crate::topics::Partition;

/// How long a question may go unanswered.
pub const TIMEOUT: Duration = Duration::from_secs(5);

/// What a group's member is told.
pub enum Signal {
    Assigned(Vec<Partition>),
    /// The group waits for [`Member::release`](super::Member::release). `is_lost` if it has dropped us instead.
    Revoked {
        partitions: Vec<Partition>,
        is_lost: bool,
    },
    /// Something that no retry will cure by itself, such as a missing permission.
    Refused(Error),
    Fatal(Error),
}

pub struct Client(Option<Arc<BaseConsumer<Context>>>);

impl Client {
    /// `arrivals` is notified when there is something to [serve](Self::serve).
    pub fn new(access: &Access, config: &ClientConfig, arrivals: Option<Arc<Notify>>) -> Result<Self, Error> {
        let mut consumer: BaseConsumer<_> = config.create_with_context(Context::default()).map_err(Access::unusable)?;
        if let Some(arrivals) = arrivals {
            consumer.set_nonempty_callback(move || arrivals.notify_one());
        }
        let consumer = Arc::new(consumer);
        access.login.keep(&consumer, BaseConsumer::client);
        Ok(Self(Some(consumer)))
    }

    /// Serves the callbacks, whose log lines pile up otherwise, and gives the errors.
    pub fn serve(&self) -> Vec<KafkaError> {
        let mut errors = Vec::new();
        loop {
            match self.poll(Duration::ZERO) {
                Some(polled) => errors.extend(polled.err()),
                None if self.context().served.swap(false, Ordering::Relaxed) => {}
                None => return errors,
            }
        }
    }

    /// Answers a [revocation](Signal::Revoked).
    pub fn release(&self, partitions: &[Partition]) -> KafkaResult<()> {
        self.context().unreleased.lock().unwrap().take();
        unassign(self, &without_offsets(partitions))
    }

    /// A consumer never closes while a revocation is unanswered, so from now on none is left to its owner.
    pub fn prepare_to_close(&self) {
        self.context().is_closing.store(true, Ordering::Relaxed);
        let unreleased = self.context().unreleased.lock().unwrap().take();
        if let Some(partitions) = unreleased {
            self.release(&partitions).ok();
        }
    }
}

impl Deref for Client {
    type Target = BaseConsumer<Context>;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref().expect("it is taken only by the drop")
    }
}

impl Drop for Client {
    /// Dropping a consumer waits for the brokers with no deadline, so it gets a thread of its own.
    fn drop(&mut self) {
        self.prepare_to_close();
        let consumer = self.0.take();
        // The wrapper would log an error about one that has been closed already.
        std::thread::spawn(move || tracing::subscriber::with_default(NoSubscriber::new(), || drop(consumer)));
    }
}

#[derive(Default)]
pub struct Context {
    pub signals: Mutex<Vec<Signal>>,
    /// Nobody is left to answer a revocation, so the callback does.
    is_closing: AtomicBool,
    /// The partitions of a revocation that hasn't been answered.
    unreleased: Mutex<Option<Vec<Partition>>>,
    /// A poll that served a callback returns nothing, although more may be queued.
    served: AtomicBool,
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
    fn rebalance(&self, consumer: &BaseConsumer<Self>, kind: RDKafkaRespErr, given: &mut TopicPartitionList) {
        self.served.store(true, Ordering::Relaxed);
        let partitions = Vec::from_iter(given.elements().iter().map(partition_of));
        let signal = if kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            assign_paused(consumer, &partitions).map(|()| Some(Signal::Assigned(partitions)))
        } else if self.is_closing.load(Ordering::Relaxed) {
            unassign(consumer, given).map(|()| None)
        } else {
            *self.unreleased.lock().unwrap() = Some(partitions.clone());
            Ok(Some(Signal::Revoked { partitions, is_lost: consumer.assignment_lost() }))
        };
        self.signals.lock().unwrap().extend(signal.unwrap_or_else(|error| Some(Signal::Fatal(error.into()))));
    }
}

/// The group wants them assigned. They stay paused, so the offset is never used.
fn assign_paused(consumer: &BaseConsumer<Context>, partitions: &[Partition]) -> KafkaResult<()> {
    let assignment = list(partitions.iter().map(|partition| (partition, Offset::Offset(i64::MAX - 1))));
    match consumer.rebalance_protocol() {
        RebalanceProtocol::Cooperative => consumer.incremental_assign(&assignment)?,
        _ => consumer.assign(&assignment)?,
    }
    consumer.pause(&assignment).ok();
    Ok(())
}

fn unassign(consumer: &BaseConsumer<Context>, partitions: &TopicPartitionList) -> KafkaResult<()> {
    match consumer.rebalance_protocol() {
        RebalanceProtocol::Cooperative => consumer.incremental_unassign(partitions),
        _ => consumer.unassign(),
    }
}
