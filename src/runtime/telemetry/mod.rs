//! Metrics, and logs on stderr: text for people or JSON for collectors.

mod json;
pub mod metrics;
pub mod stderr;
mod text;

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::terminal::takes_colour;
use crate::config::{LogFormat, LogLevel, LogSettings};

/// Starts logging. Call it once.
pub fn init(settings: LogSettings) {
    let level = match settings.level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    // Other crates' debug lines can hold whole requests, credentials included. librdkafka's appear only with its
    // `debug` property.
    let others = level.min(LevelFilter::WARN);
    let librdkafka = if level == LevelFilter::DEBUG { level } else { others };
    let filter = Targets::new().with_default(others).with_target("librdkafka", librdkafka).with_target("evictd", level);

    // Reporting that stderr is closed, on stderr, would panic.
    let lines =
        tracing_subscriber::fmt::layer().with_writer(|| stderr::Stderr).with_target(false).log_internal_errors(false);
    let lines = match settings.format {
        LogFormat::Json => {
            lines.json().flatten_event(true).with_span_list(false).map_event_format(json::WithCache).boxed()
        }
        LogFormat::Text => lines.with_ansi(takes_colour(&std::io::stderr())).fmt_fields(text::Fields).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
}
