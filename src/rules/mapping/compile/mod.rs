//! From mapping files to [`Mappings`]. It goes on after a mistake, so that all of them are reported at once.

mod bindings;
mod encoding;
mod examples;
mod fields;
mod lookup;
mod namespaces;
mod places;
mod rules;
mod syntax;
mod templates;
mod versions;
mod when;

use std::collections::HashMap;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::Mappings;
use crate::rules::decode::Envelope;
use crate::rules::diagnostic::Problems;
use crate::rules::keyspace::{DEFAULT_CACHE, Diagnostic, Keyspace, Level, SourceFile, lint};
use crate::rules::yaml::{self, Entry, Yaml};
use encoding::SchemaFiles;
pub use fields::json_schema;

/// Everything that mappings are made from.
pub struct Sources<'a> {
    pub files: Vec<SourceFile>,
    pub key_prefix: &'a str,
    /// The caches beside the default one: each a name and a key prefix.
    pub other_caches: Vec<(&'a str, &'a str)>,
    /// The `CACHE_TTL_*` variables.
    pub ttl_overrides: Vec<(String, String)>,
    /// Reads a schema file. Its path is a rule's `schema`, joined to the folder in its mapping file's name.
    pub read_schema: &'a dyn Fn(&str) -> Result<String, String>,
}

impl<'a> Sources<'a> {
    /// Each cache's name and key prefix.
    fn caches(&self) -> Vec<(&'a str, &'a str)> {
        [&[(DEFAULT_CACHE, self.key_prefix)], &self.other_caches[..]].concat()
    }

    /// One file, with no key prefix, overrides or schema files.
    pub fn text(name: &str, text: &str) -> Self {
        let files = vec![SourceFile { name: name.to_owned(), text: text.to_owned() }];
        Self {
            files,
            key_prefix: "",
            other_caches: Vec::new(),
            ttl_overrides: Vec::new(),
            read_schema: &|_| Err("there is no such file".to_owned()),
        }
    }
}

#[derive(Debug)]
pub struct Report {
    pub files: Vec<SourceFile>,
    /// In the order of the files.
    pub diagnostics: Vec<Diagnostic>,
    /// Present if the files compile, even if a lint or a test then fails.
    pub compiled: Option<Mappings>,
    /// How many tests ran.
    pub tests: usize,
    pub failed_tests: usize,
}

impl Report {
    pub fn count(&self, level: Level) -> usize {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.level == level).count()
    }

    pub fn render(&self, color: bool) -> String {
        self.diagnostics.iter().map(|diagnostic| diagnostic.render(&self.files, color) + "\n\n").collect()
    }

    /// The mappings if they are fit to run, or else every diagnostic.
    pub fn into_mappings(mut self) -> Result<Mappings, String> {
        let fit = self.count(Level::Error) == 0;
        self.compiled.take().filter(|_| fit).ok_or_else(|| self.render(false).trim_end().to_owned())
    }
}

/// The sections of all files, merged.
#[derive(Default)]
struct Sections {
    namespaces: Vec<Entry>,
    rules: Vec<Entry>,
    tests: Vec<Yaml>,
    /// Whether a file couldn't be parsed, so that a name may be defined where it can't be seen.
    incomplete: bool,
}

/// What the compiling of rules works with.
struct Compiler<'a> {
    keyspace: &'a Keyspace,
    /// Whether a name that the keyspace lacks may have been declared, in text that couldn't be compiled.
    is_broken: &'a dyn Fn(&str) -> bool,
    schemas: SchemaFiles<'a>,
    problems: &'a mut Problems,
    uses: Vec<lint::Use>,
    /// That of the rule in hand. None if it is misspelled, so that paths aren't judged against the wrong one.
    envelope: Option<Envelope>,
}

/// Compiles the files, lints them and runs their tests.
pub fn compile(mut sources: Sources) -> Report {
    for file in &mut sources.files {
        if file.text.starts_with('\u{feff}') {
            file.text.remove(0);
        }
    }
    let mut problems = Problems::default();
    let sections = read_sections(&sources.files, &mut problems);
    let compiled = sections.namespaces.iter().filter_map(|entry| namespaces::compile(entry, &sources, &mut problems));
    let mut declared: Vec<_> = compiled.collect();
    let knows_all = !sections.incomplete && declared.len() == sections.namespaces.len();
    namespaces::override_ttls(&mut declared, &sources, knows_all, &mut problems);
    let keyspace = Keyspace::new(declared, sources.key_prefix);
    let mut compiler = Compiler {
        keyspace: &keyspace,
        is_broken: &|name| sections.incomplete || sections.namespaces.iter().any(|entry| &*entry.name == name),
        schemas: SchemaFiles::new(&sources),
        problems: &mut problems,
        uses: Vec::new(),
        envelope: None,
    };
    let rules: Vec<_> = sections.rules.iter().map(|entry| compiler.rule(entry)).collect();
    let (uses, schemas) = (compiler.uses, compiler.schemas.texts);
    let targets = rules.iter().filter(|rule| !rule.is_shadow).flat_map(|rule| &rule.targets);
    let keyspace = keyspace.with_given(targets.flat_map(namespaces::given_texts));
    let examples: Vec<_> = sections.tests.iter().filter_map(|test| examples::compile(test, &mut problems)).collect();

    let compiles = !problems.has_errors();
    lint::check(&keyspace, &uses, &sources.caches(), &mut problems);
    let mut diagnostics = problems.found;
    let hash = hash(&sources, &schemas, &keyspace);
    let compiled = compiles.then(|| Mappings::new(Arc::new(keyspace), rules.into(), hash));
    let failures = compiled.as_ref().map(|mappings| super::examples::run(&examples, mappings)).unwrap_or_default();
    let (tests, failed_tests) = (if compiles { examples.len() } else { 0 }, failures.len());
    diagnostics.extend(failures);
    diagnostics.sort_by_key(|diagnostic| diagnostic.span);
    // A mistake in an anchored node is met once for each alias.
    diagnostics.dedup();
    Report { files: sources.files, diagnostics, compiled, tests, failed_tests }
}

fn read_sections(files: &[SourceFile], problems: &mut Problems) -> Sections {
    let mut sections = Sections::default();
    for (index, file) in files.iter().enumerate() {
        let documents = yaml::parse(index, &file.text, problems);
        sections.incomplete |= documents.is_none();
        for document in documents.iter().flatten().filter(|document| !document.is_null()) {
            let Some(fields) = problems.fields(document, "a mapping file", fields::FILE) else {
                sections.incomplete = true;
                continue;
            };
            sections.incomplete |= fields.may_be_misspelled("namespaces");
            sections.namespaces.extend_from_slice(problems.entries(fields, "namespaces"));
            sections.rules.extend_from_slice(problems.entries(fields, "rules"));
            sections.tests.extend_from_slice(fields.items("tests"));
        }
    }
    // A file that a failed copy left empty would otherwise switch invalidation off without a word.
    for file in files.iter().filter(|file| file.text.trim().is_empty()) {
        problems.add(Level::Warning, "empty", None, format!("{} is empty", file.name));
    }
    if sections.namespaces.is_empty() && !problems.has_errors() {
        let message = "the mappings declare no namespace".to_owned();
        problems.add(Level::Error, "empty", None, message).help("`evictd init` writes mappings to start from");
    }
    drop_duplicates(&mut sections.namespaces, "namespace", problems);
    drop_duplicates(&mut sections.rules, "rule", problems);
    sections
}

fn drop_duplicates(entries: &mut Vec<Entry>, what: &str, problems: &mut Problems) {
    let mut firsts = HashMap::new();
    entries.retain(|entry| {
        let Some(&first) = firsts.get(&entry.name) else {
            return firsts.insert(entry.name.clone(), entry.span).is_none();
        };
        let message = format!("the {what} `{}` is defined twice", entry.name);
        problems.error("duplicate", entry.span, message).related(first, "first defined here");
        false
    });
}

/// File names are left out, so that one set of mappings has one hash wherever it is mounted.
fn hash(sources: &Sources, schemas: &[String], keyspace: &Keyspace) -> String {
    let mut hasher = Sha256::new();
    for text in sources.files.iter().map(|file| &file.text).chain(schemas) {
        hasher.update((text.len() as u64).to_be_bytes());
        hasher.update(text);
    }
    keyspace.namespaces().iter().for_each(|namespace| hasher.update(namespace.ttl.as_millis().to_be_bytes()));
    hex::encode(&hasher.finalize()[..6])
}
