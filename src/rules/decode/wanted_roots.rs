//! What rules read of a record, by root.

use super::{Kept, Path, Root, Wanted, mongo, placeholder};

#[derive(Debug, Default)]
pub struct WantedRoots {
    pub(super) data: Option<Wanted>,
    pub(super) value: Option<Wanted>,
    pub(super) key: Option<Wanted>,
    pub(super) headers: Option<Wanted>,
    pub(super) topic: bool,
    /// Keep every field, so that an explanation can say which there are.
    pub(super) everything: bool,
    /// Avro and Protobuf arrive as JSON, as in a mapping test.
    pub(super) decoded: bool,
}

impl WantedRoots {
    pub fn new(decoded: bool, everything: bool) -> Self {
        Self { decoded, everything, ..Self::default() }
    }

    pub fn path(&mut self, path: &Path) {
        let root = match path.root {
            Root::Data | Root::Old | Root::New => &mut self.data,
            Root::Value => &mut self.value,
            Root::Key => &mut self.key,
            Root::Header => &mut self.headers,
            Root::Topic => return self.topic = true,
            Root::Type | Root::Table => return,
        };
        let root = root.get_or_insert_default();
        let end = root.at(&path.steps);
        end.keep(Kept::Items);
        // Some objects stand for one value.
        if !path.steps.is_empty() {
            end.add_quietly("scale");
            end.add_quietly("value");
            mongo::want(end);
        }
        if let [column @ .., _] = &path.steps[..]
            && !column.is_empty()
        {
            root.at(column).add_quietly(placeholder::TEXT);
        }
    }

    /// Keeps all of a column, so that its old and new values can be compared.
    pub fn column(&mut self, name: &str) {
        self.data.get_or_insert_default().add(name).keep(Kept::Everything);
    }
}
