//! A record with its envelope opened: what each root of a path stands for.

use std::sync::Arc;

use super::columns::Columns;
use super::connect::Wrapped;
use super::filler::{self, Filler};
use super::{
    Change, Document, Found, Kind, Node, NodeId, Path, Root, Row, RowOperation, Scope, Step, Unknown, flattened,
};

/// What kind of record it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Form {
    #[default]
    Event,
    Tombstone,
    Truncate,
    /// A heartbeat, DDL or the like: it matches no rule.
    Noise,
    /// Its value can't be read, for this reason.
    Broken(String),
}

/// Where a path stands once its root is resolved.
#[derive(Clone, Copy, Debug)]
pub struct PathStart<'a> {
    pub found: Found<'a>,
    /// The steps still to take.
    pub steps: &'a [Step],
    /// Whether the value may be a column default that the record doesn't state.
    pub doubtful: bool,
}

#[derive(Debug, Default)]
pub struct Event {
    pub form: Form,
    /// None unless it is a change to rows.
    pub operation: Option<RowOperation>,
    /// Why the key can't be read.
    pub key_error: Option<String>,
    /// Whether its envelope is one of change data capture.
    pub has_rows: bool,
    /// Whether its rules name no `key_format`.
    pub guesses_key_format: bool,
    pub(super) document: Document,
    /// It comes from a MongoDB collection.
    pub(super) is_document: bool,
    pub(super) changes: Vec<Change>,
    pub(super) columns: Option<Arc<Columns>>,
    pub(super) value: Option<Wrapped>,
    pub(super) key: Option<Wrapped>,
    pub(super) data: Option<Wrapped>,
    /// A flattened delete whose row is in doubt. It stands in for `data` and `value`.
    pub(super) flattened: Option<(Wrapped, Row)>,
    pub(super) kind: Option<NodeId>,
    pub(super) table: Option<NodeId>,
    pub(super) headers: Option<NodeId>,
    pub(super) topic: Option<NodeId>,
}

/// Twice what any database allows. A wider key would make checking a wide row against it quadratic.
const MAX_KEY_COLUMNS: usize = 64;
const NO_CHANGE: &[Change] = &[Change { old: Row::None, new: Row::None }];
const NO_VALUE: &[Change] = &[Change { old: Row::Unknown(Unknown::NoValue), new: Row::None }];

impl Event {
    #[inline]
    pub(super) fn clear(&mut self) {
        self.document.clear();
        self.changes.clear();
        (self.is_document, self.flattened) = (false, None);
        (self.form, self.operation, self.key_error, self.columns) = (Form::Event, None, None, None);
        (self.value, self.key, self.data, self.kind, self.table) = (None, None, None, None, None);
    }

    /// Ends the reading of a record that has no usable value.
    pub(super) fn set_form<E>(&mut self, form: Form) -> Result<(), E> {
        (self.form, self.value, self.data) = (form, None, None);
        Ok(())
    }

    pub(super) fn set_operation(&mut self, operation: RowOperation) {
        self.operation = Some(operation);
        self.kind = Some(self.document.push("", Kind::Text, RowOperation::NAMES[operation as usize]));
        if operation == RowOperation::Truncate {
            self.form = Form::Truncate;
        }
    }

    /// As [`Self::operation`], but tombstones and flattened events have their say too.
    pub fn row_operation(&self) -> Option<RowOperation> {
        if self.form == Form::Tombstone || self.flattened.is_some() {
            return Some(RowOperation::Delete);
        }
        self.operation.or_else(|| flattened::operation(self.document.node(self.value?.payload)))
    }

    /// The changed rows. Any other record counts as one change, so that rules see every record the same way.
    #[inline]
    pub fn changes(&self) -> &[Change] {
        match self.form {
            _ if !self.has_rows => NO_CHANGE,
            Form::Event => &self.changes,
            _ => NO_VALUE,
        }
    }

    #[inline(always)]
    pub fn start<'a>(&'a self, path: &'a Path, scope: Scope) -> PathStart<'a> {
        let steps = path.steps.as_slice();
        let unwrapped =
            |wrapped: Wrapped| if wrapped.is_bare() { wrapped.whole } else { self.unwrapped(wrapped, path) };
        let node = match path.root {
            Root::Data if !self.has_rows => self.data.map(unwrapped),
            Root::Data | Root::Old | Root::New => return self.start_in_row(scope.row(path.root), steps),
            Root::Type => self.kind,
            Root::Table => self.table,
            Root::Value => self.value.map(unwrapped),
            Root::Key => self.key.map(unwrapped),
            Root::Header => self.headers,
            Root::Topic => self.topic,
        };
        match node {
            Some(node) => PathStart { found: Found::Value(self.document.node(node)), steps, doubtful: false },
            None => self.start_without_node(path),
        }
    }

    #[inline(never)]
    fn unwrapped(&self, wrapped: Wrapped, path: &Path) -> NodeId {
        let is_text = path.steps.is_empty() && self.document.node(wrapped.whole).kind() == Kind::Text;
        // Text that is read whole stays whole, unless it is a key that only stands for one value.
        let is_one_value = || {
            path.root == Root::Key
                && self.guesses_key_format
                && self.document.node(wrapped.payload).kind() != Kind::Object
        };
        if is_text && !is_one_value() || wrapped.is_named_by(&path.steps, &self.document) {
            wrapped.whole
        } else {
            wrapped.payload
        }
    }

    #[inline(never)]
    fn start_without_node<'a>(&'a self, path: &'a Path) -> PathStart<'a> {
        if let Some((row, steps)) = self.in_flattened_row(path) {
            return self.start_in_row(row, steps);
        }
        let found = match (path.root, &self.form) {
            (Root::Key, _) if self.key_error.is_some() => Found::Unknown(Unknown::BrokenKey),
            (Root::Key, Form::Truncate) => Found::Unknown(Unknown::NoValue),
            (Root::Key, _) | (_, Form::Event) => Found::Absent(None),
            _ => Found::Unknown(Unknown::NoValue),
        };
        PathStart { found, steps: &path.steps, doubtful: false }
    }

    fn in_flattened_row<'a>(&'a self, path: &'a Path) -> Option<(&'a Row, &'a [Step])> {
        let (wrapped, row) = self.flattened.as_ref().filter(|_| matches!(path.root, Root::Data | Root::Value))?;
        Some((row, &path.steps[usize::from(wrapped.is_named_by(&path.steps, &self.document))..]))
    }

    fn start_in_row<'a>(&'a self, row: &Row, steps: &'a [Step]) -> PathStart<'a> {
        if let [Step::Field(name), steps @ ..] = steps {
            let doubtful = matches!(row, Row::Doubtful { .. }) && !self.is_always_sent(name);
            return PathStart { found: self.column(row, name), steps, doubtful };
        }
        let found = match *row {
            Row::None => Found::NoRow,
            Row::Unknown(why) => Found::Unknown(why),
            Row::Known(row) | Row::Overlaid { base: row, .. } | Row::Doubtful { row, .. } => {
                Found::Value(self.document.node(row))
            }
        };
        PathStart { found, steps, doubtful: false }
    }

    /// The filler that [`Self::start`] called unknown, where it may well be the row's real value: it is a zero, or
    /// most of the row looks real.
    pub fn start_at_filler<'a>(&'a self, path: &'a Path, scope: Scope) -> Option<PathStart<'a>> {
        let (row, steps) = self.in_flattened_row(path).unwrap_or((scope.row(path.root), &path.steps));
        let (&Row::Doubtful { row, mostly_filler }, [Step::Field(name), ..]) = (row, steps) else { return None };
        let column = self.document.node(row).field(name)?;
        let start = PathStart {
            found: Found::Value(column),
            steps: &path.steps[path.steps.len() - steps.len() + 1..],
            doubtful: true,
        };
        (!mostly_filler || self.filler(column) == Some(Filler::Zero)).then_some(start)
    }

    /// A column of a row. One that the record's key holds is always known.
    pub fn column(&self, row: &Row, name: &str) -> Found<'_> {
        let field = |id: NodeId| self.document.node(id).field(name);
        let absent = |id: NodeId| Found::Absent(Some(self.document.node(id)));
        let (found, otherwise) = match *row {
            Row::None => return Found::NoRow,
            Row::Unknown(why) => (None, Found::Unknown(why)),
            Row::Known(row) => (field(row), absent(row)),
            Row::Overlaid { base, overlay } => (field(overlay).or_else(|| field(base)), absent(base)),
            Row::Doubtful { row, .. } if self.is_added_field(name) => (field(row), absent(row)),
            Row::Doubtful { row, .. } => {
                (field(row).filter(|value| self.filler(*value).is_none()), Found::Unknown(Unknown::Filler))
            }
        };
        let (found, otherwise) = match found {
            Some(value) if value.is_placeholder() => (None, Found::Unknown(Unknown::Placeholder)),
            _ => (found, otherwise),
        };
        found.or_else(|| self.key_column(name)).map_or(otherwise, Found::Value)
    }

    fn filler(&self, column: Node) -> Option<Filler> {
        Filler::of(column, self.columns.as_deref())
    }

    /// Whether a deleted row can be believed.
    pub(super) fn deleted_row(&self, row: NodeId, connector: Option<&str>) -> Row {
        filler::judge(self.document.node(row), connector, self.columns.as_deref(), |name| self.is_always_sent(name))
    }

    fn is_always_sent(&self, column: &str) -> bool {
        self.is_added_field(column) || self.key_column(column).is_some()
    }

    fn is_added_field(&self, name: &str) -> bool {
        !self.has_rows && flattened::is_added_field(name)
    }

    /// Whether the record has a key, and it isn't made of columns.
    pub fn has_key_without_columns(&self) -> bool {
        self.key
            .is_some_and(|key| !matches!(self.document.node(key.payload).inside().kind(), Kind::Object | Kind::Null))
    }

    /// The most that one lookup of a field may have to pass over.
    pub fn widest(&self) -> usize {
        self.document.widest
    }

    /// Maxwell's key calls a column `pk.NAME`, and MongoDB's calls `_id` just `id`.
    fn key_column(&self, name: &str) -> Option<Node<'_>> {
        let key = Some(self.document.node(self.key?.payload).inside()).filter(|key| key.width() <= MAX_KEY_COLUMNS)?;
        let prefixed = || key.children().find(|column| column.name().strip_prefix("pk.") == Some(name));
        if key.children().any(|column| column.name().starts_with("pk.")) {
            return prefixed();
        }
        key.field(name).filter(|_| !self.is_document).or_else(|| key.field("id").filter(|_| name == "_id"))
    }
}
