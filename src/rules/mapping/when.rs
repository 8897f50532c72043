//! Whether a rule applies to an event: `when` and `changed`.

use std::fmt;

use regex::Regex;

use crate::rules::decode::{
    Change, Event, Form, Found, Kind, Node, Path, PathStart, RowOperation, Scope, Step, Unknown, any_found,
};

#[derive(Clone, Debug, Default)]
pub struct When {
    pub tests: Vec<Test>,
    /// Columns, of which an update must change one.
    pub changed: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Test {
    pub path: Path,
    pub condition: Condition,
}

#[derive(Clone, Debug)]
pub enum Condition {
    /// `texts` is sorted.
    OneOf {
        texts: Vec<String>,
        null: bool,
    },
    Not(Box<Condition>),
    Matches(Regex),
    /// Whether there is a value other than null.
    Exists(bool),
    All(Vec<Condition>),
}

impl Condition {
    fn holds(&self, found: Found, steps: &[Step]) -> bool {
        match self {
            Self::OneOf { texts, null } => {
                any_text(found, steps, &mut |text| texts.binary_search_by(|known| known.as_str().cmp(text)).is_ok())
                    || *null && any_value(found, steps, &mut |node| node.kind() == Kind::Null)
            }
            Self::Not(condition) => !condition.holds(found, steps),
            Self::Matches(regex) => any_text(found, steps, &mut |text| regex.is_match(text)),
            Self::Exists(expected) => any_value(found, steps, &mut |node| node.kind() != Kind::Null) == *expected,
            Self::All(conditions) => conditions.iter().all(|condition| condition.holds(found, steps)),
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OneOf { texts, null } => {
                let choices: Vec<_> =
                    texts.iter().map(|text| format!("`{text}`")).chain(null.then(|| "null".into())).collect();
                f.write_str(&choices.join(" or "))
            }
            Self::Not(condition) => write!(f, "anything but {condition}"),
            Self::Matches(regex) => write!(f, "a match for `{regex}`"),
            Self::Exists(true) => f.write_str("a value"),
            Self::Exists(false) => f.write_str("no value"),
            Self::All(conditions) => {
                f.write_str(&conditions.iter().map(Self::to_string).collect::<Vec<_>>().join(" and "))
            }
        }
    }
}

/// As [`any_found`], for the places that have a value.
pub fn any_value<'a>(found: Found<'a>, steps: &[Step], accept: &mut dyn FnMut(Node<'a>) -> bool) -> bool {
    any_found(found, steps, &mut |found| matches!(found, Found::Value(node) if accept(node.plain())))
}

/// As [`any_value`] for text: a list offers each of its items, and an enum both its name and its number.
pub fn any_text<'a>(found: Found<'a>, steps: &[Step], accept: &mut dyn FnMut(&'a str) -> bool) -> bool {
    let mut offer = |node: Node<'a>| {
        node.scalar().is_some_and(&mut *accept)
            || node.kind() == Kind::Enum && node.children().any(|number| accept(number.text()))
    };
    any_value(found, steps, &mut |node| match node.kind() {
        Kind::List => node.children().any(|item| offer(item.plain())),
        _ => offer(node),
    })
}

/// Whether the record can't answer a test, which then passes: in doubt, delete.
pub fn is_unanswerable(event: &Event, start: &PathStart) -> bool {
    match start.found {
        Found::Unknown(Unknown::NoValue) => event.has_rows || matches!(event.form, Form::Broken(_)),
        Found::Unknown(_) => true,
        _ => start.doubtful,
    }
}

pub fn is_placeholder(found: Found) -> bool {
    matches!(found, Found::Unknown(Unknown::Placeholder))
        || matches!(found, Found::Value(node) if node.is_placeholder())
}

/// Whether the path runs into Debezium's placeholder, which a flattened event gives no other sign of.
pub fn meets_placeholder(start: &PathStart) -> bool {
    any_found(start.found, start.steps, &mut is_placeholder)
}

impl Test {
    #[inline]
    fn fails(&self, event: &Event, scope: Scope) -> bool {
        let start = event.start(&self.path, scope);
        !is_unanswerable(event, &start) && !self.condition.holds(start.found, start.steps) && !meets_placeholder(&start)
    }
}

impl When {
    /// Where a record has many rows, the tests that don't read them are made once, here.
    #[inline(never)]
    pub fn failed_record_test(&self, event: &Event) -> Option<&Test> {
        let (scope, _) = event.changes().first()?.first_and_second_scope();
        self.tests.iter().find(|test| !test.path.root.is_row() && test.fails(event, scope))
    }

    /// The first test that fails for one image of a row.
    #[inline]
    pub fn failed_test(&self, event: &Event, scope: Scope) -> Option<&Test> {
        let has_many_rows = event.changes().len() > 1;
        self.tests.iter().find(|test| (test.path.root.is_row() || !has_many_rows) && test.fails(event, scope))
    }

    #[inline(always)]
    pub fn applies_to(&self, event: &Event, change: &Change) -> bool {
        (self.tests.is_empty() || self.passes_tests(event, change))
            && (self.changed.is_empty() || !self.nothing_changed(event, change))
    }

    #[inline(never)]
    fn passes_tests(&self, event: &Event, change: &Change) -> bool {
        change.scopes().any(|scope| self.failed_test(event, scope).is_none())
    }

    /// Whether some test passes only because the record can't answer it.
    pub fn is_in_doubt(&self, event: &Event, change: &Change) -> bool {
        change
            .scopes()
            .any(|scope| self.tests.iter().any(|test| is_unanswerable(event, &event.start(&test.path, scope))))
    }

    #[inline(never)]
    fn nothing_changed(&self, event: &Event, change: &Change) -> bool {
        let same = |name: &String| match (event.column(&change.old, name), event.column(&change.new, name)) {
            (Found::Value(old), Found::Value(new)) => old.same_as(new),
            _ => false,
        };
        event.operation == Some(RowOperation::Update) && self.changed.iter().all(same)
    }
}
