//! Explains records one after another, wherever they come from, and prints the results.

use std::fmt;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::process::ExitCode;
use std::time::Duration;

use serde::Serialize;

use crate::commands::cli::exit;
use crate::commands::history::Schemas;
use crate::registry::Registry;
use crate::rules::decode::Record;
use crate::rules::mapping::{Explainer, Explanation, Outcome};
use crate::runtime::terminal::printable;

/// Where a record came from.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// Its place in the input, from 1.
    Event(u64),
    #[serde(untagged)]
    Kafka { time: Option<String>, partition: i32, offset: i64 },
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event(number) => write!(f, "event {number}"),
            Self::Kafka { time, partition, offset } => {
                write!(f, "{}, partition {partition}, offset {offset}", time.as_deref().unwrap_or("no time"))
            }
        }
    }
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    explanation: &'a Explanation,
    #[serde(flatten)]
    origin: &'a Origin,
}

pub struct Session {
    explainer: Explainer,
    schemas: Schemas,
    json: bool,
    out: BufWriter<StdoutLock<'static>>,
    /// How many records were matched, ignored and rejected.
    counts: [u64; 3],
    /// Those that shadow rules alone took up, which don't count as ignored.
    shadowed: u64,
}

impl Session {
    pub fn new(explainer: Explainer, registry: Option<Registry>, json: bool) -> Self {
        let out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        Self { explainer, schemas: Schemas::new(registry, Duration::ZERO), json, out, counts: [0; 3], shadowed: 0 }
    }

    /// Prints what the record would evict, after fetching any schema that it needs.
    pub fn explain(&mut self, record: &Record, origin: &Origin) -> anyhow::Result<()> {
        let explanation = self.schemas.supply(&mut self.explainer, Explainer::add_schema, |it| it.explain(record))?;
        match outcome_in_shadow(&explanation) {
            Some(_) => self.shadowed += 1,
            None => self.counts[explanation.outcome as usize] += 1,
        }
        if self.json {
            serde_json::to_writer(&mut self.out, &Line { explanation: &explanation, origin })
                .map_err(io::Error::from)?;
            Ok(self.out.write_all(b"\n")?)
        } else {
            Ok(self.print(&explanation, origin)?)
        }
    }

    fn print(&mut self, explanation: &Explanation, origin: &Origin) -> io::Result<()> {
        let (outcome, by) =
            outcome_in_shadow(explanation).map_or((explanation.outcome, ""), |it| (it, " by a shadow rule"));
        writeln!(self.out, "{origin}: {}{by}", Outcome::NAMES[outcome as usize])?;
        for share in &explanation.rules {
            if share.keys.is_empty() && share.patterns.is_empty() && outcome == Outcome::Matched {
                writeln!(
                    self.out,
                    "  note     rule {}: its values are null or skipped, so it has no key to delete",
                    share.rule
                )?;
            }
            let (rule, fate) = if share.shadow { ("shadow rule", ": not deleted") } else { ("rule", "") };
            for (kind, texts) in [("key    ", &share.keys), ("pattern", &share.patterns)] {
                for text in texts {
                    let version =
                        share.versions.get(text).map(|version| format!(", version {version}")).unwrap_or_default();
                    writeln!(self.out, "  {kind}  {}  ({rule} {}{version}{fate})", printable(text), share.rule)?;
                }
            }
        }
        explanation.errors.iter().try_for_each(|error| writeln!(self.out, "  error    {error}"))?;
        explanation.notes.iter().try_for_each(|note| writeln!(self.out, "  note     {note}"))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    /// A rejected record is a finding.
    pub fn finish(mut self) -> anyhow::Result<ExitCode> {
        let [matched, ignored, rejected] = self.counts;
        let total = matched + ignored + rejected + self.shadowed;
        if !self.json && total != 1 {
            let shadowed =
                if self.shadowed > 0 { format!(", {} only for shadow rules", self.shadowed) } else { String::new() };
            writeln!(self.out, "{total} events: {matched} matched, {ignored} ignored, {rejected} rejected{shadowed}")?;
        }
        self.flush()?;
        Ok(exit::code(rejected == 0))
    }
}

/// What shadow rules made of a record that the real ones ignored. None if they ignored it too.
fn outcome_in_shadow(explanation: &Explanation) -> Option<Outcome> {
    match explanation.outcome {
        Outcome::Ignored if explanation.is_rejected_in_shadow => Some(Outcome::Rejected),
        Outcome::Ignored if !explanation.rules.is_empty() => Some(Outcome::Matched),
        _ => None,
    }
}
