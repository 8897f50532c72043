//! Which keys a record makes stale. Bytes in, keys and patterns out.

/// What a cached value holds.
pub mod cached;
mod decimal;
/// Formats and envelopes: from a record's bytes to the values that rules ask for.
pub mod decode;
/// Mistakes in files, reported as a compiler would.
pub mod diagnostic;
mod key_list;
/// Namespaces, key templates, TTLs and lints.
pub mod keyspace;
/// What clients leave in a key while they load its value.
pub mod lease;
/// The mapping language: its compiler, its evaluator and its tests.
pub mod mapping;
/// A plan as typed operations on a cache.
pub mod operation;
/// What a batch of records asks to have deleted.
pub mod plan;
mod time;
/// Whether a cached entry is older than its latest event.
pub mod version;
mod wording;
/// YAML as a tree that keeps spellings and places.
pub mod yaml;
