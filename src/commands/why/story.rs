//! What `why` found, with what it knows kept apart from what it infers.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::commands::history::time_text;
use crate::rules::keyspace::counted;

/// How many records of a list the text shows.
const SHOWN: usize = 20;

#[derive(Default, Serialize)]
pub struct Story {
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    pub namespace: Option<String>,
    /// The namespace that the key was probably meant for, and how it strays from it.
    pub nearest: Option<String>,
    pub mappings: String,
    pub cached: bool,
    #[serde(serialize_with = "as_time")]
    pub written: Option<i64>,
    /// By its version, if it has one.
    pub freshness: Option<&'static str>,
    pub records: u64,
    /// These two are in order of time, and have lost their oldest if there were too many.
    pub events: Vec<Event>,
    /// Rejected records that mention the key's parts.
    pub rejected: Vec<Event>,
    pub omitted: usize,
    pub other_rejected: u64,
    pub known: Vec<String>,
    pub inferred: Vec<String>,
    pub verdict: &'static str,
    pub cause: String,
}

/// A record, as one rule took it.
#[derive(Clone, Serialize)]
pub struct Event {
    #[serde(serialize_with = "as_time")]
    pub time: Option<i64>,
    pub topic: String,
    pub partition: i32,
    pub offset: i64,
    pub rule: String,
    pub by: By,
    /// The version, the pattern, the set or the reason.
    pub detail: Option<String>,
    /// None if no group is set.
    pub settled: Option<bool>,
}

/// How a record reaches the key, from the surest way to the least sure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum By {
    Key,
    Pattern,
    /// Going by what the entry holds now.
    Holds,
    /// Going by what the set lists now.
    Member,
    /// A pattern would, but for a colon.
    Spared,
    Rejected,
}

fn as_time<S: Serializer>(epoch_millis: &Option<i64>, serializer: S) -> Result<S::Ok, S::Error> {
    epoch_millis.and_then(time_text).serialize(serializer)
}

impl Event {
    pub fn place(&self) -> String {
        format!("{}:{}:{}", self.topic, self.partition, self.offset)
    }

    pub fn when(&self) -> String {
        self.time.and_then(time_text).unwrap_or("an unknown time".into())
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settled = self.settled.map_or("", |is_settled| if is_settled { "settled  " } else { "NOT SETTLED  " });
        write!(f, "{}  {}  {settled}rule {} ", self.when(), self.place(), self.rule)?;
        let detail = self.detail.as_deref().unwrap_or_default();
        match self.by {
            By::Key if detail.is_empty() => write!(f, "names it"),
            By::Key => write!(f, "names it, with version {detail}"),
            By::Pattern => write!(f, "evicts {detail}"),
            By::Holds => write!(f, "evicts {detail}, which it matches now"),
            By::Member => write!(f, "evicts the members of {detail}, which lists it now"),
            By::Spared => write!(f, "evicts {detail}, which spares it"),
            By::Rejected => write!(f, "rejected a record that mentions its parts: {detail}"),
        }
    }
}

impl fmt::Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "key        {}", self.key)?;
        self.field.iter().try_for_each(|field| writeln!(f, "field      {field}"))?;
        writeln!(f, "namespace  {}", self.namespace.as_deref().unwrap_or("none"))?;
        self.nearest.iter().try_for_each(|nearest| writeln!(f, "near miss  {nearest}"))?;
        writeln!(f, "mappings   today's ({}); the worker may have had others at the time", self.mappings)?;
        let all = self.events.iter().chain(&self.rejected);
        let (sure, guessed): (Vec<_>, Vec<_>) =
            all.partition(|event| matches!(event.by, By::Key | By::Pattern | By::Spared));
        for (title, events, omitted, lines) in
            [("Known", sure, self.omitted, &self.known), ("Inferred", guessed, 0, &self.inferred)]
        {
            if !events.is_empty() || !lines.is_empty() {
                writeln!(f, "\n{title}")?;
            }
            let hidden = events.len().saturating_sub(SHOWN);
            if hidden > 0 {
                let records = counted(hidden + omitted, "earlier record");
                writeln!(f, "  ({records} left out; narrow the range, or use --json)")?;
            }
            events[hidden..].iter().try_for_each(|event| writeln!(f, "  {event}"))?;
            lines.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        }
        writeln!(f, "\nLikely cause ({})\n  {}", self.verdict, self.cause)
    }
}
