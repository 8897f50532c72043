//! The version that goes with a target's keys.

use super::bind::Binder;
use crate::rules::decode::{Found, Path, Root, RowOperation};
use crate::rules::version::{Effect, Stamp, Version};

impl Binder<'_, '_> {
    #[inline(never)]
    pub(super) fn set_stamp(&mut self) {
        let version = self.target.version.as_ref().and_then(|path| self.version_at(path));
        let is_old_key = self.scope.newer().is_some() && self.target.reads(Root::Data);
        let effect = match self.run.event.row_operation() {
            Some(RowOperation::Delete) => Effect::Deleted,
            Some(RowOperation::Insert | RowOperation::Snapshot) => Effect::Created,
            _ if version.is_none() || is_old_key => Effect::MayBeGone,
            _ => Effect::Written,
        };
        self.run.state.builder.stamp = Stamp { version, effect };
    }

    /// Both rows of an update give keys, and the new one gives their version. A list offers the item in hand.
    fn version_at(&mut self, path: &Path) -> Option<Version> {
        let start = self.run.event.start(path, self.scope.newer().unwrap_or(self.scope));
        let mut found = start.found;
        for step in start.steps {
            found = match found.list_for(step) {
                Some(list) => {
                    Found::Value(list.sibling(self.run.state.cursors.iter().find(|(id, _)| *id == list.id)?.1))
                }
                None => found.step(step),
            };
        }
        let Found::Value(node) = found else { return None };
        self.run.state.work += node.plain().text().len();
        let version = Version::of(node)?;
        if !version.is_readable() {
            self.run
                .notice(|| format!("`{path}` is neither a number nor an instant, so no entry can be held against it"));
        }
        Some(version)
    }
}
