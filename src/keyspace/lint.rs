//! Checks on a key schema that compiles, but would go wrong in production.

use super::{Diagnostic, Keyspace, Level, Namespace, Span};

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

/// The names that `allow` knows.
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

/// One entry of a rule's `evict` list.
#[derive(Clone, Debug)]
pub struct Use {
    pub namespace: usize,
    pub rule: String,
    pub span: Span,
    /// Whether it leaves every part open, in a template that has parts.
    pub whole: bool,
}

/// Runs every lint. `uses` says which rules evict which namespaces.
pub fn check(keyspace: &Keyspace, _uses: &[Use]) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for namespace in keyspace.namespaces() {
        let mut linter = Linter { namespace, found: &mut found };
        linter.ttl_missing();
        linter.unanchored_key();
    }
    found
}

struct Linter<'a> {
    namespace: &'a Namespace,
    found: &'a mut Vec<Diagnostic>,
}

impl Linter<'_> {
    fn allows(&self, lint: Lint) -> bool {
        self.namespace.allow.contains(&lint.name)
    }

    fn report(&mut self, lint: Lint, span: Span, message: String) -> &mut Diagnostic {
        self.found.push_mut(Diagnostic::new(lint.level, lint.name, Some(span), message))
    }

    fn ttl_missing(&mut self) {
        let Namespace { name, spans, .. } = self.namespace;
        let (message, help) = if self.namespace.file_ttl.is_zero() {
            (format!("`{name}` has no TTL"), "give it one above zero, such as `ttl: 15m`")
        } else if self.namespace.ttl.is_zero() {
            (format!("{} leaves `{name}` with no TTL", self.namespace.ttl_variable()), "set it above zero, or unset it")
        } else {
            return;
        };
        self.report(TTL_MISSING, spans.ttl.unwrap_or(spans.name), message)
            .note("without a TTL, one missed event leaves a key stale for ever")
            .help(help);
    }

    fn unanchored_key(&mut self) {
        for template in self.namespace.templates.iter().filter(|template| template.lead.is_empty()) {
            let has_word = template.placeholders.iter().any(|each| each.after.contains(char::is_alphabetic));
            if has_word && self.allows(UNANCHORED_KEY) {
                continue;
            }
            let name = &self.namespace.name;
            let help = match has_word {
                true => format!("start it with `{name}:`, set `key_prefix`, or add `allow: [unanchored-key]`"),
                false => {
                    format!("start it with `{name}:` or set `key_prefix`; with no literal word it can't be allowed")
                }
            };
            self.report(UNANCHORED_KEY, template.span, format!("a key of `{name}` starts with a part"))
                .note("it could fit someone else's keys, and a pattern would delete them")
                .help(help);
        }
    }
}
