//! Loads the settings: flags beat the environment, which beats the file.

mod caches;
mod clients;
mod entry;
mod environment;
mod file;
mod json_schema;
mod mapping_files;
mod settings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use figment::Figment;
use figment::error::Kind;

use crate::rules::keyspace::suggest;
use crate::secret::Secret;
pub use caches::Cache;
use entry::Entry;
use json_schema::SchemaNode;
pub use json_schema::json_schema;
pub use mapping_files::{check_mappings, load_mappings, load_mappings_to_run, mappings_fingerprint};
pub use settings::{KafkaSettings, LogFormat, LogLevel, LogSettings, RedisSettings, Settings};

/// Why the settings can't be used. It never holds a secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't read the settings in {}: {problem}", file.display())]
    File { file: PathBuf, problem: String },
    #[error("{} (from {}): {problem}", name.escape_debug(), origin.escape_debug())]
    Setting { name: String, origin: String, problem: String },
}

/// A setting given on the command line.
pub struct Flag {
    pub flag: &'static str,
    pub setting: &'static str,
    pub value: String,
}

/// Which settings a command uses. The rest keep their defaults, so a secret that is mounted only in production
/// doesn't stop a command on a laptop.
#[derive(Clone, Copy)]
pub enum Needs {
    Everything,
    /// These sections, beside the mappings, the key prefix and the log.
    Only(&'static [&'static str]),
    /// Everything is validated, but no secret is read from its file: the command connects to nothing.
    NoSecrets,
}

impl Needs {
    fn covers(self, entry: &Entry) -> bool {
        match self {
            Self::Everything => true,
            Self::NoSecrets => !entry.in_file,
            Self::Only(sections) => {
                let name = entry.plain_name();
                let section = name.split('.').next().unwrap_or_default();
                sections.contains(&section) || matches!(section, "mappings" | "log") || name == "redis.key_prefix"
            }
        }
    }
}

/// Reads the settings from `file` (or `evictd.yaml`, if there is one), the process's environment and the flags.
pub fn load(file: Option<&Path>, flags: Vec<Flag>, needs: Needs) -> Result<Settings, Error> {
    let file = file.or_else(|| ["evictd.yaml", "evictd.yml"].into_iter().map(Path::new).find(|file| file.exists()));
    let folder = file.and_then(Path::parent).unwrap_or(Path::new(""));
    let mut from_file = file.map(file::read).transpose()?.unwrap_or_default();
    from_file.iter_mut().for_each(|entry| entry.anchor(folder));
    let [shared, own] = environment::read(std::env::vars_os(), &caches::names(from_file.iter())?)?;
    let of_flag =
        |flag: Flag| Entry::new(flag.setting.split('.').map(Into::into).collect(), flag.value, flag.flag.into());
    let from_flags = flags.into_iter().map(of_flag).collect();

    let mut entries = winners([from_file, shared, own, from_flags])?;
    let caches = caches::names(entries.values())?;
    entries.retain(|_, entry| needs.covers(entry) && !entry.only_names_a_cache());
    let mut figment = Figment::new();
    for entry in entries.values_mut() {
        if entry.in_file {
            entry.read_secret()?;
        }
        entry.check_not_empty()?;
        figment = figment.merge(&*entry);
    }

    let mut settings: Settings = figment.extract().map_err(in_plain_words)?;
    if !entries.contains_key("mappings") {
        settings.mappings = folder.join(&settings.mappings);
    }
    // Falling back to localhost would point evictd at the wrong server.
    for name in caches.into_iter().filter(|name| !entries.contains_key(&format!("caches.{name}.url"))) {
        settings.caches.entry(name).or_default().url = Secret::default();
    }
    settings.origins = entries.into_iter().map(|(name, entry)| (name, entry.origin)).collect();
    Ok(settings)
}

/// The entry in force for each setting. It is chosen before any secret is read, so an overridden file needn't exist.
fn winners(layers: [Vec<Entry>; 4]) -> Result<BTreeMap<String, Entry>, Error> {
    let mut winners = BTreeMap::new();
    for layer in layers {
        let mut entries: BTreeMap<String, Entry> = BTreeMap::new();
        for entry in layer.into_iter().filter(|entry| !(entry.in_file && entry.text.is_empty())) {
            match entries.get(&entry.name()) {
                Some(_) if entry.text.is_empty() => {}
                Some(twin) if !twin.text.is_empty() => {
                    return Err(entry.error(format!("{} sets it too; keep one of the two", twin.origin)));
                }
                _ => drop(entries.insert(entry.name(), entry)),
            }
        }
        winners.append(&mut entries);
    }
    Ok(winners)
}

fn in_plain_words(error: figment::Error) -> Error {
    let problem = match &error.kind {
        Kind::UnknownVariant(found, choices) => format!("expected one of {}, found {found:?}", choices.join(", ")),
        other => other.to_string(),
    };
    let origin = error.metadata.map_or("the default".into(), |source| source.name.into_owned());
    Error::Setting { name: error.path.join("."), origin, problem }
}

/// The setting or section that an unknown dotted name most likely means: a near name in its own section, or else the
/// same name in another.
fn nearest_setting(unknown: &str) -> Option<String> {
    if let ["caches", cache, setting] = unknown.splitn(3, '.').collect::<Vec<_>>()[..] {
        let near = nearest_setting(&format!("redis.{setting}"))?;
        return Some(near.replacen("redis.", &format!("caches.{cache}."), 1));
    }
    if unknown.starts_with("caches.") {
        return Some("caches".into());
    }
    let unknown = unknown.to_lowercase().replace('-', "_");
    let everywhere = SchemaNode::root().settings();
    let mut node = SchemaNode::root();
    let mut path = Vec::new();
    for name in unknown.split('.') {
        let Some(near) = suggest(name, node.names()) else {
            let last = format!(".{}", unknown.rsplit('.').next()?);
            return everywhere.into_iter().find(|setting| setting.ends_with(&last));
        };
        path.push(near);
        node = node.child(near)?;
    }
    Some(path.join("."))
}
