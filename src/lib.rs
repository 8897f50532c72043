//! evictd reads events from Kafka and deletes the Redis keys that they make stale.
//!
//! ```text
//! Kafka -> record -> decode -> mapping (+ keyspace) -> plan -> Redis -> ack -> ledger -> commit
//! ```

// Pure: no Kafka, Redis, tokio, clock or environment.
/// Formats and envelopes: from a record's bytes to the values that rules ask for.
pub mod decode;
/// Namespaces, key templates, TTLs and lints.
pub mod keyspace;
/// What may be committed, and what a rollback has undone.
pub mod ledger;
/// The mapping language: its compiler, its evaluator and its tests.
pub mod mapping;
/// Pending patterns and the live index.
pub mod patterns;
/// What a batch of records asks to have deleted.
pub mod plan;
/// The key schema as a table, as JSON and as a Python client.
pub mod schema;

// Edges: each knows its own client crate, and no other edge.
/// Metrics and health probes.
pub mod http;
/// Records in, offsets and dead letters out.
pub mod kafka;
/// Finds the primaries; deletes, scans and tracks on them.
pub mod redis;
/// Fetches Avro and Protobuf schemas from a Schema Registry.
pub mod registry;

// Wiring.
/// Holds the live Redis against the key schema.
pub mod audit;
/// The commands.
pub mod cli;
/// Settings and mapping files, from disk, the environment and flags.
pub mod config;
/// From Kafka to Redis: what `run`, `replay` and recovery share.
pub mod pipeline;
/// Tries the connections and permissions that the worker needs.
pub mod preflight;
/// Bulk eviction, from history or by hand.
pub mod replay;
/// Logs, and the histogram of delays.
pub mod telemetry;
/// The pipeline in a consumer group, with recovery, reloads and health.
pub mod worker;
