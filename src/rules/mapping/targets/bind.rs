//! Gives a template's parts their values, one part after another, so that every combination reaches the plan.

use super::RuleRun;
use super::gap::Gap;
use crate::rules::decode::{Found, Node, Path, Root, Scope, is_placeholder};
use crate::rules::keyspace::{Input, Misfit, Namespace, PartType, Template};
use crate::rules::mapping::rule::{Binding, Lookup, Target};

pub struct Binder<'r, 'a> {
    pub run: &'r mut RuleRun<'a>,
    pub target: &'a Target,
    pub namespace: &'a Namespace,
    pub template: &'a Template,
    pub bindings: &'a [Binding],
    pub scope: Scope<'a>,
    /// The first part so far that rejects the record. That waits for the last part: a null there means that there
    /// is no such key, and so nothing to complain of.
    pub failure: Option<(usize, &'a Path, Gap<'a>)>,
}

impl<'a> Binder<'_, 'a> {
    /// Binds the parts from `part` on. Most have just one value, and need no search.
    #[inline(always)]
    pub fn bind_from(&mut self, mut part: usize) {
        let mark = self.run.state.builder.mark();
        loop {
            match self.bindings.get(part) {
                None => break self.emit(),
                Some(Binding::Every) => self.run.state.builder.leave_open(part),
                Some(Binding::Const(text)) => self.give(part, text),
                Some(Binding::Lookup(lookup)) if self.bind_sole_value(part, lookup) => {}
                Some(Binding::Lookup(lookup)) => break self.search(part, lookup),
            }
            part += 1;
        }
        self.run.state.builder.rewind(mark);
    }

    /// Every combination of values comes through here, so this is where too many of them are stopped.
    #[inline(never)]
    pub(super) fn bind_after(&mut self, part: usize) {
        self.run.spend(1);
        if !self.run.state.exhausted {
            self.bind_from(part + 1);
        }
    }

    /// False if the part has several values, or none that fits.
    #[inline(always)]
    fn bind_sole_value(&mut self, part: usize, lookup: &'a Lookup) -> bool {
        let ([path], true) = (&lookup.paths[..], lookup.is_plain) else { return false };
        let start = self.run.event.start(path, self.scope);
        let Found::Value(mut node) = start.found else { return false };
        for step in start.steps {
            let Some(next) = node.step(step) else { return false };
            node = next;
        }
        !start.doubtful && self.bind_plain(part, path, node.plain())
    }

    /// False unless the value fits the part as it stands.
    #[inline(always)]
    pub(super) fn bind_plain(&mut self, part: usize, path: &Path, node: Node) -> bool {
        let Some(text) = node.scalar().filter(|text| !is_placeholder(text)) else { return false };
        self.run.state.work += text.len();
        self.check_whole_key(path, text);
        self.bind(part, Input::Text(text)).is_ok()
    }

    #[inline(always)]
    pub(super) fn check_whole_key(&mut self, path: &Path, text: &str) {
        if path.root == Root::Key
            && path.steps.is_empty()
            && self.run.event.guesses_key_format
            && (text.starts_with(['"', '{']) || text.starts_with("Struct{"))
        {
            self.run.notice(|| {
                "the record's key looks like JSON or a Struct, but is used as text; set `key_format`, or name a field of it"
                    .to_owned()
            });
        }
    }

    #[inline(always)]
    fn emit(&mut self) {
        if let Some((part, path, gap)) = self.failure {
            return self.run.reject_gap(path, gap, &self.purpose(part));
        }
        if self.namespace.version.is_some() {
            self.set_stamp();
        }
        let room = self.run.state.room();
        let Target { namespace: index, layout, .. } = *self.target;
        let added = self.run.state.builder.emit((index, self.namespace), layout, self.run.plan.namespace(index), room);
        self.run.note_added(added);
        self.run.spend(self.run.state.builder.mark() * added.keys.max(1));
    }

    #[cold]
    fn purpose(&self, part: usize) -> String {
        format!("part `{}` of `{}`", self.template.parts[part].name, self.namespace.name)
    }

    pub(super) fn leave_open(&mut self, part: usize) {
        self.run.state.builder.leave_open(part);
        self.bind_after(part);
    }

    #[inline(never)]
    pub(super) fn give(&mut self, part: usize, text: &str) {
        self.bind(part, Input::Given(text)).expect("given text fits any part");
    }

    #[inline(always)]
    pub(super) fn bind(&mut self, part: usize, input: Input) -> Result<(), Misfit> {
        if !self.run.state.builder.bind(self.template, part, input)? {
            let purpose = self.purpose(part);
            self.run.notice(|| {
                format!("a value for {purpose} isn't in its list, which is out of date; its key is deleted")
            });
        }
        Ok(())
    }

    /// Whether leaving the part open gives a few keys. Leaving a held name open would give all of them.
    pub(super) fn is_listed(&self, part: usize) -> bool {
        matches!(self.template.parts[part].kind, PartType::Listed(_))
            && self.namespace.held_parts(self.target.layout) >> part & 1 == 0
    }
}
