//! What an audit found. Every key in it has been masked.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::layout::Slip;
use super::text::Leak;
use crate::rules::keyspace::{Namespace, counted, format_duration, lint};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    NoTtl,
    LongTtl,
    NearMiss,
    NoKeys,
    PersonalData,
    ObjectInKey,
    Pickled,
    Unreadable,
    UnseenPath,
}

impl Kind {
    pub fn name(self) -> &'static str {
        lint::AUDIT_FINDINGS[self as usize]
    }
}

/// A [`Kind`] in more detail. A namespace has one finding for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    NoTtl,
    LongTtl,
    Slip(Slip),
    /// A set lists a key that evictions spare.
    Member,
    Leak(Leak),
    Pickled,
    Unreadable,
    UnseenPath,
    NoKeys,
}

impl Fault {
    pub fn kind(self) -> Kind {
        match self {
            Self::NoTtl => Kind::NoTtl,
            Self::LongTtl => Kind::LongTtl,
            Self::Slip(_) | Self::Member => Kind::NearMiss,
            Self::Leak(Leak::Email | Leak::Phone) => Kind::PersonalData,
            Self::Leak(Leak::Object) => Kind::ObjectInKey,
            Self::Pickled => Kind::Pickled,
            Self::Unreadable => Kind::Unreadable,
            Self::UnseenPath => Kind::UnseenPath,
            Self::NoKeys => Kind::NoKeys,
        }
    }

    pub fn is_allowed_in(self, namespace: &Namespace) -> bool {
        let allows = |name| namespace.allow.contains(&name);
        allows(self.kind().name())
            || self.kind() == Kind::PersonalData && allows(lint::PLAIN_SENSITIVE.name)
            || self == Self::Member && allows(lint::FOREIGN_KEYS)
    }
}

#[derive(Debug, Serialize)]
pub struct Finding {
    #[serde(skip)]
    pub fault: Fault,
    pub kind: Kind,
    pub count: u64,
    #[serde(skip)]
    pub noun: &'static str,
    /// How many TTLs `--fix` cut.
    pub fixed: u64,
    pub problem: String,
    pub cause: String,
    pub examples: BTreeSet<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct NamespaceReport {
    pub name: String,
    /// How many keys fit it, or fields if it has `field`.
    pub keys: u64,
    #[serde(skip)]
    pub noun: &'static str,
    pub ttl: String,
    /// How many values' first bytes were read.
    pub values_sampled: u64,
    /// How many of those were leases: entries that are being loaded.
    pub leases: u64,
    #[serde(skip)]
    pub longest_ttl: Duration,
    /// In the order of their faults.
    pub findings: Vec<Finding>,
}

impl NamespaceReport {
    pub fn new(namespace: &Namespace) -> Self {
        let noun = if namespace.field.is_some() { "field" } else { "key" };
        Self { name: namespace.name.clone(), noun, ttl: format_duration(namespace.ttl), ..Self::default() }
    }
}

#[derive(Debug, Serialize)]
pub struct Undeclared {
    pub pattern: String,
    pub keys: u64,
    pub example: String,
    pub note: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub ok: bool,
    /// With no credentials.
    pub redis: String,
    pub keys_scanned: u64,
    pub findings: u64,
    pub fixed: u64,
    pub namespaces: Vec<NamespaceReport>,
    pub undeclared_keys: u64,
    /// The largest families of them.
    pub undeclared: Vec<Undeclared>,
    /// What couldn't be checked.
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draft: Option<String>,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "  {}: ", self.kind.name())?;
        if self.count > 0 {
            write!(f, "{} ", counted(self.count, self.noun))?;
        }
        write!(f, "{}", self.problem)?;
        if self.fixed > 0 {
            write!(f, " ({} shortened)", self.fixed)?;
        }
        writeln!(f, "\n    likely cause: {}", self.cause)?;
        self.examples.iter().try_for_each(|example| writeln!(f, "    such as {example}"))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for NamespaceReport { name, keys, noun, ttl, leases, findings, .. } in &self.namespaces {
            let verdict = if findings.is_empty() { ", ok" } else { "" };
            let loading = if *leases > 0 { format!(" ({leases} being loaded)") } else { String::new() };
            writeln!(f, "{name}: {}{loading}, TTL {ttl}{verdict}", counted(*keys, noun))?;
            findings.iter().try_for_each(|finding| write!(f, "{finding}"))?;
        }
        if self.undeclared_keys > 0 {
            let keys = counted(self.undeclared_keys, "key");
            writeln!(
                f,
                "\nFor information, {keys} that no namespace declares (--suggest drafts namespaces for them):"
            )?;
            for Undeclared { pattern, keys, example, note } in &self.undeclared {
                writeln!(f, "  {pattern}: {}, such as {example}", counted(*keys, "key"))?;
                note.iter().try_for_each(|note| writeln!(f, "    {note}"))?;
            }
            match self.undeclared_keys - self.undeclared.iter().map(|family| family.keys).sum::<u64>() {
                0 => {}
                rest => writeln!(f, "  and {} in rarer layouts", counted(rest, "key"))?,
            }
        }
        writeln!(f)?;
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))?;
        let (findings, keys) = (counted(self.findings, "finding"), counted(self.keys_scanned, "key"));
        write!(f, "{}: {findings} in {keys} at {}", if self.ok { "ok" } else { "failed" }, self.redis)?;
        if self.fixed > 0 {
            write!(f, ", {} shortened", counted(self.fixed, "TTL"))?;
        }
        writeln!(f)
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn allow_and_ignore_name_a_finding_alike() {
        assert_eq!(Kind::value_variants().len(), lint::AUDIT_FINDINGS.len());
        for kind in Kind::value_variants() {
            assert_eq!(Kind::from_str(kind.name(), false), Ok(*kind));
        }
    }
}
