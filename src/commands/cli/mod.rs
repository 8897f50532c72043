//! The command line: global flags here, and a file for each command.

mod audit;
mod caches;
mod check;
mod completions;
mod demo;
mod evict;
mod exit;
mod explain;
mod init;
mod key;
mod replay;
mod run;
mod schema;
mod status;
mod verify;
mod why;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

use super::usage::{BadUsage, refuse};
use crate::config::{self, Flag, LogFormat, LogLevel, Needs, Settings};
use crate::runtime::telemetry;
use crate::runtime::thread::block_on;

const AFTER_HELP: &str = "\
Example:
  evictd init && evictd check && evictd run --group orders-evictd

Flags beat the environment (EVICTD_KAFKA__BROKERS), which beats the settings file.
Exit codes: 0 fine, 1 a finding or a failure, 2 bad usage.";

/// Reads events from Kafka and deletes the Redis keys that they make stale
#[derive(Parser)]
#[command(name = "evictd", version, after_help = AFTER_HELP, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    flags: SettingsFlags,
}

// A command's summary is the doc comment on its `Args`, unless its line here has one.
#[derive(clap::Subcommand)]
enum Command {
    Init(init::Args),
    Demo(demo::Args),
    Check(check::Args),
    Explain(explain::Args),
    Run(run::Args),
    Status(status::Args),
    Why(why::Args),
    Verify(verify::Args),
    Replay(replay::Args),
    Evict(evict::Args),
    Key(key::Args),
    Schema(schema::Args),
    Audit(audit::Args),
    Completions(completions::Args),
}

impl Command {
    /// `None` for a command that works whatever state the settings are in. One that connects to Kafka or Redis must
    /// need their sections, or it would get the default addresses.
    fn needs(&self) -> Option<Needs> {
        match self {
            Self::Init(_) | Self::Completions(_) => None,
            Self::Demo(args) => args.keep.then_some(Needs::Only(&["schema_registry", "http", "patterns"])),
            Self::Check(args) if !args.live => Some(Needs::NoSecrets),
            Self::Explain(args) if args.from.is_some() => Some(Needs::Only(&["kafka", "schema_registry"])),
            Self::Evict(_) => Some(Needs::Only(&["redis", "patterns", "recovery"])),
            Self::Audit(_) => Some(Needs::Only(&["redis", "patterns"])),
            Self::Explain(_) | Self::Key(_) | Self::Schema(_) => Some(Needs::Only(&[])),
            Self::Status(_) => Some(Needs::Only(&["http"])),
            _ => Some(Needs::Everything),
        }
    }

    fn run(self, settings: &Settings) -> anyhow::Result<ExitCode> {
        match self {
            Self::Init(args) => init::run(args),
            Self::Demo(args) => demo::run(args, settings),
            Self::Check(args) => check::run(args, settings),
            Self::Explain(args) => explain::run(args, settings),
            Self::Run(args) => run::run(args, settings),
            Self::Status(args) => status::run(args, settings),
            Self::Why(args) => why::run(args, settings),
            Self::Verify(args) => verify::run(args, settings),
            Self::Replay(args) => replay::run(args, settings),
            Self::Evict(args) => evict::run(args, settings),
            Self::Key(args) => key::run(args, settings),
            Self::Schema(args) => schema::run(args, settings),
            Self::Audit(args) => audit::run(args, settings),
            Self::Completions(args) => completions::run(args),
        }
    }
}

// Values stay text, so that they are validated in one place wherever they came from.
#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
struct SettingsFlags {
    /// The settings file [default: evictd.yaml, if present]
    #[arg(long, global = true, value_name = "FILE", env = "EVICTD_CONFIG", hide_env_values = true)]
    config: Option<PathBuf>,
    /// A folder of mapping files, or one file [default: mappings]
    #[arg(long, global = true, value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    mappings: Option<String>,
    /// Kafka's bootstrap brokers, joined by commas [default: localhost:9092]
    #[arg(long, global = true, value_name = "HOST:PORT")]
    brokers: Option<String>,
    /// The Kafka consumer group, one for each deployment
    #[arg(long, global = true, value_name = "NAME")]
    group: Option<String>,
    /// The cache [default: redis://localhost:6379/0]
    #[arg(long, global = true, value_name = "URL")]
    redis: Option<String>,
    /// Where the worker serves its status, /metrics, /healthz and /readyz [default: 127.0.0.1:9464]
    #[arg(long, global = true, value_name = "IP:PORT")]
    listen: Option<String>,
    /// text or json [default: text]
    #[arg(long, global = true, value_name = "FORMAT")]
    log_format: Option<String>,
    /// error, warn, info or debug [default: info]
    #[arg(long, global = true, value_name = "LEVEL")]
    log_level: Option<String>,
}

impl SettingsFlags {
    fn load(self, needs: Needs) -> Result<Settings, config::Error> {
        let flags = [
            ("--mappings", "mappings", self.mappings),
            ("--brokers", "kafka.brokers", self.brokers),
            ("--group", "kafka.group", self.group),
            ("--redis", "redis.url", self.redis),
            ("--listen", "http.listen", self.listen),
            ("--log-format", "log.format", self.log_format),
            ("--log-level", "log.level", self.log_level),
        ];
        let given = flags.into_iter().filter_map(|(flag, setting, value)| Some(Flag { flag, setting, value: value? }));
        config::load(self.config.as_deref(), given.collect(), needs)
    }
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    exit::handle_panics();
    let Cli { command, flags } = Cli::parse();
    let settings = match command.needs().map(|needs| flags.load(needs)).transpose() {
        Ok(settings) => settings.unwrap_or_default(),
        Err(error) => return exit::report(&error.into(), LogFormat::Text),
    };
    let mut log = settings.log;
    // The demo's own story would be lost among the worker's routine lines.
    if matches!(&command, Command::Demo(args) if !args.keep) {
        log.level = LogLevel::Warn;
    }
    telemetry::init(log);
    let code = command.run(&settings).unwrap_or_else(|error| exit::report(&error, settings.log.format));
    telemetry::stderr::flush();
    code
}

/// Resolves on SIGTERM or Ctrl-C, both of which are caught from the moment of the call.
fn interrupted() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
