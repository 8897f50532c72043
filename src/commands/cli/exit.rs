//! How a command that went wrong ends: 1 for a failure, 2 for bad usage, and quietly when its reader has gone.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use super::BadUsage;
use crate::config;
use crate::config::LogFormat;
use crate::rules::decode::panic_is_contained;
use crate::runtime::telemetry::stderr::{self, Stderr};

/// What a shell reports for a process that SIGPIPE ended. Not 0: the command didn't finish.
const READER_GONE: u8 = 141;

pub(super) fn code(is_ok: bool) -> ExitCode {
    if is_ok { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub(super) fn report(error: &anyhow::Error, format: LogFormat) -> ExitCode {
    if is_closed_pipe(error) {
        return READER_GONE.into();
    }
    let message = format!("{error:#}");
    match format {
        LogFormat::Json => tracing::error!("{message}"),
        LogFormat::Text => {
            // Diagnostics come with labels of their own.
            let is_labelled =
                ["error:", "error[", "warning:", "warning["].iter().any(|label| message.starts_with(label));
            let label = if is_labelled { "" } else { "error: " };
            Stderr.write_all(format!("{label}{}\n", message.trim_end()).as_bytes()).ok();
        }
    }
    if is_bad_usage(error) { 2.into() } else { ExitCode::FAILURE }
}

fn is_bad_usage(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(config::Error::Setting { origin, .. }) => origin.starts_with("--") || origin == "the default",
        _ => error.is::<BadUsage>(),
    }
}

/// Only a bare error counts: one from a socket is wrapped in its client's error, or in a word on what was being done.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let from_json = || error.downcast_ref::<serde_json::Error>()?.io_error_kind();
    let kind = error.downcast_ref::<std::io::Error>().map(std::io::Error::kind).or_else(from_json);
    kind == Some(ErrorKind::BrokenPipe) && error.chain().count() == 1
}

/// `println!` panics under `evictd schema | head`. Restoring SIGPIPE would cure that too, but would let a closed socket
/// kill the worker. A panic in a decoding library rejects its record. Any other, on any thread, ends the process.
pub(super) fn handle_panics() {
    std::panic::set_hook(Box::new(|panic| match panic.payload_as_str() {
        _ if panic_is_contained() => {}
        Some(message) if message.starts_with("failed printing to std") => {
            if message.contains("Broken pipe") {
                std::process::exit(READER_GONE.into());
            }
            let _ = writeln!(std::io::stderr(), "error: {message}");
            std::process::exit(1);
        }
        _ => {
            let trace = Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
            let trace = trace.map(|trace| trace.to_string()).unwrap_or_default();
            Stderr.write_all(format!("evictd {panic}\n{trace}").as_bytes()).ok();
            stderr::flush();
            // A worker that had lost one of its tasks would look healthy and do nothing.
            std::process::exit(101);
        }
    }));
}
