//! One value from one source, still spelled as it was written.

use std::path::Path;

use figment::value::{Dict, Map, Value};
use figment::{Metadata, Profile, Provider};

use super::Error;
use super::json_schema::{SECRETS, SchemaNode};
use crate::secret::Secret;

pub(super) struct Entry {
    /// Not one dotted string, since librdkafka's names have dots of their own.
    pub path: Vec<String>,
    pub text: String,
    pub origin: String,
    /// `text` names the file that holds the value.
    pub in_file: bool,
    /// What that file held, once it has been read.
    content: Option<String>,
}

impl Entry {
    pub fn new(mut path: Vec<String>, text: String, origin: String) -> Self {
        let mut in_file = false;
        let setting = match path.as_mut_slice() {
            [section, _, name] if section == "caches" => Some(("redis", name)),
            [section, name, ..] if section != "caches" => Some((section.as_str(), name)),
            _ => None,
        };
        if let Some((section, name)) = setting {
            let secret = name.strip_suffix("_file").filter(|secret| SECRETS.contains(&(section, secret)));
            if let Some(plain) = secret.or((name == "property_files").then_some("properties")) {
                *name = plain.to_owned();
                in_file = true;
            }
        }
        Self { path, text, origin, in_file, content: None }
    }

    pub fn name(&self) -> String {
        self.path.join(".")
    }

    /// The one of `caches` that it belongs to.
    pub fn cache(&self) -> Option<&str> {
        self.path.get(1).filter(|_| self.path[0] == "caches").map(String::as_str)
    }

    /// A file may name a cache and leave all its settings to the environment.
    pub fn only_names_a_cache(&self) -> bool {
        self.cache().is_some() && self.path.len() == 2
    }

    /// Its dotted name, with `caches.NAME` as `redis`, whose settings it shares.
    pub fn plain_name(&self) -> String {
        match &self.path[..] {
            [section, _, name] if section == "caches" => format!("redis.{name}"),
            _ => self.name(),
        }
    }

    pub fn error(&self, problem: impl Into<String>) -> Error {
        Error::Setting { name: self.name(), origin: self.origin.clone(), problem: problem.into() }
    }

    /// Makes a relative path start from `folder`.
    pub fn anchor(&mut self, folder: &Path) {
        let name = self.name();
        let is_location = name.starts_with("kafka.properties.ssl.") && name.ends_with(".location");
        let is_path = self.in_file || name == "mappings" || name.ends_with("_file") || is_location;
        // librdkafka reads the location `probe` as "look in the usual places".
        if is_path && !self.text.is_empty() && !(is_location && self.text == "probe") {
            self.text = folder.join(&self.text).to_string_lossy().into_owned();
        }
    }

    /// Reads the file that `text` names.
    pub fn read_secret(&mut self) -> Result<(), Error> {
        // The message leaves the name out: a secret given to `password_file` by mistake would be it.
        let secret = Secret::read(Path::new(&self.text))
            .map_err(|cause| self.error(format!("can't read the file that holds it: {cause}")))?;
        self.content = Some(secret.current());
        Ok(())
    }

    /// An empty value unsets an optional setting. Elsewhere it is most likely a shell variable that wasn't set, and
    /// falling back to the default would point evictd at the wrong server.
    pub fn check_not_empty(&self) -> Result<(), Error> {
        let name = self.plain_name();
        let may_be_empty =
            self.is(|node| node.takes("null")) || name.starts_with("kafka.properties.") || name == "redis.key_prefix";
        if self.text.is_empty() && !may_be_empty { Err(self.error("it is empty")) } else { Ok(()) }
    }

    fn is(&self, test: impl FnOnce(SchemaNode) -> bool) -> bool {
        SchemaNode::at(&self.path).is_some_and(test)
    }
}

impl Provider for Entry {
    fn metadata(&self) -> Metadata {
        Metadata::named(self.origin.clone())
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        let value = if let Some(content) = &self.content {
            Dict::from([("text".into(), content.clone().into()), ("file".into(), self.text.clone().into())]).into()
        } else if self.text.is_empty() && self.is(|node| node.takes("null")) {
            figment::value::Empty::None.into()
        } else if self.is(SchemaNode::is_choice) {
            self.text.trim().to_lowercase().into()
        } else {
            self.text.clone().into()
        };
        let nested = self.path.iter().rfold(value, |value: Value, name| Dict::from([(name.clone(), value)]).into());
        Ok(Profile::Default.collect(nested.into_dict().unwrap_or_default()))
    }
}
