//! What people run.

/// Holds the live Redis against the key schema.
mod audit;
/// Flags, and a file for each command.
pub mod cli;
/// Reads cached entries, for `verify` and `why`.
mod entries;
/// Reads past records, for commands that may block.
mod history;
/// What a key's events say of its version.
mod latest;
/// Tries the connections and permissions that the worker needs.
mod preflight;
/// A bar on stderr, for whatever takes long.
mod progress;
/// Samples cached values, for `audit` and `check --live` alike.
mod survey;
/// The error for a request that makes no sense.
mod usage;
/// Holds cached entries against their latest events.
mod verify;
/// Tells one key's story.
mod why;

pub use history::Point;
