//! A rule's `when`.

use super::{Compiler, fields};
use crate::rules::decode::{Envelope, Root, RowOperation};
use crate::rules::mapping::when::{Condition, Test};
use crate::rules::yaml::{Entry, Value, Yaml};

impl Compiler<'_> {
    pub fn test(&mut self, entry: &Entry) -> Option<Test> {
        let path = self.path(&entry.name, entry.span);
        let is_type = path.as_ref().is_some_and(|path| path.root == Root::Type);
        let is_operation = is_type && self.envelope.is_some_and(Envelope::has_rows);
        Some(Test { condition: self.condition(&entry.value, is_operation)?, path: path? })
    }

    /// `is_operation` says that what is tested is a change event's `type`, whose values are known.
    fn condition(&mut self, node: &Yaml, is_operation: bool) -> Option<Condition> {
        let Value::Map(entries) = &node.value else { return Some(self.one_of(node, is_operation)) };
        let fields = self.problems.fields(node, "a test", fields::CONDITION)?;
        if entries.is_empty() {
            self.problems
                .invalid(node, "this test is empty")
                .help("give a value, a list, `not`, `matches` or `exists`");
        }
        let operand = |name| fields.entry(name).map(|entry| &entry.value);
        let conditions = [
            operand("not")
                .and_then(|node| self.condition(node, is_operation))
                .map(|inner| Condition::Not(Box::new(inner))),
            operand("matches")
                .and_then(|node| self.problems.regex(node, "`matches`", is_operation))
                .map(Condition::Matches),
            operand("exists").and_then(|node| self.problems.flag(node, "`exists`")).map(Condition::Exists),
        ];
        Some(Condition::All(conditions.into_iter().flatten().collect()))
    }

    fn one_of(&mut self, node: &Yaml, is_operation: bool) -> Condition {
        let items = self.problems.some(node, "this test");
        let texts = items.iter().filter(|item| is_operation || !item.is_null()).filter_map(|item| match is_operation {
            true => self.problems.choice(item, "a change's `type`", &RowOperation::NAMES.map(|name| (name, name))),
            false => self.problems.text(item, "a value in `when`"),
        });
        let mut texts: Vec<String> = texts.map(str::to_owned).collect();
        texts.sort();
        texts.dedup();
        Condition::OneOf { texts, null: items.iter().any(Yaml::is_null) }
    }
}
