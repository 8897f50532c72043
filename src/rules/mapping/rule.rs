//! A compiled rule.

use std::sync::Arc;

use regex::Regex;

use super::when::When;
use crate::rules::decode::{Encoding, Format, Path, Root, Step, WantedRoots};
use crate::rules::keyspace::{Input, Keyspace};

#[derive(Clone, Debug, Default)]
pub struct Rule {
    pub(super) name: String,
    pub(super) topics: Vec<Subscription>,
    pub(super) encoding: Encoding,
    pub(super) when: When,
    pub(super) targets: Vec<Target>,
    pub(super) keys: Option<CarriedKeys>,
    pub(super) is_shadow: bool,
}

#[derive(Clone, Debug)]
pub enum Subscription {
    Name(String),
    Matching(Regex),
}

/// One template of one entry of `evict`.
#[derive(Clone, Debug)]
pub struct Target {
    pub namespace: usize,
    /// An index into the namespace's templates.
    pub layout: usize,
    /// One for each of the layout's inputs. None stands for the whole namespace, in every layout.
    pub bindings: Option<Vec<Binding>>,
    pub version: Option<Path>,
}

#[derive(Clone, Debug)]
pub enum Binding {
    Every,
    Const(String),
    Lookup(Lookup),
}

#[derive(Clone, Debug, Default)]
pub struct Lookup {
    pub paths: Vec<Path>,
    /// The fixed values in a list of paths.
    pub constants: Vec<String>,
    /// Set for `text`, in which the paths make one value: what comes before, between and after them.
    pub literals: Option<Vec<String>>,
    /// None: expand a listed part, and reject the record for any other.
    pub missing: Option<Missing>,
    pub default: Option<String>,
    pub extract: Option<Regex>,
    pub replace: Option<(Regex, String)>,
    /// The scale of a decimal that comes as base64.
    pub decimal: Option<i64>,
    pub verbatim: bool,
    pub reads: Reads,
    /// Whether a scalar at any of its paths is the part's value as it stands.
    pub is_plain: bool,
}

impl Lookup {
    pub fn input<'a>(&self, text: &'a str) -> Input<'a> {
        if self.verbatim { Input::Verbatim(text) } else { Input::Text(text) }
    }
}

/// What a part makes of values that aren't plain text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reads {
    #[default]
    Text,
    Date,
    Uuid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    Reject,
    Skip,
    Widen,
}

impl Missing {
    pub const NAMES: [(&str, Self); 3] = [("reject", Self::Reject), ("skip", Self::Skip), ("widen", Self::Widen)];
}

/// Whole keys that the event carries.
#[derive(Clone, Debug)]
pub struct CarriedKeys {
    pub paths: Vec<Path>,
    /// The namespaces that a replay is confined to.
    pub within: Option<Vec<usize>>,
    /// In one cache's mappings: the namespaces of all caches, whose keys are no mistake.
    pub everywhere: Option<Arc<Keyspace>>,
}

impl CarriedKeys {
    pub fn covers(&self, namespace: usize) -> bool {
        self.within.as_ref().is_none_or(|within| within.contains(&namespace))
    }
}

impl Target {
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.bindings.iter().flatten().flat_map(|binding| match binding {
            Binding::Lookup(lookup) => lookup.paths.as_slice(),
            _ => &[],
        })
    }

    pub fn reads(&self, root: Root) -> bool {
        self.paths().any(|path| path.root == root)
    }

    /// Whether it is written to evict its whole namespace.
    pub fn is_whole(&self) -> bool {
        self.bindings.iter().flatten().all(|binding| matches!(binding, Binding::Every))
    }

    /// The sets of parts that it leaves open, a bit for each: as written, and with each part that may widen.
    pub fn open_sets(&self) -> Vec<u64> {
        let (written, widening) = self.open_and_widening(0);
        widening.into_iter().map(|part| written | part).chain([written]).collect()
    }

    /// The parts that are written as open, and each that is left open if the event has no value for it: it has
    /// `missing: widen`, or it is one of `listed`.
    pub fn open_and_widening(&self, listed: u64) -> (u64, Vec<u64>) {
        let (mut written, mut widening) = (0, Vec::new());
        for (binding, bit) in self.bindings.iter().flatten().enumerate().map(|(part, binding)| (binding, 1 << part)) {
            match binding {
                Binding::Every => written |= bit,
                Binding::Lookup(lookup) if listed & bit != 0 || lookup.missing == Some(Missing::Widen) => {
                    widening.push(bit)
                }
                _ => {}
            }
        }
        (written, widening)
    }
}

impl Rule {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is only watched, and deletes nothing.
    pub fn is_shadow(&self) -> bool {
        self.is_shadow
    }

    /// Names and `^regex`es, as they were written.
    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.topics.iter().map(|topic| match topic {
            Subscription::Name(name) => name.as_str(),
            Subscription::Matching(regex) => regex.as_str(),
        })
    }

    pub fn format(&self) -> Format {
        self.encoding.value.format
    }

    /// The namespaces in its `evict` list, each once.
    pub fn namespaces(&self) -> Vec<usize> {
        let mut namespaces: Vec<usize> = self.targets.iter().map(|target| target.namespace).collect();
        namespaces.sort_unstable();
        namespaces.dedup();
        namespaces
    }

    /// The part of the rule that evicts from these namespaces, if any does.
    pub(super) fn within(&self, namespaces: &[usize]) -> Option<Self> {
        let mut rule = self.clone();
        rule.targets.retain(|target| namespaces.contains(&target.namespace));
        if let Some(keys) = &mut rule.keys {
            keys.within = Some(namespaces.iter().copied().filter(|namespace| keys.covers(*namespace)).collect());
        }
        (!rule.targets.is_empty() || rule.keys.is_some()).then_some(rule)
    }

    /// The paths that keys are made from.
    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.keys.iter().flat_map(|keys| &keys.paths).chain(self.targets.iter().flat_map(Target::paths))
    }

    /// Whether it expects a record's whole value to be a list.
    pub(super) fn reads_list(&self) -> bool {
        let is_whole_value = |root| root == Root::Value || root == Root::Data && !self.encoding.envelope.has_rows();
        let mut paths = self.when.tests.iter().map(|test| &test.path).chain(self.paths());
        paths.any(|path| is_whole_value(path.root) && !matches!(path.steps.first(), Some(Step::Field(_))))
    }

    pub(super) fn add_wanted(&self, roots: &mut WantedRoots) {
        self.when.tests.iter().map(|test| &test.path).chain(self.paths()).for_each(|path| roots.path(path));
        self.targets.iter().flat_map(|target| &target.version).for_each(|path| roots.path(path));
        self.when.changed.iter().for_each(|column| roots.column(column));
    }
}
