//! Connects the engine to Kafka, Redis and the operator.

/// Feeds the engine facts and carries out its commands, for `run`, `replay` and recovery alike.
mod driver;
/// Serves metrics and health probes.
mod http;
/// Turns a reader's records into a batch.
mod intake;
/// Reads and judges the keys that are due a recheck.
mod rechecker;
/// Bulk eviction, from history or by hand.
pub mod replay;
/// Counts what shadow rules would delete.
mod shadower;
/// Which topics the rules read.
pub(crate) mod subscriptions;
/// Logs and metrics.
pub(crate) mod telemetry;
/// Printable text and tables.
pub(crate) mod terminal;
/// A thread for each cache.
pub(crate) mod thread;
/// `evictd run`: the driver in a consumer group, with reloads and health.
pub(crate) mod worker;
