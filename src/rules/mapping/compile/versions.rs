//! `version`, on a namespace and beside a rule's target.

use super::Compiler;
use super::templates::cached_path;
use crate::rules::decode::{CachedPath, Path, Root, Step};
use crate::rules::diagnostic::Problems;
use crate::rules::mapping::rule::Target;
use crate::rules::yaml::{Entry, Yaml};

pub const VERSION_PLACE: &str = "an event's `version` goes on the line below the namespace, level with its name";

pub fn of_namespace(node: &Yaml, problems: &mut Problems) -> Option<CachedPath> {
    let path = cached_path(node, problems);
    if path.as_ref().is_some_and(|path| path.steps.contains(&Step::Each)) {
        problems.error("invalid-path", node.span, "an entry has one version, so its path can't have `[*]`");
    }
    // A path that has been reported gets a stand-in, so that rules aren't told that there is none.
    path.or(Some(CachedPath { steps: Vec::new() }))
}

impl Compiler<'_> {
    /// A namespace may be named `version` too, but it never takes a path.
    pub fn is_version(&self, entry: &Entry) -> bool {
        &*entry.name == "version"
            && (entry.value.text().is_some_and(|text| text != "*") || self.keyspace.find("version").is_err())
    }

    /// Gives the version to those targets of one entry of `evict` whose namespace has one.
    pub fn add_version(&mut self, entry: &Entry, targets: &mut [Target], is_alone: bool) {
        if is_alone {
            self.problems
                .error("invalid-value", entry.span, "this `version` is beside no namespace")
                .help(VERSION_PLACE);
            return;
        }
        let (node, namespaces) = (&entry.value, self.keyspace.namespaces());
        let path = self.problems.text(node, "`version`").and_then(|text| self.path(text, node.span));
        let Some((path, first)) = path.zip(targets.first().map(|target| &namespaces[target.namespace])) else { return };
        let mut versioned: Vec<_> =
            targets.iter_mut().filter(|target| namespaces[target.namespace].version.is_some()).collect();
        let gives_keys = |target: &&mut Target| {
            let is_exact = |open: &u64| namespaces[target.namespace].is_exact(target.layout, *open);
            target.bindings.is_some() && target.open_sets().iter().any(is_exact)
        };
        if versioned.is_empty() {
            self.problems
                .error("invalid-value", entry.span, format!("`{}` has no `version` to compare this with", first.name))
                .related(first.spans.name, "declared here")
                .help("give it the path in its cached values, as in `version: cached.version`");
        } else if !versioned.iter().any(gives_keys) {
            self.problems
                .error("invalid-value", entry.span, "`version` needs exact keys, but this target is a pattern")
                .help("bind every part and no held value, or remove `version`");
        } else if !versioned.iter().all(|target| is_paired(&path, target)) {
            self.problems
                .error("invalid-path", node.span, format!("`{path}` goes through a list that gives no part of the key"))
                .note("a key has one version, from the same item as its parts");
        } else if path.root == Root::Old {
            self.problems
                .error("invalid-path", node.span, "an entry at the old row's version would pass for fresh")
                .help(format!("write `{}`", Path { root: Root::New, ..path.clone() }));
        }
        versioned.iter_mut().for_each(|target| target.version = Some(path.clone()));
    }
}

fn is_paired(version: &Path, target: &Target) -> bool {
    version.innermost_list().is_none_or(|(root, to_list)| {
        let is_same_root = |path: &Path| path.root == root || path.root.is_row() && root.is_row();
        target.paths().any(|path| is_same_root(path) && path.steps.starts_with(&version.steps[..=to_list.len()]))
    })
}
