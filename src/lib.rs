//! evictd reads events from Kafka and deletes the Redis keys that they make stale.
//!
//! ```text
//! kafka -> records -> rules -> operations -> engine -> cache -> acknowledgement -> engine -> commit
//! ```

// Pure: no Kafka, Redis, tokio, clock or environment.
/// Decides what is read, deleted and committed, and when.
pub mod engine;
/// Which keys a record makes stale.
pub mod rules;
/// What Kafka holds, in the words that the engine and the Kafka client share.
pub mod topics;

// Edges: each knows its own client crate, and no other edge.
/// Redis: operations in, acknowledgements out.
pub mod cache;
/// Records in, offsets and dead letters out.
pub mod kafka;
/// Fetches Avro and Protobuf schemas from a Schema Registry.
pub mod registry;

// Wiring.
/// The key schema as JSON and as generated clients.
pub mod clients;
/// The command line, the audit and the preflight.
pub mod commands;
/// Settings and mapping files, from disk, the environment and flags.
pub mod config;
/// Connects the engine to the edges; status, HTTP and logs.
pub mod runtime;

// For any layer that does I/O.
/// Tokens that a cloud's own credentials buy, renewed before they expire.
pub mod cloud;
/// Passwords, tokens and certificates, which may be replaced while evictd runs.
pub mod secret;
/// Work that runs beside its owner.
mod task;
/// Logs that stay quiet however long a fault lasts.
mod trouble;
