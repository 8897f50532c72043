//! A rule's formats, envelope and schema files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::syntax::Fields;
use super::{Compiler, Sources};
use crate::rules::decode::{Codec, Encoding, Envelope, Format, RegistrySchema};

type Loaded = Result<Arc<RegistrySchema>, String>;

/// Compiles each schema file once, so that the rules which share one also share their reading of a record.
pub struct SchemaFiles<'a> {
    sources: &'a Sources<'a>,
    loaded: HashMap<(PathBuf, Option<String>), Loaded>,
    /// Every text that was read.
    pub texts: Vec<String>,
}

impl<'a> SchemaFiles<'a> {
    pub fn new(sources: &'a Sources) -> Self {
        Self { sources, loaded: HashMap::new(), texts: Vec::new() }
    }

    fn read(&mut self, path: &Path) -> Result<String, String> {
        let text = (self.sources.read_schema)(&path.to_string_lossy())?;
        Ok(self.texts.push_mut(text.trim_start_matches('\u{feff}').to_owned()).clone())
    }

    fn load(&mut self, mapping_file: usize, name: &str, format: Format, message: Option<&str>) -> Loaded {
        let folder = Path::new(&self.sources.files[mapping_file].name).parent().unwrap_or(Path::new(""));
        let path = folder.join(name);
        let key = (path.clone(), message.map(str::to_owned));
        if let Some(loaded) = self.loaded.get(&key) {
            return loaded.clone();
        }
        let loaded = self.read(&path).and_then(|text| match format {
            Format::Avro => RegistrySchema::avro(&text, &[]),
            _ => {
                let roots = || path.ancestors().skip(1).take(Path::new(name).components().count());
                let mut import = |import: &str| roots().find_map(|root| self.read(&root.join(import)).ok());
                RegistrySchema::protobuf(&text, &mut import, message)
            }
        });
        self.loaded.entry(key).or_insert(loaded.map(Arc::new)).clone()
    }
}

impl Compiler<'_> {
    pub fn encoding(&mut self, fields: Fields) -> Encoding {
        let format = self.problems.chosen(fields, "format", &Format::NAMES).unwrap_or_default();
        let key_format = self.problems.chosen(fields, "key_format", &Format::NAMES);
        self.envelope = match fields.get("envelope") {
            Some(node) => self.problems.choice(node, "`envelope`", &Envelope::NAMES),
            None => Some(Envelope::None).filter(|_| !fields.may_be_misspelled("envelope")),
        };
        let envelope = self.envelope.unwrap_or_default();
        if let Some(node) = fields.get("format").filter(|_| format == Format::Text && envelope.has_rows()) {
            self.problems.invalid(node, "a change event is never plain text").help("use `json`, `avro` or `protobuf`");
        }
        if let Some(node) = fields.get("format").filter(|_| format == Format::Integer) {
            self.problems.invalid(node, "only a record's key can be an `integer`").help("did you mean `key_format`?");
        }
        let mut codec = |format, prefix| Codec { format, schema: self.schema(fields, format, prefix) };
        let (value, key) = (codec(format, ""), codec(key_format.unwrap_or_default(), "key_"));
        Encoding { value, key: key_format.and(Some(key)), envelope }
    }

    /// The file that `schema` names, or `key_schema` if that is the prefix.
    fn schema(&mut self, fields: Fields, format: Format, prefix: &str) -> Option<Arc<RegistrySchema>> {
        let (file, message) = (fields.get(&format!("{prefix}schema")), fields.get(&format!("{prefix}message")));
        if let Some(message) = message.filter(|_| format != Format::Protobuf || file.is_none()) {
            let needs = format!("`{prefix}message` needs `{prefix}format: protobuf` and a `{prefix}schema` file");
            self.problems.invalid(message, needs).help("with a registry, each record says which message it holds");
        }
        let (name, span) = (self.problems.text(file?, "a schema file's name")?, file?.span);
        if !format.is_binary() {
            let likely = if name.ends_with(".proto") { "protobuf" } else { "avro" };
            let help = format!("add `{prefix}format: {likely}`");
            self.problems.error("invalid-value", span, "only Avro and Protobuf take a schema file").help(help);
            return None;
        }
        let message = message.and_then(|node| self.problems.text(node, "a message's name"));
        let report = |reason| _ = self.problems.error("invalid-schema", span, format!("can't use `{name}`: {reason}"));
        let schema = self.schemas.load(span.file, name, format, message).map_err(report).ok()?;
        if !schema.reads_bare_records() {
            self.problems
                .error("missing-field", span, format!("`{name}` doesn't have exactly one message"))
                .help(format!("name the one that records hold with `{prefix}message`"));
        }
        Some(schema)
    }
}
