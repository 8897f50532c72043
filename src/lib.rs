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
/// The mapping language: its compiler, its evaluator and its tests.
pub mod mapping;
/// What a batch of records asks to have deleted.
pub mod plan;

// Edges: each knows its own client crate, and no other edge.
/// Fetches Avro and Protobuf schemas from a Schema Registry.
pub mod registry;

// Wiring.
/// The commands.
pub mod cli;
/// Settings and mapping files, from disk, the environment and flags.
pub mod config;
/// Logs.
pub mod telemetry;
