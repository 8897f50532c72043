//! Checks on a key schema that compiles, but would go wrong in production.

mod keys;
mod overlap;
mod ttl;

pub use super::namespace::FOREIGN_KEYS;
use super::{Keyspace, Namespace};
use crate::rules::diagnostic::{Diagnostic, Level, Problems, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lint {
    pub name: &'static str,
    pub level: Level,
}

const fn error(name: &'static str) -> Lint {
    Lint { name, level: Level::Error }
}

const fn warning(name: &'static str) -> Lint {
    Lint { name, level: Level::Warning }
}

pub const TTL_MISSING: Lint = error("ttl-missing");
pub const TTL_OVER_DAY: Lint = error("ttl-over-day");
pub const UNANCHORED_KEY: Lint = error("unanchored-key");
pub const MONEY_TTL: Lint = error("money-ttl");
pub const MONEY_UNEVICTED: Lint = error("money-unevicted");
pub const PLAIN_SENSITIVE: Lint = error("plain-sensitive");
pub const TTL_OUTSIDE_CLASS: Lint = warning("ttl-outside-class");
pub const LONG_TTL_UNEVICTED: Lint = warning("long-ttl-unevicted");
pub const EVICTS_WHOLE_NAMESPACE: Lint = warning("evicts-whole-namespace");
pub const NAME_CASE: Lint = warning("name-case");
pub const KEY_LAYOUT: Lint = warning("key-layout");
pub const SHARED_NAMESPACE: Lint = warning("shared-namespace");

pub const ALL: [Lint; 12] = [
    TTL_MISSING,
    TTL_OVER_DAY,
    UNANCHORED_KEY,
    MONEY_TTL,
    MONEY_UNEVICTED,
    PLAIN_SENSITIVE,
    TTL_OUTSIDE_CLASS,
    LONG_TTL_UNEVICTED,
    EVICTS_WHOLE_NAMESPACE,
    NAME_CASE,
    KEY_LAYOUT,
    SHARED_NAMESPACE,
];

/// What `evictd audit` can find.
pub const AUDIT_FINDINGS: [&str; 9] = [
    "no-ttl",
    "long-ttl",
    "near-miss",
    "no-keys",
    "personal-data",
    "object-in-key",
    "pickled",
    "unreadable",
    "unseen-path",
];

/// The names that `allow` knows, as choices that stand for themselves.
pub fn allowable() -> Vec<(&'static str, &'static str)> {
    let names = ALL.into_iter().map(|lint| lint.name).chain([FOREIGN_KEYS]).chain(AUDIT_FINDINGS);
    names.map(|name| (name, name)).collect()
}

/// One entry of a rule's `evict` list.
#[derive(Clone, Debug)]
pub struct Use {
    pub namespace: usize,
    pub rule: String,
    pub span: Span,
    /// Whether it leaves every part open, as written or by widening one, in a template that has parts.
    pub whole: bool,
}

/// Runs every lint. `uses` says which rules evict which namespaces, and `caches` has each one's name and key prefix.
pub fn check(keyspace: &Keyspace, uses: &[Use], caches: &[(&str, &str)], problems: &mut Problems) {
    let namespaces = keyspace.namespaces();
    let mut uses_of = vec![Vec::new(); namespaces.len()];
    uses.iter().for_each(|used| uses_of[used.namespace].push(used));
    overlap::check(namespaces, problems);
    for (namespace, uses) in namespaces.iter().zip(&uses_of) {
        let has_prefix = caches.iter().all(|(name, prefix)| !prefix.is_empty() || !namespace.lives_in(name));
        let mut linter = Linter { namespace, uses, has_prefix, problems: Problems::default() };
        linter.check_ttl();
        linter.check_keys();
        linter.evicts_whole_namespace();
        // Whether a template may go unanchored depends on the template, so that lint reads `allow` itself.
        let stands = |each: &Diagnostic| each.code == UNANCHORED_KEY.name || !namespace.allow.contains(&each.code);
        problems.found.extend(linter.problems.found.into_iter().filter(stands));
    }
}

struct Linter<'a> {
    namespace: &'a Namespace,
    uses: &'a [&'a Use],
    /// Whether each of its caches has a key prefix.
    has_prefix: bool,
    problems: Problems,
}

impl Linter<'_> {
    fn report(&mut self, lint: Lint, span: Span, message: String) -> &mut Diagnostic {
        self.problems.add(lint.level, lint.name, Some(span), message)
    }

    fn evicts_whole_namespace(&mut self) {
        for used in self.uses.iter().filter(|used| used.whole) {
            let message = format!("the rule `{}` evicts all of `{}`", used.rule, self.namespace.name);
            self.report(EVICTS_WHOLE_NAMESPACE, used.span, message)
                .note("each such event empties the namespace, and every miss falls on the database")
                .help("bind a part to the event; if such events are rare, give the namespace `allow: [evicts-whole-namespace]`");
        }
    }
}

impl Lint {
    /// Services write only the first layout. The others are on their way out, and must stay declared until then.
    fn on_layout(self, layout: usize) -> Self {
        if layout == 0 { self } else { warning(self.name) }
    }
}

/// The lower-case words of a name in any style: `userEmail`, `user_email` or `USER-EMAIL`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for letter in name.chars() {
        if after_lower && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphabetic() { letter } else { ' ' });
        after_lower = letter.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}
